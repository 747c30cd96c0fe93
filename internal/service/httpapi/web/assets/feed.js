// Keeps the leases and the timeline of a view up to date. The service works the story out.

import { get } from "./api.js";
import { matcher, pinned, RANGES, ROWS, rowsBefore } from "./view.js";

/** @import { Lease, Query, Timeline } from "./api.js" */
/** @import { Period, View } from "./view.js" */
/** @typedef {{leases: Lease[], cut: boolean, asOf: number, skew: number}} Listing */
/** @typedef {Timeline & {period: Period}} Story */

export const MOST_LEASES = 20_000;
const HOUR = 3_600_000;
// The page spends at most a fifth of its time reading, however slow the service.
const [POLL_MS, REST_FACTOR] = [1000, 4];

/** Reads a value over and over. @template T */
export class Poll {
  /** @type {T | undefined} */ value;
  /** @type {unknown} */ error;
  #key = "";
  #stop = new AbortController();

  /**
   * Starts again if the key has changed, or stops if it is empty. Reports whether it had changed.
   * @param {string} key @param {(signal: AbortSignal) => Promise<T>} read @param {() => void} changed
   */
  watch(key, read, changed) {
    if (key === this.#key) return false;
    this.#stop.abort();
    [this.#key, this.#stop, this.error] = [key, new AbortController(), undefined];
    if (key) this.#repeat(this.#stop.signal, read, changed);
    return true;
  }

  /** @param {AbortSignal} signal @param {(signal: AbortSignal) => Promise<T>} read @param {() => void} changed */
  async #repeat(signal, read, changed) {
    while (!signal.aborted) {
      const began = performance.now();
      const [result] = await Promise.allSettled([read(signal)]);
      if (signal.aborted) return;
      if (result.status === "fulfilled") [this.value, this.error] = [result.value, undefined];
      else this.error = result.reason;
      changed();
      const rest = this.error ? 0 : REST_FACTOR * (performance.now() - began);
      await new Promise((resolve) => setTimeout(resolve, Math.max(POLL_MS, rest)));
    }
  }
}

/** @param {View} view @returns {Query} */
const selection = ({ namespace, resource, holder }) => ({ namespace, resource, holder });

/** @param {View} view @param {AbortSignal} signal @returns {Promise<Listing>} */
export async function readLeases(view, signal) {
  /** A lease that lapses between two pages is on both. @type {Map<number, Lease>} */
  const leases = new Map();
  let [after, asOf] = ["", 0];
  do {
    /** @type {{leases: Lease[], next?: string, as_of: string}} */
    const page = await get("leases", { ...selection(view), after, limit: "1000" }, signal);
    for (const lease of page.leases) leases.set(lease.token, lease);
    [after, asOf] = [page.next ?? "", Date.parse(page.as_of)];
  } while (after && leases.size < MOST_LEASES);
  // The store's clock decides: the browser's may be wrong.
  return { leases: [...leases.values()], cut: after !== "", asOf, skew: asOf - Date.now() };
}

/** @param {View} view @param {Listing} listing @param {string} seen @param {AbortSignal} signal @returns {Promise<Story>} */
export async function readStory(view, listing, seen, signal) {
  /** @param {Query} query @returns {Promise<Timeline>} */
  const ask = (query) => get("timeline", { ...selection(view), text: view.q, seen, ...query }, signal);
  const iso = (/** @type {number} */ ms) => new Date(ms).toISOString();
  const [fixed, length] = [pinned(view), RANGES.get(view.range)];
  const held = listing.leases.filter((lease) => lease.state === "held").filter(matcher(view));
  // With no range, the view fits the last hour in which anything happened.
  let idleSince = Number.NaN;
  if (!fixed && !length && held.length === 0) {
    idleSince = Date.parse((await ask({ spans: "false", limit: "1" })).totals.last ?? "");
  }
  const since = fixed?.from ?? Math.max(0, (idleSince || Date.now() + listing.skew) - (length ?? HOUR));
  const type = view.show === "fenced" ? "fenced" : "";
  const query = { since: iso(since), until: fixed ? iso(fixed.to) : "", type, limit: `${ROWS}` };
  let story = await ask({ ...query, offset: `${rowsBefore(view.older, 1e9)}` });
  if (story.entries.length === 0 && story.totals.entries > 0) {
    story = await ask({ ...query, offset: `${rowsBefore(view.older, story.totals.entries)}` });
  }

  const last = idleSince ? Math.max(idleSince, Date.parse(story.totals.last ?? "") || 0) : Date.parse(story.as_of);
  const starts = [story.totals.first ?? story.as_of, ...held.map((lease) => lease.granted_at)].map(Date.parse);
  const first = length && since > 0 ? since : Math.max(since, Math.min(last - 10_000, ...starts));
  return { ...story, period: fixed ?? { from: first - (last - first) / 100, to: last + (last - first) / 25 } };
}
