"""Training a detector, as `train` and `compare` ask for it."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from motewatch.core.tables import Table
from motewatch.detection.dataset import LabelledReports, find_honest
from motewatch.detection.labels import attack_key
from motewatch.detection.profile import Profile
from motewatch.detection.training import DetectorTraining
from motewatch.learning.catalogue import CLASSIFICATION
from motewatch.learning.comparison import Outcome
from motewatch.learning.jobs import JobOptions
from motewatch.learning.schema import Input, Schema, read_target
from motewatch.learning.selection import SearchSettings
from motewatch.learning.training import TestedModel
from motewatch.tuning.search import Engine


class DetectorJob:
    task, default_model, default_test_share = CLASSIFICATION, "catboost", 0.2
    notes: Sequence[str] = ()
    kind, accepts = "detector", frozenset({"normal", "split", "max_false_alarms"})

    def __init__(self, profile: Profile, table: Table, target: str, ignore: Sequence[str], normal: str | None) -> None:
        self._profile, self._reports = profile, profile.read(table).values
        self._labels, classes = read_target(table, target, CLASSIFICATION, attack_key)
        self._honest = find_honest(table.source, classes, self._labels, profile.suspects(self._reports), normal)
        self.schema = Schema(target, tuple(map(Input, profile.measurements)), classes)
        used = [table.require(*names) for names in profile.columns if names[0] in profile.measurements]
        self.ignored: Mapping[str, str] = {
            name: "as asked" if name in ignore else "not a measurement"
            for name in table.columns
            if name not in (target, *used)
        }
        self.cells = self._reports.size

    def train(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> TestedModel:
        return self.training(settings, options, engine).train(options.test_share, options.split)

    def trial(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> Outcome:
        training = self.training(settings, options, engine)
        (learn, test), way = training.test_split(options.test_share, options.split)
        clock = [time.perf_counter()]
        search, thresholds = training.tune(learn, way)
        clock.append(time.perf_counter())
        model = training.fit(learn, search, thresholds)
        clock.append(time.perf_counter())
        metrics, _ = training.score(model, test)
        clock.append(time.perf_counter())
        return Outcome(metrics.macro_f1, *np.diff(clock).tolist())

    def training(self, settings: SearchSettings, options: JobOptions, engine: Engine) -> DetectorTraining:
        data = LabelledReports(
            self._profile, self._reports, self._labels, self.schema.classes, self._honest, settings.seed
        )
        return DetectorTraining(data, self.schema, settings, engine, options.max_false_alarms)
