"""A region from a GeoJSON file."""

import re
from pathlib import Path
from typing import Any

from motewatch.core.errors import MotewatchError
from motewatch.coverage.site.geography import Coordinates, Feature, Projection, features_in, read_features
from motewatch.coverage.site.regions._base import Region
from motewatch.coverage.site.regions._corridor import MAX_CORNERS, Corridor
from motewatch.coverage.site.regions._round import Disc, Ring


def read_region(source: Path | dict[str, Any]) -> tuple[Region, Coordinates]:
    path = "the region" if isinstance(source, dict) else str(source)
    features = features_in(path, source) if isinstance(source, dict) else read_features(source)
    shapes = [item for item in features if item.kind != "Point" or "radius" in item.properties]
    if len(shapes) != 1:
        raise MotewatchError(
            f"{path} must hold one region (a line with a `width`, a polygon with `entry` and `exit`, "
            f"or a point with a `radius`); it holds {len(shapes)}."
        )
    shape = shapes[0]
    if len(shape.points) > MAX_CORNERS:
        raise MotewatchError(f"{path} has more than the limit of {MAX_CORNERS:,} corners. Simplify it.")
    in_metres = str(shape.properties.get("units", "")).lower() in ("m", "metres", "meters")
    if in_metres and shape.kind == "Point":
        raise MotewatchError(f"{path}: in metres, give a round region as disc:R or ring:R1,R2.")
    coordinates = Coordinates() if in_metres else Projection.about(path, shape.points)
    points = coordinates.to_metres(shape.points)

    region: Region
    if shape.kind == "LineString":
        region = Corridor.along(path, points, _needed(path, shape, "width"))
    elif shape.kind == "Polygon":
        entry, exit = (_edges(_needed(path, shape, name)) for name in ("entry", "exit"))
        if len(points) < 5 or (points[0] != points[-1]).any():
            raise MotewatchError(f"{path}: the polygon needs four corners or more, and must end on its first.")
        region = Corridor(path, points[:-1], entry, exit)
    elif "inner_radius" in shape.properties:
        region = Ring(shape.properties["inner_radius"], shape.properties["radius"])
    else:
        region = Disc(shape.properties["radius"])
    return region, coordinates


def _needed(path: str, shape: Feature, name: str) -> Any:
    if shape.properties.get(name) is None:
        meaning = "in metres" if name == "width" else "an edge's number from 0, or a list of them"
        raise MotewatchError(f"{path}: a {shape.kind} needs the property `{name}` ({meaning}).")
    return shape.properties[name]


def _edges(value: Any) -> list[Any]:
    """A GIS writes 2 as 2.0 or "2", by the type of its field."""
    edges = value if isinstance(value, list) else [value]
    return [int(found[1]) if (found := re.fullmatch(r"(\d{1,9})(\.0)?", str(edge))) else edge for edge in edges]
