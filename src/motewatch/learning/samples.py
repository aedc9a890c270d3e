"""Rows as numbers, and honest ways to divide them.

Rows with equal inputs are a group, and a group is never divided: a model that has learned one of its rows would be
scored on remembering the others. scikit-learn's group splitters cannot hold out a share of each class, and walk the
groups one by one in Python.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION
from motewatch.learning.fingerprint import row_hashes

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
        """A random sample to learn from, or to divide. It keeps the shares of the classes, and a row of each."""
        if count is None or len(self) <= count:
            return self
        return self.take(hold_out(self.strata, 1 - count / len(self), random)[0])

    @cached_property
    def groups(self) -> Ints:
        return equal_rows(self.inputs)

    @property
    def strata(self) -> Array:
        return self.targets if self.classes else np.zeros(len(self), int)


def equal_rows(values: Array) -> Ints:
    """A group for each row, which equal rows share. Groups are numbered from 0 in the order of their first rows."""
    _, first, groups = np.unique(row_hashes(values, np.float64), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[groups]


def first_rows(groups: Ints) -> Ints:
    return np.unique(groups, return_index=True)[1]


def hold_out(strata: Array, share: float, random: Random, groups: Ints | None = None) -> Split:
    """About `share` of each stratum's rows is held out, but never all. A group has the stratum of its first row."""
    _, first, groups, sizes = np.unique(
        np.arange(len(strata)) if groups is None else groups, return_index=True, return_inverse=True, return_counts=True
    )
    held = np.zeros(len(first), bool)
    for stratum in np.unique(strata[first]):
        members = random.permutation(np.flatnonzero(strata[first] == stratum))
        wanted = max(1, round(share * sizes[members].sum()))
        members = members[np.argsort(sizes[members] > wanted, kind="stable")]  # one that overshoots alone comes last
        count = 1 + np.abs(np.cumsum(sizes[members]) - wanted).argmin()
        most = max(1, round(1.5 * share * len(members)))  # or beside one huge group, all the others would be held
        held[members[: min(count, most, len(members) - 1)]] = True
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])


def assign_folds(strata: Array, count: int, random: Random) -> Ints:
    """A fold for each item, with every stratum spread evenly over the folds."""
    folds = np.empty(len(strata), np.int64)
    folds[np.lexsort((random.random(len(strata)), strata))] = np.arange(len(strata)) % count
    return folds


def folds_from(folds: Ints) -> list[Split]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def random_folds(samples: Samples, count: int, random: Random) -> list[Split]:
    return folds_from(assign_folds(samples.strata[first_rows(samples.groups)], count, random)[samples.groups])
