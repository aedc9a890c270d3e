"""A plain model's answers, and their scores."""

from dataclasses import dataclass, replace

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.tables import Table
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.metrics import (
    ClassificationMetrics,
    RegressionMetrics,
    classification_metrics,
    macro_f1,
    regression_metrics,
)
from motewatch.learning.model import MAIN, Model
from motewatch.learning.samples import Samples
from motewatch.learning.schema import Schema
from motewatch.learning.uncertainty import unsupported_reasons

Metrics = RegressionMetrics | ClassificationMetrics


@dataclass(frozen=True)
class Answers:
    """What was true of some rows, and what a model said: numbers, or a row of probabilities each."""

    truth: Array
    outputs: Floats


@dataclass(frozen=True)
class Estimates:
    values: Floats
    low: Floats
    high: Floats
    unsupported: list[str | None]  # for each row, why the training rows do not support it


def check_inputs(family: str, table: Table, schema: Schema, inputs: Floats) -> None:
    if family in FAMILIES and FAMILIES[family].needs_positive:
        for name, values in zip(schema.names, inputs.T, strict=True):
            table.refuse_rows(
                values <= 0, f"{name!r} is zero or less, but {family} takes its logarithm. Try --model auto"
            )


def estimate(model: Model, inputs: Floats, threads: int = 1) -> Estimates:
    """A regressor's answer for every row, supported or not; NaN only where an input is missing."""
    predictor = model.predictors[MAIN]
    assert model.interval and model.neighbourhood and predictor.target_transform
    complete = ~np.isnan(inputs).any(axis=1)
    values = np.full(len(inputs), np.nan)
    values[complete] = predictor.predict(inputs[complete], threads)
    half = model.interval.half_width(values)
    low = np.maximum(values - half, 0) if predictor.target_transform.non_negative else values - half
    return Estimates(
        values, low, values + half, unsupported_reasons(inputs, model.schema.names, model.ranges, model.neighbourhood)
    )


def score(model: Model, samples: Samples, classes: tuple[str, ...], threads: int = 1) -> tuple[Metrics, Answers]:
    if classes:
        probabilities = model.predictors[MAIN].predict(samples.inputs, threads)
        metrics = classification_metrics(samples.targets, probabilities.argmax(axis=1), probabilities, classes)
        return metrics, Answers(samples.targets, probabilities)
    answer = estimate(model, samples.inputs, threads)
    return replace(
        regression_metrics(samples.targets, answer.values),
        interval_coverage=float(np.mean((answer.low <= samples.targets) & (samples.targets <= answer.high))),
        unsupported=sum(doubt is not None for doubt in answer.unsupported),
    ), Answers(samples.targets, answer.values)


def headline_score(samples: Samples, outputs: Floats) -> float:
    """RMSE, or macro-F1."""
    if samples.classes:
        return macro_f1(samples.targets, outputs.argmax(axis=1), samples.classes)
    return regression_metrics(samples.targets, outputs).rmse
