"""Independent checks of barrier counts and proofs. Nothing here calls Motewatch's geometry."""

import itertools
import json
import math
from dataclasses import dataclass

import numpy as np
import shapely
from ortools.graph.python import max_flow
from scipy.spatial.distance import cdist

SLACK = 1e-7


def rectangle_barriers(points, radii, length, radio=math.inf):
    """OR-Tools' max flow on the explicit graph, for sensors inside a rectangle."""
    count = len(points)
    if not count:
        return 0
    linked = cdist(points, points) <= np.minimum(radii[:, None] + radii, radio)
    np.fill_diagonal(linked, False)
    first, second = np.nonzero(linked)
    left, right = np.flatnonzero(points[:, 0] <= radii), np.flatnonzero(points[:, 0] + radii >= length)
    source, sink, each = 2 * count, 2 * count + 1, np.arange(count)
    tails = np.concatenate([each, first + count, np.full(len(left), source), right + count, [sink]])
    heads = np.concatenate([each + count, second, left, np.full(len(right), sink), [source]])
    solver = max_flow.SimpleMaxFlow()
    solver.add_arcs_with_capacity(tails, heads, np.ones(len(tails), np.int64))
    assert solver.solve(source, sink) == solver.OPTIMAL
    return solver.optimal_flow()


@dataclass
class Ground:
    """A region described afresh: what to pass as --region, its polygon, and its entry and exit lines."""

    spec: str
    polygon: shapely.Polygon
    entry: shapely.Geometry
    exit: shapely.Geometry
    convex: bool = True
    slack: float = SLACK

    def scatter(self, rng, count, spill=0.0):
        west, south, east, north = self.polygon.bounds
        zone = self.polygon.buffer(spill)
        points = rng.uniform((west - spill, south - spill), (east + spill, north + spill), (count * 40 + 40, 2))
        return points[shapely.contains_xy(zone, *points.T)][:count]


def _arc(radius, first, last):
    angles = np.radians(np.linspace(first, last, round((last - first) * 8) + 1))
    return shapely.LineString(radius * np.column_stack([np.cos(angles), np.sin(angles)]))


def rectangle(length, width):
    entry, exit = (shapely.LineString([(0, y), (length, y)]) for y in (0, width))
    return Ground(f"{length}x{width}", shapely.box(0, 0, length, width), entry, exit)


def disc(radius):
    rim = shapely.Polygon(_arc(radius, 0, 360).coords[:-1])
    return Ground(f"disc:{radius}", rim, _arc(radius, 225, 315), _arc(radius, 45, 135), slack=radius * 2e-6)


def ring(inner, outer):
    entry, exit = _arc(outer, 0, 360), _arc(inner, 0, 360)
    polygon = shapely.Polygon(entry.coords[:-1], [exit.coords[:-1]])
    return Ground(f"ring:{inner},{outer}", polygon, entry, exit, convex=False, slack=outer * 2e-6)


def write_geojson(path, kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    path.write_text(json.dumps({"type": "Feature", "geometry": geometry, "properties": properties}))
    return str(path)


def polygon(path, corners, entry, exit):
    closed = [*corners, corners[0]]
    spec = write_geojson(path, "Polygon", [closed], entry=entry, exit=exit, units="m")
    shape = shapely.Polygon(corners)
    gates = (shapely.MultiLineString([closed[edge : edge + 2] for edge in edges]) for edges in (entry, exit))
    return Ground(spec, shape, *gates, convex=shape.equals(shape.convex_hull))


def corridor(path, line, width):
    spec = write_geojson(path, "LineString", line, width=width, units="m")
    centre = shapely.LineString(line)
    shape = centre.buffer(width / 2, cap_style="flat", quad_segs=6)
    offsets = (centre.offset_curve(side * width / 2).buffer(width / 100) for side in (-1, 1))
    walls = shape.exterior.difference(shapely.MultiPoint([line[0], line[-1]]).buffer(width / 2 - 1e-7, quad_segs=4096))
    entry, exit = (walls.intersection(offset) for offset in offsets)
    return Ground(spec, shape, entry, exit, convex=False, slack=1e-6)


def check_proof(ground, ids, discs, audit, radio=math.inf):
    """Each chain cuts the entry off from the exit; the path crosses, and meets just the sensors that it names."""
    place = {name: row for row, name in enumerate(ids)}
    used = [name for chain in audit.paths for name in chain]
    assert len(used) == len(set(used)), "chains share a sensor"
    assert len(audit.paths) == audit.barriers
    for chain in audit.paths:
        members = discs[[place[name] for name in chain]]
        for (x1, y1, r1), (x2, y2, r2) in itertools.pairwise(members):
            assert math.hypot(x2 - x1, y2 - y1) <= min(r1 + r2, radio) + SLACK
        # Polygons drawn round the discs, so that true contact is never lost.
        seen = shapely.union_all(shapely.buffer(shapely.points(members[:, :2]), members[:, 2] * 1.0001, quad_segs=64))
        for part in shapely.get_parts(ground.polygon.difference(seen)):
            assert max(part.distance(ground.entry), part.distance(ground.exit)) > ground.slack, "a chain leaks"

    path = shapely.LineString(audit.breach.path)
    assert ground.polygon.buffer(ground.slack).covers(path), "the path leaves the region"
    assert shapely.Point(audit.breach.path[0]).distance(ground.entry) <= ground.slack
    assert shapely.Point(audit.breach.path[-1]).distance(ground.exit) <= ground.slack
    clearance = shapely.distance(path, shapely.points(discs[:, :2])) - discs[:, 2]
    named = np.array([name in audit.breach.sensors for name in ids], bool)
    assert (clearance[~named] > 0).all(), "a sensor that is not named sees the path"
    assert (clearance[named] <= SLACK).all(), "a named sensor does not see the path"
    assert audit.barriers <= audit.upper_bound <= len(audit.breach.sensors) == audit.sensing_barriers
    if ground.convex and radio == math.inf:
        assert audit.barriers == len(audit.breach.sensors)


def as_table(discs):
    ids = [f"s{row}" for row in range(len(discs))]
    return ids, {"id": ids, "x": discs[:, 0], "y": discs[:, 1], "range": discs[:, 2]}
