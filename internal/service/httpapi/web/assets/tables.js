// The rows of the tables, and their paging.

import { html, part, reconcile, svg } from "./dom.js";
import { NOTABLE } from "./story.js";
import { clock, day, duration, number, overlap, ticking } from "./text.js";
import { current, FIRST_PAGES, link } from "./view.js";

/** @import { Lease, LeaseEvent, Waiter } from "./api.js" */
/** @import { Child } from "./dom.js" */

export const ROWS = 25;
const SHOWN_RESOURCES = 3;

/**
 * Returns the rows of the page that the address names, and draws the links to the others.
 * @template T @param {T[]} items @param {"page" | "older"} name @param {string} id
 */
export function paged(items, name, id) {
  const last = Math.max(1, Math.ceil(items.length / ROWS));
  const page = Math.min(Math.max(1, Number.parseInt(current()[name], 10) || 1), last);
  const [from, to] = [(page - 1) * ROWS, Math.min(page * ROWS, items.length)];
  const step = (/** @type {string} */ text, /** @type {number} */ target) => {
    const within = Math.min(Math.max(target, 1), last);
    const href = link({ [name]: within > 1 ? `${within}` : "" });
    return html("a", { "data-key": text, href, "aria-disabled": `${within === page}` }, text);
  };
  const place = html("span", { "data-key": "place" }, `${number(from + 1)}–${number(to)} of ${number(items.length)}`);
  reconcile(part(id), last > 1 ? [place, step("Previous", page - 1), step("Next", page + 1)] : []);
  return items.slice(from, to);
}

/** @param {string} name its class, and its heading on a narrow screen @param {Child[]} children */
const cell = (name, ...children) => html("td", { class: name }, ...children);

/** @param {string[]} names @param {string} purpose */
function resourceCell(names, purpose) {
  const links = names
    .slice(0, SHOWN_RESOURCES)
    .map((resource) => html("a", { href: link({ resource, ...FIRST_PAGES }) }, resource));
  const rest = names.slice(SHOWN_RESOURCES);
  return cell(
    "resource",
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
    { class: share < 1 - NOTABLE ? "gauge low" : "gauge", "aria-hidden": "true" },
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

/** @param {Lease} lease @param {number} now @param {boolean} mayRevoke */
export function leaseRow(lease, now, mayRevoke) {
  const label = `Revoke the lease of ${lease.holder} on ${lease.resources[0]}`;
  return html(
    "tr",
    { "data-key": lease.token },
    resourceCell(lease.resources, lease.purpose),
    holderCell(lease.holder),
    cell("token", `${lease.token}`),
    countdown(lease, now),
    cell("heartbeat", `${ticking(now - Date.parse(lease.renewed_at))} ago`),
    cell("action", mayRevoke && html("button", { type: "button", value: lease.token, "aria-label": label }, "Revoke")),
  );
}

/** @param {Waiter} waiter @param {Lease[]} leases @param {number} now */
export function waiterRow(waiter, leases, now) {
  const blocker = leases.find((lease) => lease.state === "held" && overlap(lease.resources, waiter.resources));
  const behind = blocker ? `${blocker.holder}, ${ticking(Date.parse(blocker.expires_at) - now)} left` : "the line";
  return html(
    "tr",
    { "data-key": JSON.stringify(waiter) },
    resourceCell(waiter.resources, waiter.purpose),
    holderCell(waiter.holder),
    cell("waited", ticking(now - Date.parse(waiter.since))),
    cell("behind", behind),
  );
}

/** Says in a line what an event adds to its type. @param {LeaseEvent} event */
export function summary(event) {
  const since = (/** @type {string | undefined} */ text) =>
    duration(Date.parse(event.at) - Date.parse(text ?? event.at));
  /** @type {Record<string, string | undefined>} */
  const facts = {
    grant: `TTL ${duration(event.ttl_ms ?? 0)}${event.waited_ms ? `, waited ${duration(event.waited_ms)}` : ""}`,
    expire: `no heartbeat for ${since(event.renewed_at)}`,
    resume: `back after ${since(event.renewed_at)}, and nobody came`,
    release: `after ${since(event.granted_at)}`,
    fenced: event.reason,
    revoke: event.key && `by key ${event.key}`,
    floor: "every later token is higher",
  };
  return [facts[event.type], event.detail].filter(Boolean).join(": ");
}

/** @param {LeaseEvent} event @param {number} now */
export function eventRow(event, now) {
  const at = Date.parse(event.at);
  const label = { expire: "lapse", fenced: "FENCED" }[event.type] ?? event.type;
  return html(
    "tr",
    { "data-key": event.id },
    cell(
      "time",
      html(
        "time",
        { datetime: event.at, title: event.at },
        day(at) === day(now) ? clock(at) : `${day(at)} ${clock(at)}`,
      ),
    ),
    cell("type", html("span", { class: `tag ${event.type}` }, label)),
    holderCell(event.holder),
    cell("token", event.token ? `${event.token}` : ""),
    resourceCell(event.resources, ""),
    cell("detail", html("span", { title: event.detail }, summary(event))),
  );
}
