// Turns events and live leases into what each lease went through. It touches no element.

import { overlap } from "./text.js";

/** @import { Lease, LeaseEvent } from "./api.js" */
/** @import { Period } from "./view.js" */

/**
 * A period that has not ended runs to Infinity.
 * @typedef {object} Story
 * @property {number} token
 * @property {string} holder
 * @property {string[]} resources
 * @property {string} purpose
 * @property {Period[]} holds
 * @property {Period[]} silences
 * @property {LeaseEvent[]} marks its lapses, writes, refusals and revoke
 * @property {Story[]} supersedes the lapsed leases that it took over
 * @property {number} from
 * @property {number} last the time of its last event
 * @property {boolean} ended
 */

// Each grant is compared with this many lapsed leases at most.
const KEPT_LAPSES = 200;
/** The share of its TTL from which a lease's gap between heartbeats is a silence. */
export const NOTABLE = 3 / 4;
const MARKS = ["expire", "write", "fenced", "revoke", "reset"];

/** @param {string | undefined} text */
const time = (text) => Date.parse(text ?? "");

/** @param {Period[]} periods @param {number} at */
function close(periods, at) {
  const last = periods.at(-1);
  if (last?.to === Infinity) last.to = at;
}

/** @param {Story} story @param {number} from @param {number} to */
function addSilence(story, from, to) {
  if (from >= (story.silences.at(-1)?.to ?? -Infinity)) story.silences.push({ from, to });
}

/** @param {Lease | LeaseEvent} source @param {number} from @param {boolean} held @returns {Story} */
function begin({ token, holder, resources }, from, held) {
  const holds = held ? [{ from, to: Infinity }] : [];
  return {
    token,
    holder,
    resources,
    purpose: "",
    holds,
    silences: [],
    marks: [],
    supersedes: [],
    from,
    last: from,
    ended: !held,
  };
}

/** @param {Story} story @param {LeaseEvent} event */
function apply(story, event) {
  const [at, renewed] = [time(event.at), time(event.renewed_at)];
  story.last = Math.max(story.last, at);
  if (MARKS.includes(event.type)) story.marks.push(event);
  if (event.type === "grant") story.purpose = event.detail;
  else if (event.type === "expire") addSilence(story, renewed, Infinity);
  else if (event.type !== "revoke" && event.type !== "reset" && event.reason !== "not_covered") {
    close(story.silences, at);
    if (!story.ended && at - renewed >= (event.ttl_ms ?? 0) * NOTABLE) addSilence(story, renewed, at);
  }
  if (event.type === "resume" && story.holds.at(-1)?.to !== Infinity) story.holds.push({ from: at, to: Infinity });
  if (["expire", "release", "revoke", "reset"].includes(event.type)) close(story.holds, at);
  if (["release", "revoke", "reset"].includes(event.type)) story.ended = true;
}

/** Reports whether a lease that is first heard of in this event was held up to it. @param {LeaseEvent} event */
function wasHeld(event) {
  const lost = event.type === "fenced" && event.reason !== "changed";
  return !lost && time(event.at) <= time(event.renewed_at) + (event.ttl_ms ?? 0);
}

/** @param {LeaseEvent[]} events oldest first @param {Lease[]} leases @param {number} asOf when the leases were read */
export function stories(events, leases, asOf) {
  /** @type {Map<string, Story>} */
  const all = new Map();
  /** @type {Story[]} */
  let lapsed = [];
  /** The stories in which each holder is still silent. @type {Map<string, Story[]>} */
  const silent = new Map();
  for (const event of events) {
    if (event.resources.length === 0) continue;
    const key = `${event.token} ${event.holder}`;
    const held = wasHeld(event);
    const story = all.get(key) ?? begin(event, time(held ? event.granted_at : event.at), held);
    all.set(key, story);
    apply(story, event);
    if (event.type === "grant") {
      story.supersedes = lapsed.filter((old) => overlap(old.resources, event.resources));
      lapsed = lapsed.filter((old) => !story.supersedes.includes(old));
    }
    if (event.type === "expire") {
      lapsed = [...lapsed.slice(1 - KEPT_LAPSES), story];
      silent.set(event.holder, silent.get(event.holder) ?? []);
      silent.get(event.holder)?.push(story);
    } else if (event.type === "resume" || story.ended) {
      lapsed = lapsed.filter((old) => old !== story);
    }
    if (!["expire", "revoke", "reset"].includes(event.type) && event.reason !== "not_covered") {
      for (const other of silent.get(event.holder) ?? []) close(other.silences, time(event.at));
      silent.delete(event.holder);
    }
  }
  for (const lease of leases) addLive(all, lease, asOf);
  return [...all.values()];
}

/** Adds what the events do not say of a live lease. @param {Map<string, Story>} all @param {Lease} lease @param {number} asOf */
function addLive(all, lease, asOf) {
  const key = `${lease.token} ${lease.holder}`;
  const known = all.get(key);
  const story = known ?? begin(lease, time(lease.granted_at), true);
  all.set(key, story);
  [story.resources, story.purpose] = [lease.resources, lease.purpose];
  if (!known && lease.state === "lapsed") close(story.holds, time(lease.expires_at));
  const renewed = time(lease.renewed_at);
  if (!story.ended && asOf - renewed >= lease.ttl_ms * NOTABLE) addSilence(story, renewed, Infinity);
}
