"""A site: all that a count of barriers depends on, but for the sensors."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TypedDict

from motewatch.core.errors import MotewatchError, about
from motewatch.core.files import PathLike
from motewatch.core.options import Option
from motewatch.core.specs import parse_spec
from motewatch.coverage.site.geography import GEOJSON_SUFFIXES, Coordinates
from motewatch.coverage.site.regions import Rectangle, Region, check_length, parse_region
from motewatch.coverage.site.sensing import SENSING, Binary, Sensing
from motewatch.coverage.site.walls import TOLERANCE


@dataclass(frozen=True)
class Site:
    region: Region  # in the site's own metres
    coordinates: Coordinates = field(default_factory=Coordinates)  # those in which the user gave it
    sensing: Sensing = field(default_factory=Binary)
    radio: float = math.inf  # the longest link that the radio allows


RegionLike = Site | PathLike | tuple[float, float] | dict[str, Any]
RegionChoice = Annotated[
    RegionLike,
    Option("The ground to guard: a rectangle such as 100x50, disc:R or ring:R1,R2, in metres, or a GeoJSON file."),
]
SensingChoice = Annotated[
    str | Sensing,
    Option(
        "How detection falls with distance: binary, shadowing or elfes. Settings follow, as in shadowing:sigma=6.",
        "binary",
    ),
]


class SiteOptions(TypedDict, total=False):
    sensing: SensingChoice
    radio_range: Annotated[
        float | None, Option("How far a radio reaches, in metres. Neighbours in a barrier must be this near.", None)
    ]


def read_site(region: RegionLike, options: SiteOptions) -> Site:
    """Options that are left out keep their defaults."""
    with about("region"):
        site = _ground(region)
    if (radio := options.get("radio_range")) is not None:
        site = replace(site, radio=check_length("radio_range", radio) * (1 + TOLERANCE))
    return replace(site, sensing=parse_spec("sensing", options.get("sensing", site.sensing), SENSING))


def _ground(region: RegionLike) -> Site:
    if isinstance(region, Site):
        return region
    if shape := Rectangle(*region) if isinstance(region, tuple) else parse_region(str(region)):
        return Site(shape)
    if isinstance(region, dict) or Path(str(region)).suffix.lower() in GEOJSON_SUFFIXES:
        from motewatch.coverage.site.regions._geojson import read_region

        return Site(*read_region(region if isinstance(region, dict) else Path(str(region))))
    raise MotewatchError(f"`region` must be LxW, disc:R, ring:R1,R2 or a .geojson file; got {str(region)!r}.")
