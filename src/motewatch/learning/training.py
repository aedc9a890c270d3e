"""Tune, test, then refit on all rows: for a plain table of numbers or classes."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.progress import Progress
from motewatch.core.results import to_json
from motewatch.core.seeds import generator, task_seed
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.fingerprint import DataFingerprint
from motewatch.learning.model import Classifier, Model, Regressor, TableModel
from motewatch.learning.predictor import Predictor, fit
from motewatch.learning.samples import Samples, Split, hold_out, random_folds
from motewatch.learning.schema import Schema
from motewatch.learning.scoring import Answers, Metrics
from motewatch.learning.selection import (
    AUTO,
    CALIBRATION,
    FIT,
    FOLDS,
    SAMPLING,
    TEST_SPLIT,
    CrossValidation,
    SearchSettings,
    families_tried,
    library_versions,
    tune,
)
from motewatch.learning.uncertainty import Interval, Neighbourhood, Ranges
from motewatch.tuning.search import Engine, Search
from motewatch.tuning.space import Parameters

MOST_TUNING_ROWS = 50_000
_LARGE = 5_000  # from here on one fold is a fair enough test, and fewer candidates fit in the time


@dataclass(frozen=True)
class TestedModel:
    model: Model
    metrics: Metrics
    answers: Answers
    search: Search
    held_out: str  # which rows the metrics come from
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TimedFit:
    predictor: Predictor
    outputs: Floats  # for the test rows
    fit_seconds: float
    predict_seconds: float


def timed_fit(learn: Samples, test: Samples, parameters: Parameters, seed: int, threads: int = 1) -> TimedFit:
    if len(learn) <= _LARGE:
        fit(learn, parameters, 0)  # or a library's import would take longer than the fit that is timed
    started = time.perf_counter()
    predictor = fit(learn, parameters, task_seed(seed, FIT), threads)
    fitted = time.perf_counter()
    outputs = predictor.predict(test.inputs, threads)
    return TimedFit(predictor, outputs, fitted - started, time.perf_counter() - fitted)


def test_split(samples: Samples, share: float, seed: int) -> Split:
    return hold_out(samples.strata, share, generator(seed, TEST_SPLIT))


def tune_on_folds(samples: Samples, settings: SearchSettings, engine: Engine) -> Search:
    samples = samples.at_most(MOST_TUNING_ROWS, generator(settings.seed, SAMPLING))
    folds = random_folds(samples, settings.folds, generator(settings.seed, FOLDS))
    is_large = len(samples) > _LARGE
    budget = 30 if is_large else 60 if settings.model == AUTO else 80
    return tune(samples, folds[:1] if is_large else folds, settings, engine, budget)


def train(
    samples: Samples, schema: Schema, settings: SearchSettings, test_share: float, coverage: float, engine: Engine
) -> TestedModel:
    learn, test = map(samples.take, test_split(samples, test_share, settings.seed))
    search = tune_on_folds(learn, settings, engine)
    engine.progress(Progress("Testing and refitting", 0, 2))
    trial = _build(learn, schema, search, settings, coverage, engine)
    metrics, answers = trial.score_samples(test, schema.classes)
    engine.progress(Progress("Testing and refitting", 1, 2))
    model = replace(_build(samples, schema, search, settings, coverage, engine), metrics=to_json(metrics))
    return TestedModel(
        model,
        metrics,
        answers,
        search,
        "random rows",
        size_notes(settings, search, samples.task, len(samples), len(learn)),
    )


def size_notes(settings: SearchSettings, search: Search, task: str, rows: int, tuning_rows: int) -> tuple[str, ...]:
    """What was capped or left out because the table is large."""
    notes = []
    chosen = search.parameters["model"]
    if rows > (cap := FAMILIES[chosen].max_rows or rows):
        notes.append(f"{chosen} scales badly, so it learns from a random {cap:,} of the rows.")
    if left_out := families_tried(settings.model, task, min(tuning_rows, MOST_TUNING_ROWS))[1]:
        notes.append(f"Left out, as too slow for this many rows: {', '.join(left_out)}.")
    if tuning_rows > MOST_TUNING_ROWS:
        notes.append(f"The search used a random {MOST_TUNING_ROWS:,} of the training rows.")
    return tuple(notes)


def _build(
    samples: Samples, schema: Schema, search: Search, settings: SearchSettings, coverage: float, engine: Engine
) -> TableModel:
    seed = task_seed(settings.seed, FIT)
    fitting = engine.executor.submit(fit, samples, search.parameters, seed)
    fields: dict[str, Any] = {
        "schema": schema,
        "ranges": Ranges.learn(samples.inputs),
        "data": DataFingerprint.of(samples.inputs),
        "seed": settings.seed,
        "versions": library_versions(),
    }
    if samples.classes:
        return Classifier(**fields, predictor=fitting.result())
    # Fresh folds: those of the search flatter its winner.
    folds = random_folds(samples, settings.folds, generator(settings.seed, CALIBRATION))
    folds = folds[:1] if len(samples) > _LARGE else folds
    validation = CrossValidation(samples, folds, seed, None)
    outputs = engine.executor.map(partial(validation.predict, search.parameters), range(len(folds)))
    observed = np.concatenate([samples.targets[held] for _, held in folds])
    interval = Interval.calibrate(observed, np.concatenate(list(outputs)), coverage)
    neighbourhood = Neighbourhood.learn(samples.inputs, generator(settings.seed, SAMPLING))
    return Regressor(**fields, predictor=fitting.result(), interval=interval, neighbourhood=neighbourhood)
