"""A CatBoost model as plain arrays. A tree asks one question a level; the answer at level d is bit d of the leaf."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.learning.cbm import Trees
from motewatch.learning.learners import CatBoost, Learner


@dataclass(frozen=True)
class Forest:
    columns: Ints  # tree, level
    borders: Array  # the question is: float32 input > border. A missing input answers no.
    leaves: Floats  # tree, leaf, output; the model's bias is in the first tree
    weights: Floats  # tree, leaf: the training rows that reached it

    @staticmethod
    def of(learner: Learner) -> "Forest | None":
        """None for any other learner, and for CatBoost grown by another policy."""
        if not isinstance(learner, CatBoost) or len((trees := Trees.read(learner.to_bytes())).steps):
            return None
        count, depth = len(trees.sizes), max(1, int(trees.sizes.max()))
        asked, reached = np.arange(depth) < trees.sizes[:, None], np.arange(2**depth) < 2 ** trees.sizes[:, None]
        columns = np.zeros((count, depth), np.int64)
        borders = np.full((count, depth), np.inf, np.float32)  # a level that a tree lacks always answers no
        leaves, weights = np.zeros((count, 2**depth, trees.outputs)), np.zeros((count, 2**depth))
        columns[asked] = np.repeat(np.arange(len(trees.borders)), list(map(len, trees.borders)))[trees.splits]
        borders[asked] = np.concatenate(trees.borders)[trees.splits]
        leaves[reached], weights[reached] = trees.scale * trees.leaves.reshape(-1, trees.outputs), trees.weights
        leaves[0] += trees.bias if len(trees.bias) else 0
        return Forest(columns, borders, leaves, weights)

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

    def impurity_decrease(self, inputs: int) -> Floats:
        """For each input, the squared error that its splits remove from what the trees were fitted to."""
        steps, masses = self.steps(self.leaves)
        by_level = np.add.reduceat(
            (steps**2).sum(axis=0) * masses, 2 ** np.arange(1, self.columns.shape[1] + 1), axis=1
        )
        return np.bincount(self.columns.ravel(), by_level.ravel(), inputs).astype(float)
