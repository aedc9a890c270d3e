"""How strange a report is beside ordinary traffic, and in which features.

A feature's *surprise* is minus the logarithm of the share of ordinary values that lie at least as far out on the same
side, as in ECOD (Li et al., "Unsupervised outlier detection using empirical cumulative distribution functions", 2022).
That cannot tell a value just past the ordinary range from one far past it, so the distance beyond is added. A report's
strangeness is the root of the sum of its squared surprises.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.compiled import compiled
from motewatch.learning.plain import Plain, require, within

_KNOTS = 16  # on each side of the median
_EDGE = 0.001  # the share of ordinary values on each side that counts as beyond the range
_BEYOND = 3.0  # the surprise of one standard deviation beyond it, about
_CLOSE_FIT = 0.5  # a measurement follows the others if they leave less than this share of its variance


@dataclass(frozen=True)
class Novelty:
    """After a column for each feature, its arrays have one for each of `related`: how far that misses its estimate."""

    features: tuple[str, ...]
    knots: Floats  # a row of rising values for each column
    surprises: Floats  # at each knot
    low: Floats
    high: Floats
    scales: Floats
    related: Ints  # the features that follow from others
    weights: Floats  # a row for each of those: the miss is this times the features, less `centres`
    centres: Floats

    @staticmethod
    def learn(inputs: Array, features: Sequence[str], graded: Sequence[str], measured: Sequence[str]) -> "Novelty":
        """Only the `graded` features can surprise within their range. The `measured` are checked against each other."""
        related, weights, centres = _relations(inputs, np.flatnonzero(np.isin(features, measured)))
        columns = [*inputs.T, *(np.nan_to_num(inputs - centres) @ weights.T).T]
        is_graded = [*np.isin(features, graded), *[True] * len(related)]
        knots, surprises, low, high, scales = map(np.array, zip(*map(_tails, columns, is_graded), strict=True))
        return Novelty(tuple(features), knots, surprises, low, high, scales, related, weights, centres)

    def by_feature(self, inputs: Array) -> Floats:
        """Squared surprises. A missing value is no surprise."""
        arrays = self.knots, self.surprises, self.low, self.high, self.scales, self.related, self.weights, self.centres
        return _squared_surprises(np.ascontiguousarray(inputs, np.float32), *arrays)

    def strangeness(self, inputs: Array) -> Floats:
        return np.asarray(np.sqrt(self.by_feature(inputs).sum(axis=1)))

    def check(self) -> None:
        count, columns = len(self.features), len(self.features) + len(self.related)
        require(self.knots.shape == self.surprises.shape == (columns, 2 * _KNOTS + 1))
        require(self.low.shape == self.high.shape == self.scales.shape == (columns,) and (self.scales > 0).all())
        require(self.related.ndim == 1 and within(self.related, count))
        require(self.weights.shape == (len(self.related), count) and self.centres.shape == (count,))


def _tails(values: Array, is_graded: bool) -> tuple[Floats, Floats, float, float, float]:
    """Knots, the surprise at each, the ends of the range, and the unit of distance beyond them."""
    values = np.sort(values[np.isfinite(values)]).astype(float)
    count = len(values)
    if not count:
        return np.zeros(2 * _KNOTS + 1), np.zeros(2 * _KNOTS + 1), -1e300, 1e300, 1.0
    lower = (np.geomspace(1, (count + 1) / 2, _KNOTS + 1) - 1).astype(int)
    knots = values[np.append(lower, count - 1 - lower[-2::-1])]
    as_far = np.minimum(np.searchsorted(values, knots, "right"), count - np.searchsorted(values, knots, "left"))
    surprises = -np.log(np.minimum(1, 2 * (as_far + 1) / (count + 2))) * is_graded
    low, high = values[int(_EDGE * count)], values[-1 - int(_EDGE * count)]
    # Any change in what never changed is strange.
    scale = max(values.clip(low, high).std() if low < high else values.std(), 1e-4 * abs(low)) or 1e-3
    return knots, surprises, low, high, scale


def _relations(inputs: Array, columns: Ints) -> tuple[Ints, Floats, Floats]:
    """Each of `columns` that a ridge regression on the others fits closely, that fit's miss, and the means."""
    values = np.ma.masked_invalid(inputs[:, columns].astype(float))
    centres, spreads = np.zeros(inputs.shape[1]), values.std(axis=0).filled(0)
    centres[columns] = values.mean(axis=0).filled(0)
    varies = (spreads > 1e-6 * np.abs(centres[columns])) & (len(inputs) > 10 * len(columns))
    columns, spreads = columns[varies], spreads[varies]
    standard = np.nan_to_num((inputs[:, columns] - centres[columns]) / spreads)
    precision = np.linalg.inv(standard.T @ standard / max(1, len(inputs)) + 1e-3 * np.eye(len(columns)))
    follows = 1 / precision.diagonal() < _CLOSE_FIT
    weights = np.zeros((follows.sum(), inputs.shape[1]))
    weights[:, columns] = precision[follows] / spreads
    return columns[follows], weights, centres


@compiled
def _squared_surprises(
    inputs: Array,
    knots: Floats,
    surprises: Floats,
    low: Floats,
    high: Floats,
    scales: Floats,
    related: Ints,
    weights: Floats,
    centres: Floats,
) -> Floats:
    count, last = inputs.shape[1], knots.shape[1] - 1
    found = np.zeros(inputs.shape)
    for row in range(len(inputs)):
        for column in range(len(knots)):
            if column < count:
                feature, value = column, inputs[row, column] + 0.0
            else:
                feature, value = related[column - count], 0.0
                for other in range(count):
                    if weights[column - count, other]:
                        value += weights[column - count, other] * (inputs[row, other] - centres[other])
            if np.isnan(value):
                continue
            surprise = 0.0
            if surprises[column, 0] or surprises[column, last]:
                above = 0
                for knot in range(last + 1):
                    above += int(knots[column, knot] <= value)
                below = above - 1 if above else 0
                surprise = surprises[column, below]
                if 0 < above <= last:
                    part = (value - knots[column, below]) / (knots[column, above] - knots[column, below])
                    surprise += part * (surprises[column, above] - surprise)
            beyond = max(low[column] - value, value - high[column])
            if beyond > 0:
                surprise += _BEYOND * math.asinh(min(beyond / scales[column], 1e30))
            found[row, feature] += surprise * surprise
    return found


@dataclass(frozen=True)
class Guard(Plain):
    """Flags a report that is stranger than `threshold`."""

    novelty: Novelty
    threshold: float

    def scores(self, inputs: Array) -> Floats:
        """Above 1 is an alarm."""
        return self.novelty.strangeness(inputs) / self.threshold

    def outputs(self, inputs: Array) -> Floats:
        return as_share(self.scores(inputs))

    def check(self) -> None:
        require(self.threshold > 0)
        self.novelty.check()


def as_share(scores: Floats) -> Floats:
    """From 0 to 1, with the threshold at a half. It stands in for a probability where one is needed, but is none."""
    return scores / (1 + scores)
