"""The shapes of ground that a barrier can guard."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.coverage.site.regions._base import (
    MAX_LENGTH,
    MAX_SENSORS,
    MIN_LENGTH,
    Point,
    Region,
    as_role,
    check_length,
    points_along,
    walk,
)
from motewatch.coverage.site.regions._rectangle import Rectangle
from motewatch.coverage.site.regions._round import Disc, Ring

__all__ = [
    "MAX_LENGTH",
    "MAX_SENSORS",
    "MIN_LENGTH",
    "Disc",
    "Point",
    "Rectangle",
    "Region",
    "RegionLike",
    "Ring",
    "as_role",
    "check_length",
    "parse_region",
    "points_along",
    "walk",
]

RegionLike = Region | PathLike | tuple[float, float] | dict[str, Any]

_SIZE = r"\s*([-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))\s*m?\s*"
_FORMS: dict[str, Callable[..., Region]] = {
    f"{_SIZE}[x\u00d7*]{_SIZE}": Rectangle,
    f"dis[ck]:{_SIZE}": Disc,
    f"ring:{_SIZE},{_SIZE}": Ring,
}


def parse_region(region: RegionLike) -> Region:
    """From `100x50`, `(100, 50)`, `disc:40`, `ring:30,60` or GeoJSON, as a file or a dict."""
    if isinstance(region, Region):
        return region
    if isinstance(region, tuple):
        return Rectangle(*region)
    for form, build in _FORMS.items():
        found = re.fullmatch(form, str(region).strip(), re.IGNORECASE)
        if found and all(re.fullmatch(r"[^.]*(\d\.|\.\d)?[^.]*", size) for size in found.groups()):
            return build(*map(float, found.groups()))
    if isinstance(region, dict) or Path(region).suffix.lower() in (".geojson", ".json"):
        from motewatch.coverage.site.regions._geojson import read_region

        return read_region(region if isinstance(region, dict) else Path(region))
    raise MotewatchError(f"region must be LxW, disc:R, ring:R1,R2 or a .geojson file; got {str(region)!r}.")
