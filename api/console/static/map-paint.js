// Draws the part of the map that is in view. Each state has a shape of its own as well as a colour.
import { count } from "./format.js";
import { healths, roleOf } from "./health.js";
import { chipWidth } from "./map-layout.js";

// pen readies a canvas of that size in CSS pixels, and reads the style sheet's colours.
function pen(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const g = canvas.getContext("2d"), style = getComputedStyle(document.documentElement);
  g.scale(devicePixelRatio, devicePixelRatio);
  g.textBaseline = "middle";
  const names = ["ink", "quiet", "panel", "accent", "calm", "good", "warn", "bad", "good-wash", "warn-wash", "bad-wash", "sans"];
  return { g, theme: Object.fromEntries(names.map(name => [name, style.getPropertyValue(`--${name}`)])) };
}

function box(g, { x, y, width, height }, fill, stroke, lineWidth = 1) {
  g.beginPath();
  g.roundRect(x + lineWidth / 2, y + lineWidth / 2, width - lineWidth, height - lineWidth, 3);
  if (fill) { g.fillStyle = fill; g.fill(); }
  if (stroke) { g.strokeStyle = stroke; g.lineWidth = lineWidth; g.stroke(); }
}

function lines(g, colour, lineWidth, ...segments) {
  g.beginPath();
  for (const [x1, y1, x2, y2] of segments) { g.moveTo(x1, y1); g.lineTo(x2, y2); }
  g.strokeStyle = colour;
  g.lineWidth = lineWidth;
  g.stroke();
}

function write(g, text, x, y, colour, align = "left") {
  g.fillStyle = colour;
  g.textAlign = align;
  g.fillText(text, x, y);
}

function shorten(g, text, width) {
  const whole = g.measureText(text).width;
  if (whole <= width) return text;
  const kept = Math.floor(text.length * width / whole) - 2;
  return kept < 2 ? "" : `${text.slice(0, Math.ceil(kept / 2))}…${text.slice(-Math.floor(kept / 2))}`;
}

// mark draws a state in 8 by 8 pixels.
function mark({ g, theme }, health, x, y) {
  const colour = health === "healthy" ? theme.calm : theme[healths[health].tone];
  if (health === "offline") return lines(g, colour, 2.2, [x + .5, y + .5, x + 7.5, y + 7.5], [x + 7.5, y + .5, x + .5, y + 7.5]);
  g.fillStyle = colour;
  if (health === "healthy") return g.fillRect(x, y, 8, 8);
  g.beginPath();
  if (health === "under-minimum") g.arc(x + 4, y + 4, 4, 0, 2 * Math.PI);
  else [[4, 0], [8.5, 8], [-.5, 8]].forEach(([dx, dy]) => g.lineTo(x + dx, y + dy));
  g.fill();
}

function tile({ g, theme }, cell) {
  const { placement, x, y, width } = cell, { tone } = healths[placement.health], well = placement.health === "healthy";
  box(g, cell, theme[`${tone}-wash`], well ? null : theme[tone], placement.health === "offline" ? 2 : 1);
  if (!well) mark({ g, theme }, placement.health, x + width - 13, y + 6);
  g.font = `10.5px ${theme.sans}`;
  const number = String(cell.partition);
  let caption = placement.movingTo ? `${number} →` : `${number} ${cell.lane ?? ""}`;
  while (caption.length > number.length && g.measureText(caption).width > width - (well ? 8 : 20)) caption = caption.slice(0, -1);
  write(g, caption, x + 5, y + 11, theme.quiet);
  g.font = `600 11px ${theme.sans}`;
  const size = chipWidth(placement);
  placement.replicas.forEach((broker, i) => {
    const chip = { x: x + 5 + i * (size + 2), y: y + 19, width: size, height: 16 }, role = roleOf(broker, placement);
    if (role === "leader") box(g, chip, theme.accent, theme.accent);
    if (role === "follower") box(g, chip, theme.panel, theme.calm);
    if (role === "behind") {
      g.setLineDash([2, 2]);
      box(g, chip, null, theme.bad);
      g.setLineDash([]);
    }
    write(g, broker, chip.x + size / 2, chip.y + 8.5, { leader: theme.panel, follower: theme.ink, behind: theme.bad }[role], "center");
  });
}

function label({ g, theme }, { name, cells, x, y, width }) {
  g.font = `600 12.5px ${theme.sans}`;
  const text = shorten(g, name, width), taken = g.measureText(text).width + 8, size = count(cells.length, "partition");
  write(g, text, x, y + 10, theme.ink);
  g.font = `11.5px ${theme.sans}`;
  if (taken + g.measureText(size).width <= width) write(g, size, x + taken, y + 10, theme.quiet);
}

// paint draws what lies in the window {top, width, height}, with a margin around it for the ring of the chosen cell.
export function paint(canvas, { blocks, detailed, chosen }, { top, width, height }, margin) {
  const p = pen(canvas, width, height), inView = part => part.y + part.height >= top - margin && part.y <= top + height;
  p.g.translate(margin, margin - top);
  for (const block of blocks.filter(inView)) {
    label(p, block);
    for (const cell of block.cells.filter(inView)) {
      if (detailed) tile(p, cell);
      else mark(p, cell.placement.health, cell.x, cell.y);
    }
  }
  if (chosen) box(p.g, { x: chosen.x - 2, y: chosen.y - 2, width: chosen.width + 4, height: chosen.height + 4 }, null, p.theme.ink, 2);
}
