"""Decision trees of any shape as plain arrays: a tree, a forest or a boosted ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.learning.plain import ACTIVATIONS, Plain, require, within

_ZERO = float(np.float32(1e-35))  # LightGBM takes anything smaller for zero


@dataclass(frozen=True)
class Tree:
    """One tree on its way from a library to `Trees`, by node. The root is first, and a leaf's children are -1."""

    left: Array
    right: Array
    columns: Array
    thresholds: Array
    missing_right: Array
    values: Array
    gains: Array
    output: int = 0  # the first of those that its values add to
    linear: Floats = field(default_factory=lambda: np.empty((0, 0)))


@dataclass(frozen=True)
class Trees(Plain):
    """The link of the bias plus one leaf's values from each tree. All trees' nodes are numbered together."""

    roots: Ints
    first_outputs: Ints  # for each tree, the first of the outputs that its values add to
    children: Array  # node, side. A child comes after its parent, and a leaf is its own child.
    columns: Array
    thresholds: Floats  # a greater input goes right
    missing_right: Flags
    values: Floats  # node, output
    linear: Floats  # empty; or for each node, slopes and an intercept that replace its value if no input is missing
    bias: Floats
    link: str
    gains: Floats  # for each input, the impurity that its splits remove
    single_precision: bool = True  # whether inputs are rounded to 32 bits first
    zero_is_missing: bool = False

    def __post_init__(self) -> None:
        (nodes, width), (inputs,), (outputs,), (trees,) = (
            each.shape for each in (self.values, self.gains, self.bias, self.roots)
        )
        require(self.columns.shape == self.thresholds.shape == self.missing_right.shape == (nodes,))
        require(self.children.shape == (nodes, 2) and self.linear.shape in ((0, 0), (nodes, inputs + 1)))
        ahead = self.children - np.arange(nodes)[:, None]
        require(within(self.children, nodes) and ((ahead > 0).all(axis=1) | (ahead == 0).all(axis=1)).all())
        require(within(self.roots, nodes) and within(self.columns, inputs) and width > 0)
        require(self.first_outputs.shape == (trees,) and within(self.first_outputs, outputs - width + 1))

    @staticmethod
    def join(trees: Sequence[Tree], inputs: int, bias: Array, link: str, **options: bool) -> "Trees":
        def joined(name: str, kind: type) -> Array:
            parts = [getattr(tree, name) for tree in trees]
            require(name == "linear" or list(map(len, parts)) == sizes)
            return np.concatenate(parts).astype(kind, copy=False)

        sizes = [len(tree.left) for tree in trees]
        roots = np.cumsum(sizes) - sizes
        children = np.column_stack([joined("left", int), joined("right", int)])
        is_leaf = children[:, 0] < 0
        children = np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children + roots.repeat(sizes)[:, None])
        columns = np.where(is_leaf, 0, joined("columns", int))
        require(within(columns, inputs) and inputs < 2**24)
        return Trees(
            roots=roots,
            first_outputs=np.array([tree.output for tree in trees], int),
            children=children.astype(np.int32),
            columns=columns.astype(np.int32),
            thresholds=joined("thresholds", float),
            missing_right=joined("missing_right", bool),
            values=joined("values", float).reshape(len(is_leaf), -1),
            linear=joined("linear", float),
            bias=np.array(bias, float),
            link=link,
            gains=np.bincount(columns, joined("gains", float) * ~is_leaf, inputs).astype(float),
            **options,
        )

    def importance(self) -> Floats | None:
        return self.gains if self.gains.any() else None

    def outputs(self, inputs: Array) -> Floats:
        from motewatch.learning.tree_kernels import add_trees

        require(inputs.shape[1] == len(self.gains))
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(inputs.astype(np.float32) if self.single_precision else inputs, float)
        if self.zero_is_missing:
            rows = np.where(np.abs(rows) <= _ZERO, np.nan, rows)
        steps, columns, columns_with_gaps, thresholds = self._nodes
        filled, gaps = rows, np.isnan(rows)
        if gaps.any():  # each input is given twice: with its gaps below any threshold, and with them above
            filled, columns = np.hstack([np.where(gaps, side, rows) for side in (-np.inf, np.inf)]), columns_with_gaps
        sums = self.bias[:, None].repeat(len(rows), axis=1)
        reached = np.empty((len(self.roots) if len(self.linear) else 0, len(rows)), np.int32)
        add_trees(sums, filled, self.roots, self.first_outputs, steps, columns, thresholds, self.values, reached)
        for output, leaves in zip(self.first_outputs, reached, strict=False):
            slopes, intercepts = self.linear[leaves, :-1], self.linear[leaves, -1]
            lines = np.where(slopes, slopes * rows, 0).sum(axis=1) + intercepts
            sums[output] += np.nan_to_num(lines - self.values[leaves, 0])
        return ACTIVATIONS[self.link](sums.T)

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array, Floats]:
        """As the kernel takes them."""
        is_split = self.children[:, 0] != np.arange(len(self.children))
        steps = (2 * self.children.astype(np.uint32) + is_split[self.children]).ravel()
        with_gaps = self.columns + np.where(self.missing_right, len(self.gains), 0)
        return steps, self.columns.astype(np.uint32), with_gaps.astype(np.uint32), np.nan_to_num(self.thresholds)
