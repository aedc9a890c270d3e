"""Using a trained model on a table."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.model_files import load_model
from motewatch.core.files import PathLike
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.tables import Table, TableLike, check_table_output, read_table, write_table
from motewatch.core.workers import job_count
from motewatch.detection.labels import LABEL_COLUMNS, attack_key
from motewatch.learning.model import Model
from motewatch.learning.schema import find_column
from motewatch.learning.scoring import Answers, Metrics


@dataclass(frozen=True)
class Prediction:
    rows: int
    unsupported: int  # rows that the training data does not support
    unanswered: int  # rows left without a prediction
    first_doubt: str | None
    unfamiliar: int  # rows that a classifier labelled, though a value lies outside what it saw
    judged_alone: int  # rows that a detector judged without their round
    labels: dict[str, int]
    notice: str | None
    output: Path | None
    table: pl.DataFrame = field(repr=False, compare=False, metadata=PYTHON_ONLY)


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    training_table: bool  # whether these are the very rows that the model learned from
    seen_share: float  # about what share of the rows were training rows
    warning: str | None
    notice: str | None


def predict(
    model: Model | PathLike,
    table: TableLike,
    output: PathLike | None = None,
    *,
    extrapolate: bool = False,
    jobs: int | None = None,
) -> Prediction:
    """The table's rows, in order, with a `prediction` column and what qualifies it."""
    if output is not None:
        check_table_output(output, table, model)
    trained, source, threads = load_model(model), read_table(table), job_count(jobs)
    added = pl.DataFrame(trained.answer(source, extrapolate=extrapolate, threads=threads))
    # An earlier column of the same name is the user's, and is kept.
    frame = source.frame
    for name in set(added.columns) & set(frame.columns):
        frame = frame.rename({name: next(new for count in range(1, 10**6) if (new := f"{name}_{count}") not in frame)})
    frame = frame.hstack(added)
    if output is not None:
        write_table(frame, output)
    doubted = added["unsupported"].is_not_null().arg_true().to_list() if "unsupported" in added else []
    counts = dict(added["prediction"].value_counts().iter_rows()) if trained.schema.classes else {}
    return Prediction(
        rows=len(source),
        unsupported=len(doubted),
        unanswered=added["prediction"].null_count(),
        first_doubt=f"{source.source}, row {source.rows[doubted[0]]}: {added['unsupported'][int(doubted[0])]}"
        if len(doubted)
        else None,
        unfamiliar=int(added["unfamiliar"].sum()) if "unfamiliar" in added else 0,
        judged_alone=int((added["judged_by"] == "row").sum()) if "judged_by" in added else 0,
        labels={name: counts.get(name, 0) for name in trained.schema.classes},
        notice=trained.notice,
        output=None if output is None else Path(output),
        table=frame,
    )


def evaluate(
    model: Model | PathLike, table: TableLike, *, target: str | None = None, jobs: int | None = None
) -> Evaluation:
    """Score a model on every row of a labelled table."""
    return answer_table(load_model(model), read_table(table), target, job_count(jobs))[0]


def target_column(trained: Model, source: Table, target: str | None) -> str | None:
    """Where a table holds the truth: the column named, the model's own target, or a classifier's usual label."""
    usual = LABEL_COLUMNS if trained.schema.classes else ()
    return find_column(source, target) if target else source.find(trained.schema.target, *usual)


def answer_table(trained: Model, source: Table, target: str | None, threads: int) -> tuple[Evaluation, Answers]:
    source, lost = trained.schema.usable_rows(source)
    truth, classes = trained.schema.targets(source, target_column(trained, source, target), attack_key)
    metrics, answers = trained.score(source, truth, classes, threads)
    inputs = trained.inputs(source)
    seen, is_same = trained.data.share_seen(inputs), trained.data.matches(inputs)
    warnings = list(lost)
    if len(classes) > (known := len(trained.schema.classes)):
        strange = np.flatnonzero(truth >= known)
        warnings.append(
            f"{source.source}, row {source.rows[strange[0]]}: the model has no class {classes[truth[strange[0]]]!r}. "
            f"Rows of such classes count as errors, and there are {len(strange):,}."
        )
    if is_same or seen >= 0.5:
        what = "This is the training table" if is_same else f"About {seen:.0%} of these rows were in the training table"
        warnings.append(f"{what}, so these figures flatter the model. `train` reported the figures for held-out rows.")
    return Evaluation(metrics, is_same, seen, " ".join(warnings) or None, trained.notice), answers
