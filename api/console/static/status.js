// What every page knows: the nodes, the state of the partitions, and whether the broker still answers.
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { clock, count } from "./format.js";
import { troubleBadges } from "./health.js";
import { badge, link } from "./widgets.js";

// A broker that is frozen or cut off counts as lost after this long.
const silenceMs = 8000;
const offeredBrokers = 5;

const changes = new EventTarget();
let cluster, summary, heardAt, failure;

// onStatus calls back with {cluster, brokers} now and at each change. The cluster is undefined at first.
export function onStatus(signal, callback) {
  const tell = () => summary && callback({ cluster, brokers: brokers() });
  changes.addEventListener("change", tell, { signal });
  tell();
}

// A map's brokers are the fresher, and only the cluster's say who is alive.
function brokers() {
  const fenced = new Map(cluster?.brokers.filter(b => b.state === "fenced").map(b => [b.id, b.alive]));
  return summary?.brokers.map(broker => ({ ...broker, alive: fenced.get(broker.id) })) ?? [];
}

// noteMap takes any answer of the map route, so that the header never lags behind a map.
export function noteMap({ brokers, counts }) {
  summary = { brokers, counts };
  heardAt = Date.now();
  failure = undefined;
  render();
}

export function watchStatus() {
  const { signal } = new AbortController();
  poll({ route: "map", parameters: { limit: 1 }, everyMs: 1000, timeoutMs: silenceMs, signal }, noteMap, error => {
    failure = error;
    render();
  });
  poll({ route: "cluster", everyMs: 2000, signal }, answer => {
    cluster = answer;
    render();
  }, () => { /* the other poll reports it */ });
}

function render() {
  document.body.classList.toggle("stale", !!failure);
  show(document.getElementById("status"), failure ? badge("bad", "Not connected") : summary && verdict());
  show(document.getElementById("banner"), failure ? lost() : warnings());
  show(document.querySelector("footer"), [
    cluster && `Cluster ${cluster.id}`, cluster && `seen from broker ${cluster.answeredBy}`, cluster?.user && `as ${cluster.user}`,
    "read-only", `times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`,
  ].filter(Boolean).join(" · "));
  changes.dispatchEvent(new Event("change"));
}

const lacksController = () => cluster?.error && cluster.error.code !== "CLUSTER_AUTHORIZATION_FAILED";

function verdict() {
  const down = summary.brokers.filter(broker => broker.state === "fenced").length;
  const controllersDown = cluster?.controllers.filter(controller => !controller.alive).length;
  const [worst] = troubleBadges(summary.counts);
  const found = [
    down > 0 && link("nodes", {}, badge("bad", `${count(down, "broker")} down`)),
    lacksController() ? link("nodes", {}, badge("bad", "no controller"))
      : controllersDown > 0 && link("nodes", {}, badge("warn", `${count(controllersDown, "controller")} down`)),
    worst && link("partitions", { trouble: true }, worst),
  ].filter(Boolean);
  return found.length ? found : badge("good", "All in sync");
}

function otherConsoles() {
  const others = brokers().filter(b => b.id !== cluster?.answeredBy && b.state === "active" && b.http).slice(0, offeredBrokers);
  const consoleOf = ({ http }) => `${location.protocol}//${http}/console/${location.hash}`;
  return others.length > 0 && [" This page is also on ", others.map((b, i) => [i > 0 && ", ", h("a", { href: consoleOf(b) }, `broker ${b.id}`)]), "."];
}

function lost() {
  const name = cluster ? `Broker ${cluster.answeredBy}` : "The broker";
  return h("p",
    h("strong", failure.code ? `${name} refuses: ${failure.message}` : `${name}, which serves this page, does not answer.`),
    heardAt && ` What you see is from ${clock(heardAt)}.`, " Reconnecting…", otherConsoles());
}

function warnings() {
  const fenced = brokers().some(b => b.id === cluster?.answeredBy && b.state === "fenced");
  return [
    lacksController() && h("p", h("strong", "No controller answers."),
      " Until one does, no leader is elected, and brokers that have failed may be shown as up.", otherConsoles()),
    fenced && h("p", h("strong", `Broker ${cluster.answeredBy}, which serves this page, is fenced.`), " Its view may be out of date.", otherConsoles()),
    cluster?.recoveryHold && h("p", h("strong", "The cluster is on hold after a recovery."), " ", link("doctor", {}, "The doctor"), " says what to do."),
  ];
}
