"""What the engine is given: the ground and the sensors, in local metres."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from motewatch.core.arrays import Array, Flags, Floats, Ints

if TYPE_CHECKING:
    from motewatch.coverage.footprints.terrain import Terrain

Geometry = Any  # Shapely's

_SAME_WALL = 0.01  # metres by which two drawings of one wall may differ


@dataclass(frozen=True)
class Ground:
    """Where the intruder walks: open ground has `gates` and `sides`, and closed ground has `assets`.

    Attributes:
        area: One polygon. Its holes are impassable, unless they are assets.
        gates: The entry and the exit, as lines on the area's edge.
        sides: The two stretches of that edge between the gates, where chains start and end.
        assets: What must not be reached from the area's outer edge. A closed belt's assets are its holes.
        buildings: Polygons or lines that block sight and passage.
        screens: Those that block only sight.
        impassable: Those that block only passage.
        terrain: Heights, which cut each footprint to its viewshed.
    """

    area: Geometry
    gates: tuple[Geometry, Geometry] | None = None
    sides: tuple[Geometry, Geometry] | None = None
    assets: tuple[Geometry, ...] = ()
    buildings: tuple[Geometry, ...] = ()
    screens: tuple[Geometry, ...] = ()
    impassable: tuple[Geometry, ...] = ()
    terrain: "Terrain | None" = None

    @cached_property
    def targets(self) -> Array:
        """The assets as separate polygons. To reach a building that houses one is to reach it."""
        assets = [asset if asset.area else asset.buffer(_SAME_WALL, quad_segs=1) for asset in self.assets]
        houses = [
            building
            for asset in assets
            for building in np.array(self.buildings, object)[shapely.intersects(asset, list(self.buildings))]
            if 2 * building.intersection(asset).area > asset.area
        ]
        return np.asarray(shapely.polygons(shapely.get_exterior_ring(separate([*assets, *houses]))), object)

    @cached_property
    def outline(self) -> Geometry:
        """The ground in which footprints count. Obstacles stay in it, since chains may pass through them."""
        outline = shapely.Polygon(self.area.exterior).difference(shapely.multipolygons(self.targets))
        shapely.prepare(outline)
        return outline

    @cached_property
    def entry(self) -> Geometry:
        return self.gates[0] if self.gates else self.area.exterior

    @cached_property
    def exit(self) -> Geometry:
        return self.gates[1] if self.gates else shapely.multilinestrings(shapely.get_exterior_ring(self.targets))

    @cached_property
    def obstacles(self) -> Array:
        """All that blocks passage within the outline, as separate polygons and lines."""
        holes = shapely.polygons(list(self.area.interiors)) if self.area.interiors else ()
        shapes = shapely.get_parts(np.array([*self.buildings, *self.impassable, *holes], object))
        inside = shapely.multipolygons(self.targets).buffer(_SAME_WALL)
        shapely.prepare(inside)
        shapes = shapes[~shapely.covers(inside, shapes)]
        astride = ~shapely.covers(self.outline, shapes)
        parts, whole = shapely.get_parts(shapely.intersection(shapes[astride], self.outline), return_index=True)
        solid = shapely.get_dimensions(parts) == shapely.get_dimensions(shapes[astride])[whole]
        return np.concatenate([shapes[~astride], parts[solid & ~shapely.is_empty(parts)]])

    @cached_property
    def opaque(self) -> Array:
        """All that blocks sight, as polygons and lines that do not cross."""
        return separate([*self.buildings, *self.screens])

    @cached_property
    def edges(self) -> tuple[Floats, Flags, Any]:
        """The edges of the outline and of all that blocks sight, which are the latter, and an index of them."""
        outline = shapely.get_parts(self.outline)
        edges, shape = segments(np.concatenate([outline, self.opaque]))
        return edges, shape >= len(outline), shapely.STRtree(shapely.linestrings(edges.reshape(-1, 2, 2)))


@dataclass(frozen=True)
class Devices:
    """Sensors, as columns of one length. Only the first three must be given.

    Attributes:
        x: Metres east; of a beam's first point.
        y: Metres north.
        range: How far each sees. A beam's is not used.
        heading: Degrees clockwise from +y.
        fov: The field of view in degrees; 360 is a disc.
        min_range: The radius of the dead zone.
        height: Metres above the terrain.
        beam: A LineString for each beam, and None for every other sensor.
    """

    x: Floats
    y: Floats
    range: Floats
    heading: Floats = field(default_factory=lambda: np.zeros(1))
    fov: Floats = field(default_factory=lambda: np.full(1, 360.0))
    min_range: Floats = field(default_factory=lambda: np.zeros(1))
    height: Floats = field(default_factory=lambda: np.full(1, 2.0))
    beam: Array = field(default_factory=lambda: np.full(1, None))

    def __post_init__(self) -> None:
        for column in fields(self):
            values = np.broadcast_to(getattr(self, column.name), np.shape(self.x))
            object.__setattr__(self, column.name, np.array(values, object if column.name == "beam" else float))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: Ints | Flags) -> "Devices":
        return replace(self, **{column.name: getattr(self, column.name)[chosen] for column in fields(self)})

    @cached_property
    def points(self) -> Floats:
        return np.column_stack([self.x, self.y])

    @cached_property
    def is_beam(self) -> Flags:
        return np.asarray(shapely.is_geometry(self.beam))


def overlay(operation: Callable[..., Any], *shapes: Any) -> Any:
    """A union, difference or intersection. GEOS can fail where edges all but coincide, and on a grid it cannot."""
    try:
        return operation(*shapes)
    except shapely.errors.GEOSException:
        return operation(*shapes, grid_size=1e-8)


def separate(shapes: Any) -> Array:
    """The union of some shapes, as its single polygons and lines."""
    parts: Array = shapely.get_parts(shapely.disjoint_subset_union_all(shapes))
    return parts


def segments(shapes: Array) -> tuple[Floats, Ints]:
    """The edges of single polygons and lines, as rows of x1, y1, x2, y2, and the shape that each belongs to."""
    holed = shapely.get_num_interior_rings(shapes) > 0
    rings, of_holed = shapely.get_rings(shapes[holed], return_index=True)
    shape = np.concatenate([np.flatnonzero(~holed), np.flatnonzero(holed)[of_holed]])
    order = np.argsort(shape, kind="stable")
    points, line = shapely.get_coordinates(np.concatenate([shapes[~holed], rings])[order], return_index=True)
    real = (line[:-1] == line[1:]) & (points[:-1] != points[1:]).any(axis=1)
    return np.hstack([points[:-1], points[1:]])[real], shape[order][line[:-1][real]]
