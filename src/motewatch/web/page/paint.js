// Drawing a scene: a site, its barriers and gaps, the sensors that are out, and what is being edited.
// Nothing is told by colour alone: each state has its own mark, and barriers and gaps carry numbers.

import { element, list, metres } from "./dom.js";
import { corners, distance, firstPoint, isArea, isPoint, middles, midway, strands, towards } from "./shapes.js";

const BARRIERS = ["#0072b2", "#008a63", "#b87700", "#b0578a", "#3d9bd1", "#6b6b00"];
const [INK, GREY, DANGER, CHOSEN] = ["#17222e", "#77828f", "#c5221a", "#0b5fa5"];
const ROLES = {
  boundary: { name: "Fence", stroke: INK, width: 2 },
  asset: { name: "Asset", stroke: "#6a3d9a", fill: "#6a3d9a26", width: 1.5 },
  building: { name: "Building", stroke: "#39434e", fill: "#66717d" },
  screen: { name: "Screen", stroke: "#2e6b2e", fill: "#2e6b2e55", width: 3, dash: [2, 3] },
  impassable: { name: "Impassable", stroke: "#8c6d46", fill: "#8c6d4655", width: 3, dash: [10, 3] },
  "keep-out": { name: "Keep-out", stroke: "#9a4b00", fill: "#9a4b0014", dash: [8, 3, 2, 3] },
  mount: { name: "Mount", stroke: GREY, dash: [3, 3] },
  gateway: { name: "Gateway", stroke: INK },
};
export const roleName = (role) => ROLES[role]?.name ?? role;
export const roles = Object.keys(ROLES);

const [MOST_NAMES, MOST_CRITICAL, MOST_GAP_LABELS, MOST_HANDLES, MOST_FOOTPRINTS] = [60, 60, 30, 400, 6000];
const TURN_HANDLE = 46; // pixels from a camera

export const turnHandle = (sensor, scale) => (sensor.sees?.fov < 360 ? towards(sensor.shape.coordinates, sensor.sees.heading, TURN_HANDLE / scale) : null);
export const handles = (shape) => (corners(shape).length > MOST_HANDLES ? [] : corners(shape));
export const newCorners = (shape) => (handles(shape).length && !isPoint(shape) ? middles(shape) : []);

function style(context, { fill, stroke, width = 1, dash = [] }, path) {
  const given = path ? [path] : [];
  if (fill) {
    context.fillStyle = fill;
    context.fill(...given, "evenodd");
  }
  if (stroke) {
    Object.assign(context, { strokeStyle: stroke, lineWidth: width });
    context.setLineDash(dash);
    context.stroke(...given);
  }
}

// A label is kept on the canvas, and is left out where it would cover one that was drawn before.
function labeller(context, [width, height]) {
  const taken = [];
  return (text, [x, y], colour = INK, size = 12) => {
    Object.assign(context, { font: `600 ${size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", lineWidth: 3.5, strokeStyle: "#fff", fillStyle: colour });
    const half = context.measureText(text).width / 2 + 2;
    if (x < 0 || x > width || y < 0 || y > height) return;
    x = Math.max(half, Math.min(width - half, x));
    if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < size)) return;
    taken.push({ x, y, half });
    context.setLineDash([]);
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  };
}

function badge(context, text, [x, y], fill, path = `M${x - 9} ${y}a9 9 0 1 0 18 0a9 9 0 1 0-18 0`) {
  style(context, { fill, stroke: "#fff", width: 1.5 }, new Path2D(path));
  Object.assign(context, { font: "700 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle", fillStyle: "#fff" });
  context.fillText(text, x, y + 0.5);
}

function dot(context, [x, y], radius) {
  context.moveTo(x + radius, y);
  context.arc(x, y, radius, 0, 2 * Math.PI);
}

function arrowhead(context, [x, y], heading, size) {
  [0, 140, 220, 0].forEach((turn, place) => {
    const [east, north] = towards([0, 0], heading + turn, size);
    context[place ? "lineTo" : "moveTo"](x + east, y - north);
  });
}

const drawn = (context, look, trace) => {
  context.beginPath();
  trace();
  style(context, look);
};

const MARKS = {
  hostile: (context, [x, y]) => badge(context, "!", [x, y], DANGER, `M${x} ${y - 10}l10 10-10 10-10-10z`),
  silent: (context, [x, y]) => badge(context, "?", [x, y], "#4a5561", `M${x - 7} ${y - 7}h14v14h-14z`),
  off: (context, [x, y]) => style(context, { stroke: INK, width: 2 }, new Path2D(`M${x - 4} ${y - 4}l8 8m0-8l-8 8`)),
  critical: (context, point) => drawn(context, { stroke: INK }, () => dot(context, point, 8)),
  mount: (context, [x, y]) => style(context, { stroke: GREY, fill: "#fff" }, new Path2D(`M${x - 3} ${y - 3}h6v6h-6z`)),
  gateway: (context, [x, y]) => style(context, { stroke: INK, width: 2 }, new Path2D(`M${x} ${y + 7}v-8l-6-6m6 6l6-6m-6 6v-7`)),
};
const GAP = [{ stroke: "#fff", width: 8 }, { stroke: DANGER, width: 5, dash: [7, 3] }];
const PATH = [{ stroke: "#fff", width: 4 }, { stroke: INK, width: 2, dash: [2, 4] }];

export function paint(map, scene) {
  const { scale, size, centre } = map;
  let { context } = map;
  const { site, chains = [], gaps = [], out = new Map(), critical = [] } = scene;
  const [left, top] = [size[0] / 2 - centre[0] * scale, size[1] / 2 + centre[1] * scale];
  const at = ([x, y]) => [left + x * scale, top - y * scale];
  const trace = (points) => points.forEach(([x, y], place) => context[place ? "lineTo" : "moveTo"](left + x * scale, top - y * scale));
  const line = (points, ...looks) => looks.forEach((look) => drawn(context, look, () => trace(points)));
  const shape = (geometry, look) => drawn(context, isArea(geometry) ? look : { ...look, fill: null }, () => strands(geometry).forEach(trace));
  const pixelsOf = (sensor) => ((sensor.sees?.range ?? 0) * scale) / site.frame.metres;
  const isNear = ([x, y], room) => x > -room && y > -room && x < size[0] + room && y < size[1] + room;
  const label = labeller(context, size);
  context.lineJoin = "round";

  const { region, features } = site.ground;
  if (region) shape(region.area, { fill: scene.hasBackground ? "#ffffff30" : "#fff", stroke: GREY });

  // The sensors in view, in groups of one colour.
  const colourOf = new Map(chains.flatMap((chain, place) => chain.map((row) => [row, BARRIERS[place % BARRIERS.length]])));
  const visible = [];
  site.sensors.forEach((sensor, row) => {
    const point = sensor.shape && at(firstPoint(sensor.shape));
    if (point && (!isPoint(sensor.shape) || isNear(point, pixelsOf(sensor) + 10))) visible.push({ sensor, row, point, colour: colourOf.get(row) ?? GREY });
  });
  const working = visible.filter(({ row }) => !out.has(row));
  const isCrowded = visible.length > 300;
  const footprint = ({ sensor, point }, look) => {
    if (sensor.footprint) shape(sensor.footprint, isArea(sensor.footprint) ? look : { ...look, stroke: look.beam, width: 3 });
    else if (sensor.sees) drawn(context, look, () => dot(context, point, pixelsOf(sensor)));
  };
  const fill = (each, colour) => {
    const alpha = scene.hasBackground ? "4d" : colour === GREY ? "1c" : "2b";
    footprint(each, { fill: colour + alpha, stroke: isCrowded ? null : `${colour}80`, beam: colour });
  };
  if (!isCrowded) for (const each of working) fill(each, each.colour);
  else if (working.length <= MOST_FOOTPRINTS) {
    // All but the chosen one lie in a grey layer, which is kept while that one is dragged or turned.
    const others = working.filter(({ sensor }) => sensor !== scene.chosen);
    const key = [...centre, scale, ...size, map.canvas.width, scene.hasBackground, ...others.map(({ sensor }) => sensor)];
    if (map.layer?.key.length !== key.length || map.layer.key.some((part, place) => part !== key[place])) {
      map.layer = { key, canvas: element("canvas", { width: map.canvas.width, height: map.canvas.height }) };
      context = map.layer.canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      for (const each of others) fill(each, GREY);
      context = map.context;
    }
    context.drawImage(map.layer.canvas, 0, 0, ...size);
    for (const each of working) if (each.colour !== GREY || each.sensor === scene.chosen) fill(each, each.colour);
  }
  for (const each of visible) if (out.has(each.row) && !isCrowded) footprint(each, { stroke: GREY, beam: GREY, dash: [2, 3] });

  for (const { shape: geometry, properties } of features) {
    const look = ROLES[properties.role] ?? ROLES.mount;
    if (!isPoint(geometry)) shape(geometry, look);
    else for (const [point] of strands(geometry)) (MARKS[properties.role] ?? ((_, pixel) => drawn(context, { fill: look.stroke }, () => dot(context, pixel, 4))))(context, at(point));
  }
  for (const { shape: geometry, properties } of features.length > MOST_NAMES * 4 ? [] : features) {
    if (!isArea(geometry) || !["asset", "building"].includes(properties.role) || !properties.name) continue;
    const [xs, ys] = [0, 1].map((axis) => strands(geometry)[0].map((point) => at(point)[axis]).sort((one, other) => one - other));
    if (xs.at(-1) - xs[0] > 6 * String(properties.name).length) label(properties.name, midway([xs[0], ys[0]], [xs.at(-1), ys.at(-1)]), INK, 11);
  }
  region?.gates.forEach((gate, place) => {
    const points = strands(gate)[0];
    const [x, y] = at(midway(points[(points.length - 1) >> 1], points[points.length >> 1]));
    label(place ? "Guarded side" : "Way in", [x, y + (y > at(midway(site.frame.bounds.slice(0, 2), site.frame.bounds.slice(2)))[1] ? 12 : -12)], "#526070");
  });

  // Neighbours in a barrier are joined, unless it is a wall or a beam that links them.
  chains.forEach((chain, place) =>
    drawn(context, { stroke: BARRIERS[place % BARRIERS.length], width: isCrowded ? 1 : 1.75 }, () =>
      chain.forEach((row, step) => {
        const [one, other] = [site.sensors[row], site.sensors[chain[step + 1] ?? (region?.gates.length ? row : chain[0])]];
        const ends = [one, other].map((sensor) => firstPoint(sensor.shape));
        if (isPoint(one.shape) && isPoint(other.shape) && distance(...ends) * scale <= pixelsOf(one) + pixelsOf(other)) trace(ends);
      }),
    ),
  );
  for (const [colour, group] of Map.groupBy(working, (each) => each.colour)) {
    context.beginPath();
    for (const { sensor, point } of group) {
      if (isCrowded) context.rect(point[0] - 1.5, point[1] - 1.5, 3, 3);
      else if (sensor.sees?.fov < 360) arrowhead(context, point, sensor.sees.heading, 8);
      else dot(context, point, 4);
    }
    context.fillStyle = colour;
    context.fill();
    if (!isCrowded) style(context, { stroke: "#fff" });
  }
  for (const { sensor } of visible) if (!sensor.sees && !isPoint(sensor.shape)) shape(sensor.shape, { stroke: GREY, width: 2 });
  for (const row of critical.length > MOST_CRITICAL ? [] : critical) MARKS.critical(context, at(firstPoint(site.sensors[row].shape)));
  if (scene.path) line(scene.path, ...PATH);
  for (const gap of gaps) line(gap.line, ...GAP);
  chains.slice(0, 12).forEach((chain, place) => {
    const [one, other] = [0, 1].map((step) => site.sensors[chain[Math.min(chain.length - 1, Math.floor(chain.length * (0.1 + 0.07 * place)) + step)]]);
    if (one) badge(context, place + 1, at(midway(firstPoint(one.shape), firstPoint(other.shape))), BARRIERS[place % BARRIERS.length]);
  });
  for (const { row, point } of visible) MARKS[out.get(row)]?.(context, point);
  gaps.slice(0, MOST_GAP_LABELS).forEach((gap, place) => {
    const [x, y] = at(gap.place);
    label(gaps.length > 6 ? `Gap ${place + 1}` : `Gap ${place + 1}: ${metres(gap.width)}`, [x, y - 19], DANGER, 13);
  });
  const named = visible.length <= MOST_NAMES ? visible : visible.filter(({ row }) => out.has(row));
  for (const { sensor, point } of named.length > MOST_NAMES ? [] : named) label(String(sensor.values.id).slice(0, 24), [point[0], point[1] + 17], INK, 11);

  const { chosen, sketch } = scene;
  const grip = (point, fill, radius = 5) => drawn(context, { fill, stroke: CHOSEN, width: 2 }, () => dot(context, at(point), radius));
  if (chosen?.shape) {
    if (chosen.sees) footprint({ sensor: chosen, point: at(firstPoint(chosen.shape)) }, { stroke: INK, beam: INK, width: 1.5 });
    if (isPoint(chosen.shape)) grip(firstPoint(chosen.shape), null, 12);
    else shape(chosen.shape, { stroke: CHOSEN, width: 3 });
  }
  if (chosen?.shape && sketch) {
    for (const { point } of newCorners(chosen.shape)) grip(point, "#fff", 2.5);
    handles(chosen.shape).forEach(({ point }, place) => grip(point, place === scene.corner ? CHOSEN : "#fff"));
    const handle = turnHandle(chosen, scale);
    if (handle) {
      line([chosen.shape.coordinates, handle], { stroke: CHOSEN, width: 1.5 });
      grip(handle, "#fff", 6);
    }
  }
  if (sketch?.length) {
    line([...sketch, map.pointer ?? centre], { stroke: CHOSEN, width: 2, dash: [6, 4] });
    for (const point of sketch) grip(point, "#fff");
  }
  if (scene.isPlacing && map.canvas.matches(":focus-visible")) style(context, { stroke: INK, width: 1.5 }, new Path2D(`M${size[0] / 2 - 10} ${size[1] / 2}h20m-10-10v20`));
  context.setLineDash([]);
}

const MIDDLE = [12, 9];
const stroke = (...looks) => (context) => looks.forEach((look) => style(context, look, new Path2D("M1 9H23")));
const mark = (name) => (context) => MARKS[name](context, MIDDLE);

// It names only what the scene shows, with the map's own marks.
export function legend(id, { site, chains = [], gaps = [], out = new Map(), critical = [], path }) {
  const [states, present] = [new Set(out.values()), new Set(site.ground.features.map((each) => each.properties.role))];
  const isCamera = (sensor) => sensor.sees?.fov < 360;
  const swatch = (role) => (MARKS[role] ? mark(role) : ROLES[role].fill ? (context) => style(context, ROLES[role], new Path2D("M4 3h16v12H4z")) : stroke(ROLES[role]));
  const entries = [
    ...roles.map((role) => [present.has(role), roleName(role), swatch(role)]),
    [site.sensors.some((each) => !isCamera(each)), "Sensor", (context) => drawn(context, { fill: GREY }, () => dot(context, MIDDLE, 4))],
    [site.sensors.some(isCamera), "Camera", (context) => drawn(context, { fill: GREY }, () => arrowhead(context, MIDDLE, 90, 7))],
    [chains.length, "Barrier", (context) => badge(context, 1, MIDDLE, BARRIERS[0])],
    [gaps.length, "Gap", stroke(GAP[1])],
    [path, "Intruder's best path", stroke(PATH[1])],
    [critical.length && critical.length <= MOST_CRITICAL, "Critical sensor", mark("critical")],
    [states.has("off"), "Not counted", mark("off")],
    [states.has("hostile"), "Hostile", mark("hostile")],
    [states.has("silent"), "Silent", mark("silent")],
  ];
  list(id, entries.filter(([isShown]) => isShown), ([, name]) => name, ([, name, draw]) => {
    const canvas = element("canvas", { width: 48, height: 36, ariaHidden: "true" });
    canvas.getContext("2d").scale(2, 2);
    draw(canvas.getContext("2d"));
    return element("li", {}, canvas, name);
  });
}
