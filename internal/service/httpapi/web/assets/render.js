// Draws the whole page from the leases, the timeline and the view.

import { html, part, reconcile, setText } from "./dom.js";
import { MOST_LEASES } from "./feed.js";
import { drawLanes } from "./lanes.js";
import { drawPages, entryRow, leaseRow, paged, waiterRow } from "./tables.js";
import { moment, number, zone } from "./text.js";
import { FIRST_PAGES, link, matcher, namespaceLink, pinned, RANGES } from "./view.js";

/** @import { Identity } from "./api.js" */
/** @import { Listing, Story } from "./feed.js" */
/** @import { View } from "./view.js" */

/** @param {View} view @param {[string, string, string][]} tiles each a value of `show`, a figure and a label */
function drawTiles(view, tiles) {
  const drawTile = (/** @type {[string, string, string]} */ [name, figure, label]) => {
    const attributes = { "data-key": name, class: `tile ${name}${figure === "0" ? " none" : ""}` };
    const parts = [html("b", {}, figure), html("span", {}, label)];
    if (name === "waiting") return html("div", attributes, ...parts);
    const href = link({ show: view.show === name ? "" : name, ...FIRST_PAGES });
    return html("a", { ...attributes, href, "aria-current": `${view.show === name}` }, ...parts);
  };
  reconcile(part("tiles"), tiles.map(drawTile));
}

/** Draws what can be chosen even if nothing could be read. @param {View} view @param {string[]} namespaces */
export function drawChoices(view, namespaces) {
  const chips = /** @type {const} */ (["resource", "holder", "show"])
    .filter((name) => view[name])
    .map((name) => {
      const attributes = { "data-key": name, href: link({ [name]: "", ...FIRST_PAGES }), title: "Remove this filter" };
      return html("a", attributes, `${name === "show" ? "only" : name}: `, html("b", {}, view[name]), " ✕");
    });
  reconcile(part("chips"), chips);
  const chosen = RANGES.has(view.range) ? view.range : "";
  const ranges = ["", ...RANGES.keys()].map((range) => {
    const [href, current] = [link({ range, from: "", to: "", older: "" }), !pinned(view) && range === chosen];
    return html("a", { "data-key": range, href, "aria-current": `${current}` }, range || "Fit");
  });
  reconcile(part("ranges"), ranges);
  part("pin").setAttribute("aria-pressed", `${pinned(view) !== null}`);

  const here = view.namespace || "default";
  const options = [...new Set([here, ...namespaces])].sort().map((name) => html("option", { "data-key": name }, name));
  reconcile(part("namespace"), options);
  const others = namespaces.filter((name) => name !== here);
  const links = others.map((name) => html("a", { "data-key": name, href: namespaceLink(name) }, name));
  reconcile(part("other-namespaces"), links);
  setText(part("empty-title"), others.length > 0 ? "Choose a namespace" : "No leases yet");
  setText(part("empty-why"), `Nothing has happened in the namespace “${here}”. Take a lease, and it appears here:`);
}

/** @param {string} id @param {(string | false)[]} sentences */
const note = (id, ...sentences) => setText(part(id), sentences.filter(Boolean).join(" "));

/** @param {View} view @param {Identity} identity @param {Listing | undefined} listing @param {Story | undefined} story @param {number} now */
export function render(view, identity, listing, story, now) {
  const empty = story?.last_event === "" && listing?.leases.length === 0;
  part("empty").hidden = !empty;
  part("content").hidden = empty || !listing || !story;
  const options = `${view.namespace && ` --namespace ${view.namespace}`} --url ${new URL(".", location.href).href.slice(0, -1)}`;
  setText(part("empty-command"), `leasefence acquire ${identity.prefixes[0] ?? "docs/plan.md"} --ttl 1m${options}`);
  if (empty || !listing || !story) return reconcile(part("tiles"), []);

  const { period, totals } = story;
  const leases = listing.leases.filter(matcher(view));
  const held = leases.filter((lease) => lease.state === "held");
  const lapsed = leases.filter((lease) => lease.state === "lapsed");
  const more = listing.cut ? "+" : "";
  const known = Date.parse(story.known_since ?? "");
  const partial = known > period.from;
  const refusals = number(totals.refusals) + (totals.more_refusals ? "+" : "");
  drawTiles(view, [
    ["held", number(held.length) + more, "held"],
    ["waiting", number(story.waiters.length), "waiting"],
    ["lapsed", number(lapsed.length) + more, "lapsed, no taker"],
    ["fenced", refusals, partial ? `FENCED since ${moment(known, now)}` : "FENCED in this period"],
  ]);

  const lanes = drawLanes(story.spans, period, now);
  const forgotten = known > 0 && `The history before ${moment(known, now)} is no longer kept.`;
  note(
    "lanes-note",
    lanes.holders === 0 && "Nobody held a matching lease in this period.",
    `${moment(period.from, 0)} to ${moment(period.to, period.from)} ${zone(now)}.`,
    partial && forgotten,
    lanes.spans < totals.spans &&
      `Showing ${number(lanes.spans)} of ${number(totals.spans)} leases and ${lanes.holders} of ${number(totals.holders)} holders, those in trouble first.`,
    lanes.holders > 0 && "To zoom, drag here or choose a time below. Choose a name to see it alone.",
  );

  part("waiting").hidden = story.waiters.length === 0;
  const waiters = paged(story.waiters, "queue", "waiter-pages").map((waiter) => waiterRow(waiter, now));
  reconcile(part("waiters"), waiters);

  const pooled = new Set(story.spans.filter((span) => span.pool).map((span) => span.token));
  const rows = paged(view.show === "held" ? held : view.show === "lapsed" ? lapsed : leases, "page", "lease-pages").map(
    (lease) => leaseRow(lease, pooled.has(lease.token), now, identity.role === "admin"),
  );
  reconcile(part("leases"), rows);
  note(
    "leases-note",
    rows.length === 0 && (listing.leases.length > 0 ? "No lease matches." : "Nothing is held or lapsed now."),
    listing.cut && `Only the first ${number(MOST_LEASES)} are read. Choose a resource or holder to see the rest.`,
  );

  drawPages(totals.entries, "older", "event-pages");
  const entries = story.entries.map((entry) => entryRow(entry, now));
  reconcile(part("events"), entries.reverse());
  note("events-note", entries.length === 0 && "No event matches in this period.", forgotten);
}
