// What is being looked at. All of it lives in the address, so every view has a link.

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
]);

/** @typedef {Record<(typeof NAMES)[number], string>} View */

/** Changes that send both tables back to their first page. */
export const FIRST_PAGES = { page: "", older: "" };

/** @type {Map<string, number>} */
export const RANGES = new Map([
  ["5m", 300_000],
  ["15m", 900_000],
  ["1h", 3_600_000],
  ["6h", 21_600_000],
  ["24h", 86_400_000],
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

/** @typedef {{from: number, to: number}} Period */

/** Returns the times that the view is fixed to, if it is. @param {View} view @returns {Period | null} */
export function pinned(view) {
  const [from, to] = [Date.parse(view.from), Date.parse(view.to)];
  return from < to ? { from, to } : null;
}

/** @param {Period} period */
export function pin({ from, to }) {
  location.hash = link({ range: "", from: new Date(from).toISOString(), to: new Date(to).toISOString(), older: "" });
}

/**
 * Returns the test of the filter box: each word must be somewhere in the item.
 * @param {View} view
 * @returns {(item: {resources: string[], holder: string, token?: number, purpose?: string, detail?: string}) => boolean}
 */
export function matcher(view) {
  const words = view.q.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return () => true;
  return (item) => {
    const text = [...item.resources, item.holder, item.token, item.purpose, item.detail].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}
