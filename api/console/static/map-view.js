// The map as a control: it scrolls, and a partition can be chosen by pointer or by keys.
import { address } from "./address.js";
import { h, show } from "./dom.js";
import { healthBadge, replicaChips } from "./health.js";
import { arrange, cellAt, labelHeight, neighbour, place } from "./map-layout.js";
import { paint } from "./map-paint.js";
import { quiet } from "./widgets.js";

const margin = 14;

export class MapView {
  #canvas = h("canvas");
  #extent = h("div", this.#canvas);
  #window = h("div.map", { tabindex: 0, role: "application", "aria-label": "Partitions. Arrow keys choose one, and Enter opens its records." }, this.#extent);
  #readout = h("p.readout", { "aria-live": "polite" });
  #blocks = [];
  #cells = [];
  #detailed = true;
  #chosen;

  element = h("div", this.#window, this.#readout);

  constructor(signal) {
    const on = (event, listener) => this.#window.addEventListener(event, listener);
    on("scroll", () => this.#paint());
    on("pointermove", event => this.#point(this.#cellUnder(event)));
    on("pointerleave", () => this.#point(undefined));
    on("click", event => this.#open(this.#cellUnder(event)));
    on("keydown", event => this.#press(event));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#paint(), { signal });
    // In the next frame, since placing changes the height that is being observed.
    const sizes = new ResizeObserver(() => requestAnimationFrame(() => this.#place()));
    sizes.observe(this.#window);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  update(answer, detailed) {
    const was = this.#chosen;
    this.#blocks = arrange(answer);
    this.#cells = this.#blocks.flatMap(block => block.cells);
    this.#detailed = detailed;
    this.#chosen = was && this.#cells.find(cell => cell.partition === was.partition && cell.topic === was.topic);
    this.#place();
    this.#describe();
  }

  #place() {
    this.#extent.style.height = `${place(this.#blocks, this.#window.clientWidth - 2 * margin, this.#detailed) + 2 * margin}px`;
    this.#paint();
  }

  #paint() {
    const { scrollTop: top, clientWidth: width, clientHeight } = this.#window;
    const height = Math.min(clientHeight, this.#extent.offsetHeight);
    paint(this.#canvas, { blocks: this.#blocks, detailed: this.#detailed, chosen: this.#chosen }, { top, width, height }, margin);
  }

  #describe() {
    const cell = this.#chosen;
    show(this.#readout, cell
      ? [h("strong", `${cell.topic}/${cell.partition}`), cell.lane && quiet(`lane ${cell.lane}`), replicaChips(cell.placement),
        healthBadge(cell.placement), quiet(`${cell.placement.isr.length} in sync, minimum ${cell.placement.minIsr}`)]
      : quiet("Point at a partition, or use the arrow keys. Click or Enter opens its records."));
  }

  #cellUnder({ clientX, clientY }) {
    const { left, top } = this.#extent.getBoundingClientRect();
    return cellAt(this.#cells, clientX - left - margin, clientY - top - margin);
  }

  // A pointer that rests on nothing does not undo a choice by keyboard.
  #point(cell) {
    this.#window.classList.toggle("pointing", !!cell);
    if (cell || document.activeElement !== this.#window) this.#choose(cell);
  }

  #choose(cell) {
    if (cell === this.#chosen) return;
    this.#chosen = cell;
    this.#paint();
    this.#describe();
  }

  #open(cell) {
    if (cell) location.hash = address("records", { topic: cell.topic, partition: cell.partition });
  }

  #press(event) {
    const cells = this.#cells, from = this.#chosen;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") return this.#open(from);
    const move = {
      ArrowLeft: () => cells[cells.indexOf(from) - 1],
      ArrowRight: () => cells[cells.indexOf(from) + 1],
      ArrowUp: () => from && neighbour(cells, from, -1),
      ArrowDown: () => from && neighbour(cells, from, 1),
      Home: () => cells[0],
      End: () => cells.at(-1),
    }[event.key];
    if (!move || !cells.length) return;
    event.preventDefault();
    const to = move() ?? from ?? cells[0], { scrollTop, clientHeight } = this.#window;
    this.#window.scrollTop = Math.max(Math.min(scrollTop, to.y - labelHeight), to.y + to.height + 2 * margin - clientHeight);
    this.#choose(to);
  }
}
