"""Tune, test, then refit on all rows: for a plain table of numbers or classes."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError
from motewatch.core.progress import Progress
from motewatch.core.results import to_json
from motewatch.core.seeds import generator, task_seed
from motewatch.learning.calibration import calibrate, check_coverage, measure_gaps, widen_for_bends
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
    SearchSettings,
    families_tried,
    library_versions,
    predict_held,
    tune,
)
from motewatch.learning.uncertainty import Neighbourhood, Ranges
from motewatch.tuning.search import Engine, Search
from motewatch.tuning.space import Parameters

MOST_TUNING_ROWS = 50_000
_LARGE = 5_000  # from here on one fold is a fair enough test, and fewer candidates fit in the time


@dataclass(frozen=True)
class TestedModel:
    model: Model
    metrics: Metrics
    answers: Answers
    search: Search | None  # None if there was nothing to tune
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
    learn, test = hold_out(samples.strata, share, generator(seed, TEST_SPLIT), samples.groups)
    if not len(test) or len(np.unique(samples.groups[learn])) < 3:
        raise MotewatchError(
            f"The table has only {samples.groups.max() + 1} distinct rows of inputs. Equal rows stay on one side of "
            "each split, so that is too few to tune on some and test on others."
        )
    return learn, test


def tune_on_folds(samples: Samples, settings: SearchSettings, engine: Engine) -> Search:
    samples = samples.at_most(MOST_TUNING_ROWS, generator(settings.seed, SAMPLING))
    folds = random_folds(samples, settings.folds, generator(settings.seed, FOLDS))
    if len(folds) < 2:
        raise MotewatchError(f"Nearly all rows have the same inputs, so a sample of {len(samples):,} has no others.")
    is_large = len(samples) > _LARGE
    budget = 30 if is_large else 60 if settings.model == AUTO else 80
    # One fold is enough only if it holds many distinct rows.
    return tune(samples, folds[:1] if samples.groups.max() >= _LARGE else folds, settings, engine, budget)


def train(
    samples: Samples, schema: Schema, settings: SearchSettings, test_share: float, coverage: float, engine: Engine
) -> TestedModel:
    learn, test = map(samples.take, test_split(samples, test_share, settings.seed))
    if not samples.classes:
        check_coverage(coverage, learn)
    search = tune_on_folds(learn, settings, engine)
    engine.progress(Progress("Testing and refitting", 0, 2))
    # The test rows lie on the same levels as the others, so the trial has no use for the gaps between them.
    trial = _build(learn, schema, search, settings, coverage, engine, ())
    metrics, answers = trial.score_samples(test, schema.classes)
    engine.progress(Progress("Testing and refitting", 1, 2))
    model = _build(samples, schema, search, settings, coverage, engine, schema.numeric_columns)
    notes = size_notes(settings, search, samples.task, len(samples), len(learn))
    if isinstance(model, Regressor):
        notes += _gap_notes(model)
    return TestedModel(replace(model, metrics=to_json(metrics)), metrics, answers, search, "random rows", notes)


def _gap_notes(model: Regressor) -> tuple[str, ...]:
    names = ", ".join(repr(model.schema.names[each.column]) for each in model.interval.gaps if each.rates.any())
    note = f"These scores are for rows on the table's levels of {names}. Between levels, intervals are wider."
    return (note,) if names else ()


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
    samples: Samples,
    schema: Schema,
    search: Search,
    settings: SearchSettings,
    coverage: float,
    engine: Engine,
    gap_columns: Sequence[int],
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

    def predict(rows: Samples, splits: Sequence[Split]) -> Iterable[Floats]:
        return engine.executor.map(partial(predict_held, rows, search.parameters, seed), splits)

    random = generator(settings.seed, CALIBRATION)  # fresh folds: those of the search flatter its winner
    interval = calibrate(samples, coverage, settings.folds, predict, random)
    gaps = [
        widen_for_bends(each, samples, interval, fitting.result().predict)
        for each in measure_gaps(samples, gap_columns, interval, predict, random)
    ]
    interval = replace(interval, gaps=tuple(gaps))
    neighbourhood = Neighbourhood.learn(samples.inputs, generator(settings.seed, SAMPLING))
    return Regressor(**fields, predictor=fitting.result(), interval=interval, neighbourhood=neighbourhood)
