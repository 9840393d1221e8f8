// How the states of partitions and brokers are put into words.
import { h } from "./dom.js";
import { number } from "./format.js";
import { badge } from "./widgets.js";

// Worst first.
export const healths = {
  "offline": { rank: 0, tone: "bad", label: "offline", counted: "offline" },
  "under-minimum": { rank: 1, tone: "bad", label: "under minimum ISR", counted: "underMinIsr" },
  "under-replicated": { rank: 2, tone: "warn", label: "under-replicated", counted: "underReplicated" },
  "healthy": { rank: 3, tone: "good", label: "healthy" },
};

// The class gives it the shape that the map has for that health.
const marked = (health, text) => badge(`${healths[health].tone}.${health}`, text);

export const healthBadge = ({ health, movingTo }) => [
  marked(health, healths[health].label),
  movingTo && badge("note", `moving to ${movingTo.join(", ")}`),
];

export const troubleBadges = counts => Object.entries(healths)
  .filter(([, { counted }]) => counts[counted] > 0)
  .map(([health, { label, counted }]) => marked(health, `${number(counts[counted])} ${label}`));

export function countBadges(counts) {
  const found = troubleBadges(counts);
  return [found.length ? found : badge("good", "healthy"), counts.moving > 0 && badge("note", `${number(counts.moving)} moving`)];
}

export const roleOf = (broker, { leader, isr }) => broker === leader ? "leader" : isr.includes(broker) ? "follower" : "behind";

const roleNames = { leader: "leader", follower: "in sync", behind: "out of sync" };

export const chip = (role, broker) => h(`span.chip.${role}`, { title: roleNames[role] }, broker, h("span.spoken", ` ${roleNames[role]}`));
export const replicaChips = placement => h("span.chips", placement.replicas.map(broker => chip(roleOf(broker, placement), broker)));

export function brokerBadge({ state, leaving }) {
  if (state === "fenced") return badge("bad", "down");
  if (state === "draining") return badge("note", "stopping");
  return leaving ? badge("note", "leaving") : badge("good", "up");
}

export function controllerBadge({ alive, active, voter }, all) {
  if (!alive) return badge("bad", "down");
  if (!all.some(controller => controller.active)) return badge("note", "running"); // only the active one knows who votes
  return active ? badge("good", "active") : voter ? badge("good", "standby") : badge("note", "not a voter");
}
