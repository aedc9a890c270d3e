"""What an interactive planner needs besides the commands' own calls."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl

from motewatch.core.errors import MotewatchError
from motewatch.core.options import Seed, command
from motewatch.core.seeds import task_seed
from motewatch.core.tables import TableLike
from motewatch.coverage.audit import Path, as_path
from motewatch.coverage.random.deployments import DeploymentChoice
from motewatch.coverage.random.draws import Draws
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.site.layout import read_layout
from motewatch.coverage.site.options import RegionChoice, RegionLike, RegionOptions
from motewatch.coverage.site.reading import read_site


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

    site = read_site(region, {})
    shape, coordinates = site.region, site.coordinates
    polygon = shapely.simplify(shape.outline()[0], shape.diameter * 1e-6)
    rings = tuple(
        as_path(coordinates.from_metres(shapely.get_coordinates(ring))) for ring in shapely.get_rings(polygon)
    )
    origin, east, north = coordinates.from_metres(np.array([(0.0, 0), (1, 0), (0, 1)]))
    return Ground(shape.name, coordinates.axes, (1 / (east - origin)[0], 1 / (north - origin)[1]), rings, shape.closed)


@command
def scatter(
    region: RegionChoice,
    *,
    sensors: int,
    deployment: DeploymentChoice = "uniform",
    seed: Seed = 0,
    **ground: Unpack[RegionOptions],
) -> pl.DataFrame:
    """Make one random layout.

    It is the first trial of `simulate` with the same seed, rounded to about a centimetre.

    Args:
        sensors: How many sensors to scatter.

    Returns:
        A frame with each sensor's `id` and its position, in the region's coordinates.

    Example:
        >>> motewatch.scatter("100x50", sensors=20).columns
        ['id', 'x', 'y']
    """
    site = read_site(region, ground)
    scenario = Scenario.parse(site, sensors, 1, deployment)
    x, y = scenario.deployment.place(site, Draws(task_seed(seed), np.arange(1), scenario.sensors))
    points = site.coordinates.from_metres(np.column_stack([x[0], y[0]])).round(site.coordinates.decimals(0.01))
    return pl.DataFrame({"id": np.arange(len(points)) + 1} | dict(zip(site.coordinates.axes, points.T, strict=True)))


def open_layout(layout: TableLike, region: RegionLike, *, range: float | None = None) -> pl.DataFrame:
    """The working sensors of a layout, with plain column names, in the region's coordinates and each with its range."""
    read = read_layout(layout, region, range, {})
    if not read.plain or len(read.gateways) or not np.isnan(read.detection).all():
        cause = "has sectors, beams, gateways or chances of detection, which the planner cannot draw. Use `audit`."
        raise MotewatchError(f"{read.survey.table.source} {cause}", "layout")
    coordinates = read.site.coordinates
    points = (
        read.survey.points[read.rows] if read.coordinates is coordinates else coordinates.from_metres(read.discs[:, :2])
    )
    return pl.DataFrame({"id": read.ids} | dict(zip(coordinates.axes, points.T, strict=True)) | {"range": read.nominal})
