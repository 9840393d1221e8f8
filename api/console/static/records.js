// Finds records: the newest, the oldest, or by offset, time or key.
import { changed, refine } from "./address.js";
import { get } from "./api.js";
import { h, show } from "./dom.js";
import { count, localTime, time } from "./format.js";
import { inline } from "./record.js";
import { noTopics } from "./topics.js";
import { checkbox, empty, field, heading, input, link, live, loading, panel, problem, quiet, select, table } from "./widgets.js";

const previewLength = 240, previewedHeaders = 4, mostErrors = 5, offeredTopics = 50;

const ways = [["", "Newest"], ["oldest", "Oldest"], ["offset", "From an offset"], ["time", "From a time"], ["key", "With a key"]];

// suggestTopics keeps a list filled with the names that match what is typed.
function suggestTopics(control, signal) {
  const list = h("datalist", { id: "topics" });
  const suggest = match => get("topics", { match, limit: offeredTopics }, signal).then(
    ({ topics }) => match === control.value && show(list, topics.map(({ name }) => h("option", { value: name }))),
    () => { /* the name can still be typed */ });
  control.addEventListener("input", () => suggest(control.value));
  suggest(control.value);
  return list;
}

function finder(parameters, signal) {
  const topic = input("topic", { list: "topics", required: true });
  const partition = input("partition", { type: "number", min: 0, placeholder: "all" });
  const by = select("by", "Show", ways);
  const extras = {
    offset: h("fieldset", field("Offset", input("offset", { inputmode: "numeric", pattern: "[0-9]+", required: true }))),
    time: h("fieldset", field("Time", input("time", {
      type: "datetime-local", step: 1, required: true, value: localTime(Number(parameters.time ?? Date.now() - Date.now() % 60_000 - 300_000)),
    }))),
    key: h("fieldset", field("Key, in full", input("key", { required: true })), checkbox("hex", "Hex")),
  };
  const form = h("form.finder", field("Topic", topic), suggestTopics(topic, signal), field("Partition", partition), field("Show", by),
    Object.values(extras), checkbox("uncommitted", "Uncommitted too"), h("button", "Find"));
  function adapt() {
    for (const [way, extra] of Object.entries(extras)) extra.hidden = extra.disabled = way !== by.value;
    partition.required = by.value === "offset";
    partition.placeholder = partition.required ? "" : "all";
  }
  adapt();
  by.addEventListener("change", adapt);
  form.addEventListener("submit", event => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    refine({ ...given, time: given.time && new Date(given.time).getTime() }, { remember: true });
  });
  return form;
}

function find({ topic, partition, by, offset, time, key, hex, uncommitted, cursor }, signal) {
  const common = { topic, partition, cursor, isolation: uncommitted && "read_uncommitted" };
  if (by === "key") return get("search", { ...common, key, encoding: hex && "hex" }, signal);
  const start = { oldest: { from: "earliest" }, offset: { offset }, time: { time } }[by];
  return get("records", { ...common, ...(cursor ? {} : start) }, signal);
}

const headerLines = ({ headers, headerCount }) => [
  headers.slice(0, previewedHeaders).map(({ name, value }) => h("div", inline(name, 60), quiet(": "), inline(value, 80))),
  headerCount > previewedHeaders && h("i", `and ${headerCount - previewedHeaders} more`),
];

const recordTable = (records, { topic, uncommitted }) => table([
  ["Partition", r => [r.partition, r.lane && quiet(` ${r.lane}`)], "nowrap"],
  ["Offset", r => link("record", { topic, partition: r.partition, offset: r.offset, uncommitted }, r.offset), "number"],
  ["Time", r => time(r.time), "nowrap quiet"],
  ["Key", r => inline(r.key, previewLength), "data key"],
  ["Value", r => inline(r.value, previewLength), "data value"],
  records.some(r => r.headerCount > 0) && ["Headers", headerLines, "data headers"],
], records);

function nothing({ topic, partition, by, cursor }, { newer, looked }) {
  if (by === "key") {
    return newer ? empty("Nothing so far.", "The search has paused before the end.")
      : empty(cursor ? "No more records have this key." : "No record has this key.", "A key must match in full, byte for byte.");
  }
  if (looked.length > 0 || cursor) return empty("There are no records here.", link("records", { topic, partition }, "Show the newest"));
  return empty(`This ${partition ? "partition" : "topic"} has no records.`, "Write one, and press Find.", `echo hello | sluice produce ${topic}`);
}

function results(parameters, answer) {
  const { records, looked, scanned, remaining, older, newer } = answer, searching = parameters.by === "key", newestFirst = !parameters.by;
  const failed = looked.filter(stretch => stretch.error);
  const step = (cursor, text) => cursor && h("a", { href: changed({ cursor }) }, text);
  const steps = () => h("nav.pager", { "aria-label": "More" }, searching ? step(newer, "Search on →")
    : newestFirst ? [step(newer, "← Newer"), step(older, "Older →")] : [step(older, "← Older"), step(newer, "Newer →")]);
  const about = quiet(
    searching ? `among ${count(scanned, "record")} read` : newestFirst ? "newest first" : "oldest first",
    looked.length === 1 && !failed.length && ` · partition ${looked[0].partition} begins at ${looked[0].start} and ends at ${looked[0].end}`,
    remaining > 0 && ` · ${count(remaining, "partition")} not read`);
  return panel((records.length > 0 || searching) && count(records.length, "record"), h("div.summary", about, steps()),
    failed.slice(0, mostErrors).map(({ partition, error }) => problem({ code: "", message: `Partition ${partition} could not be read. ${error.message}` })),
    failed.length > mostErrors && h("p.note", `${count(failed.length - mostErrors, "more partition")} could not be read.`),
    records.length ? recordTable(newestFirst ? records.toReversed() : records, parameters) : !failed.length && nothing(parameters, answer),
    (records.length > 10 || !records.length && !searching) && (older || newer) && steps());
}

const topicChoice = signal => panel(null, null, live({ route: "topics", parameters: { limit: offeredTopics }, everyMs: 5000, signal }, ({ topics }) =>
  topics.length ? empty("Choose a topic.", h("span.choices", topics.map(({ name }) => link("records", { topic: name }, name)))) : noTopics()));

export const recordsPage = {
  title: ({ topic }) => topic ? `Records of ${topic}` : "Records",
  head: (parameters, signal) => [heading("Records"), finder(parameters, signal)],
  body(parameters, signal) {
    if (!parameters.topic) return topicChoice(signal);
    const element = h("div", { "aria-live": "polite" }, panel(null, null, loading()));
    find(parameters, signal).then(answer => results(parameters, answer), error => panel(null, null, problem(error)))
      .then(found => element.replaceChildren(found));
    return element;
  },
};
