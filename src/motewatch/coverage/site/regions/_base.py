"""What every region offers. An intruder goes from its entry to its exit; a chain from its start to its end."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats
from motewatch.core.errors import check_number
from motewatch.coverage.site.walls import DOUBTFUL, END, START, TOLERANCE, Sensors, Walls, all_inside

if TYPE_CHECKING:
    from motewatch.coverage.site.geography import Projection

MIN_LENGTH, MAX_LENGTH = 1e-3, 1e7
MAX_SENSORS = 5_000_000
_MOST_RUNGS = 20_000

Point = tuple[Floats, Floats]
Geometry = Any  # Shapely's


def check_length(name: str, metres: float) -> float:
    return check_number(f"{name} (metres)", metres, MIN_LENGTH, MAX_LENGTH)


class Region(ABC):
    name: str
    walls: Walls
    bounds: tuple[float, float, float, float]  # west, south, east, north
    convex: bool = True  # then the count is exact
    projection: "Projection | None" = None  # set where the user's coordinates are longitude and latitude

    @abstractmethod
    def scatter(self, u: Floats, v: Floats) -> Point:
        """Uniform points, from uniform numbers in [0, 1)."""

    @abstractmethod
    def nearest_ends(self, x: Floats, y: Floats) -> tuple[Point, Point]:
        """The nearest points of the start side and of the end side."""

    @abstractmethod
    def lane(self, share: float) -> Floats:
        """A line inside the region from start to end, `share` of the way from entry to exit."""

    @abstractmethod
    def rungs(self, shares: Floats) -> Floats:
        """Straight crossings, each as two points, at these shares of the way from start to end."""

    @abstractmethod
    def outline(self) -> tuple[Geometry, Geometry, Geometry]:
        """A polygon that lies within the region and all but fills it, its entry line and its exit line."""

    def __str__(self) -> str:
        return self.name

    @property
    def diameter(self) -> float:
        west, south, east, north = self.bounds
        return float(np.hypot(east - west, north - south))

    def in_metres(self, given: Floats) -> Floats:
        return given if self.projection is None else self.projection.to_metres(given)

    def as_given(self, points: Floats) -> Floats:
        """Points in the coordinates that the user writes."""
        return points if self.projection is None else self.projection.to_degrees(points)

    def progress(self, x: Floats, y: Floats) -> Floats:
        return x

    def contains(self, x: Floats, y: Floats) -> Flags:
        return all_inside(self.walls, x.ravel(), y.ravel()).reshape(x.shape)

    def onto_wall(self, point: Floats) -> Floats:
        """Move a point of the outline's edge onto the true boundary."""
        return point

    def shortcuts(self) -> list[Floats]:
        """Lines from start to end that may be shorter than every lane."""
        return []

    def sensors(self, x: Floats, y: Floats, r: Floats, *, all_within: bool = False, proved: bool = True) -> Sensors:
        """Give each sensor its role. `all_within` promises that no centre lies outside.

        With `proved`, every chain found is a barrier. Without, every barrier is found, as an upper bound needs.
        The two differ only where the region is not convex.
        """
        role = self.roles(x, y, r * (1 + TOLERANCE), all_within)
        role = self.cautious(x, y, role) if proved else self.generous(x, y, r, role)
        return Sensors(x, y, r, self.progress(x, y), role)

    def cautious(self, x: Floats, y: Floats, role: Array) -> Array:
        return role

    def generous(self, x: Floats, y: Floats, r: Floats, role: Array) -> Array:
        return role

    def roles(self, x: Floats, y: Floats, r: Floats, all_within: bool) -> Array:
        role = np.zeros(x.shape, np.uint8)
        for bit, (near_x, near_y) in zip((START, END), self.nearest_ends(x, y), strict=True):
            role |= as_role((near_x - x) ** 2 + (near_y - y) ** 2 <= r * r, bit)
        return role if all_within else role | as_role(~self.contains(x, y), DOUBTFUL)

    def weakest_rung(self, x: Floats, y: Floats, r: Floats) -> tuple[int, Floats]:
        """The straight crossing that the fewest sensors see, among closely spaced ones, and how many do."""
        import shapely

        length = shapely.LineString(self.lane(0.5)).length
        count = int(np.clip(50 * length / r.mean(), 1000, _MOST_RUNGS)) if len(r) else 3
        rungs = self.rungs(np.linspace(0, 1, count))
        tree, seen = shapely.STRtree(shapely.linestrings(rungs)), np.zeros(len(rungs), np.int64)
        for part in np.array_split(np.arange(len(x)), len(x) // 5000 + 1):
            hits = tree.query(shapely.points(x[part], y[part]), "dwithin", r[part] * (1 + TOLERANCE))[1]
            seen += np.bincount(hits, minlength=len(rungs))
        weakest = np.flatnonzero(seen == seen.min())
        return int(seen.min()), rungs[weakest[len(weakest) // 2]]


def as_role(flags: Flags, bits: int) -> Array:
    return flags.view(np.uint8) * np.uint8(bits)


def points_along(line: Floats, distances: Floats) -> Floats:
    walked = walk(line)
    return np.stack([np.interp(distances, walked, line[:, axis]) for axis in (0, 1)], axis=-1)


def walk(line: Floats) -> Floats:
    """The distance along a polyline at each of its points."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(line, axis=0).T))])
