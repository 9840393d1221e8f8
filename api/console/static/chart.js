// A chart of what came in and went out in the last minutes.
import { h, svg } from "./dom.js";
import { duration, none } from "./format.js";

const size = 1000; // of the drawing, which is stretched to fit
const briefMs = 5000; // a longer sample, as when the tab was hidden, is drawn as a level stretch

// ceiling is a round number that is at least n, in a unit whose multiples are powers of base.
function ceiling(n, base) {
  const unit = base ** Math.floor(Math.log(Math.max(n, 1)) / Math.log(base));
  return unit * ([2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400, 600, 800].find(step => step * unit >= n) ?? base);
}

// Each sample is {from, to, in, out}: the mean rates between two times. The chart grows to span all of them.
export function chart({ title, format, base }, samples) {
  const last = samples.at(-1), end = last?.to ?? 0;
  const spanMs = [60_000, 120_000, 300_000].find(span => end - (samples[0]?.to ?? 0) <= span) ?? 600_000;
  const top = ceiling(Math.max(0, ...samples.flatMap(sample => [sample.in, sample.out])), base);
  const x = time => Math.round(size * (1 - (end - time) / spanMs)), y = rate => Math.round(size * (1 - rate / top));
  const times = (sample, i) => i === 0 || sample.to - sample.from > briefMs ? [sample.from, sample.to] : [sample.to];
  const points = way => samples.flatMap((sample, i) => times(sample, i).map(time => `${x(time)},${y(sample[way])}`)).join(" ");
  const now = way => h(`span.series.${way}`, `${way} `, h("strong", last ? format(last[way]) : none));
  return h("figure.chart",
    h("figcaption", h("span", title), now("in"), now("out")),
    h("div.plot",
      h("div.scale", [top, top / 2, 0].map(rate => h("span", format(rate)))),
      svg("svg", { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        [0, size / 2, size].map(at => svg("line", { x1: 0, x2: size, y1: at, y2: at })),
        last && [
          svg("polygon", { points: `${x(samples[0].from)},${size} ${points("in")} ${size},${size}` }),
          ["in", "out"].map(way => svg("polyline", { class: way, points: points(way) })),
        ]),
      h("div.times", h("span", `${duration(spanMs)} ago`), h("span", "now"))));
}
