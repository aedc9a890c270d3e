"""How sure a prediction is: its interval, and whether the training rows support it at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Array, Flags, Floats

_MOST_LANDMARKS = 4000
_THINNEST = 0.05  # in standard deviations: how far a row may stray along a direction in which the data does not vary
_LEAST_REACH = 0.75


@dataclass(frozen=True)
class Gaps:
    """The stretches between the levels of one input, where no training row lies, and the error to allow for there."""

    column: int
    starts: Floats
    ends: Floats
    rates: Floats  # for each gap, the error for a unit of `remoteness`

    def errors(self, inputs: Floats) -> Floats:
        values = inputs[:, self.column]
        gap = np.minimum(np.searchsorted(self.ends, values), len(self.ends) - 1)
        before, after = np.maximum(values - self.starts[gap], 0), np.maximum(self.ends[gap] - values, 0)
        return self.rates[gap] * remoteness(before, after)


def remoteness(before: Floats, after: Floats) -> Floats:
    """From the distances to the levels on either side: about the lesser near a level, and half of it midway."""
    return before * after / (before + after)


@dataclass(frozen=True)
class Interval:
    """Conformal, from errors on unseen rows. Its half-width is size x (|prediction| + base) ^ power.

    Those rows all lie on the levels of a gridded input. Between levels the size grows by what `gaps` allows for.
    """

    coverage: float
    size: float
    base: float
    power: float
    gaps: tuple[Gaps, ...] = ()

    def scale(self, predictions: Floats) -> Floats:
        return (np.abs(predictions) + self.base) ** self.power

    def half_width(self, predictions: Floats, inputs: Floats) -> Floats:
        between = np.sqrt(sum(each.errors(inputs) ** 2 for each in self.gaps))
        return np.asarray((self.size + between) * self.scale(predictions))


@dataclass(frozen=True)
class Ranges:
    """Each input's range in training, and a little beyond."""

    low: Floats
    high: Floats

    @staticmethod
    def learn(inputs: Array) -> "Ranges":
        limits = np.zeros((inputs.shape[1], 2))
        for column, values in enumerate(inputs.T):
            values = np.sort(values[~np.isnan(values)]).astype(float)
            if len(values):
                # For a positive input the allowance is a ratio, since 2,000 less than 5,000 is no small step.
                scaled = np.log(values) if values[0] > 0 else values
                least = (scaled[-1] - scaled[0]) / 20 + 1e-6 * (1 if values[0] > 0 else abs(values[0]))
                # A long tail is thinly sampled, so the next row may well lie as far out again.
                inner = min(2, len(values) - 1)
                ends = (
                    scaled[0] - max(least, scaled[inner] - scaled[0]),
                    scaled[-1] + max(least, scaled[-1] - scaled[-1 - inner]),
                )
                limits[column] = np.exp(ends) if values[0] > 0 else ends
        return Ranges(limits[:, 0], limits[:, 1])

    def outside(self, inputs: Array) -> Flags:
        """For each cell; a missing one counts as outside."""
        return ~((inputs >= self.low) & (inputs <= self.high))

    def unfamiliar(self, inputs: Array) -> Flags:
        """For each row."""
        return np.asarray(self.outside(inputs).any(axis=1))


@dataclass(frozen=True)
class Neighbourhood:
    """Where the training rows lie jointly. Distance is measured against their spread in each direction."""

    centre: Floats
    whitening: Floats
    landmarks: Floats
    reach: float

    @staticmethod
    def learn(inputs: Floats, random: Random) -> "Neighbourhood":
        from scipy.spatial import KDTree

        centre, spread = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1)
        standard = (inputs - centre) / spread
        variances, directions = np.linalg.eigh(standard.T @ standard / len(inputs))
        whitening = directions / spread[:, None] / np.sqrt(np.maximum(variances, _THINNEST**2))
        points = random.permutation(np.unique(inputs, axis=0) - centre) @ whitening
        landmarks = points[:_MOST_LANDMARKS]
        gaps = KDTree(landmarks).query(landmarks, k=2)[0][:, 1] if len(landmarks) > 1 else np.zeros(1)
        return Neighbourhood(centre, whitening, landmarks, max(_LEAST_REACH, 1.5 * float(np.quantile(gaps, 0.99))))

    def outside(self, inputs: Floats) -> Flags:
        points = np.nan_to_num((inputs - self.centre) @ self.whitening)
        far: Flags = self._tree.query(points, distance_upper_bound=self.reach)[0] > self.reach
        return far

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.landmarks)


def unsupported_reasons(
    inputs: Floats, names: Sequence[str], ranges: Ranges, neighbourhood: Neighbourhood
) -> list[str | None]:
    """For each row, why the training data does not support it; None where it does."""
    outside = ranges.outside(inputs)
    reasons: list[str | None] = [None] * len(inputs)
    for row in np.flatnonzero(neighbourhood.outside(inputs)):
        reasons[row] = "no training row is near this combination of inputs"
    for row in np.flatnonzero(outside.any(axis=1)):
        column = outside[row].argmax()
        value, limits = inputs[row, column], f"{ranges.low[column]:.5g} to {ranges.high[column]:.5g}"
        cause = "is missing or unknown" if np.isnan(value) else f"is {value:.6g}, outside the supported {limits}"
        reasons[row] = f"{names[column]} {cause}"
    return reasons
