"""An audit as a GIS file."""

import numpy as np
import polars as pl
import shapely

from motewatch.core.files import PathLike
from motewatch.coverage.audit import Audit
from motewatch.coverage.site.gis import write_features


def write_audit_map(result: Audit, path: PathLike) -> None:
    """Every row of the layout, each barrier and the crossing, in the layout's coordinates."""
    layout, chains = result.drawing.layout, result.drawing.chains
    sensors = layout.survey.properties().with_columns(kind=pl.lit("sensor"), in_breach=False)
    lines = [
        layout.discs[np.append(chain, chain[0]) if layout.region.closed or len(chain) == 1 else chain, :2]
        for chain in chains
    ]
    drawn = layout.coordinates.shapes_from_metres(
        [*map(shapely.LineString, lines), shapely.LineString(result.drawing.crossing)]
    )
    others = pl.DataFrame({"kind": ["barrier"] * len(chains) + ["breach"]})
    sensors = sensors.with_columns(range=layout.nominal)
    write_features(
        path,
        np.append(layout.survey.geometry(), drawn),
        pl.concat([sensors, others], how="diagonal"),
        layout.coordinates.system,
    )
