"""A plain model's answers, and their scores."""

from dataclasses import dataclass

from motewatch.core.arrays import Array, Floats
from motewatch.core.tables import Table
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.metrics import (
    ClassificationMetrics,
    RegressionMetrics,
    macro_f1,
    regression_metrics,
)
from motewatch.learning.samples import Samples
from motewatch.learning.schema import Schema

Metrics = RegressionMetrics | ClassificationMetrics


@dataclass(frozen=True)
class Answers:
    """What was true of some rows, and what a model said: numbers, or a row of probabilities each."""

    truth: Array
    outputs: Floats


def check_inputs(family: str, table: Table, schema: Schema, inputs: Floats) -> None:
    if family in FAMILIES and FAMILIES[family].needs_positive:
        for name, values in zip(schema.names, inputs.T, strict=True):
            table.refuse_rows(
                values <= 0, f"{name!r} is zero or less, but {family} takes its logarithm. Try another `model`"
            )


def headline_score(samples: Samples, outputs: Floats) -> float:
    """RMSE, or macro-F1."""
    if samples.classes:
        return macro_f1(samples.targets, outputs.argmax(axis=1), samples.classes)
    return regression_metrics(samples.targets, outputs).rmse
