// The service's API, as far as the page uses it.

/**
 * @typedef {object} Lease
 * @property {string[]} resources
 * @property {string} holder
 * @property {string} purpose
 * @property {number} token
 * @property {string} state
 * @property {number} ttl_ms
 * @property {string} granted_at
 * @property {string} renewed_at
 * @property {string} expires_at
 */

/**
 * @typedef {object} LeaseEvent
 * @property {string} id
 * @property {string} at
 * @property {string} type
 * @property {string[]} resources
 * @property {string} holder
 * @property {number} token
 * @property {string} detail
 * @property {string} [reason]
 * @property {string} [key]
 * @property {number} [waited_ms]
 * @property {number} [ttl_ms]
 * @property {string} [granted_at]
 * @property {string} [renewed_at]
 */

/** @typedef {{resources: string[], holder: string, purpose: string, since: string}} Waiter */
/** @typedef {{key: string, role: string, namespaces: string[], prefixes: string[]}} Identity */
/** @typedef {Record<string, string>} Query */

const KEY = "leasefence.key";
const PATIENCE_MS = 15_000;
// Three of the frames that an idle stream carries.
const STREAM_SILENCE_MS = 45_000;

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

/**
 * Yields batches of events until the connection ends. EventSource cannot send a key.
 * @param {Query} query @param {AbortSignal} signal
 * @returns {AsyncGenerator<LeaseEvent[]>}
 */
export async function* stream(query, signal) {
  const silent = new AbortController();
  const watch = () => setTimeout(() => silent.abort(), STREAM_SILENCE_MS);
  let watchdog = watch();
  try {
    const init = { headers: { Accept: "text/event-stream" }, signal: AbortSignal.any([signal, silent.signal]) };
    const reader = (await send("events", query, init)).body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop() ?? "";
      yield lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    }
  } finally {
    clearTimeout(watchdog);
  }
}
