"""The tables that a protocol runs on."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.cache import Cache
from motewatch.core.errors import MotewatchError, about
from motewatch.core.progress import OnProgress
from motewatch.core.seeds import generator
from motewatch.core.tables import Table, TableLike, read_table
from motewatch.coverage.published import COLUMNS, formula_grid, published_settings
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.sweep import sweep
from motewatch.coverage.site.reading import read_site
from motewatch.detection.dataset import LabelledReports, find_honest
from motewatch.detection.labels import LABEL_COLUMNS, attack_key
from motewatch.detection.leach.columns import HEAD_NAMES, SPELLINGS
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import ID_NAMES
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION
from motewatch.learning.fingerprint import DataFingerprint
from motewatch.learning.inputs import find_inputs
from motewatch.learning.samples import Samples, hold_out
from motewatch.learning.schema import Input, Schema, read_target
from motewatch.studies.barrier_tables import barrier_column, is_barrier_count, not_settings
from motewatch.studies.protocol import Paper

_QUICK_ROWS = 25_000
# Fingerprints of the papers' tables, which hold whatever the file's format, headers, and order of rows and columns.
_LT_FS_ID, _WSN_DS = "859427c887fea0e8d0c48904228d235c", "f74a479c4536e79c17ea62e430d0b342"
_UNITS = {"area": "m²", "sensing range": "m", "transmission range": "m"}


@dataclass(frozen=True)
class StudyData:
    name: str
    sha256: str
    schema: Schema
    samples: Samples
    comparable: bool  # whether the paper's figures are for this table
    caveat: str | None = None  # how it differs from the paper's, if it is comparable all the same
    telemetry: LabelledReports | None = None

    @property
    def labels(self) -> list[str]:
        """The inputs' names, with the units that the papers give and their tables leave out."""
        return [f"{name} ({_UNITS[name.lower()]})" if name.lower() in _UNITS else name for name in self.schema.names]


def load(
    paper: Paper, given: Sequence[Path], simulate: Callable[[], TableLike], quick: bool, seed: int
) -> list[StudyData]:
    """The given files; or else the regenerated grid, or for a paper on attacks the traffic that `simulate` makes."""
    with about("data"):
        tables = [(path.name, read_table(path)) for path in _files(paper, given)]
        if paper.classifies:
            tables = tables or [("simulated traffic", read_table(simulate()))]
            return [telemetry_data(*each, quick, seed) for each in tables]
        return [
            barrier_data(*each) for each in tables or [("the grid regenerated from its formula", regenerated_grid())]
        ]


def regenerated_grid() -> Table:
    return read_table(formula_grid())


def _files(paper: Paper, given: Sequence[Path]) -> list[Path]:
    """A folder stands for the paper's files in it."""
    files = []
    for path in given:
        found = [path / name for name in paper.files if (path / name).exists()] if path.is_dir() else [path]
        if not found:
            raise MotewatchError(f"{path} holds none of {', '.join(paper.files)}.")
        files += found
    return files


def _fingerprint(inputs: Floats, targets: Array) -> str:
    return DataFingerprint.of(np.column_stack([np.sort(inputs, axis=1), targets])).sha256[:32]


def barrier_data(name: str, table: Table) -> StudyData:
    gaussian = [column for column in table.columns if is_barrier_count(column) and "gaussian" in column.lower()]
    target = gaussian[0] if gaussian else barrier_column(table) or table.require(COLUMNS[-1], "target")
    targets = read_target(table, target, REGRESSION)[0]
    schema = Schema(target, find_inputs(table, target, targets, False, not_settings(table, target))[0])
    samples = Samples(schema.matrix(table, allow_missing=False), targets)
    grid = regenerated_grid().matrix(COLUMNS)
    fingerprint = _fingerprint(samples.inputs, targets)
    is_grid = fingerprint == _fingerprint(grid[:, :-1], grid[:, -1])
    caveat = "differs from the paper's table in one label" if is_grid else None
    name += ", Gaussian column" * bool(gaussian)
    return StudyData(name, table.sha256(), schema, samples, is_grid or fingerprint == _LT_FS_ID, caveat)


def telemetry_data(name: str, table: Table, quick: bool, seed: int) -> StudyData:
    target = table.require(*LABEL_COLUMNS, "target")
    labels, classes = read_target(table, target, CLASSIFICATION, attack_key)
    profile = Leach()
    reports = profile.read(table).values
    honest = find_honest(table.source, classes, labels, profile.suspects(reports), None)
    labelled = LabelledReports(profile, reports, labels, classes, honest, seed)
    # WSN-DS's 18 columns, in its order, whatever else the file has.
    first, *others = SPELLINGS
    found = (table.find(*names) for names in (ID_NAMES, ("Time",), first, HEAD_NAMES, *others))
    schema = Schema(target, tuple(Input(column) for column in found if column and table.holds_numbers(column)), classes)
    samples = Samples(schema.matrix(table), labels, len(classes))
    comparable = _fingerprint(samples.inputs, labels) == _WSN_DS
    if quick and len(table) > 2 * _QUICK_ROWS:
        everything = np.arange(len(table))
        runs, kinds = labelled.runs_of(everything) if labelled.has_order else (everything, labels)
        kept = np.isin(runs, hold_out(kinds, _QUICK_ROWS / len(table), generator(seed))[1])
        part = telemetry_data(f"part of {name}", table.take(np.flatnonzero(kept)), False, seed)
        return replace(part, comparable=comparable, caveat="is only a sample of the paper's table")
    return StudyData(name, table.sha256(), schema, samples, comparable, telemetry=labelled)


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
