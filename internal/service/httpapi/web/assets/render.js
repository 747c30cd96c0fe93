// Draws the whole page from the leases, the timeline and the view.

import { html, part, reconcile, setText } from "./dom.js";
import { leaseCount } from "./feed.js";
import { drawLanes } from "./lanes.js";
import { collisionRow, entryRow, leaseRow, paged, unreadRow, waiterRow } from "./tables.js";
import { moment, number, zone } from "./text.js";
import { FIRST_PAGES, faultsOf, link, RANGES, ROWS, timesOf } from "./view.js";

/** @import { Identity } from "./api.js" */
/** @import { Story } from "./feed.js" */
/** @import { View } from "./view.js" */

/** @param {View} view @param {[string, string, string][]} tiles each a name, a figure and a label */
function drawTiles(view, tiles) {
  const drawTile = (/** @type {[string, string, string]} */ [name, figure, label]) => {
    const attributes = { "data-key": name, class: `tile ${name}${figure === "0" ? " none" : ""}` };
    const parts = [html("b", {}, figure), html("span", { class: "muted" }, label)];
    // The others count the tables that follow at once.
    if (!["held", "lapsed", "fenced"].includes(name)) return html("div", attributes, ...parts);
    const href = link({ show: view.show === name ? "" : name, ...FIRST_PAGES });
    return html("a", { ...attributes, href, "aria-current": `${view.show === name}` }, ...parts);
  };
  reconcile(part("tiles"), tiles.map(drawTile));
}

/** Draws what can be chosen even if nothing could be read. @param {View} view @param {string[]} namespaces @param {number} now */
export function drawChoices(view, namespaces, now) {
  const faults = faultsOf(view, now);
  note("address", faults.length > 0 && `Part of the address has no effect: ${faults.join(" ")}`);
  const chips = /** @type {const} */ (["resource", "holder", "show"])
    .filter((name) => view[name])
    .map((name) => {
      const attributes = { "data-key": name, href: link({ [name]: "", ...FIRST_PAGES }), title: "Remove this filter" };
      return html("a", attributes, `${name === "show" ? "only" : name}: `, html("b", {}, view[name]), " ✕");
    });
  reconcile(part("chips"), chips);
  const { from, to, length } = timesOf(view, now);
  const chosen = length ? (RANGES.find((range) => range.toLowerCase() === view.range.toLowerCase()) ?? view.range) : "";
  const ranges = [...new Set(["", ...RANGES, chosen])].map((range) => {
    const [href, current] = [link({ range, from: "", to: "", older: "" }), !from && !to && range === chosen];
    return html("a", { "data-key": range, href, "aria-current": `${current}` }, range || "Fit");
  });
  reconcile(part("ranges"), ranges);
  part("pin").setAttribute("aria-pressed", `${to !== undefined}`);

  const here = view.namespace || "default";
  const options = [...new Set([here, ...namespaces])].sort().map((name) => html("option", { "data-key": name }, name));
  reconcile(part("namespace"), options);
  const others = namespaces.filter((name) => name !== here);
  const links = others.map((name) => html("a", { "data-key": name, href: link({ namespace: name }) }, name));
  reconcile(part("other-namespaces"), links);
  setText(part("empty-title"), others.length > 0 ? "Choose a namespace" : "No leases yet");
  setText(part("empty-why"), `Nothing has happened in the namespace “${here}”. Take a lease, and it appears here:`);
}

/** @param {string} id @param {(string | false)[]} sentences */
const note = (id, ...sentences) => setText(part(id), sentences.filter(Boolean).join(" "));

/** @param {View} view @param {Identity} identity @param {Story | undefined} story @param {number} now */
export function render(view, identity, story, now) {
  const empty = story?.last_event === "" && story.leases.length === 0;
  part("empty").hidden = !empty;
  part("content").hidden = empty || !story;
  const options = `${view.namespace && ` --namespace ${view.namespace}`} --url ${new URL(".", location.href).href.slice(0, -1)}`;
  setText(part("empty-command"), `leasefence acquire ${identity.prefixes[0] ?? "docs/plan.md"} --ttl 1m${options}`);
  if (empty || !story) return reconcile(part("tiles"), []);

  const { period, totals } = story;
  const known = Date.parse(story.known_since ?? "");
  const partial = known > period.from;
  const refusals = number(totals.refusals) + (totals.more_refusals ? "+" : "");
  drawTiles(view, [
    ["held", number(totals.held), "held"],
    ["waiting", number(totals.waiters), "waiting"],
    ["unread", number(totals.unread), "FENCED, not yet read"],
    ["colliding", number(totals.collisions), totals.collisions === 1 ? "collision" : "collisions"],
    ["lapsed", number(totals.lapsed) + (totals.more_lapsed ? "+" : ""), "lapsed, no taker"],
    ["fenced", refusals, partial ? `refusals since ${moment(known, now)}` : "refusals in this period"],
  ]);
  drawPresent(view, story, now, identity.role === "admin");

  const lanes = drawLanes(story.spans, period, now);
  const forgotten = known > 0 && `The history before ${moment(known, now)} is no longer kept.`;
  note(
    "lanes-note",
    lanes.holders === 0 && "Nobody held a matching lease in this period.",
    `${moment(period.from, 0)} to ${moment(period.to, period.from)} ${zone(now)}.`,
    partial && forgotten,
    lanes.spans < totals.spans &&
      `Showing ${number(lanes.spans)} of ${number(totals.spans)} leases and ${lanes.holders} of ${number(totals.holders)} holders, those at work first.`,
    lanes.undrawn > 0 && `${number(lanes.undrawn)} earlier writes or other marks are not drawn.`,
    lanes.holders > 0 && "To zoom, drag here or choose a time below. Choose a name to see it alone.",
  );

  const entries = paged(story.entries, totals.entries, story.offsets, "older", "event-pages");
  reconcile(part("events"), entries.map((entry) => entryRow(entry, now)).reverse());
  note("events-note", entries.length === 0 && "No event matches in this period.", forgotten);
}

/** Draws who is FENCED, colliding, waiting and working. @param {View} view @param {Story} story @param {number} now @param {boolean} admin */
function drawPresent(view, story, now, admin) {
  const { totals, offsets } = story;
  const leases = paged(story.leases, leaseCount(view, story), offsets, "page", "lease-pages");
  const waiters = paged(story.waiters, totals.waiters, offsets, "queue", "waiter-pages");
  const tables = {
    unread: story.unread.slice(0, ROWS).map((entry) => unreadRow(entry, now)),
    collisions: story.collisions.slice(0, ROWS).map((collision) => collisionRow(collision, now)),
    waiters: waiters.map((waiter) => waiterRow(waiter, now)),
    leases: leases.map((lease) => leaseRow(lease, now, admin)),
  };
  for (const [id, rows] of Object.entries(tables)) reconcile(part(id), rows);
  part("fenced").hidden = totals.unread === 0;
  part("colliding").hidden = totals.collisions === 0;
  part("waiting").hidden = totals.waiters === 0;
  for (const id of /** @type {const} */ (["unread", "collisions"])) {
    const more = totals[id] - tables[id].length;
    note(`${id}-note`, more > 0 && `There are ${number(more)} older ones. Filter to see them.`);
  }
  const filtered = view.q || view.holder || view.resource || view.show;
  note(
    "leases-note",
    leases.length === 0 && (filtered ? "No lease matches." : "Nothing is held or lapsed now."),
    totals.more_lapsed === true && "Only the first 20,000 lapsed leases are read.",
  );
}
