"""From a GIS file's features to a site."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import shapely

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import MotewatchError
from motewatch.core.tables import column_key
from motewatch.coverage.site.coordinates import (
    LOCAL,
    MAX_REACH,
    NAME_THE_SYSTEM,
    Coordinates,
    System,
    could_be_degrees,
    degrees,
    is_degrees,
)
from motewatch.coverage.site.gis import Features, Patterns, matching, picked
from motewatch.coverage.site.model import OBSTACLES, ROLES, Landmark, Site
from motewatch.coverage.site.regions import Disc, Geometry, Rectangle, Region, Ring, check_length
from motewatch.coverage.site.regions._belts import closed_belt, open_belt
from motewatch.coverage.site.regions._corridor import Corridor
from motewatch.coverage.site.regions._enclosure import THIN, Enclosure
from motewatch.coverage.site.regions._polygon import MAX_CORNERS, filled

MAX_LANDMARKS = 100_000

_JOINED = 1.0  # metres within which two ends of a fence are one point
_NOT_OF_THE_SITE = ("ignore", "sensor")
_SPELLINGS = {column_key(role) + ending: role for role in (*ROLES, *_NOT_OF_THE_SITE) for ending in ("", "s")}


def site_of(features: Features, width: float | None, system: System | None, where: Patterns, role: Patterns) -> Site:
    features, roles, notes = with_roles(features, where, role)
    used = np.flatnonzero(np.isin(roles, ROLES))
    if len(used) > MAX_LANDMARKS:
        raise MotewatchError(
            f"{features.source} has more than the limit of {MAX_LANDMARKS:,} features. Pick some with `where`."
        )
    reader = _Reader(features.take(used), roles[used], system, notes)
    region = reader.region(width)
    landmarks = {role: tuple(each) for role, each in reader.landmarks.items()}
    return Site(region, reader.coordinates, landmarks=landmarks, notes=tuple(notes), saved=features.saved)


def with_roles(
    features: Features, where: Patterns, role: Patterns, *, whole: bool = True
) -> tuple[Features, Array, list[str]]:
    """The chosen features, each one's role, and what was assumed. Only a `whole` site needs a boundary."""
    roles = _roles(features, role)
    chosen = picked(features, where, "where")
    features, roles, notes = features.take(chosen), roles[chosen], []
    if missing := shapely.is_missing(features.shapes).sum():
        notes.append(f"{missing:,} of the site's features have no shape, and were passed over.")
        roles[shapely.is_missing(features.shapes)] = "ignore"
    if whole or not np.isin(roles, list(_SPELLINGS.values())).all():
        _find_boundary(features, roles)
    if points := (roles == "").sum():
        notes.append(f"{points:,} of the site's features are points with no role, and were passed over.")
    return features, roles, notes


def stated_roles(features: Features) -> Array:
    """From each feature's `role`, or else its layer's name; empty for none, and as written if it is unknown."""
    column = features.find("role")
    written = [None] * len(features) if column is None else features.frame[column].to_list()
    return np.array(
        [
            _SPELLINGS.get(column_key(str(role)), str(role)) if role else _SPELLINGS.get(column_key(layer), "")
            for role, layer in zip(written, features.layers, strict=True)
        ],
        object,
    )


def system_of(features: Features, index: int, given: System | None) -> System | None:
    """The system that a feature's file states; else the one given; else the one that its format assumes, if any."""
    stated = features.systems[index]
    units = features.find("units")
    in_metres = units is not None and features.frame[units].cast(str).str.contains(r"(?i)^(m|metres|meters)$").any()
    # A GIS labels any GeoJSON as degrees when it saves it, whatever the file says of its units.
    if in_metres and (is_degrees(stated) if stated is not None else given is None):
        return LOCAL
    if stated is not None:
        return stated
    if not features.assumes_degrees or given is LOCAL or (given is not None and is_degrees(given)):
        return given
    return degrees() if given is None or could_be_degrees(shapely.get_coordinates(features.shapes)) else given


def _roles(features: Features, options: Patterns) -> Array:
    roles = stated_roles(features)
    for option in [options] if isinstance(options, str) else options:
        name, _, condition = option.partition(":")
        if column_key(name) not in _SPELLINGS or not condition:
            cause = (
                f"`role` must be like building:type=house, with one of {', '.join(ROLES)} or ignore; got {option!r}."
            )
            raise MotewatchError(cause, "role")
        if not (meets := matching(features, condition, "role")).any():
            raise MotewatchError(f"No feature of {features.source} has {condition}, which `role` names.", "role")
        roles[meets] = _SPELLINGS[column_key(name)]
    return roles


def _find_boundary(features: Features, roles: Array) -> None:
    """Give that role to the one shape that has none, or to the lines that have none; refuse any other doubt."""
    for index in np.flatnonzero(~np.isin(roles, ["", *_SPELLINGS.values()])).tolist():
        features.fail(
            index, f"its role {roles[index][:40]!r} is not one of {', '.join(ROLES)}. Set another with `role`"
        )
    dimensions = shapely.get_dimensions(features.shapes)
    unnamed = np.flatnonzero((roles == "") & (dimensions > 0))
    if "boundary" not in roles:
        if not len(unnamed):
            unnamed = np.array(
                [i for i in np.flatnonzero(roles == "").tolist() if features.value(i, "radius") is not None], int
            )
        if not len(unnamed):
            raise MotewatchError(f"{features.source} holds no boundary: a line, a polygon, or a point with a `radius`.")
        if len(unnamed) == 1 or (dimensions[unnamed] == 1).all():
            roles[unnamed] = "boundary"
            return
    if len(unnamed):
        features.fail(
            unnamed[0],
            f"it has no role, and the site has {(dimensions > 0).sum():,} shapes. Pick the one to guard with `where`, "
            f"as "
            f"in feature={features.rows[unnamed[0]]}, or say what each is with `role`, as in building:type=house",
        )


@dataclass
class _Reader:
    """Of features that all have a role."""

    features: Features
    roles: Array
    system: System | None
    notes: list[str]
    landmarks: dict[str, list[Landmark]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        features = self.features
        self.pieces = np.flatnonzero(self.roles == "boundary")
        self.first = int(self.pieces[0])
        corners = shapely.get_num_coordinates(features.shapes[np.isin(self.roles, ("boundary", "asset"))]).sum()
        if corners > MAX_CORNERS:
            raise MotewatchError(
                f"{features.source} has more than the limit of {MAX_CORNERS:,} corners in its boundary and assets. "
                f"Simplify them, or pick some with `where`."
            )
        outline = shapely.get_coordinates(features.shapes[self.first])
        self.coordinates = Coordinates.about(self._system(self.first), outline, features.source)
        self.shapes = np.empty(len(features), object)
        for layer in dict.fromkeys(features.layers):
            members = np.flatnonzero(features.layers == layer)
            self.shapes[members] = self._in_metres(members)
        for index, row in enumerate(features.frame.iter_rows(named=True) if features.columns else [{}] * len(features)):
            landmark = Landmark(int(features.rows[index]), features.label(index), self._solid(index), row)
            self.landmarks[self.roles[index]].append(landmark)

    def region(self, width: float | None) -> Region:
        features, shape = self.features, self._boundary(width)
        assets = self.landmarks.get("asset", [])
        has_gates = any(features.value(self.first, name) is not None for name in ("entry", "exit"))
        if width is not None and (assets or has_gates or shape.geom_type == "Point"):
            instead = "assets" if assets else "an entry and an exit" if has_gates else "a radius"
            raise MotewatchError(
                f"`width` makes a belt, but {features.source} gives {instead}. Use one or the other.", "width"
            )
        if assets:
            return self._enclosure(shape, assets)
        if shape.geom_type == "Point":
            return self._round()
        if has_gates and shape.geom_type == "Polygon":
            return self._corridor(shape)
        if (width := self._width(width)) is not None:
            if shape.geom_type == "LineString":
                return open_belt(features.source, shapely.get_coordinates(shape), width)
            if shape.interiors:
                self.notes.append("The belt follows the polygon's outer edge; its holes lie behind that.")
            return closed_belt(features.source, filled(shape), width)
        if shape.geom_type == "Polygon" and shape.interiors:
            holes = tuple(shapely.polygons(list(shape.interiors)))
            return Enclosure(features.source, filled(shape), holes, "from outside the polygon into any of its holes")
        others = (
            "" if shape.geom_type == "LineString" else ", or mark what it guards with `role`, as in asset:name=Depot"
        )
        return self._fail(f"give the `width` in metres of the belt to guard along it{others}")

    def _system(self, index: int) -> System:
        system = system_of(self.features, index, self.system)
        if system is None:
            raise MotewatchError(
                f"{self.features.source} states no system for its coordinates. {NAME_THE_SYSTEM}", "crs"
            )
        return system

    def _in_metres(self, members: Array) -> Array:
        system = self._system(members[0])
        if (system is LOCAL) != self.coordinates.local:
            self.features.fail(
                members[0], "its layer and the boundary's must both have a coordinate system, or neither"
            )
        shapes = self.coordinates.in_system(system).shapes_to_metres(self.features.shapes[members])
        far = ~(np.abs(shapely.bounds(shapes)) <= (np.inf if system is LOCAL else MAX_REACH)).all(axis=1)
        if far.any():
            self.features.fail(
                members[far.argmax()],
                f"it lies past the limit of {MAX_REACH // 1000} km from the middle of the boundary. Pick one site "
                f"with `where`",
            )
        return shapes

    def _solid(self, index: int) -> Geometry:
        """A landmark's shape, mended if that is safe, and with any thickness that its properties give it."""
        shape, role = self.shapes[index], self.roles[index]
        if not shape.is_valid:
            if role in ("boundary", "asset"):
                self._refuse_broken(index, shape)
            self.notes.append(
                f"The outline of {self.features.label(index)} crosses itself; all that it encloses counts."
            )
            shape = shapely.make_valid(shape, method="structure")
        if role in ("asset", "keep-out", *OBSTACLES) and not shape.area:
            name, share = ("width", 0.5) if shape.length else ("radius", 1)
            if (size := self._length(index, name)) is not None:
                return shape.buffer(size * share)
            if role in OBSTACLES and not shape.length:
                self.features.fail(index, f"a point blocks nothing. Draw the {role}, or give it a `radius`")
        return shape

    def _boundary(self, width: float | None) -> Geometry:
        """One point, line or polygon. Lines that meet are joined, and one that comes back to its start is a polygon."""
        parts = shapely.get_parts(shapely.get_parts(self.shapes[self.pieces]))
        kinds = set(shapely.get_dimensions(parts))
        if len(parts) > 1 and kinds != {0} and len(kinds) == 1:
            parts = shapely.get_parts(shapely.union_all(parts) if kinds == {2} else _joined(parts))
        if len(parts) > 1:
            near = shapely.get_coordinates(shapely.shortest_line(parts[0], shapely.union_all(parts[1:])))
            self._fail(
                f"the boundary is in {len(parts):,} parts that do not make one line or polygon; the first ends "
                f"{np.hypot(*np.diff(near, axis=0)[0]):,.1f} m from another, at {self._place(near[0])}. Pick one with "
                f"`where`, as in feature={self.features.rows[self.first]}, or say what the others are with `role`"
            )
        if (shape := parts[0]).geom_type != "LineString":
            return shape
        points, guards = shapely.get_coordinates(shape), "asset" in self.landmarks
        gap = float(np.hypot(*(points[-1] - points[0])))
        bridged = max(_JOINED, self._width(width) or 0)  # a belt this wide meets itself
        if len(points) > 3 and gap <= bridged and (gap == 0 or shape.length > 10 * bridged):
            polygon = shapely.Polygon(points)
            if polygon.is_valid and (gap <= _JOINED or polygon.buffer(-bridged / 2).area):
                if gap > THIN:
                    self.notes.append(f"The line's ends are {gap:.3g} m apart, and were joined to close it.")
                return polygon
            if gap <= _JOINED:
                self._refuse_broken(self.first, polygon)
        if guards:
            self._fail(
                f"the ring is broken: its ends are {gap:,.1f} m apart, at {self._place(points[0])}. A boundary round "
                f"assets must close"
            )
        return shape

    def _enclosure(self, shape: Geometry, assets: list[Landmark]) -> Region:
        if shape.geom_type == "Point":
            shape = shape.buffer(
                self._length(self.first, "radius") or self._fail("a point needs a `radius`"), quad_segs=64
            )
        boundary = filled(shape)
        for asset in assets:
            if not boundary.contains(asset.shape) or boundary.exterior.distance(asset.shape) < 3 * THIN:
                how = "touches or crosses" if boundary.intersects(asset.shape) else "lies outside"
                raise MotewatchError(
                    f"{self.features.source}, {asset.label}: this asset {how} the boundary, so no barrier can guard it."
                )
        self._holes_are_impassable(shape)
        goal = f"the asset, {assets[0].label}" if len(assets) == 1 else f"any of its {len(assets):,} assets"
        parts = tuple(shapely.get_parts(shapely.get_parts([asset.shape for asset in assets])))
        return Enclosure(self.features.source, boundary, parts, f"from outside the boundary to {goal}")

    def _round(self) -> Region:
        if self.coordinates.local and shapely.get_coordinates(self.shapes[self.first]).any():
            self._fail("in metres, give a round region as disc:R or ring:R1,R2")
        outer = self._length(self.first, "radius") or self._fail("a point needs a `radius`")
        inner = self._length(self.first, "inner_radius")
        return Disc(outer) if inner is None else Ring(inner, outer)

    def _corridor(self, shape: Geometry) -> Region:
        gates = [self._edges(name) for name in ("entry", "exit")]
        drawn = shapely.get_parts(self.features.shapes[self.first])
        if len(drawn) > 1 or len(self.pieces) > 1:
            self._fail("`entry` and `exit` number the edges of one polygon, and this boundary is several")
        corners = shapely.get_coordinates(drawn[0].exterior)
        length, width = corners.max(axis=0)
        as_typed = [[0, 0], [length, 0], [length, width], [0, width], [0, 0]]
        if self.coordinates.local and corners.tolist() == as_typed and gates == [[0], [2]] and not shape.interiors:
            return Rectangle(length, width)
        edges = self.coordinates.shapes_to_metres(shapely.linestrings(np.stack([corners[:-1], corners[1:]], axis=1)))
        pieces = [shapely.get_coordinates(edge)[:-1] for edge in edges]
        drawn_edge = np.repeat(np.arange(len(pieces)), list(map(len, pieces)))
        if wrong := {*gates[0], *gates[1]} - set(drawn_edge):
            self._fail(f"`entry` and `exit` must be among the edges 0 to {len(pieces) - 1}; got {min(wrong)}")
        self._holes_are_impassable(shape)
        entry, exit = (np.flatnonzero(np.isin(drawn_edge, gate)).tolist() for gate in gates)
        words = "from the polygon's edge {} to its edge {}".format(*(", ".join(map(str, gate)) for gate in gates))
        return Corridor(self.features.source, np.vstack(pieces), entry, exit, words)

    def _edges(self, name: str) -> list[int]:
        """A GIS writes 2 as 2.0 or "2", and a list as [2, 3] or (2:2,3), by the type of its field."""
        text = re.sub(r"^\(\d+:", "", str(self.features.value(self.first, name)))
        edges = [re.fullmatch(r"(\d{1,9})(\.0)?", part) for part in re.findall(r'[^][\s,;()"]+', text)]
        if not edges or not all(edges):
            self._fail(f"it needs the property `{name}`: an edge's number from 0, or a list of them")
        return [int(edge[1]) for edge in edges if edge]

    def _holes_are_impassable(self, shape: Geometry) -> None:
        for ring in shape.interiors:
            hole = self.landmarks["boundary"][0]
            self.landmarks["impassable"].append(
                hole._replace(label=f"a hole in {hole.label}", shape=shapely.Polygon(ring))
            )
        if shape.interiors:
            self.notes.append("The boundary's holes count as impassable ground.")

    def _width(self, given: float | None) -> float | None:
        if given is not None:
            return check_length("width", given)
        widths = {self._length(index, "width") for index in self.pieces.tolist()}
        if len(widths) > 1:
            self._fail("the boundary's pieces differ in width. Give one `width` for all")
        return widths.pop()

    def _length(self, index: int, name: str) -> float | None:
        if (column := self.features.find(f"{name} (m)")) is None:
            return None
        metres = self.features.take(np.array([index])).numbers(column, allow_missing=True)[0]
        return (
            None
            if np.isnan(metres)
            else check_length(f"{self.features.source}, {self.features.label(index)}: {name}", metres)
        )

    def _refuse_broken(self, index: int, shape: Geometry) -> NoReturn:
        reason, _, place = shapely.is_valid_reason(shape).rstrip("]").partition("[")
        cause = "it crosses itself" if "intersection" in reason else reason.lower()
        self.features.fail(
            index, f"its outline is broken: {cause} at {self._place(np.array(place.split()[:2], float))}"
        )

    def _place(self, point: Floats) -> str:
        x, y = self.coordinates.from_metres(point[None])[0].round(self.coordinates.decimals(0.1))
        return f"({x:.12g}, {y:.12g})"

    def _fail(self, cause: str) -> NoReturn:
        self.features.fail(self.first, cause)


def _joined(lines: Array) -> Any:
    """As few lines as these make, where ends that nearly meet are drawn together. The first keeps its direction."""
    from scipy.spatial import KDTree

    points, owners = shapely.get_coordinates(lines, return_index=True)
    ends = np.flatnonzero((np.diff(owners, prepend=-1) != 0) | (np.diff(owners, append=-1) != 0))
    for first, second in sorted(KDTree(points[ends]).query_pairs(_JOINED)):
        if owners[ends[first]] != owners[ends[second]]:
            points[ends[second]] = points[ends[first]]
    joined = shapely.line_merge(shapely.multilinestrings(shapely.linestrings(points, indices=owners)))
    if joined.geom_type == "LineString" and joined.project(shapely.Point(points[0])) > joined.project(
        shapely.Point(points[1])
    ):
        return joined.reverse()
    return joined
