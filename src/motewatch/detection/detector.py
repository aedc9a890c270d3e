"""A trained detector, and how it judges reports."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.tables import Table
from motewatch.detection.metrics import DetectionMetrics, rates, size_bands
from motewatch.detection.profile import Profile
from motewatch.detection.profiles import PROFILES
from motewatch.detection.rounds import file_context
from motewatch.learning.metrics import classification_metrics
from motewatch.learning.model import Classifier, Columns, Model, TableModel, class_columns
from motewatch.learning.plain import require
from motewatch.learning.predictor import Predictor
from motewatch.learning.scoring import Answers, Metrics

# A detector's judges: of reports in rebuilt rounds, and of those that stand alone.
CONTEXT, ROW = "context", "row"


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
class Judge:
    """A classifier of reports, and the rule that turns its probabilities into a verdict."""

    predictor: Predictor
    features: tuple[str, ...]  # the names of its inputs, in order
    threshold: float | None = None

    def select(self, features: Array, names: tuple[str, ...]) -> Array:
        """Its inputs, from features with these names. So a profile may gain features without spoiling stored models."""
        return features if names == self.features else features[:, list(map(names.index, self.features))]

    def decide(self, probabilities: Floats, honest: int) -> Ints:
        """The likeliest class; or, given a threshold, the likeliest attack wherever any is likelier than that."""
        if self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        attacks = np.where(np.arange(probabilities.shape[1]) == honest, -1, probabilities)
        return np.where(1 - probabilities[:, honest] > self.threshold, attacks.argmax(axis=1), honest)


@dataclass(frozen=True)
class PortableScore:
    """How the first so many trees of a portable model did on held-out reports."""

    trees: int
    accuracy: float
    macro_f1: float


@dataclass(frozen=True)
class Portable:
    """A small model of the raw measurements, for `export`."""

    predictor: Predictor
    scores: tuple[PortableScore, ...]


@dataclass(frozen=True, kw_only=True)
class Detector(Model):
    """Judges each report, in the context of its round where that can be rebuilt. Its inputs are the measurements."""

    kind = "detector"

    profile_name: str
    honest: int  # the class that is no attack
    judges: dict[str, Judge]  # ROW, and CONTEXT too if the training table's rounds could be rebuilt
    portable: Portable | None = None

    @cached_property
    def profile(self) -> Profile:
        return PROFILES[self.profile_name](self.schema.names)

    def inputs_of_judges(self, reports: Floats, features: Array, rebuilt: Flags) -> Iterator[tuple[str, Ints, Array]]:
        """Each judge that has work, its reports, and its inputs. `features` has a row for each that is `rebuilt`."""
        computed, in_context = self.profile.features, rebuilt & (CONTEXT in self.judges)
        if in_context.any():
            yield CONTEXT, np.flatnonzero(in_context), self.judges[CONTEXT].select(features, computed.names)
        if len(alone := np.flatnonzero(~in_context)):
            yield ROW, alone, self.judges[ROW].select(computed.of_rows(reports[alone]), computed.row_names)

    def judge(self, reports: Floats, features: Array, rebuilt: Flags, threads: int) -> Verdicts:
        probabilities = np.empty((len(reports), len(self.schema.classes)))
        labels = np.empty(len(reports), np.int64)
        for name, rows, inputs in self.inputs_of_judges(reports, features, rebuilt):
            probabilities[rows] = outputs = self.judges[name].predictor.predict(inputs, threads)
            labels[rows] = self.judges[name].decide(outputs, self.honest)
        unfamiliar = self.ranges.unfamiliar(self.profile.measured(reports))
        return Verdicts(labels, probabilities, rebuilt & (CONTEXT in self.judges), unfamiliar)

    def score_verdicts(
        self, reports: Floats, verdicts: Verdicts, sizes: Ints, truth: Ints, classes: tuple[str, ...]
    ) -> tuple[DetectionMetrics, Answers]:
        """`sizes` are those of the reports' rounds."""
        is_attack, is_suspect = truth != self.honest, self.profile.suspects(reports)
        outcomes = np.array([verdicts.labels != truth, verdicts.labels != self.honest, is_attack, is_suspect])
        overall = rates(*outcomes)
        return DetectionMetrics(
            **vars(classification_metrics(truth, verdicts.labels, verdicts.probabilities, classes)),
            attacks_flagged=overall.attacks_flagged,
            suspect=self.profile.roles[1],
            honest_suspects=int((is_suspect & ~is_attack).sum()),
            false_alarms=overall.false_alarms,
            baseline=rates(is_suspect != is_attack, is_suspect, is_attack, is_suspect),
            by_round_size={name: rates(*outcomes[:, rows]) for name, rows in size_bands(sizes).items()},
            judged_alone=int((~verdicts.in_context).sum()),
        ), Answers(truth, verdicts.probabilities)

    def main_judge(self, table: Table) -> tuple[Judge, Ints, Array]:
        """The one that judges most of this table, those rows, and its inputs."""
        name, rows, inputs = max(self.inputs_of_judges(*self._rebuild(table)[0]), key=lambda work: len(work[1]))
        return self.judges[name], rows, inputs

    def inputs(self, table: Table) -> Array:
        return self.profile.measured(self.profile.read(table).values)

    def answer(self, table: Table, *, extrapolate: bool, threads: int) -> Columns:
        verdicts = self.judge(*self._rebuild(table)[0], threads)
        columns = class_columns(self.schema.classes, verdicts.labels, verdicts.confidence, verdicts.unfamiliar)
        return columns | {"judged_by": pl.Series([ROW, CONTEXT]).gather(verdicts.in_context.astype(int))}

    def score(self, table: Table, truth: Array, classes: tuple[str, ...], threads: int) -> tuple[Metrics, Answers]:
        (reports, features, rebuilt), sizes = self._rebuild(table)
        verdicts = self.judge(reports, features, rebuilt, threads)
        return self.score_verdicts(reports, verdicts, sizes, truth, classes)

    def exportable(self) -> list[TableModel]:
        if self.portable is None:
            return super().exportable()
        shared = {field.name: getattr(self, field.name) for field in fields(Model) if field.name != "metrics"}
        return [
            Classifier(
                **shared,
                predictor=self.portable.predictor.first_trees(score.trees),
                metrics={"accuracy": score.accuracy, "macro_f1": score.macro_f1},
            )
            for score in self.portable.scores
        ]

    def check(self) -> None:
        super().check()
        classes, computed = len(self.schema.classes), self.profile.features
        require(0 <= self.honest < classes and ROW in self.judges)
        require(set(self.schema.names) <= {names[0] for names in self.profile.columns})
        for name, judge in self.judges.items():
            if unknown := set(judge.features) - set({CONTEXT: computed.names, ROW: computed.row_names}[name]):
                raise ValueError(f"it needs the feature {min(unknown)!r}, which this version does not compute")
            require(judge.threshold is None or 0 <= judge.threshold <= 1)
            judge.predictor.check(len(judge.features), classes)
        if self.portable is not None:
            self.portable.predictor.check(len(self.schema.names), classes)
            require(all(0 <= score.macro_f1 <= 1 for score in self.portable.scores))
            for extreme in (min, max):
                self.portable.predictor.first_trees(extreme(score.trees for score in self.portable.scores))

    @classmethod
    def from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1 knew one profile, and stored no names: its inputs were the first of that profile's features."""
        predictors, details, features = fields["predictors"], fields["details"], PROFILES["leach"](()).features
        judges = {
            name: {"predictor": predictors[name], "features": names, "threshold": details["thresholds"].get(name)}
            for name, names in ((CONTEXT, features.names[:60]), (ROW, features.row_names[:21]))
            if name in predictors
        }
        portable = {"predictor": predictors["portable"], "scores": details["portable_scores"]}
        return fields | {"profile_name": "leach", "honest": details["honest"], "judges": judges, "portable": portable}

    def _rebuild(self, table: Table) -> tuple[tuple[Floats, Array, Flags], Ints]:
        """What `judge` takes, and the size of each report's round."""
        reports = self.profile.read(table).values
        context = file_context(self.profile, reports)
        return (reports, context.features[context.rebuilt], context.rebuilt), context.sizes
