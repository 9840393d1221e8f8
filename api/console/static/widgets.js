// The parts that pages are made of.
import { address, changed, here, refine } from "./address.js";
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { number } from "./format.js";

export const link = (page, parameters, ...text) => h("a", { href: address(page, parameters) }, text);
export const topicLink = name => link("topic", { name }, name);
export const quiet = (...text) => h("span.quiet", text);

// A tone is good, note, warn or bad. Each has a shape of its own as well as a colour.
export const badge = (tone, ...text) => h(`span.badge.${tone}`, text);

export const heading = (title, ...rest) => h("div.heading", h("h1", title), rest);
export const panel = (title, aside, ...content) => h("section.panel", title && h("div.bar", h("h2", title), aside), content);
export const empty = (what, advice, command) => h("div.empty", h("strong", what), h("p", advice), command && h("code", command));
export const problem = ({ code, message }) =>
  h("p.problem", code && !message.startsWith(code) && h("strong", `${code}: `), message);
// clusterRight explains a refusal of what only those who may describe the cluster can see.
export const clusterRight = what => error =>
  error.code === "CLUSTER_AUTHORIZATION_FAILED" ? empty(what, "You need the right to describe the cluster.") : problem(error);
export const facts = (...pairs) =>
  h("dl.facts", pairs.filter(Boolean).map(([name, ...value]) => h("div", h("dt", name), h("dd", value))));
export const meter = (share, tone = "good") =>
  h(`span.meter.${tone}`, { "aria-hidden": "true" }, h("span", { style: { width: `${Math.min(100, 100 * share || 0)}%` } }));

// A column is [title, cell(row), class]. One that is false is left out.
export function table(columns, rows) {
  columns = columns.filter(Boolean);
  return h("div.table", h("table",
    h("thead", h("tr", columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", rows.map(row => h("tr", columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));
}

export function pager({ total, skip, limit }) {
  if (total <= limit && !skip) return null;
  return h("nav.pager", { "aria-label": "More" },
    quiet(skip < total ? `${number(skip + 1)}–${number(Math.min(skip + limit, total))} of ${number(total)}` : `${number(total)} in all`),
    skip > 0 && h("a", { href: changed({ skip: skip < total && Math.max(0, skip - limit) }) }, "← Previous"),
    skip + limit < total && h("a", { href: changed({ skip: skip + limit }) }, "Next →"));
}

export const field = (label, control) => h("label.field", h("span", label), control);
export const input = (name, attributes) =>
  h("input", { name, value: here().parameters[name], autocomplete: "off", spellcheck: "false", ...attributes });
export const search = (name, label) => input(name, { type: "search", placeholder: label, "aria-label": label });
export const checkbox = (name, label) =>
  h("label.check", h("input", { type: "checkbox", name, value: 1, checked: !!here().parameters[name] }), label);
export const select = (name, label, choices, chosen = here().parameters[name]) =>
  h("select", { name, "aria-label": label }, choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

// filters applies its controls as they are changed.
export function filters(...controls) {
  const form = h("form.filters", { role: "search" }, controls);
  let timer;
  form.addEventListener("submit", event => event.preventDefault());
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => form.isConnected && refine(Object.fromEntries(new FormData(form))), 150);
  });
  return form;
}

export const loading = () => h("p.loading", "Loading…");

// live is an element that shows the latest answer to a request. While the broker is lost it keeps the last one.
export function live(request, render, refused = problem) {
  const element = h("div", loading());
  poll(request, answer => show(element, render(answer)), error => error.code === "" || show(element, refused(error)));
  return element;
}
