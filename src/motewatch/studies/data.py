"""The tables that a protocol runs on."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.cache import Cache
from motewatch.core.errors import MotewatchError
from motewatch.core.progress import OnProgress
from motewatch.core.seeds import generator
from motewatch.core.tables import Table, read_table
from motewatch.coverage.published import COLUMNS, formula_grid, published_settings
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.sweep import sweep
from motewatch.coverage.site.model import read_site
from motewatch.detection.dataset import LabelledReports, find_honest
from motewatch.detection.labels import LABEL_COLUMNS, attack_key
from motewatch.detection.leach.columns import HEAD_NAMES, SPELLINGS
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import ID_NAMES
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION
from motewatch.learning.inputs import find_inputs
from motewatch.learning.samples import Samples, hold_out
from motewatch.learning.schema import Input, Schema, read_target
from motewatch.studies.barrier_tables import barrier_column, is_barrier_count, not_settings
from motewatch.studies.protocol import Paper

_QUICK_ROWS = 25_000
_UNITS = {"area": "m²", "sensing range": "m", "transmission range": "m"}


@dataclass(frozen=True)
class StudyData:
    name: str
    sha256: str
    schema: Schema
    samples: Samples
    comparable: bool  # whether the paper's figures are for this table
    telemetry: LabelledReports | None = None

    @property
    def labels(self) -> list[str]:
        """The inputs' names, with the units that the papers give and their tables leave out."""
        return [f"{name} ({_UNITS[name.lower()]})" if name.lower() in _UNITS else name for name in self.schema.names]


def data_files(paper: Paper, given: Sequence[Path]) -> list[Path]:
    """A folder stands for the paper's files in it."""
    files = [
        file
        for path in given
        for file in ([path / name for name in paper.files if (path / name).exists()] if path.is_dir() else [path])
    ]
    if given and not files:
        raise MotewatchError(f"{given[0]} holds none of {', '.join(paper.files)}.")
    return files


def barrier_data(name: str, table: Table) -> StudyData:
    gaussian = [column for column in table.columns if is_barrier_count(column) and "gaussian" in column.lower()]
    target = gaussian[0] if gaussian else barrier_column(table) or table.require(COLUMNS[-1], "target")
    targets = read_target(table, target, REGRESSION)[0]
    schema = Schema(target, find_inputs(table, target, targets, False, not_settings(table, target))[0])
    samples = Samples(schema.matrix(table, allow_missing=False), targets)
    # The published table is the formula's grid, give or take a label.
    grid = sorted(formula_grid()[COLUMNS[-1]])
    comparable = len(samples) == len(grid) and abs(samples.targets.sum() - sum(grid)) <= 5
    return StudyData(f"{name}, Gaussian column" if gaussian else name, table.sha256(), schema, samples, comparable)


def telemetry_data(name: str, table: Table, comparable: bool, quick: bool, seed: int) -> StudyData:
    target = table.require(*LABEL_COLUMNS, "target")
    labels, classes = read_target(table, target, CLASSIFICATION, attack_key)
    profile = Leach()
    reports = profile.read(table).values
    honest = find_honest(table.source, classes, labels, profile.suspects(reports), None)
    labelled = LabelledReports(profile, reports, labels, classes, honest, seed)
    if quick and len(table) > 2 * _QUICK_ROWS:
        everything = np.arange(len(table))
        runs, kinds = labelled.runs_of(everything) if labelled.has_order else (everything, labels)
        kept = np.isin(runs, hold_out(kinds, _QUICK_ROWS / len(table), generator(seed))[1])
        return telemetry_data(f"part of {name}", table.take(np.flatnonzero(kept)), comparable, False, seed)
    # WSN-DS's 18 columns, in its order, whatever else the file has.
    first, *others = SPELLINGS
    found = (table.find(*names) for names in (ID_NAMES, ("Time",), first, HEAD_NAMES, *others))
    schema = Schema(target, tuple(Input(column) for column in found if column and table.holds_numbers(column)), classes)
    samples = Samples(schema.matrix(table), labels, len(classes))
    return StudyData(name, table.sha256(), schema, samples, comparable, labelled)


def exact_means(
    deployment: str, trials: int, seed: int, executor: Executor, cache: Cache, progress: OnProgress
) -> Floats:
    """The mean number of barriers at each of the 182 published settings."""
    scenarios = [
        Scenario.parse(read_site((length, width), {}), count, r, deployment)
        for length, width, r, count in published_settings()
    ]
    return sweep(scenarios, trials, seed, executor, cache, progress)[0][:, 0]


def gaussian_sweep(means: Floats) -> StudyData:
    return barrier_data("our own Gaussian sweep (exact counts)", read_table(formula_grid() | {COLUMNS[-1]: means}))
