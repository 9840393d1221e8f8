// Brokers and controllers: as cards above a map, and in full on a page.
import { address } from "./address.js";
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { bytes, duration, none, number } from "./format.js";
import { brokerBadge, controllerBadge } from "./health.js";
import { onStatus } from "./status.js";
import { badge, clusterRight, heading, link, loading, meter, panel, quiet, table } from "./widgets.js";

const mostCards = 12;

const isFenced = broker => broker.state === "fenced";

function brokerCard(broker) {
  return h(`a.card${isFenced(broker) ? ".failed" : ""}`, { href: address("partitions", { broker: broker.id }), "data-broker": broker.id },
    h("div", h("strong", `Broker ${broker.id}`), brokerBadge(broker)),
    quiet(`leads ${number(broker.leaders)} of ${number(broker.replicas)}`, broker.rack && ` · ${broker.rack}`));
}

const controllersCard = controllers => h("a.card.wide", { href: address("nodes") },
  h("div", h("strong", "Controllers")),
  h("div.controllers", controllers.map(controller => h("span", controller.id, controllerBadge(controller, controllers)))));

export function nodeCards(signal) {
  const element = h("div.cards");
  onStatus(signal, ({ cluster, brokers }) => {
    const shown = brokers.length > mostCards ? brokers.toSorted((a, b) => isFenced(b) - isFenced(a)).slice(0, mostCards - 1) : brokers;
    show(element, shown.map(brokerCard),
      shown.length < brokers.length && h("a.card", { href: address("nodes") }, `and ${number(brokers.length - shown.length)} more brokers`),
      cluster?.controllers.length > 0 && controllersCard(cluster.controllers));
  });
  return element;
}

function disk({ total, free, trouble }) {
  const used = 1 - free / total, tone = used >= .9 ? "bad" : used >= .8 ? "warn" : "good";
  return [total > 0 && h("span.nowrap", meter(used, tone), `${Math.round(100 * used)}%, `, quiet(`${bytes(free)} free`)), trouble && badge("bad", trouble)];
}

function brokerTable(brokers, reports) {
  const reported = cell => ({ id }) => reports.has(id) ? cell(reports.get(id)) : quiet(none);
  return table([
    ["Broker", b => link("partitions", { broker: b.id }, `Broker ${b.id}`), "nowrap"],
    ["State", b => [brokerBadge(b), isFenced(b) && b.alive && quiet("fenced, but still in gossip")]],
    brokers.some(b => b.rack) && ["Rack", b => b.rack],
    ["Up for", reported(r => duration(r.time - r.started)), "number"],
    ["Leads", b => number(b.leaders), "number"],
    ["Replicas", b => number(b.replicas), "number"],
    ["Lagging followers", reported(r => number(r.laggingFollowers)), "number"],
    ["Logs", reported(r => bytes(r.disk.logs)), "number"],
    ["Disk", reported(r => disk(r.disk))],
    ["gRPC", b => b.grpc || none, "mono"],
    ["Kafka", b => b.kafka || none, "mono"],
  ], brokers);
}

const controllerTable = controllers => table([
  ["Controller", c => `Controller ${c.id}`], ["State", c => controllerBadge(c, controllers)], ["Address", c => c.peer, "mono"],
], controllers);

export const nodesPage = {
  title: () => "Nodes",
  head: () => heading("Nodes"),
  body(_, signal) {
    const brokers = h("div", loading()), controllers = h("div", loading());
    let status, reports = new Map();
    function render() {
      if (!status) return;
      const { cluster } = status;
      show(brokers, brokerTable(status.brokers, reports));
      if (cluster) show(controllers, cluster.error && clusterRight("Controllers are not shown.")(cluster.error), cluster.controllers.length > 0 && controllerTable(cluster.controllers));
    }
    onStatus(signal, latest => { status = latest; render(); });
    poll({ route: "traffic", everyMs: 3000, signal }, answer => {
      reports = new Map(answer.brokers.filter(report => !report.error).map(report => [report.id, report]));
      render();
    }, () => { /* without the right to them, these columns stay empty */ });
    return [panel("Brokers", null, brokers), panel("Controllers", null, controllers)];
  },
};
