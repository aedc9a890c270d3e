"""Running a paper's protocol on its tables, and saying what came out."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.report.document import Block, Heading
from motewatch.studies import runner
from motewatch.studies.data import StudyData, exact_means, gaussian_sweep
from motewatch.studies.exhibits import NAMES, Study, context
from motewatch.studies.protocol import Paper
from motewatch.tuning.search import Engine


def expected_minutes(paper: Paper, tables: list[StudyData], cores: int) -> int:
    seconds = sum(runner.expected_seconds(paper, table, cores) for table in [*tables, *tables[:1] * paper.gaussian])
    return max(1, round(seconds / 60))


def run_studies(
    paper: Paper, tables: Sequence[StudyData], quick: bool, seed: int, engine: Engine, cores: int
) -> list[Study]:
    """One for each table, and one for our own Gaussian sweep where the paper's Gaussian table is not public."""

    def means(deployment: str) -> Floats:
        return exact_means(deployment, 100 if quick else 1000, seed, engine.executor, engine.cache, engine.progress)

    return [
        Study(paper, table, runner.run(paper, table, seed, engine, cores), seed, partial(means, "uniform"))
        for table in ([*tables, gaussian_sweep(means("gaussian"))] if paper.gaussian else tables)
    ]


def report_blocks(studies: Sequence[Study]) -> Iterator[Block]:
    first = studies[0]
    yield from (study.side_by_side(f"Results on {study.data.name}") for study in studies)
    yield Heading(f"The paper's tables and figures, on {first.data.name}")
    if not first.data.comparable:
        yield "What is headed published below is for the paper's own data, and cannot be compared with ours here."
    yield from first.exhibits()
    yield from context(first.paper)


def verdicts(studies: Sequence[Study], full: Paper, quick: bool) -> Iterator[str]:
    """A line for each table, and then whatever qualifies them. `full` is the protocol before any cut."""
    paper = studies[0].paper
    metric = paper.metrics[0]
    for study in studies:
        own, *_, default = study.rows()
        if own.published:
            claim = f"published {own.published[metric]:.4g}, reproduced"
        else:
            claim = "no published figure; ours" if study.data.comparable else "not the paper's data; ours"
        yield (
            f"The {NAMES.get(metric, metric)} of {own.method} on {study.data.name}: "
            f"{claim} {own.reproduced[metric]:.4g}. {default.method}: {default.reproduced[metric]:.4g}."
        )
    for data in (study.data for study in studies):
        if data.comparable and data.caveat:
            yield f"Note that {data.name} {data.caveat}."
        learn, test = runner.paper_split(paper, data, studies[0].seed)
        if seen := np.isin(data.samples.groups[test], data.samples.groups[learn]).mean():
            yield (
                f"In the paper's random split of {data.name}, {seen:.1%} of the test rows repeat a training row's "
                "inputs, which flatters its methods. Motewatch's default is tested with equal rows kept together."
            )
    budget, full_budget = paper.entries[0].budget or 0, full.entries[0].budget or 0
    if quick or paper.repeats < full.repeats or budget < full_budget:
        yield (
            f"The budget was cut: {paper.repeats} runs of {budget} candidates, "
            f"where the full protocol has {full.repeats} of {full_budget}."
        )
