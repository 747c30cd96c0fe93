// What is being looked at. All of it lives in the address, so every view has a link.

import { fold } from "./text.js";

const NAMES = /** @type {const} */ ([
  "namespace",
  "q",
  "resource",
  "holder",
  "show",
  "range",
  "from",
  "to",
  "page",
  "older",
  "queue",
]);

/** @typedef {Record<(typeof NAMES)[number], string>} View */

/** Changes that send the tables back to their first page. */
export const FIRST_PAGES = { page: "", older: "", queue: "" };
export const ROWS = 25;

/** Counts the rows on the pages before one, or before the last. @param {string} page @param {number} total */
export const rowsBefore = (page, total) =>
  ROWS * (Math.max(1, Math.min(Number.parseInt(page, 10) || 1, Math.ceil(total / ROWS))) - 1);

/** @type {Map<string, number>} */
export const RANGES = new Map([
  ["5m", 300_000],
  ["15m", 900_000],
  ["1h", 3_600_000],
  ["6h", 21_600_000],
  ["24h", 86_400_000],
  ["All", Infinity],
]);

/** @returns {View} */
export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  return /** @type {View} */ (Object.fromEntries(NAMES.map((name) => [name, given.get(name) ?? ""])));
}

/** Returns the address of this view with some changes. @param {Partial<View>} changes */
export function link(changes) {
  const kept = Object.entries({ ...current(), ...changes }).filter(([, value]) => value !== "");
  return `#${new URLSearchParams(kept)}`;
}

/** @param {string} namespace */
export const namespaceLink = (namespace) => link({ namespace, resource: "", holder: "", ...FIRST_PAGES });

/** @typedef {{from: number, to: number}} Period */

/** Returns the times that the view is fixed to, if it is. @param {View} view @returns {Period | null} */
export function pinned(view) {
  const [from, to] = [Date.parse(view.from), Date.parse(view.to)];
  return from < to ? { from, to } : null;
}

/** Returns the address of this view, fixed to a period. @param {Period} period */
export const pin = ({ from, to }) =>
  link({ range: "", from: new Date(from).toISOString(), to: new Date(to).toISOString(), older: "" });

/**
 * Returns the filter box's test of a lease: each word must be somewhere in it.
 * @param {View} view @returns {(lease: import("./api.js").Lease) => boolean}
 */
export function matcher(view) {
  const words = fold(view.q).split(/\s+/).filter(Boolean);
  if (words.length === 0) return () => true;
  return ({ resources, holder, token, purpose, state, mode }) => {
    const text = fold([...resources, holder, token, purpose, state, mode].join("\n"));
    return words.every((word) => text.includes(word));
  };
}
