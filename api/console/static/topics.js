// The list of topics, and one topic with its partitions and settings.
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { electionsPanel } from "./events.js";
import { bytes, duration, none, number, offset } from "./format.js";
import { readersPanel } from "./groups.js";
import { countBadges, healthBadge, replicaChips } from "./health.js";
import { trafficPanel } from "./traffic.js";
import { checkbox, empty, facts, filters, heading, link, live, loading, pager, panel, problem, quiet, search, table, topicLink } from "./widgets.js";

const everyMs = 2000;

export const noTopics = () =>
  empty("There are no topics yet, or none that you may see.", "Create one, and it appears here.", "sluice topic create orders --partitions 3");

const topicTable = topics => table([
  ["Topic", t => [topicLink(t.name), t.internal && quiet(" internal")], "name"],
  ["State", t => countBadges(t.counts)],
  ["Partitions", t => number(t.counts.partitions), "number"],
  ["Replicas", t => t.replicas, "number"],
  ["Lanes", t => t.lanes.join(", ") || quiet(none)],
  ["Browse", t => link("records", { topic: t.name }, "Records")],
], topics);

export const topicsPage = {
  title: () => "Topics",
  head: () => heading("Topics", filters(search("match", "Filter by name"), checkbox("internal", "Internal topics"))),
  body: ({ match, internal, skip }, signal) => panel(null, null,
    live({ route: "topics", parameters: { match, internal, skip }, everyMs, signal }, answer => [
      answer.total ? topicTable(answer.topics) : match ? empty("No topic matches.", link("topics", {}, "Clear the filter")) : noTopics(),
      pager(answer),
    ])),
};

const partitionTable = ({ name, lanes, readable, partitions }) => table([
  ["Partition", p => readable ? link("records", { topic: name, partition: p.partition }, `${name}/${p.partition}`) : `${name}/${p.partition}`, "name"],
  lanes.length > 0 && ["Lane", p => p.lane],
  ["Replicas", replicaChips],
  ["State", healthBadge],
  ["Epoch", p => p.leaderEpoch, "number"],
  ["First offset", p => offset(p.start), "number"],
  ["End offset", p => p.error ? h("span.quiet", { title: p.error.message }, "not known") : offset(p.end), "number"],
], partitions);

// reading puts a number of milliseconds or bytes into units.
function reading(name, value) {
  const n = Number(value);
  if (!(n >= 1000)) return "";
  if (n > Number.MAX_SAFE_INTEGER) return "no limit";
  return name.endsWith(".ms") ? duration(n) : name.endsWith(".bytes") ? bytes(n) : "";
}

// Those that somebody has set come first.
const settingList = settings => h("div.settings", settings
  .toSorted((a, b) => (a.source === "default") - (b.source === "default"))
  .map(({ name, value, source, doc }) => h(`details${source === "default" ? "" : ".set"}`,
    h("summary", h("span", name), h("span.value", { title: value }, reading(name, value) || value || none)),
    h("p", h("code", value || "empty"), source === "default" ? " is the default. " : ` is set on the ${source}. `, doc))));

export const topicPage = {
  tab: "topics",
  title: ({ name = "" }) => name,
  head: ({ name }) => heading([link("topics", {}, "Topics"), quiet(" / "), name],
    h("div.actions", link("partitions", { match: name, internal: name?.startsWith("__") }, "Map"), link("records", { topic: name }, "Records"))),
  body({ name, skip }, signal) {
    const summary = h("div", loading()), partitions = h("div"), settings = h("div");
    const rest = h("div.columns", { hidden: true },
      h("div.stack", panel("Partitions", null, partitions), readersPanel(name, signal), electionsPanel(name, signal)),
      h("div.stack", trafficPanel(name, signal), panel("Settings", quiet("bold if not the default"), settings)));
    poll({ route: "topic", parameters: { name, skip, limit: 25 }, everyMs, signal }, topic => {
      rest.hidden = false;
      show(summary, facts(["State", countBadges(topic.counts)], ["Partitions", number(topic.total)], ["Replicas", topic.replicas],
        topic.lanes.length > 0 && ["Lanes, highest first", topic.lanes.join(", ")], ["ID", h("span.mono", topic.id)]));
      show(partitions, partitionTable(topic), pager(topic));
      show(settings, topic.settings.length ? settingList(topic.settings) : empty("Settings are not shown.", "You need the right to describe this topic's settings."));
    }, error => {
      if (error.code === "") return;
      rest.hidden = true;
      show(summary, problem(error));
    });
    return [panel(null, null, summary), rest];
  },
};
