"""A CatBoost model as plain arrays. A tree asks one question a level; the answer at level d is bit d of the leaf."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.learning.plain import ACTIVATIONS, Learner, Plain, require, within

DEEPEST = 16

_WORTH_NUMBA = 40_000_000  # rows times trees: NumPy answers fewer in less time than Numba takes to start
_NUMPY_ROWS = 128


@dataclass(frozen=True)
class Forest(Plain):
    columns: Ints  # tree, level
    borders: Array  # the question is: float32 input > border
    leaves: Floats  # tree, leaf, output; the model's bias is in the first tree
    weights: Floats  # tree, leaf: the training rows that reached it
    missing_high: Flags  # for each input, whether it answers yes when it is missing
    link: str

    def __post_init__(self) -> None:
        (trees, depth), (inputs,), (*leaves, _) = self.columns.shape, self.missing_high.shape, self.leaves.shape
        require(trees and 0 < depth <= DEEPEST and within(self.columns, inputs))
        require(self.borders.shape == (trees, depth) and self.borders.dtype == np.float32)
        require(tuple(leaves) == self.weights.shape == (trees, 2**depth) and np.isfinite(self.leaves).all())

    @staticmethod
    def of(learner: Learner) -> "Forest | None":
        """None for any other learner, and for CatBoost grown by another policy."""
        return learner if isinstance(learner, Forest) else None

    def first(self, trees: int) -> "Forest":
        require(0 < trees <= len(self.columns))
        cut = {name: getattr(self, name)[:trees] for name in ("columns", "borders", "leaves", "weights")}
        return replace(self, **cut)

    def predict(self, inputs: Array, threads: int) -> Floats:
        if len(inputs) * len(self.columns) > _WORTH_NUMBA:
            import numba  # noqa: F401
        return super().predict(inputs, threads)

    def outputs(self, inputs: Array) -> Floats:
        require(inputs.shape[1] == len(self.missing_high))
        with np.errstate(over="ignore"):
            by_column = np.array(inputs.T, np.float32, order="C")
        by_column[self.missing_high] = np.nan_to_num(by_column[self.missing_high], nan=np.inf)
        if "numba" not in sys.modules:
            return ACTIVATIONS[self.link](sum_leaves(by_column, self.columns, self.borders, self.leaves))
        from motewatch.learning.tree_kernels import oblivious_sums

        return ACTIVATIONS[self.link](oblivious_sums(by_column, self.columns, self.borders, self._by_output).T)

    @cached_property
    def _by_output(self) -> Floats:
        return np.pad(self.leaves, ((0, -len(self.leaves) % 4), (0, 0), (0, 0))).transpose(2, 0, 1).copy()

    def class_scores(self) -> Floats:
        """The leaves with one score a class; with two classes CatBoost keeps only the second's."""
        return np.pad(self.leaves, ((0, 0), (0, 0), (1, 0))) if self.leaves.shape[2] == 1 else self.leaves

    def steps(self, scores: Floats) -> tuple[Floats, Floats]:
        """By output, tree and node: the expected score there less its parent's. And by tree and node, its rows.

        The root is node 1 and asks level 0's question; node n's children are 2n (no) and 2n + 1 (yes).
        """
        depth = self.columns.shape[1]
        from_root = [int(f"{leaf:0{depth}b}"[::-1], 2) for leaf in range(2**depth)]
        means, mass = scores[:, from_root].transpose(2, 0, 1), self.weights[:, from_root] + 1e-9
        steps, masses = np.zeros((*means.shape[:2], 2 ** (depth + 1))), np.zeros((len(mass), 2 ** (depth + 1)))
        while (width := means.shape[2]) > 1:
            above = mass[:, ::2] + mass[:, 1::2]
            parents = (means[:, :, ::2] * mass[:, ::2] + means[:, :, 1::2] * mass[:, 1::2]) / above
            steps[:, :, width : 2 * width], masses[:, width : 2 * width] = means - np.repeat(parents, 2, axis=2), mass
            means, mass = parents, above
        return steps, masses

    def importance(self) -> Floats:
        """For each input, the squared error that its splits remove from what the trees were fitted to."""
        steps, masses = self.steps(self.leaves)
        by_level = np.add.reduceat(
            (steps**2).sum(axis=0) * masses, 2 ** np.arange(1, self.columns.shape[1] + 1), axis=1
        )
        return np.bincount(self.columns.ravel(), by_level.ravel(), len(self.missing_high)).astype(float)


def sum_leaves(by_column: Array, columns: Ints, borders: Array, leaves: Array) -> Array:
    """For each row, the sum of the leaves that it reaches: in floating point, or in the integers of an export."""
    trees, count, outputs = leaves.shape
    sums = []
    for first in range(0, by_column.shape[1], _NUMPY_ROWS):
        block = np.ascontiguousarray(by_column[:, first : first + _NUMPY_ROWS])
        reached = np.zeros((trees, block.shape[1]), np.uint16)
        for level in reversed(range(columns.shape[1])):
            reached += reached + (block[columns[:, level]] > borders[:, level, None])
        sums.append(leaves.reshape(-1, outputs).take(reached + count * np.arange(trees)[:, None], axis=0).sum(axis=0))
    return np.concatenate(sums)
