// The first page: the cluster at a glance.
import { doctorPanel } from "./doctor.js";
import { h } from "./dom.js";
import { electionsPanel } from "./events.js";
import { number } from "./format.js";
import { mapPanel } from "./map.js";
import { nodeCards } from "./nodes.js";
import { trafficPanel } from "./traffic.js";
import { link } from "./widgets.js";

const more = ({ total, limit }) => total > limit &&
  h("p.note", `These are the first ${number(limit)} by name. `, link("partitions", { trouble: true }, "Show all that are in trouble"));

export const overviewPage = {
  title: () => "Overview",
  head: () => h("h1.spoken", "Overview"),
  body: (_, signal) => [
    nodeCards(signal),
    h("div.columns",
      h("div.stack", mapPanel({}, signal, more), electionsPanel("", signal)),
      h("div.stack", trafficPanel("", signal), doctorPanel(signal))),
  ],
};
