"""What `train` and `compare` ask of a table, and how a plain table of numbers or classes does it."""

import time
import warnings
from collections.abc import Iterator, Mapping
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
from motewatch.learning import training
from motewatch.learning.comparison import Outcome
from motewatch.learning.samples import Samples
from motewatch.learning.schema import ClassKey, Schema, class_key, find_inputs, read_target
from motewatch.learning.scoring import check_inputs, headline_score
from motewatch.learning.selection import AUTO, SearchSettings
from motewatch.learning.training import TestedModel
from motewatch.tuning.search import Engine

# Larger tables go to threads, which share them; smaller ones to processes, which do not share the interpreter.
_MOST_CELLS_FOR_PROCESSES = 500_000


@dataclass(frozen=True)
class JobOptions:
    test_share: float
    coverage: float = 0.9
    split: str | None = None
    max_false_alarms: float | None = None


class Job(Protocol):
    """A table that is ready to be learned from."""

    kind: str  # regressor, classifier or detector
    accepts: frozenset[str]  # which of the options of `train` that only some jobs have apply to this one
    schema: Schema
    ignored: Mapping[str, str]  # each column that is not an input, and why
    task: str
    default_model: str
    default_test_share: float
    cells: int

    def train(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> TestedModel:
        """Tune and test on one split, then refit on all rows."""

    def trial(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> Outcome:
        """Tune and test on one split, with no refit."""


class TableJob:
    def __init__(
        self, table: Table, target: str, task: str, unwanted: Mapping[str, str], key: ClassKey = class_key
    ) -> None:
        values, classes = read_target(table, target, task, key)
        inputs, ignored = find_inputs(table, target, unwanted)
        self.table, self.task, self.schema = table, task, Schema(target, inputs, classes)
        self.kind = "classifier" if classes else "regressor"
        self.accepts = frozenset({"folds", "keep"} if classes else {"folds", "keep", "coverage"})
        self.ignored: Mapping[str, str] = ignored
        self.notice: str | None = None  # said with every prediction
        self.samples = Samples(self.schema.matrix(table, allow_missing=bool(classes)), values, len(classes))
        self.default_model, self.default_test_share = ("catboost", 0.2) if classes else (AUTO, 0.25)
        self.cells = self.samples.inputs.size

    def train(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> TestedModel:
        if options.max_false_alarms is not None or options.split not in (None, "random"):
            raise MotewatchError(
                f"--max-false-alarms and --split are for node telemetry, which {self.table.source} is not."
            )
        self._check_inputs(settings)
        tested = training.train(self.samples, self.schema, settings, options.test_share, options.coverage, engine)
        return replace(tested, model=replace(tested.model, notice=self.notice))

    def trial(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> Outcome:
        self._check_inputs(settings)
        learn, test = map(self.samples.take, training.test_split(self.samples, options.test_share, settings.seed))
        started = time.perf_counter()
        search = training.tune_on_folds(learn, settings, engine)
        tuning_seconds = time.perf_counter() - started
        done = training.timed_fit(learn, test, search.parameters, settings.seed)
        return Outcome(headline_score(test, done.outputs), tuning_seconds, done.fit_seconds, done.predict_seconds)

    def _check_inputs(self, settings: SearchSettings) -> None:
        check_inputs(settings.model, self.table, self.schema, self.samples.inputs)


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
                "A worker was killed, perhaps for lack of memory. Run again to resume, with fewer `jobs`."
            ) from error
