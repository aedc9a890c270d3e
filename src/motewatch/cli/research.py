"""The commands that write a report."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import motewatch
from motewatch.cli.display import columns, progress_bar, show
from motewatch.cli.options import (
    AsJson,
    CacheFile,
    Cluster,
    Figures,
    Jobs,
    ModelFile,
    NoCache,
    Seed,
    Table,
    cache_choice,
)

_MOST_INPUTS = 12


def explain(
    model: ModelFile,
    table: Table,
    output: Annotated[Path | None, Option("--output", "-o", "--report", help="A folder for the report.")] = None,
    figures: Figures = "svg",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Show what a model's answers depend on."""
    show(motewatch.explain(model, table, output, figures=figures, seed=seed), as_json, _explanation)


def reproduce(
    paper: Annotated[str, Argument(help="catboost-pso, catboost-lyrebird, lt-fs-id or automl-id.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder for the report.")],
    data: Annotated[
        list[Path] | None, Option(help="The paper's data, or a folder with it.  [default: generated]")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="The same protocol on a small budget.")] = False,
    repeats: Annotated[int | None, Option(help="Runs of each method.  [default: the protocol's]")] = None,
    budget: Annotated[int | None, Option(help="The most candidates in a search.  [default: the protocol's]")] = None,
    figures: Figures = "svg",
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    cache: CacheFile = None,
    no_cache: NoCache = False,
    as_json: AsJson = False,
) -> None:
    """Run one of the four papers' protocols."""
    with progress_bar() as progress:
        result = motewatch.reproduce(
            paper,
            output,
            data=data or (),
            quick=quick,
            repeats=repeats,
            budget=budget,
            figures=figures,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            cache=cache_choice(cache, no_cache),
            progress=progress,
            on_event=lambda event: print(f"{event}.", file=sys.stderr),
        )
    show(result, as_json, lambda done: [*done.answer, f"The report is {done.report}"])


def _explanation(result: Any) -> Iterator[str]:
    methods = result.importance
    rows = [
        (name, *(shares[name] for shares in methods.values())) for name in list(methods["permutation"])[:_MOST_INPUTS]
    ]
    yield from columns(("importance", *methods), rows)
    yield from result.notes
    yield f"The report is {result.report}" if result.report else "For the pictures, add -o FOLDER"


COMMANDS = (explain, reproduce)
