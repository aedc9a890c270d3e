"""The map on the screen: Web Mercator, as tiles are; or the site's own metres, where it has no place on the earth."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import shapely

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError
from motewatch.coverage.site.coordinates import LOCAL, Coordinates, System, parse_system, transformer

_EARTH = 6_378_137  # metres


@cache
def mercator() -> System:
    return parse_system("EPSG:3857")


@lru_cache(maxsize=32)
def _to_mercator(system: System) -> Any:
    return transformer(system, mercator())


@dataclass(frozen=True)
class Projection:
    system: System

    def to_map(self, points: Floats) -> Floats:
        """To the millimetre."""
        moved = points if self.system is LOCAL else np.column_stack(_to_mercator(self.system).transform(*points.T))
        return np.round(moved, 3)

    def from_map(self, points: Floats) -> Floats:
        if self.system is not LOCAL:
            points = np.column_stack(_to_mercator(self.system).transform(*points.T, direction="INVERSE"))
        if not np.isfinite(points).all():
            raise MotewatchError("That place is off the map.")
        return np.round(points, Coordinates(self.system).decimals(0.001))

    def metres_per_unit(self, north: float) -> float:
        return 1.0 if self.system is LOCAL else 1 / math.cosh(min(abs(north) / _EARTH, 10))

    def shapes(self, shapes: Any, measured: Coordinates | None = None) -> Any:
        """On the map, from the site's system; or from the metres of `measured`."""
        given = (lambda points: points) if measured is None else measured.from_metres
        return shapely.transform(shapes, lambda points: self.to_map(given(points)))
