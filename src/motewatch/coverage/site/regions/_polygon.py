"""What all regions with straight walls share."""

from functools import cached_property

import numpy as np
import shapely

from motewatch.core.arrays import Array, Floats
from motewatch.coverage.site.regions._base import Geometry, Point, Region, points_along, walk
from motewatch.coverage.site.walls import edges_of, nearest_on_line, roles_at_walls

MAX_CORNERS = 20_000


class Polygonal(Region):
    _polygon: Geometry
    _course: Floats  # the edges of a rough line from start to end

    def scatter(self, u: Floats, v: Floats) -> Point:
        triangles, limits = self._triangles
        chosen = np.searchsorted(limits[1:-1], u, "right")
        spread = np.sqrt((u - limits[chosen]) / np.diff(limits)[chosen])
        x, y = (
            first[chosen] + spread * ((second - first)[chosen] + v * (third - second)[chosen])
            for first, second, third in triangles.T
        )
        return x, y

    def progress(self, x: Floats, y: Floats) -> Floats:
        return nearest_on_line(self._course, x.ravel(), y.ravel())[2].reshape(x.shape)

    def wall_roles(self, x: Floats, y: Floats, r: Floats) -> Array:
        return roles_at_walls(self.walls, x.ravel(), y.ravel(), r.ravel()).reshape(x.shape)

    def rough(self, line: Floats) -> Floats:
        tolerance = self._polygon.area / self._polygon.length / 2
        return edges_of(distinct(shapely.get_coordinates(shapely.simplify(shapely.LineString(line), tolerance))))

    @cached_property
    def _triangles(self) -> tuple[Floats, Floats]:
        pieces = shapely.get_parts(shapely.constrained_delaunay_triangles(self._polygon))
        areas = np.concatenate([[0], np.cumsum(shapely.area(pieces))])
        return shapely.get_coordinates(pieces).reshape(-1, 4, 2)[:, :3], areas / areas[-1]


def wall_edges(polygon: Geometry) -> Floats:
    """Ring after ring, with the ground on the left."""
    rings = shapely.get_rings(shapely.orient_polygons(polygon))
    corners = (distinct(shapely.get_coordinates(ring)) for ring in rings)
    return np.vstack([edges_of(np.vstack([ring[:-1], ring[0]])) for ring in corners])


def distinct(line: Floats) -> Floats:
    kept: Floats = line[np.concatenate([[True], np.hypot(*np.diff(line, axis=0).T) > 1e-9])]
    return kept


def stretch(ring: Floats, first: float, length: float) -> Floats:
    """The part of a closed line that begins at a distance along it, and may run on past its end."""
    twice = np.vstack([ring, ring[1:]])
    walked = walk(twice)
    ends = points_along(twice, np.array([first, first + length]))
    return distinct(np.vstack([ends[0], twice[(walked > first + 1e-6) & (walked < first + length - 1e-6)], ends[1]]))


def filled(shape: Geometry) -> Geometry:
    """Polygons without their holes."""
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(shape))))
