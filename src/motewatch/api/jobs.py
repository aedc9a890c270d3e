"""A table to learn from, as one of the two kinds of job; and the engine that runs its searches."""

import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from motewatch.core.cache import open_cache
from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.core.progress import OnProgress
from motewatch.core.tables import Table
from motewatch.core.workers import one_thread, workers
from motewatch.coverage.published import NOTICE, resemble_published_labels
from motewatch.detection.leach import telemetry
from motewatch.learning import training
from motewatch.learning.catalogue import CLASSIFICATION
from motewatch.learning.comparison import Outcome
from motewatch.learning.samples import Samples
from motewatch.learning.schema import (
    Schema,
    find_column,
    find_inputs,
    find_target,
    find_task,
    is_barrier_count,
    read_target,
)
from motewatch.learning.scoring import check_inputs, headline_score
from motewatch.learning.selection import AUTO, Recipe
from motewatch.learning.training import Trained
from motewatch.tuning.search import Engine

# Larger tables go to threads, which share them; smaller ones to processes, which do not share the interpreter.
_MOST_CELLS_FOR_PROCESSES = 500_000


@dataclass(frozen=True)
class Options:
    test_share: float
    coverage: float = 0.9
    split: str | None = None
    max_false_alarms: float | None = None


class Job(Protocol):
    schema: Schema
    ignored: Sequence[str]
    task: str
    default_model: str
    default_test_share: float
    cells: int

    def train(self, recipe: Recipe, options: Options, engine: Engine) -> Trained: ...

    def trial(self, recipe: Recipe, options: Options, engine: Engine) -> Outcome:
        """Tune and test on one split, with no refit."""


def read_job(table: Table, target: str | None, task: str | None, ignore: Sequence[str]) -> Job:
    column = find_target(table, target)
    task = find_task(table, column, task)
    if task == CLASSIFICATION and telemetry.is_telemetry(table):
        from motewatch.api.detector_job import DetectorJob

        return DetectorJob(table, column, [find_column(table, name) for name in ignore])
    return PlainJob(table, column, task, ignore)


class PlainJob:
    def __init__(self, table: Table, target: str, task: str, ignore: Sequence[str]) -> None:
        values, classes = read_target(table, target, task)
        inputs, ignored = find_inputs(table, target, ignore)
        self.table, self.task, self.schema = table, task, Schema(target, inputs, classes)
        self.ignored: Sequence[str] = ignored
        self.samples = Samples(self.schema.matrix(table, allow_missing=bool(classes)), values, len(classes))
        self.default_model, self.default_test_share = ("catboost", 0.2) if classes else (AUTO, 0.25)
        self.cells = self.samples.inputs.size

    def train(self, recipe: Recipe, options: Options, engine: Engine) -> Trained:
        if options.max_false_alarms is not None or options.split not in (None, "random"):
            raise MotewatchError(
                f"--max-false-alarms and --split are for node telemetry, which {self.table.source} is not."
            )
        self._check_inputs(recipe)
        trained = training.train(self.samples, self.schema, recipe, options.test_share, options.coverage, engine)
        return replace(trained, model=replace(trained.model, notice=self._notice()))

    def trial(self, recipe: Recipe, options: Options, engine: Engine) -> Outcome:
        self._check_inputs(recipe)
        learn, test = map(self.samples.take, training.test_split(self.samples, options.test_share, recipe.seed))
        started = time.perf_counter()
        search = training.tune_plainly(learn, recipe, engine)
        tuning_seconds = time.perf_counter() - started
        done = training.timed_fit(learn, test, search.parameters, recipe.seed)
        return Outcome(headline_score(test, done.outputs), tuning_seconds, done.fit_seconds, done.predict_seconds)

    def _check_inputs(self, recipe: Recipe) -> None:
        check_inputs(recipe.model, self.table, self.schema, self.samples.inputs)

    def _notice(self) -> str | None:
        """A check on the labels, apart from the learner; it changes no prediction."""
        table = self.table
        area = next((name for name in table.columns if name.lower().lstrip().startswith("area")), None)
        reach = table.find("sensing range", "range")
        count = table.find("number of sensor nodes", "number of sensors", "sensors", "nodes")
        length = table.find("length")
        numeric = {each.name for each in self.schema.inputs if not each.levels}
        if not is_barrier_count(self.schema.target) or not {length or area, reach, count} <= numeric:
            return None
        size, reaches, counts = table.matrix([str(length or area), str(reach), str(count)]).T
        return (
            NOTICE if resemble_published_labels(size, length is None, reaches, counts, self.samples.targets) else None
        )


@contextmanager
def engine_for(
    cells: int, jobs: int | None, cluster: str | None, cache: PathLike | bool, progress: OnProgress
) -> Iterator[Engine]:
    # Each fit limits its own warnings and threads, but fits in threads would undo that in the wrong order.
    with (
        open_cache(cache) as store,
        warnings.catch_warnings(action="ignore"),
        workers(jobs, cluster, processes=cells <= _MOST_CELLS_FOR_PROCESSES) as executor,
        one_thread(),
    ):
        try:
            yield Engine(executor, store, progress)
        except BrokenExecutor as error:
            raise MotewatchError(
                "A worker was killed, perhaps for lack of memory. Run again to resume, with fewer --jobs."
            ) from error
