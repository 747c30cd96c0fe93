// The service's API, as far as the page uses it.

/**
 * @typedef {object} Lease
 * @property {string[]} resources
 * @property {string} holder
 * @property {string} purpose
 * @property {number} token
 * @property {string} state
 * @property {string} [mode]
 * @property {number} ttl_ms
 * @property {string} granted_at
 * @property {string} renewed_at
 * @property {string} expires_at
 */

/**
 * @typedef {{token: number, holder: string, resources: string[], mode?: string, pool?: boolean}} Subject
 * @typedef {{from: string, to: string, ongoing?: boolean}} Stretch
 * @typedef {Subject & Partial<Stretch> & {id: string, at: string, type: string, summary: string, detail: string}} Entry
 * @typedef {{wait?: Stretch, holds: Stretch[], silences: Stretch[], marks: Entry[], supersedes?: number[]}} Course
 * @typedef {Subject & Stretch & Course & {purpose: string, taken_over?: {holder: string, token: number, at: string}}} Span
 * @typedef {Omit<Subject, "token"> & {purpose: string, since: string, behind: string[]}} Waiter
 */

/**
 * @typedef {object} Timeline
 * @property {Entry[]} entries
 * @property {Span[]} spans
 * @property {Waiter[]} waiters
 * @property {Record<"entries" | "refusals" | "spans" | "holders", number> & {first?: string, last?: string, more_refusals?: boolean}} totals
 * @property {string} [known_since]
 * @property {string} last_event
 * @property {boolean} [replaced]
 * @property {string} as_of
 */

/** @typedef {{key: string, role: string, namespaces: string[], prefixes: string[]}} Identity */
/** @typedef {Record<string, string>} Query */

const KEY = "leasefence.key";
const PATIENCE_MS = 15_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** @param {string | null} key */
export function setKey(key) {
  if (key === null) sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, key);
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "The service does not answer.");

/** @param {string} route @param {Query} query @param {RequestInit} init */
async function send(route, query, init) {
  const headers = new Headers(init.headers);
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""));
  // The path is relative, so that the page works under a proxy's prefix.
  const response = await fetch(`v1/${route}?${search}`, { ...init, headers, cache: "no-store" });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  throw new Refusal(response.status, problem?.detail ?? `The reply was HTTP ${response.status}.`);
}

/** @template Reply @param {string} route @param {Query} query @param {AbortSignal} signal @returns {Promise<Reply>} */
export async function get(route, query, signal) {
  const response = await send(route, query, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
  return response.json();
}

/** @template Reply @param {string} route @param {Query} query @param {object} body @returns {Promise<Reply>} */
export async function post(route, query, body) {
  const init = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) };
  return (await send(route, query, init)).json();
}
