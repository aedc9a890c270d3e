"""Scores. Every row counts in each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class RegressionMetrics:
    rows: int
    rmse: float
    mae: float
    mse: float
    r2: float
    r: float
    bias: float  # the mean of predicted minus observed
    interval_coverage: float | None = None
    unsupported: int = 0  # rows that `predict` would leave empty


@dataclass(frozen=True)
class ClassMetrics:
    rows: int
    tpr: float
    fpr: float
    precision: float
    recall: float
    f1: float
    roc_area: float


@dataclass(frozen=True)
class ClassificationMetrics:
    rows: int
    accuracy: float
    error: float
    macro_f1: float
    kappa: float
    mae: float  # of the probabilities, over rows and classes
    rmse: float
    weighted: ClassMetrics
    classes: dict[str, ClassMetrics]
    confusion: tuple[tuple[int, ...], ...]  # a row for each true class, in the order of `classes`


def regression_metrics(observed: Floats, predicted: Floats) -> RegressionMetrics:
    errors = predicted - observed
    mse, variance = float(np.mean(errors**2)), float(observed.var())
    return RegressionMetrics(
        rows=len(errors),
        rmse=math.sqrt(mse),
        mae=float(np.abs(errors).mean()),
        mse=mse,
        r2=1 - mse / variance if variance else math.nan,
        r=float(np.corrcoef(observed, predicted)[0, 1]) if variance and predicted.var() else math.nan,
        bias=float(errors.mean()),
    )


def confusion_matrix(truth: Ints, labels: Ints, classes: int, weights: Floats | None = None) -> Array:
    return np.bincount(truth * classes + labels, weights, classes**2).reshape(classes, classes)


def class_rates(confusion: Array) -> tuple[Floats, Floats, Floats, Floats]:
    """Precision, recall, false positive rate and F1 of each class; 0 where a rate has no rows."""
    hits, actual, flagged = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)

    def ratio(part: Array, whole: Array) -> Floats:
        rates: Floats = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
        return rates

    false_alarms = ratio(flagged - hits, confusion.sum() - actual)
    return ratio(hits, flagged), ratio(hits, actual), false_alarms, ratio(2 * hits, actual + flagged)


def macro(rates: Floats, confusion: Array) -> float:
    """The mean over the classes that occur, as truth or as a label."""
    return float(rates[confusion.sum(axis=0) + confusion.sum(axis=1) > 0].mean())


def macro_f1(truth: Ints, labels: Ints, classes: int) -> float:
    confusion = confusion_matrix(truth, labels, classes)
    return macro(class_rates(confusion)[3], confusion)


def classification_metrics(
    truth: Ints, labels: Ints, probabilities: Floats, names: Sequence[str]
) -> ClassificationMetrics:
    """`names` may go on past the columns of `probabilities`, with classes that the model does not know."""
    probabilities = np.pad(probabilities, ((0, 0), (0, len(names) - probabilities.shape[1])))
    confusion = confusion_matrix(truth, labels, len(names))
    precision, recall, fpr, f1 = class_rates(confusion)
    actual, rows = confusion.sum(axis=1), len(truth)
    areas = np.array([_roc_area(truth == index, probabilities[:, index]) for index in range(len(names))])
    table = np.column_stack([recall, fpr, precision, recall, f1, areas])
    accuracy, chance = float(np.trace(confusion)) / rows, float(actual @ confusion.sum(axis=0)) / rows**2
    misses = probabilities - np.eye(len(names))[truth]
    return ClassificationMetrics(
        rows=rows,
        accuracy=accuracy,
        error=1 - accuracy,
        macro_f1=macro(f1, confusion),
        kappa=(accuracy - chance) / (1 - chance) if chance < 1 else math.nan,
        mae=float(np.abs(misses).mean()),
        rmse=math.sqrt(np.mean(misses**2)),
        weighted=ClassMetrics(rows, *(actual[actual > 0] @ table[actual > 0] / rows).tolist()),
        classes={name: ClassMetrics(int(actual[index]), *table[index].tolist()) for index, name in enumerate(names)},
        confusion=tuple(map(tuple, confusion.tolist())),
    )


def _roc_area(positive: Array, scores: Floats) -> float:
    """The chance that a positive row outscores a negative one; ties count half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not len(negatives) or not len(positives):
        return math.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean()) / (2 * len(negatives))
