"""Trained models: the contract that every kind keeps, and the two kinds that read a plain table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table
from motewatch.learning.fingerprint import DataFingerprint
from motewatch.learning.metrics import classification_metrics, regression_metrics
from motewatch.learning.plain import require
from motewatch.learning.predictor import Predictor
from motewatch.learning.samples import Samples
from motewatch.learning.schema import ClassKey, Schema
from motewatch.learning.scoring import Answers, Metrics, check_inputs
from motewatch.learning.uncertainty import Interval, Neighbourhood, Ranges, unsupported_reasons

Columns = dict[str, pl.Series]


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """What `train` makes, and what `predict`, `evaluate`, `export` and the model file rely on.

    A kind of model is a frozen dataclass that derives from this one. Its file holds its fields, by their annotations
    (see `model_file`), and `check` is called on opening.
    """

    kind: ClassVar[str]  # as users see it

    schema: Schema
    ranges: Ranges
    data: DataFingerprint
    seed: int
    versions: dict[str, str]
    metrics: dict[str, Any] = field(default_factory=dict)  # on held-out rows, before the refit on all
    notice: str | None = None  # said with every prediction

    @abstractmethod
    def answer(self, table: Table, *, extrapolate: bool, threads: int) -> Columns:
        """The columns that `predict` adds to the table's rows. The first is `prediction`."""

    @abstractmethod
    def score(self, table: Table, truth: Array, classes: tuple[str, ...], threads: int) -> tuple[Metrics, Answers]:
        """How the answers compare with `truth`. `classes` are the model's own, and then any others in the table."""

    def truth(self, table: Table, column: str | None, key: ClassKey) -> tuple[Array, tuple[str, ...]]:
        """A labelled table's answers and classes, as `score` takes them."""
        return self.schema.targets(table, column, key)

    def inputs(self, table: Table) -> Array:
        """A row of numbers for each of the table's, as `data` and `ranges` were learned from."""
        return self.schema.matrix(table, allow_missing=bool(self.schema.classes))

    def exportable(self) -> "list[TableModel]":
        """The models that `export` may write for this one, the smallest first. Each has its own `metrics`."""
        raise MotewatchError(f"This {self.kind} cannot be exported.")

    def check(self) -> None:
        """Raise ValueError unless the fields fit together, so that no later call fails on them."""
        require(self.ranges.low.shape == self.ranges.high.shape == (len(self.schema.names),))

    @classmethod
    def from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Today's fields from those of a format 1 file, which has `predictors` by name and a dict of `details`."""
        return fields | {"predictor": fields["predictors"]["main"]}


@dataclass(frozen=True, kw_only=True)
class TableModel(Model):
    """One predictor that answers each row from that row's cells alone."""

    predictor: Predictor

    @abstractmethod
    def score_samples(self, samples: Samples, classes: tuple[str, ...], threads: int = 1) -> tuple[Metrics, Answers]:
        """As `score`, for rows that are already numbers."""

    def score(self, table: Table, truth: Array, classes: tuple[str, ...], threads: int) -> tuple[Metrics, Answers]:
        return self.score_samples(Samples(self.inputs(table), truth, len(classes)), classes, threads)

    def unsupported(self, inputs: Floats) -> Flags:
        """The rows that the model would not answer."""
        return np.zeros(len(inputs), bool)

    def exportable(self) -> "list[TableModel]":
        return [self]

    def check(self) -> None:
        super().check()
        self.predictor.check(len(self.schema.names), len(self.schema.classes))


@dataclass(frozen=True)
class Estimates:
    values: Floats
    low: Floats
    high: Floats
    unsupported: list[str | None]  # for each row, why the training rows do not support it


@dataclass(frozen=True, kw_only=True)
class Regressor(TableModel):
    """Answers with a number and an interval, but only where its training rows support one."""

    kind = "regressor"

    interval: Interval
    neighbourhood: Neighbourhood

    def estimate(self, inputs: Floats, threads: int = 1) -> Estimates:
        """An answer for every row, supported or not; NaN only where an input is missing."""
        assert self.predictor.target_transform
        complete = ~np.isnan(inputs).any(axis=1)
        values = np.full(len(inputs), np.nan)
        values[complete] = self.predictor.predict(inputs[complete], threads)
        half = self.interval.half_width(values, inputs)
        low = np.maximum(values - half, 0) if self.predictor.target_transform.non_negative else values - half
        return Estimates(
            values, low, values + half, unsupported_reasons(inputs, self.schema.names, self.ranges, self.neighbourhood)
        )

    def answer(self, table: Table, *, extrapolate: bool, threads: int) -> Columns:
        inputs = self.schema.matrix(table)
        if extrapolate:
            check_inputs(self.predictor.parameters["model"], table, self.schema, inputs)
        found = self.estimate(inputs, threads)
        reasons = pl.Series(found.unsupported, dtype=pl.String)
        withheld = reasons.is_not_null().to_numpy() & (not extrapolate)
        numbers = {"prediction": found.values, "prediction_low": found.low, "prediction_high": found.high}
        return {
            name: pl.Series(np.where(withheld, np.nan, values), nan_to_null=True) for name, values in numbers.items()
        } | {"unsupported": reasons}

    def score_samples(self, samples: Samples, classes: tuple[str, ...], threads: int = 1) -> tuple[Metrics, Answers]:
        found = self.estimate(samples.inputs, threads)
        return replace(
            regression_metrics(samples.targets, found.values),
            interval_coverage=float(np.mean((found.low <= samples.targets) & (samples.targets <= found.high))),
            unsupported=sum(reason is not None for reason in found.unsupported),
        ), Answers(samples.targets, found.values)

    def unsupported(self, inputs: Floats) -> Flags:
        return self.neighbourhood.outside(inputs) | self.ranges.unfamiliar(inputs)

    def check(self) -> None:
        super().check()
        require(not self.schema.classes)
        self.estimate(np.ones((1, len(self.schema.names))))


@dataclass(frozen=True, kw_only=True)
class Classifier(TableModel):
    """Answers every row with its likeliest class, and marks the rows that lie outside what it saw."""

    kind = "classifier"

    def answer(self, table: Table, *, extrapolate: bool, threads: int) -> Columns:
        inputs = self.inputs(table)
        probabilities = self.predictor.predict(inputs, threads)
        labels, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        return class_columns(self.schema.classes, labels, confidence, self.ranges.unfamiliar(inputs))

    def score_samples(self, samples: Samples, classes: tuple[str, ...], threads: int = 1) -> tuple[Metrics, Answers]:
        probabilities = self.predictor.predict(samples.inputs, threads)
        metrics = classification_metrics(samples.targets, probabilities.argmax(axis=1), probabilities, classes)
        return metrics, Answers(samples.targets, probabilities)

    def check(self) -> None:
        super().check()
        require(self.schema.classes)


def class_columns(classes: tuple[str, ...], labels: Ints, confidence: Floats, unfamiliar: Flags) -> Columns:
    """The answer of any model that names classes."""
    return {
        "prediction": pl.Series(classes).gather(labels),
        "probability": pl.Series(confidence.round(6), nan_to_null=True),
        "unfamiliar": pl.Series(unfamiliar),
    }
