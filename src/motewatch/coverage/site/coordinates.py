"""The way between the coordinates that a user writes and a site's own metres."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats
from motewatch.core.errors import MotewatchError

System = Any  # pyproj's CRS, or LOCAL

LOCAL = "local"  # plain metres, with no place on the earth
MAX_REACH = 200_000  # within this distance of its centre, the projection stretches lengths by less than 0.02%
NAME_THE_SYSTEM = "Name their system with `crs`, such as EPSG:28992, or as local for plain metres."

_PIECE = 250  # metres of a long edge that are taken as straight in any system
_STRAIGHT = 0.02  # metres by which an edge may bend and still count as straight


def parse_system(name: Any) -> System:
    """From a code such as EPSG:28992, WKT, a PROJ string or a CRS."""
    if isinstance(name, str) and name.strip().lower() in (LOCAL, "m", "metres", "meters"):
        return LOCAL
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    if isinstance(name, str) and re.search(r"init\s*=|grids|file", name, re.IGNORECASE):
        raise MotewatchError("A coordinate system may not refer to a file. Name it by a code, such as EPSG:28992.")
    try:
        system = CRS.from_user_input(name).to_2d()
    except (CRSError, UnicodeError):
        raise MotewatchError(f"{str(name)[:60]!r} is not a known coordinate system, such as EPSG:28992.") from None
    if not (system.is_geographic or system.is_projected):
        raise MotewatchError(f"{system.name} is not a system of map coordinates.")
    return system


def degrees() -> System:
    """Longitude and latitude, as a GPS gives them."""
    return parse_system("EPSG:4326")


def is_degrees(system: System) -> bool:
    return system is not LOCAL and bool(system.is_geographic)


def same_system(first: System, second: System) -> bool:
    return first is second or (first is not LOCAL and second is not LOCAL and first.equals(second, True))


def could_be_degrees(points: Floats) -> bool:
    return not (np.abs(points) > (360, 90)).any()


@dataclass(frozen=True)
class Coordinates:
    """A file's system, tied to a site's metres: an azimuthal equidistant projection about `centre`.

    Every system goes through that projection, even one whose unit is called a metre, so all give the same lengths.
    """

    system: System = LOCAL
    centre: tuple[float, float] = (0.0, 0.0)  # longitude and latitude

    @classmethod
    def about(cls, system: System, points: Floats, source: str) -> "Coordinates":
        """For the site that these points outline."""
        if system is LOCAL:
            return cls()
        coordinates = cls(system)
        places = coordinates._to_degrees(points)
        if not could_be_degrees(places):
            kind = "longitude, then latitude. They may be swapped" if is_degrees(system) else f"in {coordinates.name}"
            raise MotewatchError(f"{source}: the coordinates are not {kind}. {NAME_THE_SYSTEM}")
        coordinates = cls(system, tuple(places[len(places) // 2]))
        if not coordinates.near(points).all():
            raise MotewatchError(
                f"{source}: in {coordinates.name}, the coordinates reach past the limit of {MAX_REACH // 1000} km "
                f"from their middle. Are they in another system? {NAME_THE_SYSTEM}"
            )
        return coordinates

    def in_system(self, system: System) -> "Coordinates":
        """For another file about the same site."""
        return self if same_system(system, self.system) else replace(self, system=system)

    @property
    def local(self) -> bool:
        return self.system is LOCAL

    @property
    def axes(self) -> tuple[str, str]:
        return ("longitude", "latitude") if is_degrees(self.system) else ("x", "y")

    @property
    def name(self) -> str:
        return "local metres" if self.local else str(self.system.name)

    @property
    def unit(self) -> float:
        """About how many metres one unit is."""
        if self.local:
            return 1.0
        return float(self.system.axis_info[0].unit_conversion_factor) * (6.4e6 if is_degrees(self.system) else 1)

    @property
    def frame_crs(self) -> Any:
        """The site's metres as a CRS; None if they have no place on the earth."""
        return None if self.local else self._projection.crs

    def decimals(self, metres: float) -> int:
        """How many are needed to write a position about this closely."""
        return -math.floor(math.log10(metres / self.unit) + 0.05)

    def near(self, points: Floats) -> Flags:
        return np.asarray(np.hypot(*self.to_metres(points).T) <= MAX_REACH)

    def to_metres(self, points: Floats) -> Floats:
        return points if self.local else np.column_stack(self._projection(*self._to_degrees(points).T))

    def from_metres(self, points: Floats) -> Floats:
        if self.local:
            return points
        places = self._projection(points[:, 0], points[:, 1], inverse=True)
        return np.column_stack(self._transformer.transform(*places, direction="INVERSE"))

    def north(self, points: Floats) -> Floats:
        """Where true north lies at points of the site, in degrees clockwise from +y."""
        if self.local:
            return np.zeros(len(points))
        longitude, latitude = self._projection(points[:, 0], points[:, 1], inverse=True)
        step = points - np.column_stack(self._projection(longitude, latitude - 1e-5))
        return np.asarray(np.degrees(np.arctan2(step[:, 0], step[:, 1])))

    def shapes_to_metres(self, shapes: Any) -> Array:
        """An edge is straight in its own system, so a long one gains corners where it bends in ours."""
        import shapely

        flat: Array = shapely.force_2d(np.asarray(shapes, object))
        if self.local:
            return flat
        flat = shapely.transform(flat, self._unwrapped)
        moved: Array = shapely.transform(flat, self.to_metres)
        lengths = shapely.length(flat) * self.unit
        for index in np.flatnonzero((lengths > _PIECE) & (lengths < 100 * MAX_REACH)):
            bent = shapely.transform(flat[index].segmentize(_PIECE / self.unit), self.to_metres)
            edges = moved[index].boundary if moved[index].area else moved[index]
            shapely.prepare(edges)
            if not shapely.dwithin(edges, shapely.points(shapely.get_coordinates(bent)), _STRAIGHT).all():
                moved[index] = bent
        return moved

    def shapes_from_metres(self, shapes: Any) -> Array:
        """Valid in this system: long edges follow their true course, and none jumps the antimeridian."""
        import shapely.affinity

        if self.local:
            return np.array(shapes, object)
        pieces = np.array(shapes, object)
        long = shapely.length(pieces) > _PIECE
        pieces[long] = shapely.segmentize(pieces[long], _PIECE)
        moved: Array = shapely.transform(pieces, lambda points: self._unwrapped(self.from_metres(points)))
        if is_degrees(self.system):
            for index in np.flatnonzero((np.abs(shapely.bounds(moved)[:, ::2]) > 180).any(axis=1)):
                turns = (shapely.affinity.translate(moved[index], turn) for turn in (-360, 0, 360))
                halves = shapely.intersection(shapely.make_valid(list(turns)), shapely.box(-180, -90, 180, 90))
                moved[index] = shapely.union_all(halves)
        return moved

    def _unwrapped(self, points: Floats) -> Floats:
        """With longitudes that run on past 180 degrees, where the site lies astride the antimeridian."""
        if not is_degrees(self.system):
            return points
        return np.column_stack([points[:, 0] - 360 * np.round((points[:, 0] - self.centre[0]) / 360), points[:, 1]])

    def _to_degrees(self, points: Floats) -> Floats:
        return np.column_stack(self._transformer.transform(points[:, 0], points[:, 1]))

    @cached_property
    def _transformer(self) -> Any:
        return transformer(self.system, degrees())

    @cached_property
    def _projection(self) -> Any:
        from pyproj import Proj

        return Proj(proj="aeqd", lon_0=self.centre[0], lat_0=self.centre[1], datum="WGS84")


def transformer(source: System, target: System) -> Any:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise MotewatchError(f"There is no known way from {source.name} to {target.name}.") from None


def reprojected(shapes: Array, source: System, target: System) -> Array:
    """The same corners and heights in another system."""
    import shapely

    if same_system(source, target):
        return shapes
    return np.asarray(
        shapely.transform(shapes, transformer(source, target).transform, include_z=None, interleaved=False)
    )
