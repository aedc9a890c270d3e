"""What a model's answers depend on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Array, Flags, Floats
from motewatch.learning.predictor import Predictor, fit
from motewatch.learning.samples import Samples

CHANGES = (-20, -10, -5, 5, 10, 20)  # percent

_MOST_ROWS = 4000
_BACKGROUND = 100
_REPEATS = 5
_MOST_CURVES, _ALL_PAIRS, _PAIRED = 12, 6, 4
_TOGETHER = 0.95  # rank correlation
_NEAR = 0.12  # of an axis: how far from the nearest row a point of a surface still counts as supported
_LSBOOST = {"model": "lsboost", "n_estimators": 100, "learning_rate": 1.0}


@dataclass(frozen=True)
class Dependence:
    """The mean output with one input, or two, set to each point of a grid."""

    inputs: tuple[str, ...]
    grids: tuple[Floats, ...]
    values: Floats
    supported: Flags


@dataclass(frozen=True)
class Insight:
    inputs: tuple[str, ...]
    importance: dict[str, Floats]  # by method; each sums to 1
    together: tuple[tuple[str, ...], ...]  # groups of inputs whose importances cannot be told apart
    curves: tuple[Dependence, ...]
    surfaces: tuple[Dependence, ...]
    sensitivity: dict[str, Floats]  # the percentage change in the mean output, for each of CHANGES


def impurity_importance(predictor: Predictor) -> Floats | None:
    """Each input's share of the mean decrease in impurity; None for a model without trees."""
    gains = predictor.learner.importance()
    return None if gains is None else _shares(gains)


def explain(
    predictor: Predictor,
    inputs: Array,
    truth: Array | None,
    names: Sequence[str],
    random: Random,
    *,
    unsupported: Callable[[Floats], Flags] = lambda points: np.zeros(len(points), bool),
    usual_class: int = 0,
) -> Insight:
    """A classifier's output is taken to be the probability of any class but `usual_class`. Without `truth`, the
    model's own answers stand in for it."""
    rows = random.permutation(len(inputs))[:_MOST_ROWS]
    inputs = inputs[rows].astype(float)

    def output(points: Floats) -> Floats:
        answers = predictor.predict(points)
        return 1 - answers[:, usual_class] if predictor.classes else answers

    own = predictor.predict(inputs)
    wanted = (
        own
        if truth is None
        else np.eye(max(predictor.classes, truth.max() + 1))[truth[rows], : predictor.classes]
        if predictor.classes
        else truth[rows]
    )
    importance = {"permutation": _permutation_importance(predictor, inputs, wanted, random)}
    if (impurity := impurity_importance(predictor)) is not None:
        importance["impurity"] = impurity
    if not predictor.classes:
        boosted = impurity_importance(fit(Samples(inputs, wanted), _LSBOOST, 0))
        importance["lsboost"] = np.zeros(len(names)) if boosted is None else boosted

    varied = [
        column
        for column in np.argsort(-importance["permutation"], kind="stable")
        if len(_grid(inputs[:, column], 3)) > 1
    ]
    single = sorted(varied[:_MOST_CURVES])
    paired = sorted(varied if len(varied) <= _ALL_PAIRS else varied[:_PAIRED])
    background = inputs[: _BACKGROUND * (10 if predictor.classes else 1)]

    def dependence(columns: Sequence[int], steps: int) -> Dependence:
        grids = [_grid(inputs[:, column], steps) for column in columns]
        points = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1).reshape(-1, len(columns))
        altered = np.tile(background, (len(points), 1))
        altered[:, columns] = np.repeat(points, len(background), axis=0)
        spans = np.array([np.ptp(grid) for grid in grids])
        gaps = np.nan_to_num(np.abs(points[:, None] - inputs[:, columns]) / spans, nan=np.inf).max(axis=2).min(axis=1)
        # A point is a mean over altered rows, which leave the data where an input moves with one that was held.
        supported = (gaps <= _NEAR) & (unsupported(altered).reshape(len(points), -1).mean(axis=1) < 0.5)
        shape = tuple(map(len, grids))
        values = output(altered).reshape(len(points), -1).mean(axis=1)
        return Dependence(
            tuple(names[column] for column in columns), tuple(grids), values.reshape(shape), supported.reshape(shape)
        )

    def change(column: int, percent: float) -> float:
        return float(output(background * np.where(np.arange(len(names)) == column, 1 + percent / 100, 1)).mean())

    base = change(0, 0) or np.nan
    return Insight(
        inputs=tuple(names),
        importance=importance,
        together=_moving_together(inputs, names),
        curves=tuple(dependence([column], 20) for column in single),
        surfaces=tuple(dependence(list(pair), 12) for pair in combinations(paired, 2)),
        sensitivity={
            names[column]: np.array([100 * (change(column, step) - base) / abs(base) for step in CHANGES])
            for column in single
        },
    )


def _shares(amounts: Array) -> Floats:
    positive = np.maximum(amounts, 0).astype(float)
    return np.asarray(positive / (positive.sum() or 1))


def _grid(values: Floats, steps: int) -> Floats:
    distinct = np.unique(values[~np.isnan(values)])
    return distinct if len(distinct) <= steps else np.linspace(distinct[0], distinct[-1], steps)


def _permutation_importance(predictor: Predictor, inputs: Floats, wanted: Floats, random: Random) -> Floats:
    """The rise in squared error when one input is shuffled."""
    rises = np.full(inputs.shape[1], -np.mean((predictor.predict(inputs) - wanted) ** 2))
    for column in range(inputs.shape[1]):
        shuffled = inputs.copy()
        for _ in range(_REPEATS):
            random.shuffle(shuffled[:, column])
            rises[column] += np.mean((predictor.predict(shuffled) - wanted) ** 2) / _REPEATS
    return _shares(rises)


def _moving_together(inputs: Floats, names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    from scipy.sparse.csgraph import connected_components
    from scipy.stats import rankdata

    with np.errstate(all="ignore"):
        correlations = np.atleast_2d(np.corrcoef(rankdata(np.nan_to_num(inputs, nan=-np.inf), axis=0).T))
    count, groups = connected_components(np.abs(correlations) >= _TOGETHER)
    members = (
        tuple(name for name, group in zip(names, groups, strict=True) if group == number) for number in range(count)
    )
    return tuple(group for group in members if len(group) > 1)
