"""GeoJSON, and the way between longitude and latitude and local metres."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike, read_text
from motewatch.core.outputs import write_file

GEOJSON_SUFFIXES = (".geojson", ".json")

# Within this distance of its centre the projection stretches lengths by less than 0.02%.
_MAX_REACH = 200_000
_IN_METRES = 'If they are metres, add the property "units": "m".'


@dataclass(frozen=True)
class Feature:
    kind: str  # Point, LineString or Polygon
    points: Floats
    properties: dict[str, Any]


class Coordinates:
    """The numbers that a user writes for a place: here, the site's own metres."""

    local = True
    axes = ("x", "y")

    def to_metres(self, points: Floats) -> Floats:
        return points

    def from_metres(self, points: Floats) -> Floats:
        return points


class Projection(Coordinates):
    """Longitude and latitude, projected azimuthally and equidistantly about one point."""

    local = False
    axes = ("longitude", "latitude")

    def __init__(self, longitude: float, latitude: float) -> None:
        from pyproj import Proj

        self._proj = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")

    @classmethod
    def about(cls, source: str, points: Floats) -> "Projection":
        if (np.abs(points) > (180, 90)).any():
            raise MotewatchError(
                f"{source}: the coordinates are not longitude, then latitude. They may be swapped. {_IN_METRES}"
            )
        projection = cls(*points[len(points) // 2])
        if np.hypot(*projection.to_metres(points).T).max() > _MAX_REACH:
            raise MotewatchError(
                f"{source}: as longitude and latitude, the coordinates reach past the limit of "
                f"{_MAX_REACH // 1000} km from their middle. {_IN_METRES}"
            )
        return projection

    def to_metres(self, points: Floats) -> Floats:
        return np.column_stack(self._proj(*points.T))

    def from_metres(self, points: Floats) -> Floats:
        return np.column_stack(self._proj(points[:, 0], points[:, 1], inverse=True))


def read_features(path: Path) -> list[Feature]:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise MotewatchError(f"{path} is not valid JSON: {error}.") from error
    return features_in(str(path), document)


def features_in(path: str, document: Any) -> list[Feature]:
    items = document.get("features", [document]) if isinstance(document, dict) else None
    if not isinstance(items, list):
        raise MotewatchError(f"{path} is not GeoJSON: it should be a Feature or a FeatureCollection.")
    return [_feature(f"{path}, feature {number}", item) for number, item in enumerate(items, 1)]


def _feature(place: str, item: Any) -> Feature:
    try:
        geometry = item.get("geometry", item)
        kind, coordinates = geometry["type"], geometry["coordinates"]
        if kind.startswith("Multi") and len(coordinates) == 1:
            kind, coordinates = kind.removeprefix("Multi"), coordinates[0]
        (line, *holes) = {"Point": [[coordinates]], "LineString": [coordinates], "Polygon": coordinates}[kind]
        points = np.array([(point[0], point[1]) for point in line], dtype=float)
        properties = {"id": item["id"]} if "id" in item else {}
        properties |= {name.strip().lower(): value for name, value in (item.get("properties") or {}).items()}
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise MotewatchError(f"{place} is not one Point, LineString or Polygon with numeric coordinates.") from error
    if holes:
        raise MotewatchError(f"{place}: a polygon with holes is not supported. Use its outer edge, or a ring.")
    if not len(points) or not (np.abs(points) < 1e9).all():
        raise MotewatchError(f"{place}: a coordinate is missing, not a number or absurdly large.")
    return Feature(kind, points, properties)


def write_features(path: PathLike, features: Iterable[Feature]) -> None:
    def encode(feature: Feature) -> dict[str, Any]:
        points = feature.points.tolist()
        coordinates = {"Point": points[0], "LineString": points, "Polygon": [points]}[feature.kind]
        geometry = {"type": feature.kind, "coordinates": coordinates}
        return {"type": "Feature", "geometry": geometry, "properties": feature.properties}

    write_file(path, json.dumps({"type": "FeatureCollection", "features": list(map(encode, features))}).encode())
