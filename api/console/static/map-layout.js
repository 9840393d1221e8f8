// Where each partition goes on the map. Topics are blocks of tiles that flow like words, with trouble first.
import { healths } from "./health.js";

export const labelHeight = 22;
const minBlockWidth = 150, blockGap = { x: 20, y: 10 };

export const chipWidth = placement => 9 + 7 * String(Math.max(...placement.replicas)).length;

const rank = cell => healths[cell.placement.health].rank;

// arrange returns the topics of a map's answer as [{name, cells}], in the order in which they are shown.
export function arrange({ topics, placements }) {
  return topics
    .filter(topic => topic.partitions.length > 0)
    .map(({ name, lanes, partitions, placed }) => ({
      name,
      cells: partitions
        .map((partition, i) => ({ topic: name, partition, lane: lanes[partition % lanes.length], placement: placements[placed[i]] }))
        .sort((a, b) => rank(a) - rank(b)),
    }))
    .sort((a, b) => rank(a.cells[0]) - rank(b.cells[0]));
}

function tileOf(cells, detailed) {
  if (!detailed) return { width: 8, height: 8, gap: 2 };
  const widest = cells.reduce((most, { placement }) => Math.max(most, placement.replicas.length * (chipWidth(placement) + 2)), 0);
  return { width: Math.max(cells[0].lane ? 74 : 62, widest + 8), height: 40, gap: 4 };
}

// place gives each block and each cell its x, y, width and height, and returns the height of the whole.
export function place(blocks, width, detailed) {
  let x = 0, y = 0, bottom = 0;
  for (const block of blocks) {
    const tile = tileOf(block.cells, detailed), pitch = { x: tile.width + tile.gap, y: tile.height + tile.gap };
    const columns = Math.max(1, Math.min(block.cells.length, Math.floor((width + tile.gap) / pitch.x)));
    block.width = Math.max(minBlockWidth, columns * pitch.x - tile.gap);
    block.height = labelHeight + Math.ceil(block.cells.length / columns) * pitch.y;
    if (x > 0 && x + block.width > width) [x, y] = [0, bottom + blockGap.y];
    Object.assign(block, { x, y });
    block.cells.forEach((cell, i) => {
      cell.x = x + i % columns * pitch.x;
      cell.y = y + labelHeight + Math.floor(i / columns) * pitch.y;
      cell.width = tile.width;
      cell.height = tile.height;
    });
    x += block.width + blockGap.x;
    bottom = Math.max(bottom, y + block.height);
  }
  return bottom;
}

export const cellAt = (cells, x, y) => cells.find(c => x >= c.x - 1 && x <= c.x + c.width + 1 && y >= c.y - 1 && y <= c.y + c.height + 1);

// neighbour is the nearest cell in the next row down (direction 1) or up (-1).
export function neighbour(cells, from, direction) {
  const distance = cell => Math.abs(cell.y - from.y) * 1e5 + Math.abs(cell.x - from.x);
  return cells
    .filter(cell => Math.sign(cell.y - from.y) === direction)
    .reduce((best, cell) => best === from || distance(cell) < distance(best) ? cell : best, from);
}
