"""Training a model, and comparing ways to train one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from motewatch.core.errors import MotewatchError, check_count, check_number, choose, require_extra
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output, write_file
from motewatch.core.progress import OnProgress, Progress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.tables import Table, TableLike, check_table_output, column_key, read_table, write_table
from motewatch.detection.labels import LABEL_COLUMNS, attack_key
from motewatch.detection.profiles import find_profile
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION
from motewatch.learning.comparison import Standing, standings
from motewatch.learning.jobs import Job, JobOptions, TableJob, engine_for
from motewatch.learning.model import Model
from motewatch.learning.model_file import model_bytes
from motewatch.learning.schema import find_column, find_task
from motewatch.learning.scoring import Answers, Metrics
from motewatch.learning.selection import AUTO, SearchSettings, model_name
from motewatch.report.document import Destination, Heading
from motewatch.studies.barrier_tables import barrier_column, is_barrier_count, label_notice, not_settings
from motewatch.tuning.optimizers import Optimizer, parse_optimizer
from motewatch.tuning.search import Search
from motewatch.tuning.space import Dimension


@dataclass(frozen=True)
class TrainResult:
    kind: str  # regressor, classifier or detector
    family: str
    target: str
    inputs: tuple[str, ...]
    ignored: tuple[str, ...]  # columns that are not inputs
    rows: int
    held_out: str  # which rows `metrics` comes from
    metrics: Metrics
    search: Search
    notice: str | None
    notes: tuple[str, ...]
    seed: int
    output: Path | None
    model: Model = field(repr=False, compare=False, metadata=PYTHON_ONLY)
    answers: Answers = field(repr=False, compare=False, metadata=PYTHON_ONLY)  # on the held-out rows


@dataclass(frozen=True)
class Comparison:
    metric: str
    splits: int
    standings: tuple[Standing, ...]  # the leader first
    seed: int


def train(
    table: TableLike,
    output: PathLike | None = None,
    *,
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    model: str | None = None,
    optimizer: str | Optimizer | None = None,
    space: Mapping[str, Dimension] | None = None,
    budget: int | None = None,
    time: float | None = None,
    folds: int = 5,
    test_size: float | None = None,
    split: str | None = None,
    coverage: float = 0.9,
    max_false_alarms: float | None = None,
    fitness_weights: Sequence[float] = (1, 1, 1, 1),
    stop_f1: float | None = None,
    report: PathLike | None = None,
    figures: str = "svg",
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: PathLike | bool = True,
    progress: OnProgress = silent,
) -> TrainResult:
    """Tune on some rows, report on the others, then refit on all of them and save."""
    if output is not None:
        check_output(output, table)
    destination = None if report is None else Destination.check(report, figures)
    if cluster is not None:
        require_extra("cluster")
    check_number("coverage", coverage, 0.5, 0.999)
    check_number("max-false-alarms (a share)", max_false_alarms or 0, 0, 1)
    source = read_table(table)
    job = read_job(source, target, task, [ignore] if isinstance(ignore, str) else ignore)
    name = model_name(model or job.default_model, job.task)
    chosen = parse_optimizer(optimizer or _default_optimizer(name, job))
    settings = SearchSettings(name, chosen, budget, time, folds, seed, space, tuple(fitness_weights), stop_f1)
    options = JobOptions(_test_share(test_size, job), coverage, split, max_false_alarms)
    with engine_for(job.cells, jobs, cluster, cache, progress) as engine:
        tested = job.train(settings, options, engine)
    if output is not None:
        write_file(output, model_bytes(tested.model))
    result = TrainResult(
        kind=tested.model.kind,
        family=tested.search.parameters["model"],
        target=job.schema.target,
        inputs=tuple(each.name for each in job.schema.inputs),
        ignored=tuple(job.ignored),
        rows=len(source),
        held_out=tested.held_out,
        metrics=tested.metrics,
        search=tested.search,
        notice=tested.model.notice,
        notes=tested.notes,
        seed=seed,
        output=None if output is None else Path(output),
        model=tested.model,
        answers=tested.answers,
    )
    if destination is not None:
        _report_training(result, source.sha256(), destination)
    return result


def compare(
    table: TableLike,
    *,
    models: Sequence[str] | None = None,
    optimizers: Sequence[str] | None = None,
    splits: int = 5,
    budget: int = 20,
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    folds: int = 5,
    test_size: float | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    figures: str = "svg",
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: PathLike | bool = True,
    progress: OnProgress = silent,
) -> Comparison:
    """Each model under each optimiser, on the splits that `train` makes with seeds from `seed` on."""
    import polars as pl

    if output is not None:
        check_table_output(output, table)
    destination = None if report is None else Destination.check(report, figures)
    check_count("splits", splits, 2, 1000)
    source = read_table(table)
    job = read_job(source, target, task, ignore)
    usual = ["catboost", "lightgbm", "xgboost", "random-forest", "decision-tree"]
    names = [model_name(name, job.task) for name in models or usual + [AUTO] * (job.task != CLASSIFICATION)]
    pairs = [(name, way) for name in names for way in optimizers or [_default_optimizer(name, job)]]
    searches = {
        (name, way): SearchSettings(name, parse_optimizer(way), budget, folds=folds, seed=seed) for name, way in pairs
    }
    options = JobOptions(_test_share(test_size, job))
    outcomes = {pair: [] for pair in searches}  # type: ignore[var-annotated]
    with engine_for(job.cells, jobs, cluster, cache, silent) as engine:
        for done, (pair, number) in enumerate(product(searches, range(splits))):
            progress(Progress("Comparing", done, len(searches) * splits, " with ".join(pair)))
            outcomes[pair].append(job.trial(replace(searches[pair], seed=seed + number), options, engine))
    is_classifier = job.task == CLASSIFICATION
    ranked = standings(dict(outcomes), is_classifier, options.test_share)
    if output is not None:
        write_table(pl.DataFrame([vars(row) for row in ranked]).drop("scores"), output)
    if destination is not None:
        from motewatch.report import sections

        metric, leader = "Macro-F1" if is_classifier else "RMSE", ranked[0]
        answer = [
            f"The leader is {leader.model} with {leader.optimizer}: "
            f"{metric} {leader.mean:.4g}, the mean over {splits} splits."
        ]
        if close := sum((row.p_value or 0) > 0.05 for row in ranked):
            answer.append(f"These splits cannot tell {close} of the {len(ranked) - 1} others from it (p > 0.05).")
        made = sections.provenance(seed, source.sha256())
        destination.write(f"Models of {job.schema.target}", answer, sections.ranking(ranked, metric), made)
    return Comparison("macro_f1" if is_classifier else "rmse", splits, ranked, seed)


def read_job(
    table: Table, target: str | None, task: str | None, ignore: Sequence[str], normal: str | None = None
) -> Job:
    """Which kind of job a table is: barrier counts, a network's reports, or any other."""
    column = find_column(table, target) if target else barrier_column(table) or table.find(*LABEL_COLUMNS, "target")
    if column is None:
        raise MotewatchError(
            f"{table.source}: name the column to predict with `target`. It has {table.listing()}.", "target"
        )
    labels = [name for name in table.columns if column_key(name) in map(column_key, LABEL_COLUMNS)]
    counts_barriers = is_barrier_count(column)
    if task is None:
        task = REGRESSION if counts_barriers else find_task(table, column, column in labels)
    task = choose("task", task, {REGRESSION: REGRESSION, CLASSIFICATION: CLASSIFICATION})
    unwanted = {find_column(table, name): "as asked" for name in ignore}
    if task == CLASSIFICATION and (profile := find_profile(table, list(unwanted))):
        from motewatch.detection.job import DetectorJob

        return DetectorJob(profile, table, column, list(unwanted), normal)
    if counts_barriers:
        unwanted |= not_settings(table, column)
    elif column in labels:
        unwanted |= dict.fromkeys(labels, "another label")
    job = TableJob(table, column, task, unwanted, attack_key)
    if counts_barriers:
        job.notice = label_notice(table, job.schema, job.samples)
    return job


def _report_training(result: TrainResult, data_hash: str, destination: Destination) -> None:
    from motewatch.report import sections

    answer = (
        f"The {result.family} model has {sections.headline(result.metrics)} that were held out ({result.held_out})."
    )
    blocks = [
        Heading("On the held-out rows"),
        *sections.performance(result.metrics, result.answers, result.target),
        Heading("Tuning"),
        *sections.tuning(result.search),
    ]
    notes = filter(None, (*result.notes, result.notice))
    destination.write(
        f"A {result.kind} for {result.target}",
        [answer, *notes],
        blocks,
        sections.provenance(result.seed, data_hash),
    )


def _default_optimizer(model: str, job: Job) -> str:
    return "bayesian" if model == AUTO else "lyrebird" if job.task == CLASSIFICATION else "pso"


def _test_share(test_size: float | None, job: Job) -> float:
    return job.default_test_share if test_size is None else check_number("test-size (a share)", test_size, 0.01, 0.6)
