// Walking GeoJSON shapes, to draw them and to find what is under the pointer.

// Each ring, line or lone point, as a list of points.
export function strands(shape) {
  if (!shape) return [];
  if (shape.geometries) return shape.geometries.flatMap(strands);
  const depth = { Point: -1, MultiPoint: 0, LineString: 0, MultiLineString: 1, Polygon: 1, MultiPolygon: 2 }[shape.type];
  if (shape.type === "MultiPoint") return shape.coordinates.map((point) => [point]);
  const found = depth < 0 ? [[shape.coordinates]] : [shape.coordinates].flat(depth);
  return found.filter((points) => points[0]?.length);
}

export const isArea = (shape) => shape.type.endsWith("Polygon");
export const isPoint = (shape) => shape?.type.endsWith("Point");
export const firstPoint = (shape) => (shape?.type === "Point" ? shape.coordinates : strands(shape)[0]?.[0]);
export const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
export const midway = (one, other) => [(one[0] + other[0]) / 2, (one[1] + other[1]) / 2];
export const towards = ([x, y], heading, length) => [x + length * Math.sin((heading * Math.PI) / 180), y + length * Math.cos((heading * Math.PI) / 180)];
export const headingOf = (from, to) => (Math.round((Math.atan2(to[0] - from[0], to[1] - from[1]) * 180) / Math.PI) + 360) % 360;

// A ring's last point is its first, and so is no corner of its own.
export function corners(shape) {
  if (!shape || shape.type === "Point") return [];
  return strands(shape).flatMap((points, strand) => points.slice(0, isArea(shape) ? -1 : undefined).map((point, place) => ({ point, strand, place })));
}

// The middle of each edge, where a corner can be pulled out.
export function middles(shape) {
  return strands(shape).flatMap((points, strand) => points.slice(1).map((next, place) => ({ point: midway(points[place], next), strand, place: place + 1 })));
}

export function moved(shape, [east, north]) {
  const copy = structuredClone(shape);
  for (const point of strands(copy).flat()) point.splice(0, 2, point[0] + east, point[1] + north);
  return copy;
}

// With `removed` points from a corner on giving way to `added`.
export function spliced(shape, { strand, place }, removed, ...added) {
  const copy = structuredClone(shape);
  const points = strands(copy)[strand];
  if (isArea(copy)) points.pop();
  points.splice(place, removed, ...added);
  if (isArea(copy)) points.push([...points[0]]);
  return copy;
}

export function distanceToEdge(shape, [x, y]) {
  let least = Infinity;
  for (const points of strands(shape)) {
    points.forEach(([x0, y0], place) => {
      const [x1, y1] = points[place + 1] ?? points[place];
      const share = Math.max(0, Math.min(1, ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2) || 0));
      least = Math.min(least, Math.hypot(x0 + share * (x1 - x0) - x, y0 + share * (y1 - y0) - y));
    });
  }
  return least;
}

export function contains(shape, [x, y]) {
  const crosses = ([x0, y0], [x1, y1]) => y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
  return isArea(shape) && strands(shape).flatMap((ring) => ring.slice(1).filter((next, place) => crosses(ring[place], next))).length % 2 === 1;
}

// The position of the nearest of some features, or -1 if none is within reach.
export function nearest(features, point, reach) {
  let found = -1;
  features.forEach(({ shape }, index) => {
    const away = distanceToEdge(shape, point);
    if (away <= reach) [found, reach] = [index, away];
  });
  return found;
}

export function boundsAbout(points, room) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs) - room, Math.min(...ys) - room, Math.max(...xs) + room, Math.max(...ys) + room];
}
