"""Which columns of a table a model reads, and how they become numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.errors import MotewatchError, choose
from motewatch.core.tables import Table, column_key
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION

MAX_CLASSES = 100
MIN_ROWS = 20

LABEL_NAMES = ("attack type", "label", "class", "attack", "attack cat", "category")
_TARGET_NAMES = (*LABEL_NAMES, "target")
_BARRIERS = re.compile(r"barrier|^k$")
# Row numbers, and what `sweep` and `predict` add to a table.
_NEVER_INPUTS = re.compile(r"id|index|row|standarderror|prediction\w*|unsupported|probability|unfamiliar|judgedby")
_MOST_LEVELS = 32
_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?(%|[ck]?m|m2|m²|s|ms|j|db)$"
_SPELLINGS = {"greyhole": "grayhole", "scheduling": "tdma", "tdmascheduling": "tdma"}


@dataclass(frozen=True)
class Input:
    name: str
    levels: tuple[str, ...] = ()  # for a column of text, which becomes one input a level


@dataclass(frozen=True)
class Schema:
    target: str
    inputs: tuple[Input, ...]
    classes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """One for each column of `matrix`."""
        return [
            name for each in self.inputs for name in [f"{each.name} = {level}" for level in each.levels] or [each.name]
        ]

    def matrix(self, table: Table, *, allow_missing: bool = True) -> Floats:
        columns: list[Array] = []
        for each in self.inputs:
            column = table.require(each.name)
            if each.levels:
                cells = _level_keys(table, column)
                hot = np.column_stack([(cells == level).to_numpy() for level in each.levels])
                columns.append(np.where(hot.any(axis=1, keepdims=True), hot, np.nan if allow_missing else 0))
            else:
                columns.append(table.numbers(column, allow_missing=allow_missing))
        return np.column_stack(columns)

    def targets(self, table: Table, column: str | None = None) -> tuple[Array, tuple[str, ...]]:
        """The numbers; or class numbers and the classes, with any that the model does not know after its own."""
        column = column or table.find(self.target) or (table.find(*LABEL_NAMES) if self.classes else None)
        column = column or table.require(self.target)
        return read_classes(table, column, self.classes) if self.classes else (table.numbers(column), ())


def class_key(name: str) -> str:
    """A class without its letter case, spacing or spelling."""
    try:
        return repr(float(name))
    except ValueError:
        key = re.sub(r"(?<=\w)[\s_/-]+(?=\w)", "", unicodedata.normalize("NFKC", name).strip().casefold().rstrip("."))
        return _SPELLINGS.get(key.removesuffix("attack"), key.removesuffix("attack")) or key


def read_classes(table: Table, column: str, known: Sequence[str] = ()) -> tuple[Ints, tuple[str, ...]]:
    """Class numbers and names. A new class takes its commonest spelling, and the commonest class comes first."""
    cells = table.text(column).rename("spelling")
    spellings = cells.value_counts().sort("count", "spelling", descending=[True, False])["spelling"].to_list()
    names, keys = list(known), list(map(class_key, known))
    for spelling in spellings:
        if (key := class_key(spelling)) not in keys:
            names.append(spelling)
            keys.append(key)
        if len(names) > MAX_CLASSES:
            raise MotewatchError(f"{table.source}: {column!r} has more than the limit of {MAX_CLASSES} classes.")
    numbers = cells.replace_strict({spelling: keys.index(class_key(spelling)) for spelling in spellings}).to_numpy()
    # Spellings share out a class's rows, so new classes are put in order only now.
    sizes = np.bincount(numbers, minlength=len(names))
    order = [*range(len(known)), *sorted(range(len(known), len(names)), key=lambda at: (-sizes[at], keys[at]))]
    return np.argsort(order)[numbers], tuple(names[at] for at in order)


def find_column(table: Table, name: str) -> str:
    """By its name, or by a word that only its name holds."""
    exact = table.find(name)
    matches = (
        [exact] if exact else [each for each in table.columns if column_key(name) in column_key(each, keep_unit=True)]
    )
    if len(matches) > 1:
        raise MotewatchError(
            f"{table.source}: {name!r} could be any of {', '.join(map(repr, matches))}. Be more exact."
        )
    return matches[0] if matches else table.require(name)


def is_barrier_count(column: str) -> bool:
    return _BARRIERS.search(column_key(column, keep_unit=True)) is not None


def find_target(table: Table, target: str | None) -> str:
    if target is not None:
        return find_column(table, target)
    counts = list(filter(is_barrier_count, table.columns))
    if len(counts) > 1:
        raise MotewatchError(
            f"{table.source} has several barrier columns: {', '.join(map(repr, counts))}. "
            "Name one with --target; a distinctive word is enough."
        )
    found = counts[0] if counts else table.find(*_TARGET_NAMES)
    if found is None:
        raise MotewatchError(f"{table.source}: name the column to predict with --target. It has {table.listing()}.")
    return found


def find_task(table: Table, target: str, task: str | None) -> str:
    if task is not None:
        return choose("task", task, {REGRESSION: REGRESSION, CLASSIFICATION: CLASSIFICATION})
    if is_barrier_count(target):
        return REGRESSION
    if not table.holds_numbers(target):
        return CLASSIFICATION
    values = np.unique(table.numbers(target))
    most = MAX_CLASSES if column_key(target) in map(column_key, LABEL_NAMES) else 10
    return CLASSIFICATION if len(values) <= most and (values % 1 == 0).all() else REGRESSION


def read_target(table: Table, target: str, task: str) -> tuple[Array, tuple[str, ...]]:
    """The target of a table to train on, if anything can be learned from it."""
    if len(table) < MIN_ROWS:
        raise MotewatchError(f"{table.source} has {len(table)} rows; training and testing need at least {MIN_ROWS}.")
    values, classes = read_classes(table, target) if task == CLASSIFICATION else (table.numbers(target), ())
    if not np.ptp(values):
        raise MotewatchError(f"{table.source}: {target!r} is the same in every row, so there is nothing to learn.")
    if classes:
        numbers = values.astype(int)
        lonely = np.bincount(numbers)[numbers] == 1
        name = classes[numbers[lonely.argmax()]]
        table.refuse_rows(lonely, f"this is the only row of the class {name!r}. Correct it, remove it or add more")
    return values, classes


def find_inputs(table: Table, target: str, ignore: Sequence[str]) -> tuple[tuple[Input, ...], list[str]]:
    """The inputs, in an order that the file's does not affect; and the columns left out."""
    unwanted = {find_column(table, name) for name in ignore}
    labels = set(map(column_key, LABEL_NAMES))
    inputs, ignored = [], []
    for column in table.columns:
        if column == target:
            continue
        key = column_key(column)
        # Another form of the answer must not become an input.
        is_twin = is_barrier_count(column) if is_barrier_count(target) else {key, column_key(target)} <= labels
        if column in unwanted or is_twin or _NEVER_INPUTS.fullmatch(key):
            ignored.append(column)
        elif table.holds_numbers(column):
            inputs.append(Input(column))
        else:
            if _level_keys(table, column).str.contains(_WITH_UNIT).mean() > 0.5:  # type: ignore[operator]
                table.numbers(column)  # refuses it by row, where leaving it out would spoil the model quietly
            counts = _level_keys(table, column).value_counts().sort("count", "level", descending=[True, False])
            # Text that hardly repeats, or never changes, is a name or a note.
            is_category = (
                1 < len(counts) <= len(table) // 4 and "" not in counts["level"][:1] and not is_barrier_count(target)
            )
            if is_category:
                inputs.append(Input(column, tuple(counts["level"][:_MOST_LEVELS])))
            else:
                ignored.append(column)
    if not inputs:
        raise MotewatchError(f"{table.source} has no column to learn from, besides {target!r}.")
    return tuple(sorted(inputs, key=lambda each: column_key(each.name))), ignored


def _level_keys(table: Table, column: str) -> pl.Series:
    return table.frame[column].cast(pl.String).fill_null("").str.to_lowercase().rename("level")
