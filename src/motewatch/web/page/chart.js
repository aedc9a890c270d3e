// A small line chart. A point that is `marked` gets a diamond.

import { number } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [356, 130, 44, 346, 10, 98];

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function chart(points, { title, caption, ends }) {
  const [xs, ys] = ["x", "y"].map((axis) => points.map((point) => point[axis]));
  const [first, last, low] = [Math.min(...xs), Math.max(...xs), Math.min(0, ...ys)];
  const high = Math.max(...ys) > low ? Math.max(...ys) : low + 1;
  const across = (x) => LEFT + ((RIGHT - LEFT) * (x - first)) / (last - first || 1);
  const down = (y) => BOTTOM - ((BOTTOM - TOP) * (y - low)) / (high - low);
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
    ...[low, (low + high) / 2, high].flatMap((level) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: down(level), y2: down(level) }),
      text(LEFT - 7, down(level) + 4, "end", number(level, high - low < 10 ? 2 : 0)),
    ]),
    text(LEFT, BOTTOM + 16, "start", ends[0]),
    text(RIGHT, BOTTOM + 16, "end", ends[1]),
    text((LEFT + RIGHT) / 2, BOTTOM + 29, "middle", caption),
    svg("polyline", { points: points.map(({ x, y }) => `${across(x)},${down(y)}`).join(" ") }),
    ...points.map(({ x, y, marked }) => (marked ? svg("path", { d: `M${across(x)} ${down(y) - 6}l6 6-6 6-6-6z` }) : svg("circle", { cx: across(x), cy: down(y), r: 2 }))),
  );
}
