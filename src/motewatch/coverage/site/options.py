"""The options that say how to read a site and a layout."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from motewatch.core.files import PathLike
from motewatch.core.options import Option
from motewatch.coverage.site.sensing import Sensing

# Text, a path, a (length, width) pair, a GeoJSON dict, or a GeoPandas or Shapely object.
RegionLike = Any

RegionChoice = Annotated[
    RegionLike,
    Option(
        "The ground to guard: a rectangle such as 100x50, disc:R or ring:R1,R2, in metres; or a site in a GIS file "
        "(GeoJSON, KML, KMZ, Shapefile, GeoPackage or GPX)."
    ),
]
LayoutChoice = Annotated[
    Any,
    Option("The sensors: a table with each one's position and perhaps its id and range, or a GIS file of them."),
]
SensingChoice = Annotated[
    str | Sensing,
    Option(
        "How detection falls with distance: binary, shadowing or elfes. Settings follow, as in shadowing:sigma=6.",
        "binary",
    ),
]


class RegionOptions(TypedDict, total=False):
    width: Annotated[
        float | None, Option("The width in metres of the belt to guard along a line, or along a polygon's edge.", None)
    ]
    crs: Annotated[
        str | None,
        Option(
            "The coordinate system of any input that states none, such as EPSG:28992; local for plain metres.", None
        ),
    ]
    where: Annotated[
        Sequence[str],
        Option(
            "Use only the site's features that meet a condition, such as name=North*, layer=fence or feature=12.", ()
        ),
    ]
    role: Annotated[
        Sequence[str],
        Option(
            "Give a role to the site's features that meet a condition, as in building:type=house. The roles are "
            "boundary, asset, building, screen, impassable, mount, keep-out, gateway and ignore.",
            (),
        ),
    ]


class SiteOptions(RegionOptions, total=False):
    sensing: SensingChoice
    radio_range: Annotated[
        float | None,
        Option(
            "How far a radio reaches, in metres. Neighbours in a barrier must be this near; and where there are "
            "gateways, a sensor counts only if hops of this length lead to one.",
            None,
        ),
    ]


class LayoutOptions(SiteOptions, total=False):
    column: Annotated[
        Sequence[str],
        Option("Say which column of the layout holds what, as in range=Reach; status= alone uses none for it.", ()),
    ]
    layout_where: Annotated[
        Sequence[str], Option("Use only the layout's rows that meet a condition, such as layer=cameras.", ())
    ]
    exclude: Annotated[Sequence[str], Option("The ids of sensors, or names of mounts, to count as failed.", ())]
    fov: Annotated[
        float | None,
        Option("The field of view in degrees of sensors that have a heading, but no fov of their own.", None),
    ]


class TerrainOptions(LayoutOptions, total=False):
    terrain: Annotated[
        PathLike | None,
        Option("An elevation raster. Each sensor then sees only its viewshed. This needs the terrain extra.", None),
    ]
    sensor_height: Annotated[
        float | None, Option("Metres above the terrain of sensors with no height of their own; 2 by default.", None)
    ]
    intruder_height: Annotated[
        float | None, Option("The height in metres at which an intruder on the terrain is seen; 1 by default.", None)
    ]
