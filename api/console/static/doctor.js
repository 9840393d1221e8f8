// The findings of `sluice cluster doctor`.
import { h } from "./dom.js";
import { number } from "./format.js";
import { badge, clusterRight, heading, link, live, panel, quiet } from "./widgets.js";

const everyMs = 5000;
const mostInBrief = 5;

const severity = finding => badge({ critical: "bad", warning: "warn" }[finding.severity] ?? "note", finding.severity);

const inBrief = finding => h("li", severity(finding), h("span", finding.summary));

function details(all, omitted) {
  const list = lines => lines.length > 0 && h("ul", lines.map(line => h("li", line))), rest = all.slice(mostInBrief);
  return [
    list(all.slice(0, mostInBrief)),
    rest.length > 0 && h("details.quiet", h("summary", `${number(rest.length + omitted)} more`), list(rest), omitted > 0 && `and ${number(omitted)} that are not listed`),
  ];
}

const inFull = finding => h("li", severity(finding), h("div",
  h("strong", finding.summary),
  details(finding.details ?? [], finding.omitted),
  h("p", finding.advice),
  finding.commands?.map(command => h("p.command", h("code", command)))));

const report = (signal, render) => live({ route: "doctor", everyMs, signal }, ({ findings, unchecked }) => [
  findings?.length ? render(findings)
    : h("p.well", unchecked?.length ? "Nothing is wrong in what could be checked." : badge("good", "The doctor finds nothing wrong.")),
  unchecked?.map(({ what, why }) => h("p.note", `Not checked: ${what}. ${why}`)),
], clusterRight("The doctor's findings are not shown."));

export const doctorPanel = signal => panel("Doctor", link("doctor", {}, "Details"), report(signal, findings => [
  h("ul.findings", findings.slice(0, mostInBrief).map(inBrief)),
  findings.length > mostInBrief && h("p.note", `and ${findings.length - mostInBrief} more`),
]));

export const doctorPage = {
  title: () => "Doctor",
  head: () => heading("Doctor", quiet("What is wrong or risky, worst first. In a terminal: ", h("code", "sluice cluster doctor"))),
  body: (_, signal) => panel(null, null, report(signal, findings => h("ul.findings.full", findings.map(inFull)))),
};
