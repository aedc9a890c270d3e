// The planner's map: what the pointer and the keys do on it.

import { byId, on } from "./dom.js";
import { MapView } from "./map.js";
import { handles, newCorners, turnHandle } from "./paint.js";
import { contains, corners, distance, firstPoint, headingOf, isArea, moved, nearest, spliced, strands } from "./shapes.js";
import { draft, dropDraft, edit, featuresOf, selected } from "./site.js";
import { attempt, state, update } from "./store.js";

const REACH = matchMedia("(pointer: coarse)").matches ? 18 : 10; // pixels
const BELT = 30; // metres, along a fence that is left open
export const AREAS = ["boundary", "asset", "building"];

export const map = new MapView(byId("field"), { grab, click, key: (event, arrow) => key(event, arrow) });
const reach = () => REACH / map.scale;
const point = (coordinates) => ({ type: "Point", coordinates });
const reshape = ({ layer, index }, geometry, snap = 0) => ({ action: "reshape", layer, index, geometry, snap });
export const describe = ({ layer, index }, properties) => ({ action: "describe", layer, index, properties });

function add(role, geometry, more = {}) {
  const layer = role === "sensor" ? "sensors" : "ground";
  const last = (answer) => (role === "sensor" ? answer.sensors.length : (answer.ground ?? state.site.ground).features.length) - 1;
  return edit({ action: "add", role, geometry, ...more }, (answer) => ({ selection: { layer, index: last(answer) } }));
}

function under(place) {
  const { sensors, ground } = state.site;
  const sensor = nearest(sensors, place, reach());
  if (sensor >= 0) return { layer: "sensors", index: sensor };
  const edge = nearest(ground.features, place, reach());
  const index = edge >= 0 ? edge : ground.features.findLastIndex((each) => each.properties.role !== "boundary" && contains(each.shape, place));
  return index >= 0 ? { layer: "ground", index } : null;
}

const dragging = (change) => ({
  move: (place) => attempt(() => draft(change(place))),
  drop: (place) => attempt(() => edit(change(place))),
  cancel: () => attempt(dropDraft),
});

// A sensor moves at once. Ground moves only when it has been selected, since a drag on it usually means to pan.
function grab(start) {
  if (state.conflict) return null;
  const [chosen, selection] = [selected(state.site), state.selection];
  const isNear = (place) => place && distance(place, start) <= reach();
  if (chosen?.shape && isNear(turnHandle(chosen, map.scale))) {
    return dragging((place) => describe(selection, { heading: headingOf(chosen.shape.coordinates, place) }));
  }
  if (state.tool !== "select") return null;
  for (const [candidates, removed] of chosen?.shape ? [[handles(chosen.shape), 1], [newCorners(chosen.shape), 0]] : []) {
    const corner = candidates.find((each) => isNear(each.point));
    if (corner) return dragging((place) => reshape(selection, spliced(chosen.shape, corner, removed, place)));
  }
  const found = under(start);
  const feature = selected(state.site, found);
  if (!feature || (found.layer === "ground" && feature !== chosen)) return null;
  update({ selection: found });
  return dragging((place) => reshape(found, moved(feature.shape, [place[0] - start[0], place[1] - start[1]]), reach()));
}

function click(place) {
  const { tool, sketch } = state;
  if (tool === "select") {
    const corner = handles(selected(state.site)?.shape).findIndex((each) => distance(each.point, place) <= reach());
    return update({ selection: corner >= 0 ? { ...state.selection, corner } : under(place) });
  }
  attempt(() => {
    if (tool === "sensor") return add("sensor", point(place), { type: byId("type").value, snap: reach() });
    if (tool === "mount") return add("mount", point(place));
    // A click on the first corner closes a shape, as does a second click on the last.
    if (sketch.length && [sketch[0], sketch.at(-1)].some((corner) => distance(corner, place) <= reach())) return finish(true);
    update({ sketch: [...sketch, place] });
    if (tool === "beam" && sketch.length) return finish(false);
  });
}

function finish(closed) {
  const { tool, sketch } = state;
  if (sketch.length < (closed ? 3 : 2)) return;
  update({ sketch: [], tool: tool === "beam" ? tool : "select" });
  const geometry = closed ? { type: "Polygon", coordinates: [[...sketch, sketch[0]]] } : { type: "LineString", coordinates: sketch };
  return add(tool === "beam" ? "sensor" : tool, geometry, tool === "boundary" && !closed ? { width: BELT } : {});
}

// The corner that is picked, if the shape can spare it; else the whole feature.
export function remove() {
  const { layer, index, corner } = state.selection;
  const { shape } = selected(state.site);
  const picked = corners(shape)[corner];
  if (picked && strands(shape)[picked.strand].length > (isArea(shape) ? 4 : 2)) {
    update({ selection: { layer, index } });
    return edit(reshape({ layer, index }, spliced(shape, picked, 1)));
  }
  update({ selection: null });
  return edit({ action: "remove", layer, index });
}

function pick(step) {
  const { site, selection } = state;
  const places = ["sensors", "ground"].flatMap((layer) => featuresOf(site, layer).map((_, index) => ({ layer, index })));
  const now = places.findIndex(({ layer, index }) => layer === selection?.layer && index === selection.index);
  const next = places.at((now < 0 ? Math.min(step, 0) : now + step) % places.length) ?? null;
  update({ selection: next, tool: "select", sketch: [] });
  if (selected(site)?.shape) map.reveal(firstPoint(selected(site).shape));
}

function nudge(selection, arrow, pixels) {
  const by = arrow.map((step) => (step * pixels) / map.scale);
  return edit(() => {
    const { shape } = selected(state.site, selection);
    const corner = corners(shape)[selection.corner];
    return reshape(selection, corner ? spliced(shape, corner, 1, [corner.point[0] + by[0], corner.point[1] + by[1]]) : moved(shape, by));
  });
}

function key({ key: name, shiftKey }, arrow) {
  const [{ selection, tool, sketch }, chosen] = [state, selected(state.site)];
  const turn = (degrees) => () => edit(() => describe(selection, { heading: (Math.round(selected(state.site, selection).sees.heading) + degrees + 360) % 360 }));
  const actions = {
    n: () => pick(1),
    p: () => pick(-1),
    escape: () => update(sketch.length ? { sketch: [] } : { selection: null, tool: "select" }),
    ...(tool !== "select" && { enter: () => click(map.centre), f: () => finish(tool !== "beam") }),
    ...(chosen && { delete: remove, backspace: remove }),
    ...(corners(chosen?.shape).length && { c: () => update({ selection: { ...selection, corner: ((selection.corner ?? -1) + 1) % corners(chosen.shape).length } }) }),
    ...(chosen?.sees?.fov < 360 && { "[": turn(-5), "]": turn(5) }),
    ...(sketch.length && { backspace: () => update({ sketch: sketch.slice(0, -1) }) }),
  };
  const action = arrow && chosen?.shape && tool === "select" ? () => nudge(selection, arrow, shiftKey ? 25 : 5) : actions[name.toLowerCase()];
  if (action) attempt(action);
  return Boolean(action);
}

on("close-shape", "click", () => finish(true));
on("leave-open", "click", () => finish(false));
