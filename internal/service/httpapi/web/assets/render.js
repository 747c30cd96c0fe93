// Draws the whole page from a feed and the view.

import { html, part, reconcile, setText } from "./dom.js";
import { MOST_LEASES } from "./feed.js";
import { drawLanes } from "./lanes.js";
import { stories } from "./story.js";
import { eventRow, leaseRow, paged, ROWS, waiterRow } from "./tables.js";
import { clock, day, number, zone } from "./text.js";
import { FIRST_PAGES, link, matcher, pinned, RANGES } from "./view.js";

/** @import { Identity, Lease, LeaseEvent } from "./api.js" */
/** @import { Feed } from "./feed.js" */
/** @import { Story } from "./story.js" */
/** @import { Period, View } from "./view.js" */

const HOUR = 3_600_000;

/** Is redone only when the feed's data changes, not on each tick. */
let told = {
  events: /** @type {LeaseEvent[]} */ ([]),
  leases: /** @type {Lease[]} */ ([]),
  stories: /** @type {Story[]} */ ([]),
};

/** @param {View} view @param {LeaseEvent[]} events @param {Lease[]} leases @param {number} now @returns {Period} */
function periodOf(view, events, leases, now) {
  const fixed = pinned(view);
  const length = RANGES.get(view.range);
  if (fixed || length) return fixed ?? { from: now - (length ?? 0), to: now + (length ?? 0) / 50 };
  // Otherwise it fits the last hour in which anything happened.
  const times = events.map((event) => Date.parse(event.at));
  const live = times.length === 0 || leases.some((lease) => lease.state === "held");
  const last = live ? now : Math.max(...times);
  const grants = leases.flatMap((lease) =>
    lease.state === "held" ? Math.max(Date.parse(lease.granted_at), last - HOUR) : [],
  );
  const first = [...times, ...grants].reduce(
    (least, at) => (at >= last - HOUR ? Math.min(least, at) : least),
    last - 10_000,
  );
  return { from: first - (last - first) / 100, to: last + (last - first) / 25 };
}

/** @param {View} view @param {[string, string, string][]} tiles each a value of `show`, a figure and a label */
function drawTiles(view, tiles) {
  const drawTile = (/** @type {[string, string, string]} */ [name, figure, label]) => {
    const attributes = { "data-key": name, class: `tile ${name}${figure.startsWith("0") ? " none" : ""}` };
    const parts = [html("b", {}, figure), html("span", {}, label)];
    if (name === "waiting") return html("div", attributes, ...parts);
    const href = link({ show: view.show === name ? "" : name, ...FIRST_PAGES });
    return html("a", { ...attributes, href, "aria-current": `${view.show === name}` }, ...parts);
  };
  reconcile(part("tiles"), tiles.map(drawTile));
}

/** @param {View} view */
function drawChoices(view) {
  const chips = /** @type {const} */ (["resource", "holder", "show"])
    .filter((name) => view[name])
    .map((name) =>
      html(
        "a",
        { "data-key": name, href: link({ [name]: "", ...FIRST_PAGES }), title: "Remove this filter" },
        `${name === "show" ? "only" : name}: `,
        html("b", {}, view[name]),
        " ✕",
      ),
    );
  reconcile(part("chips"), chips);
  const chosen = RANGES.has(view.range) ? view.range : "";
  const ranges = ["", ...RANGES.keys()].map((range) => {
    const href = link({ range, from: "", to: "", older: "" });
    return html(
      "a",
      { "data-key": range, href, "aria-current": `${!pinned(view) && range === chosen}` },
      range || "Fit",
    );
  });
  reconcile(part("ranges"), ranges);
  part("pin").setAttribute("aria-pressed", `${pinned(view) !== null}`);
}

/** @param {string} id @param {(string | false)[]} sentences */
const note = (id, ...sentences) => setText(part(id), sentences.filter(Boolean).join(" "));

/** @param {Feed} feed @param {View} view @param {Identity} identity */
function drawEmpty(feed, view, identity) {
  const empty = feed.leases.length + feed.events.length === 0 && !view.resource && !view.holder && !pinned(view);
  const namespace = view.namespace || "default";
  const options = `${view.namespace && ` --namespace ${namespace}`} --url ${new URL(".", location.href).href.slice(0, -1)}`;
  setText(part("empty-title"), `No leases yet in the namespace “${namespace}”`);
  setText(part("empty-command"), `leasefence acquire ${identity.prefixes[0] ?? "docs/plan.md"} --ttl 1m${options}`);
  part("empty").hidden = !empty;
  part("content").hidden = empty;
}

/** Returns the period that it drew. @param {Feed} feed @param {View} view @param {Identity} identity */
export function render(feed, view, identity) {
  drawChoices(view);
  if (!feed.asOf || !feed.hasHistory) {
    part("content").hidden = part("empty").hidden = true;
    reconcile(part("tiles"), []);
    return null;
  }
  drawEmpty(feed, view, identity);
  // Without news, a countdown would run out on a lease that is being renewed.
  const now = feed.errors.leases ? feed.asOf : feed.now();
  const matches = matcher(view);
  const [leases, waiters, matching] = [
    feed.leases.filter(matches),
    feed.waiters.filter(matches),
    feed.events.filter(matches),
  ];
  const period = periodOf(view, matching, leases, now);
  const events = matching.filter(({ at }) => Date.parse(at) >= period.from && Date.parse(at) <= period.to);
  const held = leases.filter((lease) => lease.state === "held");
  const lapsed = leases.filter((lease) => lease.state === "lapsed");
  const refusals = events.filter((event) => event.type === "fenced");
  const figure = (/** @type {unknown[]} */ items, /** @type {boolean} */ cut) =>
    number(items.length) + (cut ? "+" : "");
  const oldest = Date.parse(feed.events[0]?.at ?? "");
  const partial = feed.cut.events && (pinned(view) !== null || oldest > period.from);
  drawTiles(view, [
    ["held", figure(held, feed.cut.leases), "held"],
    ["waiting", figure(waiters, feed.cut.waiters), "waiting"],
    ["lapsed", figure(lapsed, feed.cut.leases), "lapsed, no taker"],
    ["fenced", figure(refusals, partial), "FENCED in this period"],
  ]);

  if (told.events !== feed.events || told.leases !== feed.leases) {
    told = { events: feed.events, leases: feed.leases, stories: stories(feed.events, feed.leases, feed.asOf) };
  }
  const lanes = drawLanes(
    told.stories.filter((story) => matches(story) || story.marks.some(matches)),
    period,
    now,
  );
  note(
    "lanes-note",
    lanes.holders === 0 && "Nobody held a matching lease in this period.",
    `${day(period.from)}, ${clock(period.from)} to ${clock(period.to)} ${zone(now)}.`,
    lanes.holders > lanes.drawn &&
      `Showing ${lanes.drawn} of ${number(lanes.holders)} holders, those in trouble first.`,
    lanes.cut && "Not every lease fits in its lane.",
    lanes.holders > 0 && "Drag to zoom, or choose a name to see it alone.",
  );

  part("waiting").hidden = waiters.length === 0;
  reconcile(
    part("waiters"),
    waiters.slice(0, ROWS).map((waiter) => waiterRow(waiter, feed.leases, now)),
  );
  note(
    "waiters-note",
    (waiters.length > ROWS || feed.cut.waiters) && "There may be more. Choose a resource to see its line.",
  );

  feed.shown = paged(view.show === "held" ? held : view.show === "lapsed" ? lapsed : leases, "page", "lease-pages");
  reconcile(
    part("leases"),
    feed.shown.map((lease) => leaseRow(lease, now, identity.role === "admin")),
  );
  note(
    "leases-note",
    feed.shown.length === 0 && (feed.leases.length > 0 ? "No lease matches." : "Nothing is held or lapsed now."),
    feed.cut.leases &&
      `Only the first ${number(MOST_LEASES)} leases are read. Choose a resource or holder to see the rest.`,
  );

  const history = (view.show === "fenced" ? refusals : events)
    .toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at))
    .reverse();
  reconcile(
    part("events"),
    paged(history, "older", "event-pages").map((event) => eventRow(event, now)),
  );
  note(
    "events-note",
    history.length === 0 && "No event matches in this period.",
    partial &&
      `Only ${number(feed.events.length)} events are loaded. Choose a resource or holder, or pin a shorter period, to see others.`,
  );
  return period;
}
