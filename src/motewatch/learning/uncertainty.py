"""How far a prediction can be trusted: its interval, and whether the training rows support it at all."""

import math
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
class Interval:
    """Conformal, from errors on unseen rows. Its half-width is size x (|prediction| + base) ^ power."""

    coverage: float
    size: float
    base: float
    power: float

    @staticmethod
    def calibrate(observed: Floats, out_of_fold: Floats, coverage: float) -> "Interval":
        # With too few rows for this coverage, the largest error is the best that can be said.
        rank = min(len(observed), math.ceil((len(observed) + 1) * coverage)) - 1
        base = float(np.abs(observed).mean()) / 20 or 1.0

        def fitted(power: float) -> Interval:
            scores = np.abs(observed - out_of_fold) / Interval(coverage, 1, base, power).half_width(out_of_fold)
            return Interval(coverage, float(np.sort(scores)[rank]), base, power)

        return min(map(fitted, (0, 0.5, 1)), key=lambda interval: interval.half_width(out_of_fold).mean())

    def half_width(self, predictions: Floats) -> Floats:
        return self.size * (np.abs(predictions) + self.base) ** self.power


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
                least = (scaled[-1] - scaled[0]) / 20 + 1e-6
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
