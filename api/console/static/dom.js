// Builds and updates elements. A string only ever becomes a text node or the value of an attribute.

// Characters that show nothing or reorder their neighbours, so that one name could pass for another.
const unseen = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g;

export const visible = text => text.replace(unseen, c => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

// Children may be nested lists. Those that are false, null, undefined or "" are left out.
const nodes = children => children.flat(Infinity)
  .filter(child => child !== false && child != null && child !== "")
  .map(child => child instanceof Node ? child : document.createTextNode(visible(String(child))));

function fill(element, children) {
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style") Object.assign(element.style, value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...nodes(children));
  return element;
}

// h("a.quiet", {href}, "text") makes an element with classes, attributes and children.
export function h(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, children);
}

export const svg = (tag, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), children);

// show gives parent these children, changing only what differs, so that focus, selected text and open details
// outlive a refresh. It does not carry listeners over.
export function show(parent, ...children) {
  const wanted = nodes(children), present = [...parent.childNodes];
  wanted.forEach((node, i) => present[i] ? morph(present[i], node) : parent.append(node));
  present.slice(wanted.length).forEach(node => node.remove());
}

function morph(old, node) {
  if (old.isEqualNode(node)) return;
  if (old.nodeName !== node.nodeName || !(old instanceof Element)) return old.replaceWith(node);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = value; // the policy forbids setting the attribute
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  show(old, [...node.childNodes]);
}
