// Turns the brokers' running totals into rates. The history is this tab's own, and begins when it is opened.
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { bytes, short } from "./format.js";
import { clusterRight, live, panel, quiet } from "./widgets.js";

const keptMs = 600_000;
const counters = ["bytesIn", "bytesOut", "recordsIn", "recordsOut"];

// By topic, or "" for the whole cluster: {reports, at, samples}.
const histories = new Map();

// rates sums over the brokers whose two reports can be compared, and returns null if there are none.
function rates(before, after, topic) {
  const totals = report => (topic ? report.topics[topic] : report.totals) ?? {};
  const earlier = new Map(before.map(report => [report.id, report]));
  const each = after.flatMap(report => {
    const old = earlier.get(report.id);
    if (!old || old.error || report.error || old.started !== report.started || report.time <= old.time) return [];
    const perSecond = counters.map(name => 1000 * ((totals(report)[name] ?? 0) - (totals(old)[name] ?? 0)) / (report.time - old.time));
    return perSecond.some(rate => rate < 0) ? [] : [perSecond];
  });
  return each.length ? Object.fromEntries(counters.map((name, i) => [name, each.reduce((sum, rates) => sum + rates[i], 0)])) : null;
}

function remember(topic, reports) {
  const now = Date.now();
  for (const [name, { at }] of histories) if (now - at > keptMs) histories.delete(name);
  const old = histories.get(topic), latest = old && rates(old.reports, reports, topic);
  const samples = old?.samples.filter(sample => now - sample.to < keptMs) ?? [];
  if (latest) samples.push({ from: old.at, to: now, ...latest });
  histories.set(topic, { reports, at: now, samples });
  return samples;
}

export function trafficPanel(topic, signal) {
  return panel("Throughput", quiet("of clients, per second"), live({ route: "traffic", parameters: { topic }, everyMs: 2000, signal }, ({ brokers }) => {
    const samples = remember(topic, brokers), silent = brokers.filter(report => report.error).map(report => report.id);
    const of = kind => samples.map(sample => ({ ...sample, in: sample[`${kind}In`], out: sample[`${kind}Out`] }));
    return [
      h("div.charts", chart({ title: "Records", format: short, base: 1000 }, of("records")), chart({ title: "Bytes", format: bytes, base: 1024 }, of("bytes"))),
      silent.length > 0 && h("p.note", `No report from broker ${silent.join(", ")}.`),
    ];
  }, clusterRight("Throughput is not shown.")));
}
