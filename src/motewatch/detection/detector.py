"""Judging reports with a trained detector."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.tables import Table
from motewatch.detection.leach.features import FEATURES, ROW_FEATURES, row_features
from motewatch.detection.leach.rounds import Context, file_context
from motewatch.detection.leach.telemetry import IS_CH, MEASUREMENTS, ROUND, read_reports
from motewatch.learning.metrics import ClassificationMetrics, classification_metrics
from motewatch.learning.model import Classifier, Columns, Model, TableModel, class_columns
from motewatch.learning.plain import require
from motewatch.learning.predictor import Predictor
from motewatch.learning.schema import Schema
from motewatch.learning.scoring import Answers, Metrics

# A detector's models: for rebuilt rounds, for reports that stand alone, and for export.
CONTEXT, ROW, PORTABLE = "context", "row", "portable"

_SIZE_BANDS = (1, 10, 20, 40, 60, 100, 1000)


@dataclass(frozen=True)
class Verdicts:
    labels: Ints
    probabilities: Floats
    in_context: Flags  # otherwise the row-only model judged it
    unfamiliar: Flags

    @property
    def confidence(self) -> Floats:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    def take(self, rows: Array) -> "Verdicts":
        return Verdicts(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Rates:
    rows: int
    error: float  # a wrong class, among all rows
    attacks_flagged: float
    false_alarms: float  # among honest cluster heads


@dataclass(frozen=True)
class DetectionMetrics(ClassificationMetrics):
    attacks_flagged: float
    honest_heads: int
    false_alarms: float
    flag_every_head: Rates  # a baseline; it names no class, so its error is attack against honest
    by_round_size: dict[str, Rates]
    judged_alone: int


@dataclass(frozen=True, kw_only=True)
class Detector(Model):
    """Judges each report, in the context of its round where that can be rebuilt."""

    kind = "detector"

    predictors: dict[str, Predictor]
    honest: int  # the class that is no attack
    thresholds: dict[str, float]  # by predictor; without one, the likeliest class is named
    portable_scores: tuple[dict[str, float], ...] = ()  # for the first so many `trees` of the portable model

    def inputs(self, table: Table) -> Array:
        return measured(self.schema, read_reports(table, self.schema.names).values)

    def answer(self, table: Table, *, extrapolate: bool, threads: int) -> Columns:
        verdicts, _ = judge_file(self, read_reports(table, self.schema.names).values, threads)
        columns = class_columns(self.schema.classes, verdicts.labels, verdicts.confidence, verdicts.unfamiliar)
        return columns | {"judged_by": pl.Series([ROW, CONTEXT]).gather(verdicts.in_context.astype(int))}

    def score(self, table: Table, truth: Array, classes: tuple[str, ...], threads: int) -> tuple[Metrics, Answers]:
        reports = read_reports(table, self.schema.names).values
        verdicts, context = judge_file(self, reports, threads)
        metrics = detection_metrics(truth, classes, self.honest, verdicts, reports, round_sizes(reports, context))
        return metrics, Answers(truth, verdicts.probabilities)

    def exportable(self) -> list[TableModel]:
        shared = {field.name: getattr(self, field.name) for field in fields(Model) if field.name != "metrics"}
        return [
            Classifier(
                **shared,
                predictor=self.predictors[PORTABLE].first_trees(int(score["trees"])),
                metrics={name: value for name, value in score.items() if name != "trees"},
            )
            for score in self.portable_scores
        ]

    def check(self) -> None:
        super().check()
        classes = len(self.schema.classes)
        require(0 <= self.honest < classes and set(self.schema.names) <= set(MEASUREMENTS))
        require({ROW, PORTABLE} <= set(self.predictors) and self.portable_scores)
        widths = {CONTEXT: len(FEATURES), ROW: len(ROW_FEATURES), PORTABLE: len(self.schema.names)}
        for name, predictor in self.predictors.items():
            predictor.check(widths[name], classes)
        require(all(0 <= share <= 1 for share in self.thresholds.values()))
        require(all(0 <= score["macro_f1"] <= 1 for score in self.portable_scores))
        for extreme in (min, max):
            self.predictors[PORTABLE].first_trees(extreme(int(score["trees"]) for score in self.portable_scores))

    @classmethod
    def from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, **fields["details"]}


def decide(probabilities: Floats, honest: int, threshold: float | None) -> Ints:
    """The likeliest class; or, given a threshold, the likeliest attack wherever any attack is likelier than that."""
    if threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    attacks = np.where(np.arange(probabilities.shape[1]) == honest, -1, probabilities)
    return np.where(1 - probabilities[:, honest] > threshold, attacks.argmax(axis=1), honest)


def judge(model: Detector, reports: Floats, features: Array, rebuilt: Flags, threads: int) -> Verdicts:
    """`features` has a row for each report that is `rebuilt`."""
    if CONTEXT not in model.predictors:
        features, rebuilt = features[:0], np.zeros(len(reports), bool)
    probabilities = np.empty((len(reports), len(model.schema.classes)))
    labels = np.empty(len(reports), np.int64)
    for name, rows, inputs in ((CONTEXT, rebuilt, features), (ROW, ~rebuilt, row_features(reports[~rebuilt]))):
        if len(inputs):
            probabilities[rows] = outputs = model.predictors[name].predict(inputs, threads)
            labels[rows] = decide(outputs, model.honest, model.thresholds.get(name))
    return Verdicts(labels, probabilities, rebuilt, model.ranges.unfamiliar(measured(model.schema, reports)))


def judge_file(model: Detector, reports: Floats, threads: int) -> tuple[Verdicts, Context]:
    context = file_context(reports)
    return judge(model, reports, context.features[context.rebuilt], context.rebuilt, threads), context


def measured(schema: Schema, reports: Floats) -> Floats:
    """Just the measurements that a model was trained with."""
    return reports[:, [MEASUREMENTS.index(name) for name in schema.names]]


def round_sizes(reports: Floats, context: Context) -> Ints:
    """The number of reports in each report's round; 0 for one that stands alone."""
    rounds = np.unique(reports[:, ROUND], return_inverse=True)[1]
    _, group, sizes = np.unique(context.run * len(reports) + rounds, return_inverse=True, return_counts=True)
    return np.where(context.rebuilt, sizes[group], 0)


def detection_metrics(
    truth: Ints, classes: tuple[str, ...], honest: int, verdicts: Verdicts, reports: Floats, sizes: Ints
) -> DetectionMetrics:
    is_attack, is_head, flagged = truth != honest, reports[:, IS_CH] > 0, verdicts.labels != honest

    def share(flags: Flags) -> float:
        return float(flags.mean()) if len(flags) else float("nan")

    def rates(rows: Flags, wrong: Flags, alarms: Flags) -> Rates:
        honest_heads = rows & is_head & ~is_attack
        return Rates(int(rows.sum()), share(wrong[rows]), share(alarms[rows & is_attack]), share(alarms[honest_heads]))

    everything, wrong = np.ones(len(truth), bool), verdicts.labels != truth
    limits = zip(_SIZE_BANDS, (*_SIZE_BANDS[1:], np.inf), strict=True)
    bands = {
        f"{low}-{high - 1}" if high < np.inf else f"{low}+": (sizes >= low) & (sizes < high) for low, high in limits
    }
    overall = rates(everything, wrong, flagged)
    return DetectionMetrics(
        **vars(classification_metrics(truth, verdicts.labels, verdicts.probabilities, classes)),
        attacks_flagged=overall.attacks_flagged,
        honest_heads=int((is_head & ~is_attack).sum()),
        false_alarms=overall.false_alarms,
        flag_every_head=rates(everything, is_head != is_attack, is_head),
        by_round_size={name: rates(rows, wrong, flagged) for name, rows in bands.items() if rows.any()},
        judged_alone=int((~verdicts.in_context).sum()),
    )
