// The findings of `sluice cluster doctor`.
import { h } from "./dom.js";
import { badge, empty, heading, link, live, panel, problem, quiet } from "./widgets.js";

const everyMs = 5000;
const mostInBrief = 5;

const severity = finding => badge({ critical: "bad", warning: "warn" }[finding.severity] ?? "note", finding.severity);

// Commands in the doctor's words are between backticks.
const prose = text => text.split("`").map((part, i) => i % 2 ? h("code", part) : part);

const inBrief = finding => h("li", severity(finding), h("span", prose(finding.summary)));

const inFull = finding => h("li", severity(finding), h("div",
  h("strong", prose(finding.summary)),
  finding.details.length > 0 && h("ul", finding.details.map(detail => h("li", detail))),
  h("p", prose(finding.advice))));

const refused = error => error.code?.includes("AUTHORIZATION")
  ? empty("The doctor's findings are not shown.", "They need the right to describe the cluster.") : problem(error);

const findings = (signal, render) => live({ route: "doctor", everyMs, signal }, ({ findings }) =>
  findings.length ? render(findings) : h("p.well", badge("good", "The doctor finds nothing wrong.")), refused);

export const doctorPanel = signal => panel("Doctor", link("doctor", {}, "What to do"), findings(signal, all => [
  h("ul.findings", all.slice(0, mostInBrief).map(inBrief)),
  all.length > mostInBrief && h("p.note", `and ${all.length - mostInBrief} more`),
]));

export const doctorPage = {
  title: () => "Doctor",
  head: () => heading("Doctor", quiet("What is wrong or risky, worst first. In a terminal: ", h("code", "sluice cluster doctor"))),
  body: (_, signal) => panel(null, null, findings(signal, all => h("ul.findings.full", all.map(inFull)))),
};
