"""Scores. Every row counts in each.

They are tested against scikit-learn's, which are not called: `evaluate` would wait a second for their import, and a
search adds up weighted confusion matrices over its folds, which they cannot take.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class RegressionMetrics:
    """How far predicted numbers are from the observed ones.

    Attributes:
        rows: How many rows were scored.
        rmse: The root of the mean squared error.
        mae: The mean absolute error.
        mse: The mean squared error.
        r2: The share of the target's variance that the predictions explain.
        r: The correlation of predicted with observed.
        bias: The mean of predicted minus observed.
        interval_coverage: The share of rows whose interval holds the observed number.
        unsupported: How many of the rows `predict` would leave without an answer.
    """

    rows: int
    rmse: float
    mae: float
    mse: float
    r2: float
    r: float
    bias: float
    interval_coverage: float | None = None
    unsupported: int = 0


@dataclass(frozen=True)
class ClassMetrics:
    """How well one class is told from all the others.

    Attributes:
        rows: How many rows are of the class.
        tpr: The true positive rate: the share of those rows that were given the class.
        fpr: The false positive rate: the share of the other rows that were given it.
        precision: The share of the rows given the class that are of it.
        recall: Another name for `tpr`.
        f1: The harmonic mean of precision and recall.
        roc_area: The chance that a row of the class gets a higher probability of it than another row does.
    """

    rows: int
    tpr: float
    fpr: float
    precision: float
    recall: float
    f1: float
    roc_area: float


@dataclass(frozen=True)
class ClassificationMetrics:
    """How well predicted classes agree with the true ones.

    Attributes:
        rows: How many rows were scored.
        accuracy: The share that were given their true class.
        error: The share that were not.
        macro_f1: The mean of the classes' F1, in which a rare class counts as much as a common one.
        kappa: Cohen's kappa: the accuracy beyond chance, where 0 is chance and 1 is perfect.
        mae: The mean absolute error of the probabilities, over rows and classes.
        rmse: Their root mean squared error.
        weighted: The mean of the classes' rates, weighted by their rows.
        classes: The rates of each class.
        confusion: For each true class, how many of its rows were given each class, in the order of `classes`.
    """

    rows: int
    accuracy: float
    error: float
    macro_f1: float
    kappa: float
    mae: float
    rmse: float
    weighted: ClassMetrics
    classes: dict[str, ClassMetrics]
    confusion: tuple[tuple[int, ...], ...]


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
