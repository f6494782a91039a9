// Builds nodes and brings the page up to date. Text from the cluster only ever becomes a text node.

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} id */
export function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => Element} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * Changes only the nodes that differ, so that selected text and the focus survive the next poll.
 * A row is known by its `data-key`, since rows come and go above it.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  const spare = [...parent.childNodes];
  const nodes = wanted.map((next) => {
    const at = spare.findIndex((old) => identity(old) === identity(next));
    const [old] = at < 0 ? [] : spare.splice(at, 1);
    if (old?.isEqualNode(next)) return old;
    if (!(old instanceof Element && next instanceof Element && old.cloneNode().isEqualNode(next.cloneNode()))) {
      old?.remove();
      return next;
    }
    patch(old, [...next.childNodes]);
    return old;
  });
  for (const old of spare) old.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

/** @type {(id: string, children: Child[]) => void} */
export const update = (id, children) =>
  patch(byId(id), children.map((child) => (typeof child === "string" ? document.createTextNode(child) : child)));

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, number, string][]} */
  const units = [[0.9995, 0.001, "ms"], [120, 1, "s"], [7200, 60, "min"], [172800, 3600, "h"]];
  const [, size, unit] = units.find(([below]) => seconds < below) ?? [0, 86400, "days"];
  const value = seconds / size;
  return `${value < 10 ? Number(value.toFixed(1)) : Math.round(value)} ${unit}`;
}

/**
 * In UTC, as the log and the status have it.
 * @param {string | number} time
 */
export const clock = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
