// Consumer groups and their lag, by topic, lane and partition.
import { h } from "./dom.js";
import { duration, none, number, offset, time } from "./format.js";
import { badge, empty, facts, filters, heading, link, live, meter, pager, panel, problem, quiet, search, table, topicLink } from "./widgets.js";

const everyMs = 2000;
const mostLanesInList = 6;

const groupLink = ({ name }) => link("group", { name }, name);
const stateBadge = ({ state }) => badge({ stable: "good", empty: "note", dead: "note" }[state.toLowerCase()] ?? "warn", state);
const age = ({ lag, lagMs }) => lag > 0 ? duration(lagMs) : quiet(none);
const atLeast = (partial, lag) => partial ? h("span", { title: "Some partitions could not be measured." }, `≥ ${number(lag)}`) : number(lag);
const totalLag = group => atLeast(group.lanes.some(lane => lane.partial), group.lag);
const greatestLag = lanes => lanes.reduce((most, lane) => Math.max(most, lane.lag), 0);

function laneBars({ lanes }, most) {
  return h("div.lanes",
    lanes.slice(0, mostLanesInList).map(lane => [
      h("span", topicLink(lane.topic), lane.lane && quiet(` · ${lane.lane}`)), meter(lane.lag / most), h("span.number", atLeast(lane.partial, lane.lag))]),
    lanes.length > mostLanesInList && quiet("and more"));
}

const groupTable = (groups, most = greatestLag(groups.flatMap(group => group.lanes))) => table([
  ["Group", groupLink, "name"],
  ["State", stateBadge],
  ["Members", g => number(g.members), "number"],
  ["Lag", totalLag, "number"],
  ["Oldest unread", age, "number"],
  ["Lag by topic and lane", g => laneBars(g, most)],
], groups);

const groupList = (parameters, signal, nothing, more) => live({ route: "groups", parameters, everyMs, signal }, answer => [
  answer.error && problem({ code: "", message: `Some groups may be missing. ${answer.error.message}` }),
  answer.total ? groupTable(answer.groups) : !answer.error && nothing(),
  more(answer),
]);

export const readersPanel = (topic, signal) => panel("Groups", null, groupList({ topic, limit: 10 }, signal,
  () => empty("No group that you may see reads this topic.", "A group appears here once it has joined or committed."),
  ({ total, limit }) => total > limit && h("p.note", link("groups", { topic }, `All ${number(total)} groups`))));

export const groupsPage = {
  title: () => "Groups",
  head: () => heading("Groups", filters(search("match", "Filter by name"), search("topic", "Topic, in full"))),
  body: ({ match, topic, skip }, signal) => panel(null, null, groupList({ match, topic, skip }, signal, () => match || topic
    ? empty("No group matches.", link("groups", {}, "Clear the filters"))
    : empty("There are no groups yet, or none that you may see.", "Read a topic in a group, and its lag appears here.", "sluice consume orders --group billing"), pager)),
};

function laneTable(lanes) {
  const most = greatestLag(lanes);
  return table([
    ["Topic", l => topicLink(l.topic), "name"],
    lanes.some(l => l.lane) && ["Lane", l => l.lane || quiet(none)],
    ["Lag", l => [atLeast(l.partial, l.lag), meter(l.lag / most)], "number"],
    ["Oldest unread", age, "number"],
  ], lanes);
}

const memberTable = members => table([
  ["Member", m => [m.id, m.instanceId && quiet(` (${m.instanceId})`)], "name mono"],
  ["Client", m => m.clientId, "name"],
  ["Host", m => m.host, "mono"],
  ["Partitions", m => number(m.partitions), "number"],
], members);

const nextRecords = p => p.committed.startsWith("-") ? quiet(none)
  : link("records", { topic: p.topic, partition: p.partition, by: "offset", offset: p.committed }, p.committed);

const partitionTable = partitions => table([
  ["Partition", p => link("topic", { name: p.topic }, `${p.topic}/${p.partition}`), "name"],
  partitions.some(p => p.lane) && ["Lane", p => p.lane],
  ["Committed", nextRecords, "number"],
  ["End", p => offset(p.end), "number"],
  ["Lag", p => p.error ? h("span", { title: p.error.message }, badge("warn", p.error.code)) : number(p.lag), "number"],
  ["Oldest unread", age, "number"],
  ["Last commit", p => time(p.committedAt).slice(0, 19), "nowrap quiet"],
  ["Member", p => p.member || quiet(none), "name mono"],
], partitions);

export const groupPage = {
  tab: "groups",
  title: ({ name = "" }) => name,
  head: ({ name }) => heading([link("groups", {}, "Groups"), quiet(" / "), name]),
  body: ({ name, skip }, signal) => live({ route: "group", parameters: { name, skip }, everyMs, signal }, group => h("div.stack",
    panel(null, null, facts(["State", stateBadge(group)], ["Members", number(group.members)], ["Lag", totalLag(group)],
      ["Oldest unread", age(group)], group.type && ["Type", group.type], group.assignor && ["Assignor", group.assignor])),
    h("div.columns.even",
      panel("Lag", null, group.lanes.length ? laneTable(group.lanes) : empty("It has no offsets.", "Its lag appears once it has committed.")),
      panel("Members", null, group.memberList.length ? memberTable(group.memberList) : empty("Nobody is reading.", "A consumer that joins goes on from the committed offsets."))),
    group.total > 0 && panel("Partitions", null, partitionTable(group.partitions), pager(group)))),
};
