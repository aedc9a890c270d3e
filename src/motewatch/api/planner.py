"""One random layout, to start planning from."""

from typing import Unpack

import numpy as np
import polars as pl

from motewatch.core.options import Seed, command
from motewatch.core.seeds import task_seed
from motewatch.coverage.random.deployments import DeploymentChoice
from motewatch.coverage.random.draws import Draws
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.site.options import RegionChoice, RegionOptions
from motewatch.coverage.site.reading import read_site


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
