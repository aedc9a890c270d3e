"""Tune, test and refit a detector."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.progress import Progress
from motewatch.core.results import to_json
from motewatch.core.seeds import generator, task_seed
from motewatch.detection.dataset import SPLITS, Labelled
from motewatch.detection.detector import (
    CONTEXT,
    PORTABLE,
    ROW,
    DetectionMetrics,
    Detector,
    decide,
    detection_metrics,
    judge,
    measured,
    round_sizes,
)
from motewatch.detection.leach.features import row_features
from motewatch.detection.leach.telemetry import IS_CH
from motewatch.learning.fingerprint import DataFingerprint
from motewatch.learning.metrics import macro_f1
from motewatch.learning.predictor import Predictor, fit
from motewatch.learning.samples import Samples, Split
from motewatch.learning.schema import Schema
from motewatch.learning.scoring import Answers
from motewatch.learning.selection import FIT, FOLDS, SAMPLING, TEST_SPLIT, SearchSettings, library_versions, tune
from motewatch.learning.training import TestedModel, size_notes
from motewatch.learning.uncertainty import Ranges
from motewatch.tuning.search import Engine, Search
from motewatch.tuning.space import Choice, Dimension, Integer, Parameters, Real

_BUDGET = 24  # four lyrebirds, and five generations after the first
_TUNING_ROWS = 12_000
_VALIDATION_SHARE = 0.3

# Narrower than the catalogue's: five classes and tens of thousands of rows make each tree costly.
_CATBOOST_SPACE: dict[str, Dimension] = {
    "iterations": Integer(160, 340, log=True),
    "depth": Integer(5, 6),
    "learning_rate": Real(0.15, 0.5, log=True),
    "l2_leaf_reg": Real(0.3, 5, log=True),
    "random_strength": Choice([0]),
    "bootstrap_type": Choice(["No"]),
    "score_function": Choice(["L2"]),
    "rsm": Choice([0.35]),
    "border_count": Choice([63]),
}
# Without context there are few features and the classes overlap, so each tree looks harder.
_ROW_ONLY = {"rsm": 1, "border_count": 254}
_MORE_TREES = 1.6  # for a final fit on several times the rows that the search saw
# Large steps, so that the first trees alone make a good model for a small device.
_PORTABLE = {
    "model": "catboost",
    "iterations": 160,
    "depth": 5,
    "learning_rate": 0.5,
    "l2_leaf_reg": 1,
    "random_strength": 0,
    "bootstrap_type": "No",
}
_PORTABLE_SIZES = (*range(1, 10), *range(10, 120, 5), *range(120, 161, 20))


@dataclass(frozen=True)
class Trainer:
    data: Labelled
    schema: Schema
    recipe: SearchSettings
    engine: Engine
    max_false_alarms: float | None = None

    def train(self, test_share: float, way: str | None) -> TestedModel:
        (learn, test), way = self.test_split(test_share, way)
        search, thresholds = self.tune(learn, way)
        everything = np.arange(len(self.data.labels))
        # All fits are started together, the longest first, so that no core waits.
        refits = self._start(everything, search.parameters)
        trial = self.fit(learn, search, thresholds, portable=True)
        metrics, answers = self.score(trial, test)
        # The portable model is not refitted, so that the scores which `export` prints are its own.
        portable = trial.predictors[PORTABLE]
        final = self._model(everything, self._finish(refits), thresholds)
        model = replace(
            final,
            predictors=final.predictors | {PORTABLE: portable},
            metrics=to_json(metrics),
            portable_scores=self.portable_scores(trial, test),
        )
        notes = size_notes(self.recipe, search, "classification", len(learn), min(len(learn), _TUNING_ROWS))
        if not self.data.has_order:
            notes += ("The rounds cannot be rebuilt from this table, so the detector judges each row alone.",)
        return TestedModel(model, metrics, answers, search, SPLITS[way], notes)

    def test_split(self, share: float, way: str | None) -> tuple[Split, str]:
        return self.data.split(np.arange(len(self.data.labels)), share, generator(self.recipe.seed, TEST_SPLIT), way)

    def tune(self, rows: Ints, way: str) -> tuple[Search, dict[str, float]]:
        """The parameters and thresholds, for which no label outside `rows` is read."""
        random = generator(self.recipe.seed, FOLDS)
        inner, _ = self.data.split(rows, _VALIDATION_SHARE, random, "random" if way == "random" else None)
        search, most = self._search(inner), self.max_false_alarms
        return search, {} if most is None else self._thresholds(inner, search.parameters, most)

    def fit(self, rows: Ints, search: Search, thresholds: dict[str, float], *, portable: bool = False) -> Detector:
        return self._model(rows, self._finish(self._start(rows, search.parameters, portable=portable)), thresholds)

    def _model(self, rows: Ints, predictors: dict[str, Predictor], thresholds: dict[str, float]) -> Detector:
        values = measured(self.schema, self.data.reports[rows])
        return Detector(
            schema=self.schema,
            predictors=predictors,
            ranges=Ranges.learn(values),
            data=DataFingerprint.of(values),
            seed=self.recipe.seed,
            versions=library_versions(),
            honest=self.data.honest,
            thresholds=thresholds,
        )

    def score(self, model: Detector, rows: Ints) -> tuple[DetectionMetrics, Answers]:
        data = self.data
        truth, reports, rebuilt = data.labels[rows], data.reports[rows], data.context.rebuilt[rows]
        verdicts = judge(model, reports, data.context.features[rows[rebuilt]], rebuilt, 1)
        sizes = round_sizes(data.reports, data.context)[rows]
        metrics = detection_metrics(truth, data.classes, data.honest, verdicts, reports, sizes)
        return metrics, Answers(truth, verdicts.probabilities)

    def _search(self, inner: Split) -> Search:
        random = generator(self.recipe.seed, SAMPLING)
        learn, held = (self.data.samples(rows, self.data.has_order, random) for rows in inner)
        learn = learn.at_most(_TUNING_ROWS, random)
        both = Samples.joined(learn, held)
        recipe = self.recipe
        if recipe.model == "catboost" and recipe.space is None:
            recipe = replace(recipe, space=_CATBOOST_SPACE)
        return tune(both, [(np.arange(len(learn)), np.arange(len(learn), len(both)))], recipe, self.engine, _BUDGET)

    def _start(self, rows: Ints, parameters: Parameters, *, portable: bool = False) -> dict[str, Future[Predictor]]:
        random, seed = generator(self.recipe.seed, SAMPLING), task_seed(self.recipe.seed, FIT)
        is_default, jobs = self.recipe.model == "catboost" and self.recipe.space is None, {}
        if self.data.has_order:
            samples = self.data.samples(rows, True, random)
            is_large = is_default and len(samples) > 2 * _TUNING_ROWS
            more = {"iterations": round(_MORE_TREES * parameters["iterations"])} if is_large else {}
            jobs[CONTEXT] = samples, parameters | more
        alone = self.data.samples(rows, False, random)
        jobs[ROW] = alone, parameters | (_ROW_ONLY if is_default else {})
        if portable:
            jobs[PORTABLE] = replace(alone, inputs=measured(self.schema, alone.inputs)), _PORTABLE
        return {name: self.engine.executor.submit(fit, *job, seed) for name, job in jobs.items()}

    def _finish(self, futures: dict[str, Future[Predictor]]) -> dict[str, Predictor]:
        predictors: dict[str, Predictor] = {}
        for name, future in futures.items():
            self.engine.progress(Progress("Fitting", len(predictors), len(futures)))
            predictors[name] = future.result()
        return predictors

    def _thresholds(self, inner: Split, parameters: Parameters, most: float) -> dict[str, float]:
        """For each model, the lowest threshold that flags no more than `most` of the validation's honest heads."""
        data, (learn, held) = self.data, inner
        heads = held[(data.labels[held] == data.honest) & (data.reports[held, IS_CH] > 0)]
        inputs = {
            CONTEXT: data.context.features[heads[data.context.rebuilt[heads]]],
            ROW: row_features(data.reports[heads]),
        }
        thresholds = {}
        for name, predictor in self._finish(self._start(learn, parameters)).items():
            suspicion = 1 - predictor.predict(inputs[name])[:, data.honest]
            if not len(suspicion):
                raise MotewatchError(
                    "--max-false-alarms needs honest cluster heads among the validation rows; there are none."
                )
            thresholds[name] = float(np.quantile(suspicion, 1 - most, method="higher"))
        return thresholds

    def portable_scores(self, model: Detector, test: Ints) -> tuple[dict[str, float], ...]:
        """How the first so many trees do on the test rows. `export` reports these, and picks by size alone."""
        inputs, truth = measured(self.schema, self.data.reports[test]).astype(np.float32), self.data.labels[test]
        portable, scores = model.predictors[PORTABLE], []
        stages = portable.learner.native.staged_predict(inputs, "Probability", thread_count=1)
        for trees, probabilities in enumerate(stages, 1):
            if trees in _PORTABLE_SIZES:
                labels = np.array(portable.known_classes)[decide(probabilities, self.data.honest, None)]
                score = macro_f1(truth, labels, len(self.data.classes))
                scores.append({"trees": trees, "accuracy": float(np.mean(labels == truth)), "macro_f1": score})
        return tuple(scores)
