// The rows of the tables, and their paging.

import { html, part, reconcile, svg } from "./dom.js";
import { duration, label, moment, number, ticking } from "./text.js";
import { current, FIRST_PAGES, link, pin, ROWS, rowsBefore } from "./view.js";

/** @import { Entry, Lease, Waiter } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {"page" | "older" | "queue"} Pager */

const SHOWN_RESOURCES = 3;
const ZOOM_MS = 300_000;

/** Draws the links to a table's other pages, and counts the rows before this one. @param {number} total @param {Pager} name @param {string} id */
export function drawPages(total, name, id) {
  const from = rowsBefore(current()[name], total);
  const step = (/** @type {string} */ text, /** @type {number} */ by) => {
    const target = rowsBefore(`${from / ROWS + 1 + by}`, total);
    const href = link({ [name]: target > 0 ? `${target / ROWS + 1}` : "" });
    return html("a", { "data-key": text, href, "aria-disabled": `${target === from}` }, text);
  };
  const place = `${number(from + 1)}–${number(Math.min(from + ROWS, total))} of ${number(total)}`;
  const links = [html("span", { "data-key": "place" }, place), step("Previous", -1), step("Next", 1)];
  reconcile(part(id), total > ROWS ? links : []);
  return from;
}

/** Returns the rows of the page that the address names. @template T @param {T[]} items @param {Pager} name @param {string} id */
export function paged(items, name, id) {
  const from = drawPages(items.length, name, id);
  return items.slice(from, from + ROWS);
}

/** @param {string} name its class, and its heading on a narrow screen @param {Child[]} children */
const cell = (name, ...children) => html("td", { class: name }, ...children);

/** @param {{resources: string[], purpose?: string, mode?: string}} item @param {string | false} pool */
function resourceCell({ resources: names, purpose = "", mode }, pool) {
  const links = names
    .slice(0, SHOWN_RESOURCES)
    .map((resource) => html("a", { href: link({ resource, ...FIRST_PAGES }) }, resource));
  const rest = names.slice(SHOWN_RESOURCES);
  return cell(
    "resource",
    mode === "shared" && html("span", { class: "tag shared" }, "shared"),
    pool && html("span", { class: "tag pool" }, pool),
    ...links,
    rest.length > 0 && html("small", { title: rest.join("\n") }, `and ${rest.length} more`),
    purpose !== "" && html("small", { title: purpose }, purpose),
  );
}

/** @param {string} holder */
const holderCell = (holder) =>
  cell("holder", holder !== "" && html("a", { href: link({ holder, ...FIRST_PAGES }) }, holder));

/** @param {Lease} lease @param {number} now */
function countdown(lease, now) {
  const left = Date.parse(lease.expires_at) - now;
  if (lease.state !== "held") {
    return cell("left", html("span", { class: "tag expire" }, "lapsed"), ` ${ticking(-left)} ago`);
  }
  const share = Math.max(0, Math.min(1, left / lease.ttl_ms));
  const gauge = svg(
    "svg",
    { class: share < 1 / 4 ? "gauge low" : "gauge", "aria-hidden": "true" },
    svg("rect", { width: `${Math.round(share * 100)}%`, height: "100%" }),
  );
  // Only the service can say that it lapsed: it may have been renewed since it was read.
  return cell(
    "left",
    gauge,
    html("b", {}, left > 0 ? ticking(left) : "due"),
    html("span", { class: "muted" }, ` of ${duration(lease.ttl_ms)}`),
  );
}

/** @param {Lease} lease @param {boolean} pooled @param {number} now @param {boolean} mayRevoke */
export function leaseRow(lease, pooled, now, mayRevoke) {
  const what = `Revoke the lease of ${lease.holder} on ${lease.resources[0]}`;
  return html(
    "tr",
    { "data-key": lease.token },
    resourceCell(lease, pooled && "from a pool"),
    holderCell(lease.holder),
    cell("token", `${lease.token}`),
    countdown(lease, now),
    cell("heartbeat", `${ticking(now - Date.parse(lease.renewed_at))} ago`),
    cell("action", mayRevoke && html("button", { type: "button", value: lease.token, "aria-label": what }, "Revoke")),
  );
}

/** @param {Waiter} waiter @param {number} now */
export function waiterRow(waiter, now) {
  return html(
    "tr",
    { "data-key": JSON.stringify(waiter) },
    resourceCell(waiter, waiter.pool === true && "any one of this pool"),
    holderCell(waiter.holder),
    cell("waited", ticking(now - Date.parse(waiter.since))),
    cell("behind", waiter.behind.join(", ") || "earlier waiters"),
  );
}

/** @param {Entry} entry @param {number} now */
export function entryRow(entry, now) {
  const datetime = (entry.ongoing && entry.from) || entry.at;
  const [at, from] = [Date.parse(datetime), Date.parse(entry.from ?? entry.at)];
  const time = html("time", { datetime }, `${entry.ongoing ? "since " : ""}${moment(at, now)}`);
  const since = entry.from && !entry.ongoing ? `, from ${moment(from, at)}` : "";
  return html(
    "tr",
    { "data-key": entry.id || `${entry.from} ${entry.holder}` },
    cell("time", html("a", { href: pin({ from: from - ZOOM_MS, to: at + ZOOM_MS }), title: "Zoom to here" }, time)),
    cell("type", html("span", { class: `tag ${entry.type}` }, label(entry.type))),
    holderCell(entry.holder),
    cell("token", entry.token ? `${entry.token}` : ""),
    resourceCell(entry, false),
    cell("detail", html("span", { title: entry.detail }, entry.summary + since)),
  );
}
