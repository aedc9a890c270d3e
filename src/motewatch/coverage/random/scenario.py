"""Everything that decides how many barriers a random field has."""

import math
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.errors import check_count, check_number
from motewatch.core.specs import parse_spec
from motewatch.coverage.discs.counting import ALL, count_barriers
from motewatch.coverage.random.deployments import DEPLOYMENTS, Deployment
from motewatch.coverage.random.draws import FAILURE, RANGE, Draws
from motewatch.coverage.site.regions import MAX_SENSORS, Region, RegionLike, as_role, check_length, parse_region
from motewatch.coverage.site.sensing import SENSING, RangeLike, Sensing, parse_ranges
from motewatch.coverage.site.walls import DEAD, TOLERANCE


@dataclass(frozen=True)
class Scenario:
    region: Region
    sensors: int
    ranges: tuple[tuple[float, float], ...]  # (nominal range, share of the sensors)
    deployment: Deployment
    sensing: Sensing
    failure: float
    radio: float

    @classmethod
    def parse(
        cls,
        region: RegionLike,
        sensors: int,
        range: RangeLike,
        deployment: str | Deployment = "uniform",
        sensing: str | Sensing = "binary",
        failure: float = 0.0,
        radio_range: float | None = None,
    ) -> "Scenario":
        return cls(
            parse_region(region),
            check_count("sensors", sensors, 1, MAX_SENSORS),
            parse_ranges(range),
            parse_spec("deployment", deployment, DEPLOYMENTS),
            parse_spec("sensing", sensing, SENSING),
            check_failure(failure),
            check_radio(radio_range),
        )

    @property
    def radii(self) -> Floats:
        return self.sensing.radius(np.array([metres for metres, _ in self.ranges]))

    def counts(self, seed: int, trials: Ints, enough: int = ALL) -> Ints:
        """The barrier count of each numbered trial."""
        draws = Draws(seed, trials, self.sensors)
        x, y = self.deployment.place(self.region, draws)
        if len(self.ranges) == 1:
            r = np.full(draws.shape, self.radii[0])
        else:
            limits = np.cumsum([share for _, share in self.ranges])[:-1]
            r = self.radii[np.searchsorted(limits, draws.uniform(RANGE))]
        sensors = self.region.sensors(x, y, r, all_within=self.deployment.all_within)
        sensors = sensors._replace(role=with_failures(sensors.role, draws, self.failure))
        return count_barriers(sensors, self.region.walls, self.radio, enough)


def with_failures(role: Array, draws: Draws, failure: float) -> Array:
    return role | as_role(draws.uniform(FAILURE) < failure, DEAD) if failure else role


def check_failure(failure: float) -> float:
    return check_number("failure (a probability)", failure, 0, 1)


def check_radio(radio_range: float | None) -> float:
    """The longest link that the radio allows."""
    return math.inf if radio_range is None else check_length("radio range", radio_range) * (1 + TOLERANCE)
