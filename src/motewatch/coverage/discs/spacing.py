"""Placing sensors by hand along a line."""

import math
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.compiled import compiled
from motewatch.coverage.site.regions import Region, points_along, walk

_LANES = 129


class Spacing(NamedTuple):
    radius: float
    radio: float
    margin: float

    @property
    def step(self) -> float:
        """The farthest apart that two new sensors may be."""
        return min(2 * self.radius, self.radio) - self.margin

    @property
    def to_side(self) -> float:
        return self.radius - self.margin

    def to_sensor(self, radii: Floats) -> Floats:
        return np.minimum(radii + self.radius, self.radio) - self.margin

    def needed(self, line: Floats, first: float, last: float) -> int:
        return sensors_needed(float(walk(line)[-1]), first, last, self.step)

    def fill(self, line: Floats, first: float, last: float) -> Floats:
        """The fewest points along a line, the outer ones within `first` and `last` of its ends, evenly slack."""
        hops = np.cumsum([first, *[self.step] * (self.needed(line, first, last) - 1), last])
        return points_along(line, hops[:-1] * walk(line)[-1] / hops[-1])

    def end_reach(self, region: Region) -> float:
        """How far from a lane's ends its outer sensors may be. A loop's two ends must also hear each other."""
        return self.step / 2 if region.closed else self.to_side

    def cheapest_lanes(self, region: Region, wanted: int) -> tuple[int, list[Floats]]:
        """The fewest sensors for one whole chain, and lanes that need no more, spread as widely as they allow."""
        inset = 0 if region.convex else 1e-3  # keeps clear of a bending wall
        lanes = [region.lane(share) for share in np.linspace(inset, 1 - inset, _LANES)] + region.shortcuts()
        reach = self.end_reach(region)
        costs = np.array([self.needed(lane, reach, reach) for lane in lanes])
        best = np.flatnonzero(costs == costs.min())
        return int(costs.min()), [lanes[best[int((pick + 0.5) / wanted * len(best))]] for pick in range(wanted)]


@compiled
def sensors_needed(distance: float, first: float, last: float, step: float) -> int:
    return 1 + max(0, math.ceil((distance - first - last) / step - 1e-12))
