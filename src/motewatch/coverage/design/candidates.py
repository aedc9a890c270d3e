"""Every sensor that might be bought, and how it would link to the others with a margin to spare."""

from dataclasses import dataclass, fields, replace

import numpy as np
import shapely
from scipy.spatial import KDTree

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.coverage.design.catalogue import Catalogue
from motewatch.coverage.design.mounts import Mounts
from motewatch.coverage.footprints.graph import SIDES, Graph, circles, graph_of
from motewatch.coverage.footprints.inputs import Devices, Ground
from motewatch.coverage.footprints.overlap import meetings, pack
from motewatch.coverage.footprints.shapes import TERRAIN_SIDES, Shapes, footprints, joined, mounted, outlines
from motewatch.coverage.site.model import Site

MAX_CANDIDATES = 200_000
MAX_LINKS = 25_000_000

_HEADING_STEPS = (15, 12, 10, 9, 6, 5, 4, 3, 2, 1, 0.5)  # each divides a full turn


@dataclass(frozen=True)
class Candidates:
    """Each is a type on a mount, at a heading from true north."""

    mount: Ints
    kind: Ints
    heading: Floats
    height: Floats  # NaN where neither mount nor type gives one

    def __len__(self) -> int:
        return len(self.mount)

    def take(self, chosen: list[int]) -> "Candidates":
        return Candidates(self.mount[chosen], self.kind[chosen], self.heading[chosen], self.height[chosen])


def heading_steps(catalogue: Catalogue, step: float | None) -> Floats:
    """For each type; by default fine enough that neighbouring headings share half their view."""
    usual = [next(each for each in _HEADING_STEPS if each <= fov / 2) for fov in catalogue.fov]
    return np.where(catalogue.fov < 360, usual if step is None else step, 360.0)


def size_of(mounts: Mounts, catalogue: Catalogue, steps: Floats) -> tuple[int, float]:
    """How many candidates there would be, and about how many links."""
    headings = np.ceil(360 / steps - 1e-9)
    if (count := len(mounts) * int(headings.sum())) > MAX_CANDIDATES or not count:
        return count, 0
    # Two sectors within reach of each other meet about as often as each faces the other, give or take 50 degrees.
    facing = headings * np.minimum(1, (catalogue.fov + 50) / 360)
    reach, tree = np.add.outer(catalogue.range, catalogue.range), KDTree(mounts.points)
    near = KDTree(mounts.points[:: len(mounts) // 300 + 1])
    pairs = near.count_neighbors(tree, reach.ravel()).reshape(reach.shape) * len(mounts) / near.n
    return count, float(facing @ pairs @ facing) / 2


def all_candidates(mounts: Mounts, catalogue: Catalogue, steps: Floats) -> Candidates:
    headings = [np.arange(0, 360 - 1e-9, step).round(6) for step in steps]
    kind = np.tile(np.repeat(np.arange(len(steps)), list(map(len, headings))), len(mounts))
    mount = np.repeat(np.arange(len(mounts)), sum(map(len, headings)))
    height = np.where(np.isnan(mounts.height[mount]), catalogue.height[kind], mounts.height[mount])
    return Candidates(mount, kind, np.tile(np.concatenate(headings), len(mounts)), height)


def as_devices(candidates: Candidates, mounts: Mounts, catalogue: Catalogue, site: Site, height: float) -> Devices:
    """`height` serves those that have none."""
    mount, kind = candidates.mount, candidates.kind
    x, y = mounts.points[mount].T
    heading = candidates.heading + site.coordinates.north(mounts.points)[mount]
    reach, heights = site.sensing.radius(catalogue.range)[kind], np.nan_to_num(candidates.height, nan=height)
    return Devices(x, y, reach, heading, catalogue.fov[kind], catalogue.min_range[kind], heights)


def link(ground: Ground, new: Devices, installed: Devices, margin: float) -> Graph:
    """The graph of the new sensors and then the installed ones, in which every link of a new one has the margin.

    Two new sensors each give up half of it. Against what is already there, the new one gives up all of it.
    """
    new, installed = mounted(ground, new), mounted(ground, installed)
    shrunk, shapes = _trimmed(ground, new, margin / 2)
    old = outlines(ground, installed, SIDES, "proved")
    both = (np.concatenate([getattr(shrunk, each.name), getattr(installed, each.name)]) for each in fields(Devices))
    graph = graph_of(ground, Devices(*both), joined(shapes, old._replace(owner=old.owner + len(new))))
    fixed = graph.shared | (graph.owner >= len(new))
    return _with_full_margin(graph, new, fixed, margin) if margin and fixed.any() else graph


def _with_full_margin(graph: Graph, new: Devices, fixed: Flags, margin: float) -> Graph:
    """Without the links to `fixed` nodes that do not hold when the whole margin is taken off the new sensor."""
    mixed = np.flatnonzero(fixed[graph.tail] != fixed[graph.head])
    outwards = fixed[graph.head[mixed]]
    ends = np.where(outwards, [graph.tail[mixed], graph.head[mixed]], [graph.head[mixed], graph.tail[mixed]])
    sensors = np.unique(graph.owner[ends[0]])
    shrunk, tight = _trimmed(graph.ground, new[sensors], margin)
    parts = np.flatnonzero(fixed[graph.node_of])
    shapes = joined(graph.shapes.take(parts), tight)
    packed = pack(shapes.geometry, np.vstack([graph.parts.circle[parts], circles(shrunk, tight.owner)]), shapes.round)
    part, other = meetings(packed, np.empty((0, 2)), split=len(parts))[0].T
    part, sensor = parts[part], sensors[shapes.owner[other]]

    def key(sensor: Ints, node: Ints, turn: Array) -> Ints:
        """On open ground the turn tells one side from the other."""
        return np.asarray((sensor * len(graph) + node) * 8 + (turn if graph.ground.sides else 0))

    turns = graph.turns[0, mixed] * np.where(outwards, -1, 1)
    kept = np.ones(len(graph.head), bool)
    kept[mixed] = np.isin(
        key(graph.owner[ends[0]], ends[1], turns), key(sensor, graph.node_of[part], graph.offset[part, 0])
    )
    first = np.append(0, np.cumsum(kept))[graph.first]
    return replace(graph, first=first, head=graph.head[kept], turns=np.ascontiguousarray(graph.turns[:, kept]))


def _trimmed(ground: Ground, devices: Devices, depth: float) -> tuple[Devices, Shapes]:
    """Footprints that have lost a strip along every edge but a wall: their arcs, their sides and their shadows."""
    dead = np.where(devices.min_range > 0, devices.min_range + depth, 0)
    shrunk = replace(devices, range=np.maximum(devices.range - depth, 0), min_range=dead)
    if ground.terrain:  # viewsheds are cut below, once for each mount
        shapes = outlines(replace(ground, terrain=None), shrunk, TERRAIN_SIDES, "inner")
    else:
        shapes = outlines(ground, shrunk, SIDES, "proved")
    if depth:
        aimed = devices.fov[shapes.owner] < 360
        wedges = _wedges(devices[shapes.owner[aimed]], depth)
        shapes = shapes.changed(aimed, shapely.intersection(shapes.geometry[aimed], wedges))
    if len(devices) and (ground.terrain or (depth and len(ground.opaque))):
        views = _views(ground, devices, depth)[shapes.owner]
        cut = ~shapely.covers(views, shapes.geometry)
        shapes = shapes.changed(cut, shapely.intersection(shapes.geometry[cut], views[cut]))
    return shrunk, shapes


def _wedges(devices: Devices, depth: float) -> Array:
    """Each field of view, to well beyond its range, with both sides moved inwards."""
    half = np.radians(devices.fov)[:, None] / 2
    angles = np.radians(devices.heading)[:, None] + half * np.linspace(-1, 1, 6)
    ahead = np.radians(devices.heading)[:, None]
    apex = devices.points + depth / np.sin(half) * np.hstack([np.sin(ahead), np.cos(ahead)])
    far = 2 * (devices.range[:, None] + depth / np.sin(half))
    rim = apex[:, None] + far[..., None] * np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return np.asarray(shapely.polygons(np.concatenate([apex[:, None], rim], axis=1)))


def _views(ground: Ground, devices: Devices, depth: float) -> Array:
    """For each sensor, all that can be seen from where it stands, less a strip along each shadow."""
    eyes, eye = np.unique(np.column_stack([devices.points, devices.height]), axis=0, return_inverse=True)
    reach = np.full(len(eyes), 1.1 * devices.range.max() + 2 * depth)
    views = footprints(ground, Devices(eyes[:, 0], eyes[:, 1], reach, height=eyes[:, 2]), 24)
    if depth:
        walls = shapely.buffer(ground.opaque, 2 * depth, join_style="mitre")
        padded = views.copy()  # with the walls joined on, its edges are those of shadows alone
        for view, wall in shapely.STRtree(walls).query(views, "intersects").T:
            padded[view] = padded[view].union(walls[wall])
        views = shapely.difference(views, shapely.buffer(shapely.boundary(padded), depth, quad_segs=2))
    shapely.prepare(views)
    return np.asarray(views[eye])
