"""The path that is least likely to be detected, and the probability that it is.

Sensors detect independently, so the best path is the minimum cut when a sensor with the chance p weighs -ln(1 - p).
A chance that falls with distance is a nest of footprints, each of which weighs what it adds to the next larger.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from motewatch.core.arrays import Floats, Ints
from motewatch.coverage.footprints.count import all_flows
from motewatch.coverage.footprints.crossing import find_crossing
from motewatch.coverage.footprints.cuts import improved_cut
from motewatch.coverage.footprints.graph import Graph, build_graph
from motewatch.coverage.footprints.inputs import Devices, Ground
from motewatch.coverage.footprints.overlap import TooLargeError
from motewatch.coverage.footprints.shapes import TOUCH, mounted, outlines

Chance = Callable[[Ints, Floats], Floats]  # that each of some sensors detects a target at its distance

_CERTAIN = 30.0  # the weight of a sensor that never misses
_UNITS = 1e6  # of a flow, to a weight of 1
_MOST_RINGS = 40
_MOST_ARCS = 500_000
_MOST_PIECES = 50_000


def least_seen_path(graph: Graph, chance: Floats) -> tuple[Floats, Ints]:
    """For a chance that is the same all over each footprint: the path, and the sensors that see it."""
    return _cheapest_path(graph, _weight(chance))


def least_seen_path_by_distance(graph: Graph, chance: Chance) -> Floats:
    """The graph's footprints must reach as far as detection is possible.

    Where the site is too large for fine nests, coarse ones find the place, and fine ones the path there.
    """
    everyone = graph.sensors_of(graph.alive)
    if 2 * len(everyone) > _MOST_PIECES or len(graph.head) > 4 * _MOST_ARCS:
        raise TooLargeError("The site has too many footprints to nest.")
    rings = _rings(len(everyone), len(graph.head))
    path = _nested_path(graph, chance, everyone, np.full(len(everyone), rings))
    if rings == _MOST_RINGS:
        return path
    near = np.isin(everyone, _distances(graph.ground, graph.devices, path)[0])
    inside = graph.nodes_of(everyone[near])
    rings = _rings(int(near.sum()), int((inside[graph.tail] & inside[graph.head]).sum()) + len(graph.head) // 1000)
    finer = _nested_path(graph, chance, everyone, np.where(near, rings, 0))
    return min(path, finer, key=lambda line: path_probability(graph.ground, graph.devices, line, chance))


def path_probability(ground: Ground, devices: Devices, path: Floats, chance: Chance) -> float:
    """Each sensor has one chance, at the nearest point of the path that it sees."""
    return float(1 - np.prod(1 - chance(*_distances(ground, devices, path))))


def _distances(ground: Ground, devices: Devices, path: Floats) -> tuple[Ints, Floats]:
    """The sensors that see a path, and how near."""
    line = shapely.LineString(path)
    shapely.prepare(line)
    low, high = path.min(axis=0)[:, None] - devices.range, path.max(axis=0)[:, None] + devices.range
    near = np.flatnonzero((np.clip(devices.points.T, low, high) == devices.points.T).all(axis=0) | devices.is_beam)
    devices = mounted(ground, devices[near])
    shapes = outlines(ground, devices, 48, "outer")
    shapes = shapes.take(shapely.intersects(line, shapes.geometry))
    apart = shapely.distance(shapely.points(devices.points[shapes.owner]), shapely.intersection(shapes.geometry, line))
    nearest = np.full(len(near), np.inf)
    np.minimum.at(nearest, shapes.owner, np.where(devices.is_beam[shapes.owner], 0, np.nan_to_num(apart)))
    seen = nearest <= np.where(devices.is_beam, 0, devices.range) + TOUCH
    return near[seen], nearest[seen]


def _weight(chance: Floats) -> Floats:
    weight: Floats = -np.log(np.maximum(1 - chance, np.exp(-_CERTAIN)))
    return weight


def _rings(sensors: int, arcs: int) -> int:
    return int(np.clip(min(np.sqrt(3 * _MOST_ARCS / (arcs + 1)), _MOST_PIECES / (sensors + 1)), 2, _MOST_RINGS))


def _nested_path(graph: Graph, chance: Chance, sensors: Ints, rings: Ints) -> Floats:
    """A sensor with no rings is taken never to miss, which keeps the path away from it."""
    sure, rings = rings == 0, np.where(graph.devices.is_beam[sensors], 1, np.maximum(rings, 1))
    member = np.repeat(np.arange(len(sensors)), rings)
    ring = np.arange(len(member)) - (np.cumsum(rings) - rings)[member]  # 0 is the outermost
    nest = graph.devices[sensors[member]]
    step = (nest.range - nest.min_range) / rings[member]
    nest = replace(nest, range=nest.range - ring * step)
    total = _weight(chance(sensors[member], np.where(nest.is_beam, 0, nest.range - step / 2)))
    weight = np.where(sure[member], 1000 * _CERTAIN, total - np.where(ring > 0, np.roll(total, 1), 0))
    counts = weight > 0
    return _cheapest_path(build_graph(graph.ground, nest[counts]), weight[counts], improve=False)[0]


def _cheapest_path(graph: Graph, weight: Floats, *, improve: bool = True) -> tuple[Floats, Ints]:
    flows = all_flows(graph, np.ceil(weight * _UNITS).astype(np.int64) + 1)
    cuts = [improved_cut(flow) if improve else graph.sensors_of(flow.cut) for flow in flows]
    asset = int(np.argmin([weight[cut].sum() for cut in cuts]))
    return find_crossing(graph, cuts[asset], asset)
