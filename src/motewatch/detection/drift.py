"""Whether traffic as a whole has moved away from the training data, and in which measurements.

Each value gets its rank among the training values, from -1/2 to 1/2, or -1 or 1 if it is beyond them all. Reports are
taken in blocks. A measurement drifts while a block's mean rank lies well outside that of every block in training.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats
from motewatch.core.compiled import compiled
from motewatch.learning.plain import require

if TYPE_CHECKING:
    from motewatch.detection.detector import Detector

_KNOTS = 32
_SMALLEST_BLOCK, _LARGEST_BLOCK = 32, 256
_MARGIN, _WIDEST = 0.2, 0.9  # in ranks
_LEAST_SHARE = 0.1  # of a table's blocks


@dataclass(frozen=True)
class Usual:
    """For each measurement: its quantiles in training, and the limits for a block's mean rank."""

    quantiles: Floats
    low: Floats
    high: Floats
    block: int

    @staticmethod
    def learn(levels: Floats) -> "Usual":
        """From reports in the order in which they came."""
        quantiles = np.full((levels.shape[1], _KNOTS + 1), np.nan)
        for row, values in zip(quantiles, levels.T, strict=True):
            if not np.isnan(values).all():
                row[:] = np.nanquantile(values, np.linspace(0, 1, _KNOTS + 1), method="nearest")
        block = int(np.clip(len(levels) // 8, _SMALLEST_BLOCK, _LARGEST_BLOCK))
        means = np.nan_to_num(_mean_ranks(levels, quantiles, block))
        low, high = means.min(axis=0, initial=0) - _MARGIN, means.max(axis=0, initial=0) + _MARGIN
        return Usual(quantiles, low.clip(-_WIDEST), high.clip(max=_WIDEST), block)

    def sides(self, levels: Floats, block: int) -> Array:
        """For each whole block and each measurement: 1 if it is too high, -1 if too low, and else 0."""
        means = _mean_ranks(np.ascontiguousarray(levels), self.quantiles, block)
        return np.asarray((means > self.high).astype(int) - (means < self.low))

    def of_table(self, levels: Floats, names: tuple[str, ...]) -> dict[str, str]:
        sides = self.sides(levels, max(_SMALLEST_BLOCK, min(self.block, len(levels))))
        return {
            name: f"{_sentence(name, column.sum())}, in {np.mean(column != 0):.0%} of the traffic"
            for name, column in zip(names, sides.T, strict=True)
            if column.any() and np.mean(column != 0) >= _LEAST_SHARE
        }

    def check(self, measurements: int) -> None:
        require(self.quantiles.shape == (measurements, _KNOTS + 1) and 0 < self.block <= _LARGEST_BLOCK)
        require(self.low.shape == self.high.shape == (measurements,))


class Drift:
    """Follows a stream. So that one block neither raises nor ends anything, a change must hold for two."""

    def __init__(self, detector: "Detector") -> None:
        self._profile, self._usual = detector.profile, detector.usual
        count = len(self._profile.measurements)
        self._waiting, self._last, self._sides = np.empty((0, count)), np.zeros(count, int), np.zeros(count, int)

    def add(self, reports: Floats, features: Array, in_context: Flags) -> list[dict[str, str]]:
        """Take reports as `Detector.judge` does. Returns what `drifting` gives after each change that they bring."""
        changes: list[dict[str, str]] = []
        if self._usual is None:  # a file of format 1 holds nothing to compare with
            return changes
        levels = np.concatenate([self._waiting, self._profile.levels(reports, features, in_context)])
        sides = self._usual.sides(levels, self._usual.block)
        for latest in sides:
            before, self._sides, self._last = self._sides, np.where(latest == self._last, latest, self._sides), latest
            if (self._sides != before).any():
                changes.append(self.drifting())
        self._waiting = levels[len(sides) * self._usual.block :].copy()
        return changes

    def drifting(self) -> dict[str, str]:
        """A sentence for each measurement that drifts now."""
        sides = zip(self._profile.measurements, self._sides.tolist(), strict=True)
        return {name: _sentence(name, side) for name, side in sides if side}

    def state(self) -> dict[str, Array]:
        return {"waiting": self._waiting, "last": self._last, "sides": self._sides}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Raises ValueError if the state is of another detector."""
        require(all(name in state and state[name].shape[-1:] == self._sides.shape for name in self.state()))
        self._waiting, self._last, self._sides = state["waiting"], state["last"], state["sides"]


def _sentence(name: str, side: int) -> str:
    return f"{name} is {'higher' if side > 0 else 'lower'} than in training"


@compiled
def _mean_ranks(levels: Floats, quantiles: Floats, block: int) -> Floats:
    """NaN where a block lacks most of a measurement's values, or training had none."""
    means = np.full((len(levels) // block, levels.shape[1]), np.nan)
    for number in range(len(means)):
        for column in range(levels.shape[1]):
            knots, total, count = quantiles[column], 0.0, 0
            for value in levels[number * block : (number + 1) * block, column]:
                if not np.isnan(value + knots[0]):
                    balance = 0
                    for knot in range(len(knots)):
                        balance += int(value > knots[knot]) - int(value < knots[knot])
                    total += balance / len(knots) / (1 if abs(balance) == len(knots) else 2)
                    count += 1
            if 2 * count > block:
                means[number, column] = total / count
    return means
