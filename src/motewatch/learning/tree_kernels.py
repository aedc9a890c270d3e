"""The loops that follow trees. They trust their indices, which `Trees` and `Forest` have checked."""

import numpy as np
from numba import uint32, uint64

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.compiled import compiled, inlined

# Rows that go down a tree together. Their steps do not wait for each other, and need no branch.
_TREE_ROWS, _OBLIVIOUS_ROWS = 32, 256


@compiled
def add_trees(
    sums: Floats,
    inputs: Floats,
    roots: Ints,
    first_outputs: Ints,
    children: Array,
    columns: Array,
    thresholds: Floats,
    missing_right: Flags,
    values: Floats,
    linear: Floats,
) -> None:
    nodes = np.empty(_TREE_ROWS, np.uint32)
    for tree in range(len(roots)):
        for first in range(0, len(inputs), _TREE_ROWS):
            count = min(_TREE_ROWS, len(inputs) - first)
            nodes[:] = roots[tree]
            moved = True
            while moved:
                moved = False
                for row in range(count):
                    node = nodes[row]
                    value = inputs[uint64(first + row), columns[node]]
                    right = (value > thresholds[node]) | ((value != value) & missing_right[node])
                    nodes[row] = children[uint64(node + node) + uint64(right)]
                    moved |= nodes[row] != node
            if len(linear):
                for row in range(count):
                    leaf = _linear_leaf(inputs[first + row], linear[nodes[row]], values[nodes[row], 0])
                    sums[first + row, first_outputs[tree]] += leaf
                continue
            for output in range(values.shape[1]):
                place = uint64(first_outputs[tree] + output)
                for row in range(count):
                    sums[uint64(first + row), place] += values[nodes[row], output]


@inlined
def _linear_leaf(row: Floats, terms: Floats, otherwise: float) -> float:
    total = terms[-1]
    for column in range(len(row)):
        if terms[column]:
            total += terms[column] * row[column]
    return otherwise if np.isnan(total) else total


@compiled
def oblivious_sums(by_column: Array, columns: Ints, borders: Array, leaves: Floats) -> Floats:
    """`leaves` is by tree, output and leaf. The sums are by output and row."""
    sums = np.zeros((leaves.shape[1], by_column.shape[1]))
    reached = np.empty(_OBLIVIOUS_ROWS, np.uint32)
    for first in range(0, by_column.shape[1], _OBLIVIOUS_ROWS):
        start, count = uint64(first), uint64(min(_OBLIVIOUS_ROWS, by_column.shape[1] - first))
        for tree in range(len(columns)):
            reached[:] = 0
            for level in range(columns.shape[1]):
                column, border, bit = uint64(columns[tree, level]), borders[tree, level], uint32(1 << level)
                for row in range(count):
                    reached[row] |= bit if by_column[column, start + row] > border else uint32(0)
            for output in range(leaves.shape[1]):
                for row in range(count):
                    sums[output, start + row] += leaves[tree, output, reached[row]]
    return sums
