"""The belt of a line: the ground within half a width of it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np
import shapely

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError
from motewatch.coverage.site.regions._base import Geometry, walk
from motewatch.coverage.site.regions._corridor import Corridor
from motewatch.coverage.site.regions._enclosure import Enclosure
from motewatch.coverage.site.regions._polygon import distinct, filled, stretch

_ARC_PIECES = 6  # to a quarter circle
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def closed_belt(name: str, fence: Geometry, width: float) -> Enclosure:
    """Along a polygon's edge. Where the belt would leave nothing inside, it reaches only halfway to the middle."""
    inside = fence.buffer(-width / 2, quad_segs=_ARC_PIECES)
    crossing = f"from outside the fence to inside it, across a belt {width:g} m wide"
    if inside.area < 1e-6 * width**2:
        depth = shapely.maximum_inscribed_circle(fence, fence.area / fence.length / 100).length / 2
        inside = fence.buffer(-depth, quad_segs=_ARC_PIECES)
        crossing = f"from {width / 2:g} m outside the fence to {depth:.3g} m inside it, as it is narrower than the belt"
    outside = filled(fence.buffer(width / 2, quad_segs=_ARC_PIECES))
    return Enclosure(name, outside, tuple(shapely.get_parts(inside)), crossing)


def open_belt(name: str, line: Floats, width: float) -> Corridor:
    """With square ends. It is entered from the line's right."""
    line = distinct(line)
    if len(line) < 2:
        raise MotewatchError(f"{name}: the line needs two different points.")
    east, north = line[-1] - line[0]
    right = round(np.degrees(np.arctan2(north, -east)) / 45)
    straight = np.hypot(east, north) > 0.8 * walk(line)[-1]
    sides = [f" ({_COMPASS[side % 8]})" * bool(straight) for side in (right, right + 4)]
    words = f"from the line's right{sides[0]} to its left{sides[1]}, across a belt {width:g} m wide"
    for entry, exit, remark in _walls(line, width / 2):
        edges = range(len(entry) - 1), range(len(entry), len(entry) + len(exit) - 1)
        with suppress(MotewatchError):
            belt = Corridor(name, np.vstack([entry, exit]), *edges, words + remark)
            if belt.outline()[0].buffer(1e-6 * width).covers(shapely.LineString(line)):
                return belt
    raise MotewatchError(f"{name}: the line is too short or too tangled to have a right and a left side.")


def _walls(line: Floats, half: float) -> Iterator[tuple[Floats, Floats, str]]:
    """Ways to draw the entry and exit walls, counter-clockwise, the plainest first; and what sets each apart."""
    strip = shapely.LineString(line).buffer(half, cap_style="flat", quad_segs=_ARC_PIECES)
    if strip.geom_type == "Polygon" and strip.area and not strip.interiors:
        ends = [_across(tip, tip - behind, half) for tip, behind in (line[:2], line[:-3:-1])]
        if shapely.dwithin(strip.exterior, shapely.points(np.vstack(ends)), 0.05 * half).all():
            yield *_between(strip, *ends), ""
    # The line hooks near an end, or comes back to itself. Round off the strip, and cut it square past each hook.
    strip, narrowed = _rounded_strip(line, half)
    remark = ", and narrower where the line comes back near itself" * narrowed
    pairs = list(product(_end_cuts(strip, line[::-1], half), _end_cuts(strip, line, half)))
    pairs.sort(key=lambda cuts: sum(walk(cut)[-1] for cut in cuts))
    hull = shapely.get_coordinates(shapely.oriented_envelope(shapely.LineString(line)))
    longest = max(np.diff(hull, axis=0), key=lambda side: np.hypot(*side))
    longest = longest * (1 if longest @ (line[-1] - line[0]) >= 0 else -1)
    pairs.append((_cut(strip, line, -longest), _cut(strip, line, longest)))
    for start, end in pairs:
        yield *_between(strip, start, end), remark


def _across(point: Floats, ahead: Floats, reach: float) -> Floats:
    """The points to the right and to the left of one who looks ahead."""
    right = reach * np.array([ahead[1], -ahead[0]]) / np.hypot(*ahead)
    return np.array([point + right, point - right])


def _between(strip: Geometry, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    ring = shapely.orient_polygons(strip).exterior
    start_left, start_right, end_right, end_left = ring.project(shapely.points(np.vstack([start, end])))
    corners = shapely.get_coordinates(ring)
    return (
        stretch(corners, start_right, (end_right - start_right) % ring.length),
        stretch(corners, end_left, (start_left - end_left) % ring.length),
    )


def _rounded_strip(line: Floats, half: float) -> tuple[Geometry, bool]:
    """A strip that keeps clear of the line's own distant parts, and whether that made it narrower anywhere."""
    from scipy.spatial import KDTree

    points = shapely.get_coordinates(shapely.LineString(line).segmentize(max(half / 8, walk(line)[-1] / 20_000)))
    walked, halves = walk(points), np.full(len(points), half)
    for index, near in enumerate(KDTree(points).query_ball_point(points, 2 * half)):
        apart, along = np.hypot(*(points[near] - points[index]).T), np.abs(walked[near] - walked[index])
        halves[index] = max(half / 100, min(half, 0.45 * apart[along > 2 * np.pi * half].min(initial=np.inf)))
    if halves.min() == half:
        return filled(shapely.LineString(line).buffer(half, quad_segs=_ARC_PIECES)), False
    pieces = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    strips = shapely.buffer(pieces, np.minimum(halves[:-1], halves[1:]), quad_segs=_ARC_PIECES)
    return filled(shapely.union_all(strips)).simplify(half / 1000), True


def _end_cuts(strip: Geometry, line: Floats, half: float) -> Iterator[Floats]:
    """Cuts across the strip at the line's last end, square to its course over longer and longer stretches."""
    from_tip = np.hypot(*(line - line[-1]).T)
    for reach in (0, half / 2, half, 2 * half, 4 * half):
        tail = line[np.flatnonzero(from_tip > reach).max(initial=0) :]
        if (tail[-1] != tail[0]).any():
            yield _cut(strip, tail, tail[-1] - tail[0])


def _cut(strip: Geometry, points: Floats, ahead: Floats) -> Floats:
    """From wall to wall, square to a direction, through the point that lies farthest in it."""
    point = points[(points @ ahead).argmax()]
    rays = shapely.linestrings([(point, end) for end in _across(point, ahead, strip.length)])
    hits = shapely.intersection(rays, strip.exterior)
    return np.asarray(shapely.get_coordinates(shapely.shortest_line(hits, shapely.Point(point)))[::2])
