"""Explaining a model, and reproducing a paper."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from motewatch.api.model_files import load_model
from motewatch.api.prediction import answer_table, target_column
from motewatch.core.arrays import Flags, Floats
from motewatch.core.errors import check_count, choose
from motewatch.core.files import PathLike
from motewatch.core.progress import OnProgress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.seeds import generator
from motewatch.core.tables import Table, TableLike, read_table
from motewatch.core.workers import job_count
from motewatch.coverage.published import formula_grid
from motewatch.learning import explanation
from motewatch.learning.explanation import CHANGES, Insight
from motewatch.learning.jobs import engine_for
from motewatch.learning.model import Model, TableModel
from motewatch.learning.scoring import Metrics
from motewatch.report import sections
from motewatch.report.document import Block, Destination, Heading
from motewatch.studies import data as study_data, runner
from motewatch.studies.exhibits import NAMES, Row, Study, context
from motewatch.studies.papers import PAPERS


@dataclass(frozen=True)
class Explanation:
    importance: dict[str, dict[str, float]]  # by method, then by input, the greatest first
    together: tuple[tuple[str, ...], ...]  # inputs whose importances cannot be told apart
    sensitivity: dict[str, dict[int, float]]  # by input: percentage change in it -> percentage change in the output
    metrics: Metrics | None  # if the table has the target
    notes: tuple[str, ...]
    report: Path | None
    insight: Insight = field(repr=False, compare=False, metadata=PYTHON_ONLY)


@dataclass(frozen=True)
class Reproduction:
    paper: str
    answer: tuple[str, ...]
    results: tuple[Row, ...]
    quick: bool
    report: Path


def explain(
    model: Model | PathLike, table: TableLike, output: PathLike | None = None, *, figures: str = "svg", seed: int = 0
) -> Explanation:
    """What a model's answers on a table depend on. The folder `output` gets a report."""
    destination = None if output is None else Destination.check(output, figures)
    trained, source = load_model(model), read_table(table)
    is_labelled = target_column(trained, source, None) is not None
    evaluation, answers = answer_table(trained, source, None, 1) if is_labelled else (None, None)
    insight, quantity = _insight(trained, source, None if answers is None else answers.truth, seed)
    warnings = (evaluation.warning if evaluation else None, trained.notice)
    notes = (*sections.inseparable(insight), *filter(None, warnings))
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
            f"A model of {trained.schema.target}", answer, blocks, sections.provenance(seed, source.sha256())
        )
    sensitivity = {name: dict(zip(CHANGES, row.tolist(), strict=True)) for name, row in insight.sensitivity.items()}
    return Explanation(
        importance, insight.together, sensitivity, evaluation.metrics if evaluation else None, notes, report, insight
    )


def _insight(model: Model, table: Table, truth: Floats | None, seed: int) -> tuple[Insight, str]:
    """And what the output is called."""
    classes, random = model.schema.classes, generator(seed)

    if isinstance(model, TableModel):
        inputs = model.inputs(table)
        insight = explanation.explain(model.predictor, inputs, truth, model.schema.names, model.unsupported, random)
        return insight, f"P(not {classes[0]})" if classes else model.schema.target

    from motewatch.detection.detector import Detector

    def unsupported(points: Floats) -> Flags:
        return np.zeros(len(points), bool)

    assert isinstance(model, Detector)
    judge, rows, inputs = model.main_judge(table)
    labels = None if truth is None else truth[rows]
    insight = explanation.explain(judge.predictor, inputs, labels, judge.features, unsupported, random, model.honest)
    return insight, "P(attack)"


def reproduce(
    paper: str,
    output: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    quick: bool = False,
    repeats: int | None = None,
    budget: int | None = None,
    figures: str = "svg",
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: PathLike | bool = True,
    progress: OnProgress = silent,
    on_event: Callable[[str], None] = lambda event: None,
) -> Reproduction:
    """Run a paper's protocol on `data` (files, or a folder), or on generated data, and write `output`/report.html."""
    check_count("repeats", 1 if repeats is None else repeats, 1, 1000)
    check_count("budget", 1 if budget is None else budget, 1, 10**6)
    full = choose("paper", paper, PAPERS)
    protocol, destination = runner.scaled(full, quick, repeats, budget), Destination.check(output, figures)
    files = study_data.data_files(
        protocol, [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    )
    if not protocol.classifies:
        tables = [study_data.barrier_data(path.name, read_table(path)) for path in files]
        tables = tables or [
            study_data.barrier_data("the grid regenerated from its formula", read_table(formula_grid()))
        ]
    elif files:
        tables = [study_data.telemetry_data(path.name, read_table(path), True, quick, seed) for path in files]
    else:
        from motewatch.api.networks import traffic

        made = read_table(traffic(rounds=8 if quick else 30, runs=12 if quick else 24, seed=seed).table)
        tables = [study_data.telemetry_data("simulated traffic", made, False, quick, seed)]

    cores = job_count(jobs)
    seconds = sum(
        runner.expected_seconds(protocol, table, cores) for table in [*tables, *tables[:1] * protocol.gaussian]
    )
    on_event(
        f"Expect roughly {max(1, round(seconds / 60)):,} min on {cores} cores. If stopped, the same command resumes"
    )
    with engine_for(max(table.samples.inputs.size for table in tables), jobs, cluster, cache, progress) as engine:

        def exact_means(deployment: str) -> Floats:
            return study_data.exact_means(
                deployment, 100 if quick else 1000, seed, engine.executor, engine.cache, progress
            )

        if protocol.gaussian:
            tables.append(study_data.gaussian_sweep(exact_means("gaussian")))
        studies = [
            Study(
                protocol, table, runner.run(protocol, table, seed, engine, cores), seed, partial(exact_means, "uniform")
            )
            for table in tables
        ]
        blocks: list[Block] = [study.side_by_side(f"Results on {study.data.name}") for study in studies]
        blocks += [
            Heading(f"The paper's tables and figures, on {tables[0].name}"),
            *studies[0].exhibits(),
            *context(protocol),
        ]

    answer = [_verdict(study) for study in studies]
    if quick or protocol.repeats < full.repeats or (protocol.entries[0].budget or 0) < (full.entries[0].budget or 0):
        answer.append(
            f"The budget was cut: {protocol.repeats} runs of {protocol.entries[0].budget} candidates, "
            f"where the full protocol has {full.repeats} of {full.entries[0].budget}."
        )
    hashes = "; ".join(f"{table.name}: {table.sha256}" for table in tables)
    report = destination.write(
        protocol.title, answer, blocks, {"Paper": protocol.source} | sections.provenance(seed, hashes)
    )
    return Reproduction(
        protocol.name, tuple(answer), tuple(row for study in studies for row in study.rows()), quick, report
    )


def _verdict(study: Study) -> str:
    metric = study.paper.metrics[0]
    own, *_, default = study.rows()
    published = f"published {own.published[metric]:.4g}, reproduced" if own.published else "no published figure; ours"
    return (
        f"The {NAMES.get(metric, metric)} of {own.method} on {study.data.name}: "
        f"{published} {own.reproduced[metric]:.4g}. {default.method}: {default.reproduced[metric]:.4g}."
    )
