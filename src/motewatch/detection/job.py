"""Learning from node telemetry."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table
from motewatch.detection.dataset import Labelled, find_honest
from motewatch.detection.labels import attack_key
from motewatch.detection.leach.telemetry import MEASUREMENTS, measurement_columns, present_measurements, read_reports
from motewatch.detection.training import Trainer
from motewatch.learning.catalogue import CLASSIFICATION
from motewatch.learning.comparison import Outcome
from motewatch.learning.jobs import JobOptions
from motewatch.learning.schema import Input, Schema, read_target
from motewatch.learning.selection import SearchSettings
from motewatch.learning.training import TestedModel
from motewatch.tuning.search import Engine


class DetectorJob:
    task, default_model, default_test_share = CLASSIFICATION, "catboost", 0.2
    kind, accepts = "detector", frozenset({"normal", "split", "max_false_alarms"})

    def __init__(self, table: Table, target: str, ignore: Sequence[str]) -> None:
        self._labels, classes = read_target(table, target, CLASSIFICATION, attack_key)
        self._honest = find_honest(table.source, classes)
        columns = measurement_columns(table, present_measurements(table))
        wanted = {MEASUREMENTS[place]: column for place, column in columns.items() if column not in ignore}
        if "Is_CH" not in wanted:
            raise MotewatchError("A detector cannot do without Is_CH.")
        self.schema = Schema(target, tuple(map(Input, wanted)), classes)
        self.ignored: Mapping[str, str] = {
            name: "as asked" if name in ignore else "not a measurement"
            for name in table.columns
            if name not in (target, *wanted.values())
        }
        self._reports = read_reports(table, list(wanted)).values
        self.cells = self._reports.size

    def train(self, recipe: SearchSettings, options: JobOptions, engine: Engine) -> TestedModel:
        return self.trainer(recipe, options, engine).train(options.test_share, options.split)

    def trial(self, recipe: SearchSettings, options: JobOptions, engine: Engine) -> Outcome:
        trainer = self.trainer(recipe, options, engine)
        (learn, test), way = trainer.test_split(options.test_share, options.split)
        clock = [time.perf_counter()]
        search, thresholds = trainer.tune(learn, way)
        clock.append(time.perf_counter())
        model = trainer.fit(learn, search, thresholds)
        clock.append(time.perf_counter())
        metrics, _ = trainer.score(model, test)
        clock.append(time.perf_counter())
        return Outcome(metrics.macro_f1, *np.diff(clock).tolist())

    def trainer(self, recipe: SearchSettings, options: JobOptions, engine: Engine) -> Trainer:
        data = Labelled(self._reports, self._labels, self.schema.classes, self._honest, recipe.seed)
        return Trainer(data, self.schema, recipe, engine, options.max_false_alarms)
