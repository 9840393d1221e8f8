// One record in full, and how its bytes are shown anywhere.
import { get } from "./api.js";
import { h, show } from "./dom.js";
import { bytes, indentJSON, number, time } from "./format.js";
import { empty, facts, heading, link, loading, panel, problem, quiet, table, topicLink } from "./widgets.js";

const spaced = hex => hex.replace(/..(?!$)/g, "$& ");

// inline shows a key, value or header up to a number of characters. What is not the record's own is in italics.
export function inline(field, most = Infinity) {
  if (!field || field.size === 0) return h("i", field ? "empty" : "null");
  const text = field.encoding === "hex" ? spaced(field.data) : field.data;
  return [field.encoding === "hex" && h("i", "hex "), text.slice(0, most), (field.cut || text.length > most) && h("i", "…")];
}

function fieldPanel(title, field, ...actions) {
  const indented = field?.encoding === "text" && !field.cut && indentJSON(field.data);
  const about = field && quiet(bytes(field.size), field.cut && ", of which this is the beginning", indented && " of JSON, indented here");
  return panel(title, h("div.summary", about, actions), h("pre", indented || inline(field)),
    indented && h("details.note", h("summary", "As it was written"), h("pre", field.data)));
}

function describe(topic, record, isolation) {
  const { partition, offset, key, value, headers, headerCount } = record;
  const sameKey = key?.size > 0 && !key.cut &&
    link("records", { topic, by: "key", key: key.data, hex: key.encoding === "hex", uncommitted: !!isolation }, "Records with this key");
  return [
    panel(null, null, facts(["Topic", topicLink(topic)], ["Partition", partition], record.lane && ["Lane", record.lane], ["Offset", offset], ["Time", time(record.time)])),
    fieldPanel("Key", key, sameKey),
    fieldPanel("Value", value),
    headerCount > 0 && panel("Headers", headers.length < headerCount && quiet(`the first ${number(headers.length)} of ${number(headerCount)}`),
      table([["Name", header => inline(header.name), "data"], ["Value", header => inline(header.value), "data"]], headers)),
  ];
}

export const recordPage = {
  tab: "records",
  title: ({ topic, partition, offset }) => `${topic}/${partition} at ${offset}`,
  head: ({ topic, partition, offset, uncommitted }) => heading([link("records", { topic }, "Records"), quiet(" / "), `${topic}/${partition} at ${offset}`],
    h("div.actions", link("records", { topic, partition, by: "offset", offset, uncommitted }, "Browse from here"))),
  body({ topic, partition, offset, uncommitted }, signal) {
    const element = h("div.stack", loading()), isolation = uncommitted && "read_uncommitted";
    get("records", { topic, partition, offset, isolation, limit: 1 }, signal).then(({ records: [record], looked }) => {
      const error = looked.find(stretch => stretch.error)?.error;
      show(element, record?.offset === offset ? describe(topic, record, isolation) : panel(null, null, error ? problem(error)
        : empty("There is no record at this offset.", "It is not written or committed yet, or it was deleted, compacted away or aborted.")));
    }, error => show(element, panel(null, null, problem(error))));
    return element;
  },
};
