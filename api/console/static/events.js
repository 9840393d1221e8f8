// Recent elections and changes of ISRs.
import { h } from "./dom.js";
import { clock, time } from "./format.js";
import { badge, clusterRight, empty, filters, heading, link, live, pager, panel, quiet, search, select, table } from "./widgets.js";

const everyMs = 2000;

const change = (old, now) => old === now ? quiet(now) : [quiet(old, " → "), now === "none" ? badge("bad", now) : h("strong", now)];
const leader = id => id < 0 ? "none" : String(id);
const members = isr => isr.toSorted((a, b) => a - b).join(", ") || "none";

const eventTable = (events, brief) => table([
  ["Time", e => brief ? h("span", { title: time(e.time) }, clock(e.time)) : time(e.time), "nowrap quiet"],
  ["Partition", e => link("topic", { name: e.topic }, `${e.topic}/${e.partition}`), "name"],
  ["Leader", e => change(leader(e.oldLeader), leader(e.leader)), "nowrap"],
  ["In sync", e => change(members(e.oldIsr), members(e.isr)), "nowrap"],
  ["Reason", e => e.reason],
], events);

const remembered = "A broker remembers only what it has seen since it started.";

const refused = clusterRight("Elections are not shown.");

export const electionsPanel = (topic, signal) => panel("Recent elections", link("events", { topic }, "All changes"),
  live({ route: "events", parameters: { topic, kind: "election", limit: 6 }, everyMs, signal },
    ({ events }) => events.length ? eventTable(events, true) : empty("No leader has changed.", remembered), refused));

export const eventsPage = {
  title: () => "Elections",
  head: () => heading("Elections and ISR changes", filters(
    search("topic", "Topic, in full"),
    select("kind", "Kind", [["", "All changes"], ["election", "Elections"], ["isr", "ISR changes"]]))),
  body: ({ topic, kind, skip }, signal) => panel(null, null, live({ route: "events", parameters: { topic, kind, skip }, everyMs, signal }, answer => [
    answer.total ? eventTable(answer.events, false)
      : topic || kind ? empty("No change matches.", link("events", {}, "Clear the filters"))
        : empty("No leader or ISR has changed.", `${remembered} To see an election in a development cluster:`, "sluice dev kill 1"),
    pager(answer),
  ], refused)),
};
