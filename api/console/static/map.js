// The live map of partitions, and the page that is given over to it.
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { count, number } from "./format.js";
import { chip, countBadges, healths } from "./health.js";
import { MapView } from "./map-view.js";
import { nodeCards } from "./nodes.js";
import { noteMap } from "./status.js";
import { noTopics } from "./topics.js";
import { checkbox, empty, filters, heading, input, link, loading, pager, panel, problem, quiet, search, select } from "./widgets.js";

// Unless told otherwise, a map with more partitions than this shows a dot for each.
const mostTiles = 400;

const legend = detailed => h("p.legend",
  detailed && [["leader", "leader"], ["follower", "in sync"], ["behind", "out of sync"]]
    .map(([role, text]) => h("span", h("span", { "aria-hidden": "true" }, chip(role, "n")), text)),
  Object.entries(healths).reverse().slice(detailed ? 1 : 0).map(([health, { label }]) => h("span", h(`span.mark.${health}`), label)));

function nothing({ match, broker, trouble }) {
  if (match || broker) return empty("No partition matches.", link("partitions", {}, "Clear the filters"));
  return trouble ? empty("No partition is in trouble.", link("partitions", {}, "Show them all")) : noTopics();
}

// mapPanel follows the partitions that the parameters choose. more(answer) says what to show if there are too many.
export function mapPanel({ match, broker, trouble, internal, skip, as }, signal, more) {
  const view = new MapView(signal), summary = h("div.summary"), above = h("div", loading()), below = h("div");
  view.element.hidden = true;
  poll({ route: "map", parameters: { match, broker, trouble, internal, skip }, follow: true, everyMs: 200, signal }, answer => {
    const { counts, total, topics } = answer, detailed = as ? as === "tiles" : total <= mostTiles;
    noteMap(answer);
    const left = counts.partitions - total, filtered = match || broker || trouble;
    show(summary, counts.partitions > 0 && [
      quiet(filtered ? `${number(total)} of ${number(counts.partitions)}` : [count(total, "partition"), left > 0 && ` + ${number(left)} internal`]),
      countBadges(counts),
    ]);
    show(above, total === 0 && nothing({ match, broker, trouble }));
    show(below, total > 0 && legend(detailed), more(answer));
    view.element.hidden = topics.length === 0;
    view.update(answer, detailed);
  }, error => error.code === "" || show(above, problem(error)));
  return panel("Partition map", summary, above, view.element, below);
}

export const partitionsPage = {
  title: () => "Partitions",
  head: () => heading("Partitions", filters(
    search("match", "Filter by topic"),
    input("broker", { type: "number", min: 0, placeholder: "On broker", "aria-label": "On broker" }),
    select("as", "Show as", [["", "Tiles or dots"], ["tiles", "Tiles"], ["dots", "Dots"]]),
    checkbox("trouble", "Only trouble"), checkbox("internal", "Internal topics"))),
  body: (parameters, signal) => [nodeCards(signal), h("div.tall", mapPanel(parameters, signal, pager))],
};
