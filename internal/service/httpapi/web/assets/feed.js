// Keeps a copy of one selection's leases, waiters and events up to date.

import { get, stream } from "./api.js";
import { pinned } from "./view.js";

/** @import { Identity, Lease, LeaseEvent, Query, Waiter } from "./api.js" */
/** @import { View } from "./view.js" */

const PAGE = 1000;
export const MOST_LEASES = 20_000;
const MOST_EVENTS = 5000;
const MOST_FOLDERS = 25;

// A renew is no event, so leases are polled. The page spends at most a fifth of its
// time on that, however long the listing or slow the service.
const POLL_MS = 2000;
const SOONEST_POLL_MS = 250;
const REST_FACTOR = 4;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Feed {
  /** @type {Lease[]} */ leases = [];
  /** @type {Waiter[]} */ waiters = [];
  /** Oldest first. @type {LeaseEvent[]} */ events = [];
  /** The leases on the screen, whose waiters matter most. @type {Lease[]} */ shown = [];
  /** Which of the three have more than was read. */
  cut = { leases: false, waiters: false, events: false };
  /** When the leases were read, by the store's clock, or zero. */
  asOf = 0;
  hasHistory = false;
  /** @type {{leases?: unknown, events?: unknown}} */ errors = {};

  #stop = new AbortController();
  #skew = 0;
  #stale = false;
  #after = "";
  #view;
  #identity;
  #changed;
  /** @type {Query} */ #query;

  /** @param {View} view @param {Identity} identity @param {() => void} changed */
  constructor(view, identity, changed) {
    this.#view = view;
    this.#identity = identity;
    this.#changed = changed;
    this.#query = { namespace: view.namespace, resource: view.resource, holder: view.holder };
    this.#repeat("leases", () => this.#poll());
    this.#repeat("events", () => this.#follow());
  }

  stop() {
    this.#stop.abort();
  }

  /** Has the leases read again soon. */
  refresh() {
    this.#stale = true;
  }

  /** The store's clock, which decides: the browser's may be wrong. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @param {"leases" | "events"} name @param {() => Promise<void>} step */
  async #repeat(name, step) {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      const began = performance.now();
      try {
        await step();
      } catch (error) {
        this.errors[name] = error;
      }
      if (signal.aborted) return;
      this.#changed();
      const busy = name === "leases" && !this.errors.leases ? performance.now() - began : 0;
      await sleep(Math.max(SOONEST_POLL_MS, REST_FACTOR * busy));
      while (performance.now() - began < POLL_MS && !(name === "leases" && this.#stale)) await sleep(100);
    }
  }

  async #poll() {
    this.#stale = false;
    /** A lease that lapses between two pages is on both. @type {Map<number, Lease>} */
    const leases = new Map();
    let [after, asOf] = ["", 0];
    do {
      /** @type {{leases: Lease[], next?: string, as_of: string}} */
      const page = await get("leases", { ...this.#query, after, limit: `${PAGE}` }, this.#stop.signal);
      for (const lease of page.leases) leases.set(lease.token, lease);
      after = page.next ?? "";
      asOf = Date.parse(page.as_of);
      this.#skew = asOf - Date.now();
    } while (after && leases.size < MOST_LEASES);
    [this.leases, this.cut.leases, this.asOf] = [[...leases.values()], after !== "", asOf];
    this.#changed();
    await this.#readWaiters();
    delete this.errors.leases;
  }

  // Waiters are listed by resource, and each is behind a lease, so asking about the
  // top folders of the leases finds them.
  async #readWaiters() {
    const tops = [...this.shown, ...this.leases].flatMap((lease) =>
      lease.state === "held" ? lease.resources.map((name) => name.split("/", 1)[0] ?? name) : [],
    );
    let folders = [...new Set(tops)];
    if (this.#identity.prefixes.length > 0) folders = this.#identity.prefixes;
    if (this.#view.resource) folders = [this.#view.resource];
    /** @type {{waiters: Waiter[]}[]} */
    const states = await Promise.all(
      folders
        .slice(0, MOST_FOLDERS)
        .map((resource) => get("state", { namespace: this.#view.namespace, resource }, this.#stop.signal)),
    );
    const distinct = new Map(states.flatMap((state) => state.waiters).map((w) => [JSON.stringify(w), w]));
    this.waiters = [...distinct.values()].sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
    this.cut.waiters = folders.length > MOST_FOLDERS || states.some((state) => state.waiters.length >= 100);
  }

  async #follow() {
    if (!this.hasHistory) await this.#readHistory();
    delete this.errors.events;
    this.#changed();
    const period = pinned(this.#view);
    if (period && (this.cut.events || period.to < this.now())) return;
    for await (const batch of stream({ ...this.#query, after: this.#after }, this.#stop.signal)) {
      const last = batch.at(-1);
      if (!last) continue;
      this.#after = last.id;
      this.events = this.events.concat(batch);
      if (this.events.length > MOST_EVENTS) {
        this.events = period ? this.events.slice(0, MOST_EVENTS) : this.events.slice(-MOST_EVENTS);
        this.cut.events = true;
      }
      this.refresh();
      this.#changed();
    }
  }

  async #readHistory() {
    const period = pinned(this.#view);
    /** @type {Query} */
    const start = period ? { since: new Date(period.from).toISOString() } : { tail: "true" };
    /** @type {LeaseEvent[]} */
    const events = [];
    let [after, more] = ["", true];
    while (more && events.length < MOST_EVENTS) {
      /** @type {{events: LeaseEvent[], next: string, more: boolean, as_of: string}} */
      const page = await get("events", { ...this.#query, ...start, after, limit: `${PAGE}` }, this.#stop.signal);
      events.push(...page.events);
      after = page.next;
      more = page.more && Date.parse(events.at(-1)?.at ?? "") <= (period?.to ?? 0);
      this.#skew = Date.parse(page.as_of) - Date.now();
    }
    [this.events, this.#after, this.hasHistory] = [events, after, true];
    this.cut.events = period ? more : events.length === PAGE;
  }
}
