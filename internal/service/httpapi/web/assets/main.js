// Signs in, keeps a feed running for the view in the address, and redraws.

import { explain, get, hasKey, Refusal, setKey } from "./api.js";
import { find, part, setText } from "./dom.js";
import { Poll, readLeases, readStory } from "./feed.js";
import { enableZoom } from "./lanes.js";
import { drawChoices, render } from "./render.js";
import { askToRevoke } from "./revoke.js";
import { clock } from "./text.js";
import { enableTheme } from "./theme.js";
import { current, FIRST_PAGES, link, namespaceLink, pin, pinned } from "./view.js";

/** @import { Identity } from "./api.js" */
/** @import { Listing, Story } from "./feed.js" */

const RETRY_MS = 2000;
const TYPING_MS = 150;
const filter = find("filter", HTMLInputElement);
const namespace = find("namespace", HTMLSelectElement);
const key = find("key", HTMLInputElement);

/** @type {Identity | null} */ let identity = null;
/** @type {Poll<Listing>} */ const listing = new Poll();
/** @type {Poll<Story>} */ const story = new Poll();
/** @type {Poll<string[]>} */ const namespaces = new Poll();
/** The newest event that was shown of each namespace. @type {Map<string, string>} */
const seen = new Map();
let typing = 0;

/** @param {AbortSignal} signal @returns {Promise<string[]>} */
const readNamespaces = (signal) => get("namespaces", {}, signal).then((reply) => reply.namespaces);

/** @param {unknown} error */
const unauthorized = (error) => error instanceof Refusal && error.status === 401;

/** @param {string} text */
function showProblem(text) {
  setText(part("problem"), text);
  part("problem").hidden = text === "";
}

/** @param {string} why */
function askForKey(why) {
  setKey(null);
  document.body.classList.remove("ready");
  identity = null;
  select();
  showProblem("");
  setText(part("sign-in-problem"), why);
  part("sign-in").hidden = false;
  key.focus();
}

async function signIn() {
  try {
    const { signal } = new AbortController();
    namespaces.value = await readNamespaces(signal);
    identity = /** @type {Identity} */ (await get("whoami", {}, signal));
  } catch (error) {
    if (unauthorized(error)) return askForKey(hasKey() ? "The service does not know that key." : "");
    showProblem(`${explain(error)} Trying again.`);
    setTimeout(signIn, RETRY_MS);
    return;
  }
  // A link that names no namespace means the default, unless the key may not read that.
  const [first, second] = [...new Set([...namespaces.value, ...identity.namespaces])];
  const barred = identity.namespaces.length > 0 && !identity.namespaces.includes("default");
  if (first && first !== "default" && !current().namespace && (barred || (!second && !location.hash))) {
    history.replaceState(null, "", link({ namespace: first }));
  }
  setText(part("identity"), identity.key && `${identity.key} (${identity.role})`);
  part("sign-out").hidden = !identity.key;
  part("sign-in").hidden = true;
  document.body.classList.add("ready");
  select();
}

// Reads what the address names. A hidden tab reads nothing.
function select() {
  const view = current();
  const named = (/** @type {unknown[]} */ ...parts) => (identity && !document.hidden ? JSON.stringify(parts) : "");
  const selection = named(view.namespace, view.resource, view.holder);
  namespaces.watch(named(), readNamespaces, draw);
  if (listing.watch(selection, (signal) => readLeases(view, signal), select)) listing.value = story.value = undefined;
  story.watch(listing.value ? named({ ...view, page: "", queue: "" }) : "", followStory, draw);
  document.title = [view.resource, view.holder, view.namespace, "Leasefence"].filter(Boolean).join(" · ");
  if (filter.value !== view.q) filter.value = view.q;
  draw();
}

/** @param {AbortSignal} signal */
async function followStory(signal) {
  const view = current();
  const fresh = await readStory(view, /** @type {Listing} */ (listing.value), seen.get(view.namespace) ?? "", signal);
  seen.set(view.namespace, fresh.last_event);
  if (fresh.replaced) {
    const why = "The service no longer has the history that was shown: it runs on other data, or has lost some.";
    setText(part("afresh"), `This page started afresh at ${clock(Date.parse(fresh.as_of))}. ${why}`);
    listing.value = await readLeases(view, signal);
  }
  return fresh;
}

function draw() {
  if (!identity || document.hidden) return;
  const [view, error, read] = [current(), listing.error ?? story.error, listing.value];
  if (unauthorized(error)) return askForKey("The service no longer accepts that key.");
  // What was read for another filter must not pass for the answer to one that is refused.
  if (story.error instanceof Refusal && story.error.status < 500) story.value = undefined;
  const asOf = story.value ? ` This is the state as of ${clock(Date.parse(story.value.as_of))}.` : "";
  showProblem(error ? `${explain(error)}${asOf}` : "");
  const state = error ? "Not live" : story.value ? "Live" : "Loading";
  setText(part("connection"), state);
  part("connection").dataset.state = state;
  drawChoices(view, [...new Set([...(namespaces.value ?? []), ...identity.namespaces])]);
  if (namespace.value !== (view.namespace || "default")) namespace.value = view.namespace || "default";
  // Without news, a countdown would run out on a lease that is being renewed.
  const now = read && error ? read.asOf : Date.now() + (read?.skew ?? 0);
  render(view, identity, read, story.value, Math.max(now, Date.parse(story.value?.as_of ?? "") || 0));
}

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const given = key.value.trim();
  key.value = "";
  // fetch throws on a header that is not ASCII, which would read as an outage.
  if (!/^[!-~]+$/.test(given)) return askForKey("That is not an API key. One starts with lfk_.");
  setKey(given);
  signIn();
});
part("sign-out").addEventListener("click", () => {
  setKey(null);
  location.reload();
});
filter.addEventListener("input", () => {
  history.replaceState(null, "", link({ q: filter.value, ...FIRST_PAGES }));
  clearTimeout(typing);
  typing = setTimeout(select, TYPING_MS);
});
namespace.addEventListener("change", () => {
  location.hash = namespaceLink(namespace.value);
});
part("pin").addEventListener("click", () => {
  if (pinned(current())) location.hash = link({ from: "", to: "" });
  else if (story.value) location.hash = pin(story.value.period);
});
part("leases").addEventListener("click", ({ target }) => {
  const lease =
    target instanceof HTMLButtonElement && listing.value?.leases.find(({ token }) => `${token}` === target.value);
  if (lease && identity) askToRevoke(lease, current().namespace, identity);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.focus();
  filter.select();
});
document.addEventListener("visibilitychange", select);
addEventListener("hashchange", select);
addEventListener("resize", draw);
setInterval(draw, 1000);
enableTheme();
enableZoom();
signIn();
