"""Explaining a model, and reproducing a paper."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from motewatch.api.model_files import ModelSource, load_model
from motewatch.api.prediction import answer_table, target_column
from motewatch.core.arrays import Floats
from motewatch.core.errors import about, check_count, choose
from motewatch.core.files import PathLike
from motewatch.core.options import CacheChoice, Cluster, Figures, Jobs, ProgressListener, Seed, command
from motewatch.core.progress import silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.seeds import generator
from motewatch.core.tables import Table, TableLike, read_tables
from motewatch.core.workers import job_count
from motewatch.learning import explanation
from motewatch.learning.explanation import CHANGES, Insight
from motewatch.learning.jobs import engine_for
from motewatch.learning.model import Model, TableModel
from motewatch.learning.scoring import Metrics
from motewatch.report import sections
from motewatch.report.document import Block, Destination, Heading
from motewatch.studies import data as study_data, reproduction, runner
from motewatch.studies.exhibits import Row
from motewatch.studies.papers import PAPERS


@dataclass(frozen=True)
class Explanation:
    """What a model's answers on a table depend on.

    Attributes:
        importance: For each method, each input's share of the importance, the greatest first.
        together: Groups of inputs that move together, so that their importances cannot be told apart.
        sensitivity: For each input and each percentage change in it, the percentage change in the mean output.
        metrics: The model's scores on the table, if the table has the target.
        notes: What to bear in mind when reading these.
        report: The report, if one was written.
        insight: The same, as arrays, with the curves and surfaces of partial dependence.
    """

    importance: dict[str, dict[str, float]]
    together: tuple[tuple[str, ...], ...]
    sensitivity: dict[str, dict[int, float]]
    metrics: Metrics | None
    notes: tuple[str, ...]
    report: Path | None
    insight: Insight = field(repr=False, compare=False, metadata=PYTHON_ONLY)


@dataclass(frozen=True)
class Reproduction:
    """The outcome of a paper's protocol.

    Attributes:
        paper: The protocol's name.
        answer: A sentence for each table, and then whatever qualifies them.
        results: For each table and method, the `reproduced` scores, and on the paper's own data the `published` ones.
        quick: Whether the run was a quick one.
        report: The report.
    """

    paper: str
    answer: tuple[str, ...]
    results: tuple[Row, ...]
    quick: bool
    report: Path


@command
def explain(
    model: ModelSource,
    table: TableLike,
    output: PathLike | None = None,
    *,
    figures: Figures = "svg",
    seed: Seed = 0,
) -> Explanation:
    """Show which inputs a model's answers on a table depend on, and how.

    An input's permutation importance is how much the error grows when that input is shuffled (Breiman). A model of
    trees also has an impurity importance, from its splits. Partial dependence is the mean answer with one or two inputs
    set to each value in turn (Friedman). At most 4,000 rows are read, at random.

    Args:
        table: Rows with the model's inputs. Without the target, the model's own answers stand in for it.
        output: A folder in which to write a report, with the pictures.

    Returns:
        Each input's importance, and the output's sensitivity to it.

    Example:
        >>> rows = {"length": [10 + row for row in range(40)], "width": [50 + row % 7 for row in range(40)]}
        >>> rows["target"] = [length * width for length, width in zip(rows["length"], rows["width"])]
        >>> model = motewatch.train(rows, model="linear", budget=4, jobs=1, cache=False).model
        >>> list(motewatch.explain(model, rows).importance["permutation"])
        ['length', 'width']
    """
    destination, trained = Destination.optional(output, figures), load_model(model)
    with about("table"):
        whole = read_tables(table)
        source, lost = trained.schema.usable_rows(whole)
    is_labelled = target_column(trained, source, None) is not None
    evaluation, answers = answer_table(trained, source, None, 1) if is_labelled else (None, None)
    insight, quantity = _insight(trained, source, None if answers is None else answers.truth, seed)
    warnings = (evaluation.warning if evaluation else None, trained.notice)
    notes = (*lost, *sections.inseparable(insight), *filter(None, warnings))
    importance = {
        method: dict(sorted(zip(insight.inputs, shares.tolist(), strict=True), key=lambda item: -item[1]))
        for method, shares in insight.importance.items()
    }
    report = None
    if destination is not None:
        answer = [
            f"By permutation, the answers depend most on {', '.join(list(importance['permutation'])[:3])}.",
            *notes,
        ]
        blocks: list[Block] = [Heading("What the answers depend on"), *sections.dependence(insight, quantity)]
        if evaluation is not None and answers is not None:
            answer.insert(1, f"The model has {sections.headline(evaluation.metrics)} of this table.")
            blocks += [Heading("How good they are"), *sections.performance(evaluation.metrics, answers, quantity)]
        report = destination.write(
            f"A model of {trained.schema.target}", answer, blocks, sections.provenance(seed, whole.sha256())
        )
    sensitivity = {name: dict(zip(CHANGES, row.tolist(), strict=True)) for name, row in insight.sensitivity.items()}
    return Explanation(
        importance, insight.together, sensitivity, evaluation.metrics if evaluation else None, notes, report, insight
    )


def _insight(model: Model, table: Table, truth: Floats | None, seed: int) -> tuple[Insight, str]:
    """And what the output is called."""
    classes, random = model.schema.classes, generator(seed)
    if isinstance(model, TableModel):
        inputs, names = model.inputs(table), model.schema.names
        insight = explanation.explain(model.predictor, inputs, truth, names, random, unsupported=model.unsupported)
        return insight, f"P(not {classes[0]})" if classes else model.schema.target

    from motewatch.detection.detector import Detector

    assert isinstance(model, Detector)
    judge, rows, inputs = model.main_judge(table)
    labels = None if truth is None else truth[rows]
    insight = explanation.explain(judge.predictor, inputs, labels, judge.features, random, usual_class=model.honest)
    return insight, "P(attack)"


@command
def reproduce(
    paper: str,
    output: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    quick: bool = False,
    repeats: int | None = None,
    budget: int | None = None,
    figures: Figures = "svg",
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    cache: CacheChoice = True,
    progress: ProgressListener = silent,
    on_event: Callable[[str], None] = lambda event: None,
) -> Reproduction:
    """Run a paper's protocol, and report its published figures, ours and Motewatch's default side by side.

    The protocol keeps the paper's methods, shares and repeats; the report lists the settings that the paper does not
    give. Any table of the same form will run, but published figures stand beside ours only for the paper's own, which
    is recognised by its contents. CITATION.cff has the papers' references.

    Args:
        paper: catboost-pso, catboost-lyrebird, lt-fs-id or automl-id.
        output: The folder in which to write the report.
        data: Tables to run on, or a folder that holds the paper's. By default the data is generated.
        quick: Keep the protocol's shape, on a small budget.
        repeats: How many times each method is run. By default it is as often as in the paper.
        budget: The most candidates in one search. By default it is as many as in the paper.
        on_event: Called with a line of status, such as the time to expect.

    Returns:
        The scores of each method on each table.

    Example:
        >>> result = motewatch.reproduce("lt-fs-id", "lt-fs-id", quick=True, repeats=1, budget=2, jobs=1)
        >>> result.results[-1].method
        "Motewatch's default"
    """
    check_count("repeats", 1 if repeats is None else repeats, 1, 1000)
    check_count("budget", 1 if budget is None else budget, 1, 10**6)
    full, cores = choose("paper", paper, PAPERS), job_count(jobs)
    protocol, destination = runner.scaled(full, quick, repeats, budget), Destination.check(output, figures)

    def simulate() -> TableLike:
        from motewatch.api.networks import traffic

        return traffic(rounds=8 if quick else 30, runs=12 if quick else 24, seed=seed).table

    paths = [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    tables = study_data.load(protocol, paths, simulate, quick, seed)
    minutes = reproduction.expected_minutes(protocol, tables, cores)
    on_event(f"Expect roughly {minutes:,} min on {cores} cores. If stopped, the same command resumes")
    with engine_for(max(table.samples.inputs.size for table in tables), jobs, cluster, cache, progress) as engine:
        studies = reproduction.run_studies(protocol, tables, quick, seed, engine, cores)
        blocks = list(reproduction.report_blocks(studies))
    answer = tuple(reproduction.verdicts(studies, full, quick))
    hashes = "; ".join(f"{study.data.name}: {study.data.sha256}" for study in studies)
    made = {"Paper": protocol.source} | sections.provenance(seed, hashes)
    report = destination.write(protocol.title, answer, blocks, made)
    return Reproduction(protocol.name, answer, tuple(row for study in studies for row in study.rows()), quick, report)
