"""A path across the region that only given sensors see.

A point that no disc covers can slide away from its nearest disc, unseen, until it meets an edge of the discs' power
diagram or the region's boundary. So if any crossing avoids the discs, one runs along those edges, however narrow
the gaps are.
"""

from typing import Any

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull, KDTree

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.coverage.site.regions import Region
from motewatch.coverage.site.walls import TOLERANCE

_WALL_PENALTY = 5  # a path through open ground is easier to read than one along a wall


def find_crossing(region: Region, discs: Floats, cut: Ints, near: Floats) -> tuple[Floats, Ints]:
    """A path from entry to exit, and the sensors that see it. `discs` has rows (x, y, r).

    The search begins in a window about the points `near`, and widens until only the sensors in `cut` see a path.
    """
    polygon, entry, exit = region.outline()
    x, y, r = discs.T
    in_cut = np.zeros(len(discs), bool)
    in_cut[cut] = True
    margin = 4 * float(r.mean()) if len(r) else region.diameter
    while True:
        (west, south), (east, north) = near.min(axis=0) - margin, near.max(axis=0) + margin
        window = shapely.box(west, south, east, north)
        is_last = window.covers(polygon)
        ground = polygon if is_last else polygon.intersection(window)
        margin *= 3
        if not (ground.area and window.intersects(entry) and window.intersects(exit)):
            continue
        local = np.flatnonzero((x + r >= west) & (x - r <= east) & (y + r >= south) & (y - r <= north))
        path, unseen = _best_path(ground, entry, exit, discs[local[~in_cut[local]]])
        if unseen or is_last:
            break
    path[0], path[-1] = region.onto_wall(path[0]), region.onto_wall(path[-1])
    line = shapely.simplify(shapely.LineString(path), 0)
    shapely.prepare(line)
    reach = r[local] * (1 + 2 * TOLERANCE * in_cut[local])
    return shapely.get_coordinates(line), local[shapely.dwithin(line, shapely.points(discs[local, :2]), reach)]


def _best_path(ground: Any, entry: Any, exit: Any, discs: Floats) -> tuple[Floats, bool]:
    """The path with the fewest seen steps, and whether it has none."""
    west, south, east, north = ground.bounds
    centre, size = np.array([west + east, south + north]) / 2, float(np.hypot(east - west, north - south))
    slack = 1e-12 * (size + np.abs(centre).max())
    steps, on_wall = _steps_within(ground, _power_edges(discs, centre, size), _tip_rays(ground, discs, size), slack)
    clearance, typical = _clearance(steps, discs), float(discs[:, 2].mean()) if len(discs) else size
    cost = np.hypot(*(steps[:, 1] - steps[:, 0]).T) + slack
    cost *= np.where(on_wall, _WALL_PENALTY, 1) * (1 + typical / (np.maximum(clearance, 0) + typical / 4))
    blocked_cost = 2 * cost.sum()
    cost += blocked_cost * (clearance <= 0)

    corners, labels = np.unique(np.ascontiguousarray(steps).reshape(-1, 2).view(complex), return_inverse=True)
    points, labels = corners.view(float).reshape(-1, 2), labels.reshape(-1, 2)
    once = np.unique(np.sort(labels, axis=1) @ [len(points), 1], return_index=True)[1]
    graph = coo_array((cost[once], tuple(labels[once].T)), shape=(len(points), len(points))).tocsr()
    rim = np.unique(labels[on_wall])
    shapely.prepare([entry, exit])
    entries, exits = (rim[shapely.dwithin(gate, shapely.points(points[rim]), slack)] for gate in (entry, exit))
    if not len(entries) or not len(exits):
        return points[:0], False
    total, previous, _ = dijkstra(graph, directed=False, indices=entries, min_only=True, return_predecessors=True)
    route = [exits[total[exits].argmin()]]
    if np.isinf(total[route[0]]):
        return points[:0], False
    while previous[route[-1]] >= 0:
        route.append(previous[route[-1]])
    return points[route[::-1]], bool(total[route[0]] < blocked_cost)


def _power_edges(discs: Floats, centre: Floats, size: float) -> Floats:
    """The diagram's edges: the lower hull of the discs lifted onto a paraboloid, seen from below."""
    x, y, r = ((discs - [*centre, 0]) / size).T
    # Far guards close every cell and keep the hull solid; the last point is its lid.
    far = 4 + 4 * r.max(initial=0)
    guards = np.array([(-far, -far), (far, -far), (far, far), (-far, far)])
    lifted = np.vstack(
        [
            np.column_stack([x, y, x * x + y * y - r * r]),
            np.column_stack([guards, (guards**2).sum(axis=1)]),
            (0, 0, 4 * far**2),
        ]
    )
    hull = ConvexHull(lifted, qhull_options="Qt Q12")
    lower = hull.equations[:, 2] < 0
    vertices = np.full((len(lower), 2), np.nan)
    vertices[lower] = -hull.equations[lower, :2] / (2 * hull.equations[lower, 2:3]) * size + centre
    faces, neighbours = np.repeat(np.arange(len(lower)), 3), hull.neighbors.ravel()
    edges = np.stack([vertices[faces], vertices[neighbours]], axis=1)[faces < neighbours]
    solid: Floats = edges[np.isfinite(edges).all(axis=(1, 2)) & (edges[:, 0] != edges[:, 1]).any(axis=1)]
    return solid


def _tip_rays(ground: Any, discs: Floats, size: float) -> list[Any]:
    """Where a wall juts into a cell, the way off its tip is straight away from the cell's disc."""
    rays = []
    for ring in shapely.get_rings(shapely.get_parts(ground)) if len(discs) else ():
        corners = shapely.get_coordinates(ring)[:-1]
        away = corners - discs[_owners(corners, discs), :2]
        tips = np.all([((np.roll(corners, side, axis=0) - corners) * away).sum(axis=1) < 0 for side in (1, -1)], axis=0)
        for corner, direction in zip(corners[tips], away[tips], strict=True):
            ahead = size * direction / np.hypot(*direction)
            if shapely.contains_xy(ground, *(corner + 1e-9 * ahead)):
                rays.append(shapely.LineString([corner, corner + ahead]))
    return rays


def _steps_within(ground: Any, edges: Floats, rays: list[Any], slack: float) -> tuple[Floats, Flags]:
    """The edges' parts inside the ground and its boundary's pieces between them; and which are the latter."""
    wall = shapely.multilinestrings(shapely.get_rings(shapely.get_parts(ground)))
    shapely.prepare([wall, ground])
    lines = shapely.linestrings(edges)
    crossing = shapely.intersects(wall, lines) | shapely.intersects(shapely.MultiLineString(rays), lines)
    pieces = shapely.get_parts(shapely.union_all([wall, *rays, *lines[crossing]]))
    points, owner = shapely.get_coordinates(pieces, return_index=True)
    cut = np.stack([points[:-1], points[1:]], axis=1)[owner[:-1] == owner[1:]]
    steps = np.concatenate([cut, edges[~crossing]])
    middles = steps.mean(axis=1)
    on_wall = np.zeros(len(steps), bool)
    on_wall[: len(cut)] = shapely.dwithin(wall, shapely.points(middles[: len(cut)]), slack)
    keep = on_wall | shapely.contains_xy(ground, *middles.T)
    return steps[keep], on_wall[keep]


def _clearance(steps: Floats, discs: Floats) -> Floats:
    """How far each step stays from the disc whose cell it lies in. If it clears that one, it clears all."""
    if not len(discs):
        return np.full(len(steps), np.inf)
    owner = _owners(steps.mean(axis=1), discs)
    distance: Floats = shapely.distance(shapely.linestrings(steps), shapely.points(discs[owner, :2]))
    clearance: Floats = distance - discs[owner, 2] * (1 + TOLERANCE / 2)
    return clearance


def _owners(points: Floats, discs: Floats) -> Ints:
    """The disc whose cell each point lies in: at these heights, its nearest neighbour in three dimensions."""
    heights = np.sqrt(discs[:, 2].max() ** 2 - discs[:, 2] ** 2)
    owners: Ints = KDTree(np.column_stack([discs[:, :2], heights])).query(np.pad(points, ((0, 0), (0, 1))))[1]
    return owners
