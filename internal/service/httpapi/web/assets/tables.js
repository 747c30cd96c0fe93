// The rows of the tables, and their paging.

import { html, part, reconcile, svg } from "./dom.js";
import { duration, label, moment, number, shorten, ticking } from "./text.js";
import { FIRST_PAGES, link, pin, ROWS, storyLink } from "./view.js";

/** @import { Collision, Entry, Lease, Waiter, Work } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Offsets } from "./feed.js" */

const SHOWN_RESOURCES = 3;
const ZOOM_MS = 300_000;

/**
 * Draws the links to a table's other pages, and returns the rows of this one.
 * @template T @param {T[]} items @param {number} total @param {Offsets} offsets @param {keyof Offsets} name @param {string} id
 */
export function paged(items, total, offsets, name, id) {
  const [from, rows] = [offsets[name], items.slice(0, ROWS)];
  const to = from + rows.length;
  const step = (/** @type {string} */ text, /** @type {number} */ target) => {
    const href = link({ [name]: target > 0 ? `${target}` : "" });
    return html("a", { "data-key": text, href, "aria-disabled": `${target === from}` }, text);
  };
  const place = html("span", { "data-key": "place" }, `${number(from + 1)}–${number(to)} of ${number(total)}`);
  const links = [place, step("Previous", Math.max(0, from - ROWS)), step("Next", to < total ? to : from)];
  reconcile(part(id), total > rows.length ? links : []);
  return rows;
}

/** @param {string | number} key @param {Child[]} cells */
const row = (key, ...cells) => html("tr", { "data-key": key }, ...cells);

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
const holderLink = (holder) => html("a", { href: link({ holder, ...FIRST_PAGES }) }, holder);

/** @param {string} holder */
const holderCell = (holder) => cell("holder", holder !== "" && holderLink(holder));

/** @param {Work | undefined} work */
const branchCell = (work) =>
  cell(
    "branch",
    !!work?.branch && html("span", {}, work.branch),
    !!work?.tree && html("small", { title: work.tree }, shorten(work.tree, 36, [])),
  );

/** @param {string[]} resources @param {string} at */
const story = ([resource = ""], at) =>
  html("a", { class: "story", href: storyLink(resource, at), "aria-label": `Story of ${resource}` }, "Story");

/** @param {string} at @param {number} now */
const since = (at, now) => ticking(now - Date.parse(at));

/** @param {Lease} lease @param {number} now */
function countdown(lease, now) {
  const left = Date.parse(lease.expires_at) - now;
  const silent = html("small", {}, `last heartbeat ${since(lease.renewed_at, now)} ago`);
  if (lease.state !== "held") {
    return cell("left", html("span", { class: "tag expire" }, "lapsed"), ` ${ticking(-left)} ago`, silent);
  }
  const share = Math.max(0, Math.min(1, left / lease.ttl_ms));
  const gauge = svg(
    "svg",
    { class: share < 1 / 4 ? "gauge low" : "gauge", "aria-hidden": "true" },
    svg("rect", { width: `${Math.round(share * 100)}%`, height: "100%" }),
  );
  // Only the service can say that it lapsed: it may have been renewed since it was read.
  const time = html("b", {}, left > 0 ? ticking(left) : "due");
  return cell("left", gauge, time, html("span", { class: "muted" }, ` of ${duration(lease.ttl_ms)}`), silent);
}

/** @param {Lease} lease @param {number} now @param {boolean} mayRevoke */
export function leaseRow(lease, now, mayRevoke) {
  const what = `Revoke the lease of ${lease.holder} on ${lease.resources[0]}`;
  return row(
    lease.token,
    holderCell(lease.holder),
    resourceCell(lease, lease.pool === true && "from a pool"),
    branchCell(lease.work),
    cell("age", since(lease.granted_at, lease.state === "held" ? now : Date.parse(lease.expires_at))),
    countdown(lease, now),
    cell("token", `${lease.token}`),
    cell(
      "action",
      story([lease.revoke_as], lease.granted_at),
      mayRevoke && html("button", { type: "button", value: lease.token, "aria-label": what }, "Revoke"),
    ),
  );
}

/** A waiter's own view has all that is in its way. @param {Waiter} waiter @param {number} now */
export function waiterRow(waiter, now) {
  const alone = (/** @type {string} */ holder) => link({ holder, resource: "", q: "", show: "", ...FIRST_PAGES });
  const own = alone(waiter.holder);
  /** @param {string} lead @param {string[]} holders */
  const names = (lead, holders, more = 0) =>
    holders.length > 0 &&
    html(
      "div",
      {},
      lead,
      ...holders.flatMap((holder, i) => [i > 0 && ", ", html("a", { href: alone(holder) }, holder)]),
      more > 0 && " ",
      more > 0 && html("a", { href: own, class: "more" }, `and ${number(more)} more`),
    );
  const { behind, ahead } = waiter;
  return row(
    JSON.stringify([waiter.holder, waiter.since, waiter.resources]),
    holderCell(waiter.holder),
    resourceCell(waiter, waiter.pool === true && "any one of this pool"),
    branchCell(waiter.work),
    cell("age", since(waiter.since, now)),
    cell(
      "behind",
      names("held by ", behind, waiter.more_behind),
      names("queued behind ", ahead, waiter.more_ahead),
      behind.length + ahead.length === 0 && "nobody that this key can see",
    ),
    cell("action", html("a", { class: "story", href: own, "aria-label": `Story of ${waiter.holder}` }, "Story")),
  );
}

/** @param {Entry} entry @param {number} now */
export const unreadRow = (entry, now) =>
  row(
    entry.holder,
    holderCell(entry.holder),
    resourceCell(entry, false),
    branchCell(entry.work),
    cell("when", `${since(entry.at, now)} ago`),
    cell("detail", html("span", { title: entry.detail }, entry.summary)),
    cell("action", story(entry.resources, entry.at)),
  );

/** @param {Collision} collision @param {number} now */
export function collisionRow({ slot, resources, migrations, merged }, now) {
  const files = migrations.map(({ path, holder, branch, at }) =>
    html(
      "div",
      {},
      html("code", {}, path),
      " by ",
      holderLink(holder),
      html("span", { class: "muted" }, `${branch ? ` on branch ${branch}` : ""}, ${since(at, now)} ago`),
    ),
  );
  return row(
    slot + migrations[0]?.path,
    cell("slot", slot),
    cell("detail", !!merged && html("div", {}, html("code", {}, merged), " is already merged"), ...files),
    cell("action", story(resources, migrations[0]?.at ?? "")),
  );
}

/** @param {Entry} entry @param {number} now */
export function entryRow(entry, now) {
  const datetime = (entry.ongoing && entry.from) || entry.at;
  const [at, from] = [Date.parse(datetime), Date.parse(entry.from ?? entry.at)];
  const time = html("time", { datetime }, `${entry.ongoing ? "since " : ""}${moment(at, now)}`);
  const began = entry.from && !entry.ongoing ? `, from ${moment(from, at)}` : "";
  return row(
    entry.id || `${entry.from} ${entry.holder}`,
    cell("time", html("a", { href: pin({ from: from - ZOOM_MS, to: at + ZOOM_MS }), title: "Zoom to here" }, time)),
    cell("type", html("span", { class: `tag ${entry.type} ${label(entry).toLowerCase()}` }, label(entry))),
    holderCell(entry.holder),
    cell("token", entry.token ? `${entry.token}` : ""),
    resourceCell(entry, false),
    cell("detail", html("span", { title: entry.detail }, entry.summary + began)),
  );
}
