"""The parts of a site as the page draws them, for the planner and the monitor alike. Shapes are GeoJSON on the map."""

from typing import Any

import numpy as np
import orjson
import shapely

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.coverage.audit import Gap
from motewatch.coverage.footprints.shapes import footprints
from motewatch.coverage.proofs import Proof
from motewatch.coverage.site.coordinates import LOCAL
from motewatch.coverage.site.layout import Layout
from motewatch.coverage.site.model import Site
from motewatch.coverage.site.regions import parse_region
from motewatch.workspace.projection import Projection

_SIDES = 48  # of a circle


def encoded(shapes: Array) -> list[orjson.Fragment | None]:
    return [text and orjson.Fragment(text) for text in shapely.to_geojson(shapes.astype(object))]


def corners(site: Site, projection: Projection) -> Floats:
    return projection.to_map(site.coordinates.from_metres(np.reshape(site.region.bounds, (2, 2))))


def frame(projection: Projection, points: list[Floats]) -> dict[str, Any]:
    """The bounds of some points of the map, and its scale there."""
    stacked, system = np.nan_to_num(np.vstack(points), posinf=0, neginf=0), projection.system
    low, high = stacked.min(axis=0).tolist(), stacked.max(axis=0).tolist()
    return {
        "bounds": low + high,
        "metres": projection.metres_per_unit((low[1] + high[1]) / 2),
        "on_earth": system is not LOCAL,
        "system": "local metres" if system is LOCAL else system.name,
    }


def region(site: Site, projection: Projection) -> dict[str, Any]:
    shape = site.region
    area, *gates = encoded(
        projection.shapes(shapely.simplify(shape.outline(), shape.diameter * 1e-5), site.coordinates)
    )
    return {
        "area": area,
        "gates": [] if shape.closed else gates,
        "typed": shape.name if parse_region(shape.name) else None,
        "crossing": shape.crossing,
    }


def sights(proof: Proof, places: Ints, projection: Projection) -> list[dict[str, Any]]:
    """What some sensors of a layout see. One that sees a whole disc needs no footprint."""
    layout, seen = proof.layout, np.full(len(places), None)
    if (shaped := ~(layout.plain_discs[places] & layout.site.plain)).any():
        shapes = footprints(proof.ground, proof.devices[places[shaped]], _SIDES)
        seen[shaped] = projection.shapes(shapes, layout.site.coordinates)
    # The map's north is true north, which the site's own +y is only at its middle.
    headings = (layout.heading[places] - layout.site.coordinates.north(layout.discs[places, :2])).round(3)
    columns = encoded(seen), layout.discs[places, 2].tolist(), headings.tolist(), layout.fov[places].tolist()
    return [
        {"footprint": footprint, "sees": {"range": reach, "heading": heading, "fov": fov}}
        for footprint, reach, heading, fov in zip(*columns, strict=True)
    ]


def path(points: Any, layout: Layout) -> Any:
    """From the layout's coordinates."""
    return Projection(layout.coordinates.system).to_map(np.reshape(points, (-1, 2))).tolist()


def gap(found: Gap, layout: Layout) -> dict[str, Any]:
    return vars(found) | {"line": path(found.line, layout), "place": path(found.place, layout)[0]}
