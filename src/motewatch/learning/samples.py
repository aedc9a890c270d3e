"""Rows as numbers, and honest ways to divide them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION

Split = tuple[Ints, Ints]  # rows to learn from, and rows to score on


@dataclass(frozen=True)
class Samples:
    inputs: Array
    targets: Array  # numbers, or class numbers
    classes: int = 0  # 0 for regression
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def task(self) -> str:
        return CLASSIFICATION if self.classes else REGRESSION

    def take(self, rows: Array) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, inputs=self.inputs[rows], targets=self.targets[rows], weights=weights)

    @staticmethod
    def joined(first: "Samples", second: "Samples") -> "Samples":
        weights = None if first.weights is None or second.weights is None else np.append(first.weights, second.weights)
        inputs, targets = np.vstack([first.inputs, second.inputs]), np.append(first.targets, second.targets)
        return Samples(inputs, targets, first.classes, weights)

    def at_most(self, count: int | None, random: Random) -> "Samples":
        """A random sample that keeps the shares of the classes, and at least one row of each."""
        if count is None or len(self) <= count:
            return self
        return self.take(hold_out(self.strata, 1 - count / len(self), random)[0])

    @property
    def strata(self) -> Array:
        return self.targets if self.classes else np.zeros(len(self), int)


def hold_out(strata: Array, share: float, random: Random) -> Split:
    """About `share` of each stratum is held out, but never all of one."""
    held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        members = random.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(len(members) - 1, max(1, round(share * len(members))))]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def assign_folds(strata: Array, count: int, random: Random) -> Ints:
    """A fold for each item, with every stratum spread evenly over the folds."""
    folds = np.empty(len(strata), np.int64)
    folds[np.lexsort((random.random(len(strata)), strata))] = np.arange(len(strata)) % count
    return folds


def folds_from(folds: Ints) -> list[Split]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def random_folds(samples: Samples, count: int, random: Random) -> list[Split]:
    return folds_from(assign_folds(samples.strata, count, random))
