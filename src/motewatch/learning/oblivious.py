"""A CatBoost model as plain arrays. A tree asks one question a level; the answer at level d is bit d of the leaf."""

import json
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.learning.learners import CatBoost


@dataclass(frozen=True)
class Forest:
    columns: Ints  # tree, level
    borders: Array  # the question is: float32 input > border. A missing input answers no.
    leaves: Floats  # tree, leaf, output; the model's bias is in the first tree
    weights: Floats  # tree, leaf: the training rows that reached it

    @staticmethod
    def of(learner: CatBoost) -> "Forest":
        model = json.loads(learner.saved_as("json"))
        trees = model["oblivious_trees"]
        scale, bias = model["scale_and_bias"]
        depth = max(1, *(len(tree["splits"] or ()) for tree in trees))
        outputs = len(trees[0]["leaf_values"]) // len(trees[0]["leaf_weights"])
        columns = np.zeros((len(trees), depth), np.int64)
        borders = np.full((len(trees), depth), np.inf, np.float32)  # a level that a tree lacks always answers no
        leaves, weights = np.zeros((len(trees), 2**depth, outputs)), np.zeros((len(trees), 2**depth))
        for number, tree in enumerate(trees):
            for level, split in enumerate(tree["splits"] or ()):
                columns[number, level], borders[number, level] = split["float_feature_index"], split["border"]
            used = len(tree["leaf_weights"])
            leaves[number, :used] = scale * np.reshape(tree["leaf_values"], (used, outputs))
            weights[number, :used] = tree["leaf_weights"]
        leaves[0] += bias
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
