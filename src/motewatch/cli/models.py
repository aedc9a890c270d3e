"""The commands that train and use models."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import motewatch
from motewatch.cli import model_text as text
from motewatch.cli.display import progress_bar, show
from motewatch.cli.options import (
    AsJson,
    CacheFile,
    Cluster,
    Figures,
    Jobs,
    ModelFile,
    NoCache,
    OutputTable,
    Seed,
    Table,
    cache_choice,
    split_names,
)

UNSUPPORTED_STATUS = 3

Report = Annotated[Path | None, Option(help="A folder for an HTML report.")]
Target = Annotated[str | None, Option(help="The column to predict; a distinctive word is enough.")]
Task = Annotated[str | None, Option(help="regression or classification.  [default: from the target]")]
Ignore = Annotated[list[str] | None, Option(help="A column that is not an input. May be repeated.")]
Folds = Annotated[int, Option(help="Folds of cross-validation.")]
TestSize = Annotated[float | None, Option(help="The share held out.  [default: 0.25, or 0.2 for classes]")]


def train(
    table: Table,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    target: Target = None,
    task: Task = None,
    ignore: Ignore = None,
    model: Annotated[str | None, Option(help="auto or a family.  [default: auto, or catboost for classes]")] = None,
    optimizer: Annotated[str | None, Option(help="pso, lyrebird, bayesian, grid or random.")] = None,
    budget: Annotated[int | None, Option(help="How many candidates to propose.")] = None,
    time: Annotated[float | None, Option(help="Stop the search after this many seconds.")] = None,
    folds: Folds = 5,
    test_size: TestSize = None,
    split: Annotated[str | None, Option(help="For telemetry, hold out runs, rounds or random rows.")] = None,
    coverage: Annotated[float, Option(help="How often a prediction's interval holds the truth.")] = 0.9,
    max_false_alarms: Annotated[float | None, Option(help="The share of honest heads that may be flagged.")] = None,
    fitness_weights: Annotated[
        tuple[float, float, float, float], Option(help="Of accuracy, precision, recall and false positive rate.")
    ] = (1, 1, 1, 1),
    stop_f1: Annotated[float | None, Option(help="Stop the search once it reaches this macro-F1.")] = None,
    report: Report = None,
    figures: Figures = "svg",
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    cache: CacheFile = None,
    no_cache: NoCache = False,
    as_json: AsJson = False,
) -> None:
    """Tune, test and save a barrier predictor or an attack detector."""
    with progress_bar() as progress:
        result = motewatch.train(
            table,
            output,
            target=target,
            task=task,
            ignore=ignore or (),
            model=model,
            optimizer=optimizer,
            budget=budget,
            time=time,
            folds=folds,
            test_size=test_size,
            split=split,
            coverage=coverage,
            max_false_alarms=max_false_alarms,
            fitness_weights=fitness_weights,
            stop_f1=stop_f1,
            report=report,
            figures=figures,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            cache=cache_choice(cache, no_cache),
            progress=progress,
        )
    show(result, as_json, text.training)


def predict(
    model: ModelFile,
    table: Table,
    output: OutputTable,
    extrapolate: Annotated[bool, Option("--extrapolate", help="Answer rows that training does not support.")] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Write a table's rows with a prediction for each."""
    result = motewatch.predict(model, table, output, extrapolate=extrapolate, jobs=jobs)
    show(result, as_json, text.prediction)
    if result.unanswered:
        print(text.refusal(result), file=sys.stderr)
        raise Exit(UNSUPPORTED_STATUS)


def evaluate(model: ModelFile, table: Table, target: Target = None, jobs: Jobs = None, as_json: AsJson = False) -> None:
    """Score a model on a labelled table."""
    show(motewatch.evaluate(model, table, target=target, jobs=jobs), as_json, text.evaluation)


def compare(
    table: Table,
    models: Annotated[list[str] | None, Option("--models", "--model", help="Families, with commas between.")] = None,
    optimizers: Annotated[list[str] | None, Option("--optimizers", "--optimizer", help="With commas between.")] = None,
    splits: Annotated[int, Option(help="How many splits to repeat over.")] = 5,
    budget: Annotated[int, Option(help="Candidates proposed in each search.")] = 20,
    output: Annotated[Path | None, Option("--output", "-o", help="A table to write.")] = None,
    target: Target = None,
    task: Task = None,
    ignore: Ignore = None,
    folds: Folds = 5,
    test_size: TestSize = None,
    report: Report = None,
    figures: Figures = "svg",
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    cache: CacheFile = None,
    no_cache: NoCache = False,
    as_json: AsJson = False,
) -> None:
    """Rank models and optimisers over repeated splits."""
    with progress_bar() as progress:
        result = motewatch.compare(
            table,
            models=split_names(models),
            optimizers=split_names(optimizers),
            splits=splits,
            budget=budget,
            output=output,
            target=target,
            task=task,
            ignore=ignore or (),
            folds=folds,
            test_size=test_size,
            report=report,
            figures=figures,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            cache=cache_choice(cache, no_cache),
            progress=progress,
        )
    show(result, as_json, text.comparison)


def export(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")],
    to: Annotated[str, Option(help="c or onnx.")] = "c",
    max_bytes: Annotated[int | None, Option(help="The flash that C may take.  [default: 32768 for a detector]")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a CatBoost model as C for a mote, or ONNX for a gateway."""
    show(motewatch.export(model, output, to=to, max_bytes=max_bytes), as_json, text.export)


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")] = Path("motewatch-demo"),
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Plan, audit, learn and detect, on generated data."""
    with progress_bar() as progress:
        result = motewatch.demo(output, seed=seed, jobs=jobs, progress=progress)
    show(result, as_json, text.demo)


COMMANDS = (train, predict, evaluate, compare, export, demo)
