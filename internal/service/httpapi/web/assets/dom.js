// Building and updating elements. Strings only ever become text nodes or attribute values.

import { printable } from "./text.js";

/** @typedef {Node | string | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @template {Element} T @param {string} id @param {new () => T} type @returns {T} */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves equal text alone, which keeps a selection in it and a screen reader quiet. @param {Element} element @param {string} text */
export function setText(element, text) {
  const safe = printable(text);
  if (element.textContent !== safe) element.textContent = safe;
}

/**
 * Makes the children of parent those given. One whose data-key is there already is
 * updated in place, so that a live table keeps the focus, the selection and the hover.
 * @param {Element} parent @param {Element[]} wanted
 */
export function reconcile(parent, wanted) {
  const focused = document.activeElement;
  const key = (/** @type {Element} */ child) => child.getAttribute("data-key");
  const keys = new Set(wanted.map(key));
  const present = new Map([...parent.children].map((child) => [key(child), child]));
  for (const child of [...parent.children]) {
    if (!keys.has(key(child)) || present.get(key(child)) !== child) child.remove();
  }
  wanted.forEach((child, i) => {
    const old = present.get(key(child));
    present.delete(key(child));
    const placed = old ? update(old, child) : child;
    if (parent.children[i] !== placed) parent.insertBefore(placed, parent.children[i] ?? null);
  });
  // Moving an element takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement && parent.contains(focused)) {
    focused.focus({ preventScroll: true });
  }
}

/** @template {ChildNode} T @param {T} old @param {T} fresh @returns {T} */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName) {
    old.replaceWith(fresh);
    return fresh;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [have, want] = [[...old.childNodes], [...fresh.childNodes]];
  want.forEach((child, i) => {
    const counterpart = have[i];
    if (counterpart) update(counterpart, child);
    else old.append(child);
  });
  for (const extra of have.slice(want.length)) extra.remove();
  return old;
}
