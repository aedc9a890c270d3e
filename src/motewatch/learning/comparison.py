"""Judging models against each other over the same repeated splits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from motewatch.core.arrays import Floats


@dataclass(frozen=True)
class Outcome:
    """One model and optimiser on one split."""

    score: float
    tuning_seconds: float
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class Standing:
    """One model and optimiser, over all the splits.

    Attributes:
        model: The model's family.
        optimizer: The optimiser that tuned it.
        mean: The mean of its held-out scores.
        deviation: Their standard deviation.
        best: The best of them.
        tuning_seconds: The median time of a search.
        fit_seconds: The median time of the last fit.
        predict_seconds: The median time to answer the held-out rows.
        p_value: The chance of so large a gap to the leader if the two were equally good. The leader has none.
        scores: The held-out score on each split.
    """

    model: str
    optimizer: str
    mean: float
    deviation: float
    best: float
    tuning_seconds: float
    fit_seconds: float
    predict_seconds: float
    p_value: float | None
    scores: tuple[float, ...]


def standings(
    outcomes: Mapping[tuple[str, str], Sequence[Outcome]], higher_is_better: bool, test_share: float
) -> tuple[Standing, ...]:
    """The leader first. The p-values are corrected for the number of comparisons, by Holm's method."""
    rows = []
    for (model, optimizer), results in outcomes.items():
        scores, *times = np.array([list(vars(outcome).values()) for outcome in results]).T
        best = scores.max() if higher_is_better else scores.min()
        numbers = map(float, (scores.mean(), scores.std(ddof=1), best, *np.median(times, axis=1)))
        rows.append(Standing(model, optimizer, *numbers, None, tuple(scores.tolist())))  # type: ignore[call-arg,arg-type]
    leader, *others = sorted(rows, key=lambda row: row.mean, reverse=higher_is_better)
    raw = np.array([paired_p_value(np.subtract(row.scores, leader.scores), test_share) for row in others])
    order = np.argsort(raw)
    adjusted = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)))[np.argsort(order)]
    return (leader, *(replace(row, p_value=float(p)) for row, p in zip(others, adjusted, strict=True)))


def paired_p_value(differences: Floats, test_share: float) -> float:
    """Two-sided. The splits share rows, so the variance is widened as Nadeau and Bengio advise."""
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share / (1 - test_share))
    if not variance:
        return float(not differences.any())
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / math.sqrt(variance)))
