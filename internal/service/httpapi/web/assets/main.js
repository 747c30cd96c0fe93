// Signs in, keeps a feed running for the view in the address, and redraws.

import { explain, get, hasKey, Refusal, setKey } from "./api.js";
import { find, html, part, setText } from "./dom.js";
import { Feed } from "./feed.js";
import { enableZoom } from "./lanes.js";
import { render } from "./render.js";
import { askToRevoke } from "./revoke.js";
import { clock } from "./text.js";
import { enableTheme } from "./theme.js";
import { current, FIRST_PAGES, link, pin, pinned } from "./view.js";

/** @import { Identity } from "./api.js" */
/** @import { Period } from "./view.js" */

const RETRY_MS = 2000;
const BURST_MS = 200;
const filter = find("filter", HTMLInputElement);
const namespace = find("namespace", HTMLInputElement);
const key = find("key", HTMLInputElement);

/** @type {Identity | null} */ let identity = null;
/** @type {Feed | null} */ let feed = null;
/** @type {Period | null} */ let period = null;
/** What the running feed was started for. */ let selection = "";
let drawPending = false;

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
    identity = /** @type {Identity} */ (await get("whoami", {}, new AbortController().signal));
  } catch (error) {
    if (unauthorized(error)) return askForKey(hasKey() ? "The service does not know that key." : "");
    showProblem(`${explain(error)} Trying again.`);
    setTimeout(signIn, RETRY_MS);
    return;
  }
  const [first] = identity.namespaces;
  if (first && !current().namespace && !identity.namespaces.includes("default")) {
    history.replaceState(null, "", link({ namespace: first }));
  }
  part("namespaces").replaceChildren(...identity.namespaces.map((value) => html("option", { value })));
  setText(part("identity"), identity.key && `${identity.key} (${identity.role})`);
  part("sign-out").hidden = !identity.key;
  part("sign-in").hidden = true;
  document.body.classList.add("ready");
  select();
}

// A hidden tab has no feed: a browser has six connections to a server for all its tabs.
function select() {
  const view = current();
  const wanted =
    identity && !document.hidden ? JSON.stringify([view.namespace, view.resource, view.holder, pinned(view)]) : "";
  if (wanted !== selection) {
    feed?.stop();
    feed = identity && wanted ? new Feed(view, identity, drawSoon) : null;
    selection = wanted;
  }
  if (filter.value !== view.q) filter.value = view.q;
  namespace.value = view.namespace || "default";
  document.title = [view.resource, view.holder, view.namespace, "Leasefence"].filter(Boolean).join(" · ");
  draw();
}

function drawSoon() {
  if (drawPending) return;
  drawPending = true;
  setTimeout(() => {
    drawPending = false;
    draw();
  }, BURST_MS);
}

function draw() {
  if (!feed || !identity) return;
  const error = feed.errors.leases ?? feed.errors.events;
  if (unauthorized(error)) return askForKey("The service no longer accepts that key.");
  const asOf = feed.errors.leases && feed.asOf ? ` This is the state as of ${clock(feed.asOf)}.` : "";
  showProblem(error ? `${explain(error)}${asOf}` : "");
  const state = error ? "Not live" : feed.asOf ? "Live" : "Loading";
  setText(part("connection"), state);
  part("connection").dataset.state = state;
  period = render(feed, current(), identity);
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
  drawSoon();
});
namespace.addEventListener("change", () => {
  location.hash = link({ namespace: namespace.value.trim().toLowerCase(), resource: "", holder: "", ...FIRST_PAGES });
});
part("pin").addEventListener("click", () => {
  if (pinned(current())) location.hash = link({ from: "", to: "" });
  else if (period) pin(period);
});
part("leases").addEventListener("click", ({ target }) => {
  const lease = target instanceof HTMLButtonElement && feed?.leases.find(({ token }) => `${token}` === target.value);
  if (lease && identity) askToRevoke(lease, current().namespace, identity, () => feed?.refresh());
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.focus();
  filter.select();
});
document.addEventListener("visibilitychange", select);
addEventListener("hashchange", select);
addEventListener("resize", drawSoon);
setInterval(drawSoon, 1000);
enableTheme();
enableZoom();
signIn();
