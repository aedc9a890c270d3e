"""What an interactive planner needs besides the commands' own calls."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.seeds import task_seed
from motewatch.core.tables import TableLike
from motewatch.coverage.audit import Path, as_path
from motewatch.coverage.random.deployments import Deployment
from motewatch.coverage.random.draws import Draws
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.site.layout import read_layout
from motewatch.coverage.site.regions import Region, RegionLike, parse_region
from motewatch.coverage.site.sensing import Binary


@dataclass(frozen=True)
class Ground:
    """A region, in the coordinates that its layouts use."""

    name: str
    axes: tuple[str, str]
    metres_per_unit: tuple[float, float]  # for drawing
    outline: tuple[Path, ...]
    closed: bool  # whether a barrier is a loop


def ground(region: RegionLike) -> Ground:
    import shapely

    shape = parse_region(region)
    polygon = shapely.simplify(shape.outline()[0], shape.diameter * 1e-6)
    rings = tuple(as_path(shape.as_given(shapely.get_coordinates(ring))) for ring in shapely.get_rings(polygon))
    origin, east, north = shape.as_given(np.array([(0.0, 0), (1, 0), (0, 1)]))
    return Ground(
        shape.name, _axes(shape), (1 / (east - origin)[0], 1 / (north - origin)[1]), rings, shape.walls.inner > 0
    )


def scatter(
    region: RegionLike, *, sensors: int, deployment: str | Deployment = "uniform", seed: int = 0
) -> pl.DataFrame:
    """One random layout: the first trial of `simulate` with this seed, to the centimetre."""
    scenario = Scenario.parse(region, sensors, 1, deployment)
    x, y = scenario.deployment.place(scenario.region, Draws(task_seed(seed), np.arange(1), scenario.sensors))
    points = scenario.region.as_given(np.column_stack([x[0], y[0]])).round(
        2 if scenario.region.projection is None else 7
    )
    return pl.DataFrame({"id": np.arange(len(points)) + 1} | dict(zip(_axes(scenario.region), points.T, strict=True)))


def open_layout(layout: TableLike, region: RegionLike, *, range: float | None = None) -> pl.DataFrame:
    """A layout, checked, with plain column names and a range for every sensor."""
    read = read_layout(layout, parse_region(region), range, Binary())
    points = dict(zip(_axes(read.region), read.table.matrix(read.axes).T, strict=True))
    return pl.DataFrame({"id": read.ids} | points | {"range": read.nominal})


def _axes(region: Region) -> tuple[str, str]:
    return ("x", "y") if region.projection is None else ("longitude", "latitude")
