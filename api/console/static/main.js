// Shows the page that the address names.
//
// A page has title(parameters), head(parameters, signal) and body(parameters, signal). Its head holds its form, and
// stays while that form refines the address. A signal aborts when its part is taken away.
import { address, here } from "./address.js";
import { doctorPage } from "./doctor.js";
import { h, visible } from "./dom.js";
import { eventsPage } from "./events.js";
import { groupPage, groupsPage } from "./groups.js";
import { partitionsPage } from "./map.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { recordPage } from "./record.js";
import { recordsPage } from "./records.js";
import { watchStatus } from "./status.js";
import { topicPage, topicsPage } from "./topics.js";
import { empty, link, panel } from "./widgets.js";

const pages = new Map(Object.entries({
  "": overviewPage, nodes: nodesPage, partitions: partitionsPage, topics: topicsPage, topic: topicPage,
  groups: groupsPage, group: groupPage, records: recordsPage, record: recordPage, events: eventsPage, doctor: doctorPage,
}));

const missingPage = {
  title: () => "No such page",
  head: () => null,
  body: () => panel(null, null, empty("There is no such page.", link("", {}, "Go to the overview"))),
};

const main = document.querySelector("main");
let headLife, bodyLife, body;

function showBody() {
  const { page, parameters } = here(), shown = pages.get(page) ?? missingPage;
  bodyLife?.abort();
  bodyLife = new AbortController();
  document.title = `${visible(shown.title(parameters))} · Sluice`;
  body.replaceChildren(h("div.stack", shown.body(parameters, bodyLife.signal)));
}

function showPage() {
  const { page, parameters } = here(), shown = pages.get(page) ?? missingPage;
  headLife?.abort();
  headLife = new AbortController();
  body = h("div");
  main.replaceChildren(h("div", shown.head(parameters, headLife.signal)), body);
  showBody();
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.hash === address(shown.tab ?? page) ? "page" : null;
  }
}

addEventListener("refine", showBody);
addEventListener("hashchange", () => {
  showPage();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("keydown", event => {
  const first = main.querySelector("input");
  if (event.key !== "/" || !first || event.target.matches("input, select") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  first.focus();
});

watchStatus();
showPage();
