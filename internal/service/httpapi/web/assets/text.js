// Times, numbers and names as the page writes and compares them.

const UNITS = /** @type {const} */ ([
  [86_400, "d", 3600, "h"],
  [3600, "h", 60, "m"],
  [60, "m", 1, "s"],
]);

/** Writes the two largest units, as the command line does: 9m07s. @param {number} ms */
export function duration(ms) {
  if (ms > 0 && ms < 1000) return `${Math.floor(ms)}ms`;
  const seconds = Math.max(0, Math.floor(ms / 1000));
  for (const [large, largeUnit, small, smallUnit] of UNITS) {
    if (seconds < large) continue;
    const rest = Math.floor((seconds % large) / small);
    return `${Math.floor(seconds / large)}${largeUnit}${rest ? String(rest).padStart(2, "0") + smallUnit : ""}`;
  }
  return `${seconds}s`;
}

/** Is duration for a figure that ticks, where parts of a second are noise. @param {number} ms */
export const ticking = (ms) => duration(ms - (ms % 1000));

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const zoneFormat = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });

/** @param {number} ms */
export const clock = (ms) => clockFormat.format(ms);
/** @param {number} ms */
export const day = (ms) => dayFormat.format(ms);
/** @param {number} ms */
export const zone = (ms) => zoneFormat.formatToParts(ms).find((part) => part.type === "timeZoneName")?.value ?? "";
/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** Shows control and direction characters as escapes, so that one name cannot pass for another. @param {string} text */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, (c) =>
    c === "\n" ? "\\n" : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** @param {string} outer @param {string} inner */
export const covers = (outer, inner) => `${inner.toLowerCase()}/`.startsWith(`${outer.toLowerCase()}/`);

/** @param {string[]} some @param {string[]} others */
export const overlap = (some, others) => some.some((a) => others.some((b) => covers(a, b) || covers(b, a)));
