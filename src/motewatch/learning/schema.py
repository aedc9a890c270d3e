"""Which columns of a table a model reads, and how they become numbers."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table, column_key
from motewatch.learning.catalogue import CLASSIFICATION, REGRESSION

MAX_CLASSES = 100
MIN_ROWS = 20

LABEL_NAMES = ("label", "class", "category")


ClassKey = Callable[[str], str]  # the same for all spellings of one class


def class_key(name: str) -> str:
    """A class without its letter case or spacing."""
    try:
        return repr(float(name))
    except ValueError:
        return re.sub(r"(?<=\w)[\s_/-]+(?=\w)", "", unicodedata.normalize("NFKC", name).strip().casefold().rstrip("."))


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

    @property
    def numeric_columns(self) -> list[int]:
        """The columns of `matrix` that hold a number as it was given."""
        numeric = {each.name for each in self.inputs if not each.levels}
        return [column for column, name in enumerate(self.names) if name in numeric]

    def usable_rows(self, table: Table) -> tuple[Table, tuple[str, ...]]:
        """The rows to learn from or to score, and a note of any others. A regressor needs every input of a row."""
        columns = [table.require(each.name) for each in self.inputs if not each.levels and not self.classes]
        missing = np.array([table.parse(column)[1] for column in columns])
        if not missing.any():
            return table, ()
        lost, worst = missing.any(axis=0), int(missing.sum(axis=1).argmax())
        if lost.mean() > 0.5:
            table.refuse_rows(
                missing[worst],
                f"{columns[worst]!r} has no value. Most rows lack some input, and a regressor needs them all. "
                "Fill them in, or train with `ignore` for this column",
            )
        first = int(lost.argmax())
        return table.take(np.flatnonzero(~lost)), (
            f"Left out {lost.sum():,} of the {len(table):,} rows, in which an input is missing or infinite. "
            f"The first is row {table.rows[first]}, in {columns[missing[:, first].argmax()]!r}.",
        )

    def matrix(self, table: Table, *, allow_missing: bool = True) -> Floats:
        columns: list[Array] = []
        for each in self.inputs:
            column = table.require(each.name)
            if each.levels:
                cells = level_keys(table, column)
                hot = np.column_stack([(cells == level).to_numpy() for level in each.levels])
                columns.append(np.where(hot.any(axis=1, keepdims=True), hot, np.nan if allow_missing else 0))
            else:
                columns.append(table.numbers(column, allow_missing=allow_missing))
        return np.column_stack(columns)

    def targets(
        self, table: Table, column: str | None = None, key: ClassKey = class_key
    ) -> tuple[Array, tuple[str, ...]]:
        """The numbers; or class numbers and the classes, with any that the model does not know after its own."""
        column = column or table.require(self.target)
        return read_classes(table, column, self.classes, key) if self.classes else (table.numbers(column), ())


def read_classes(table: Table, column: str, known: Sequence[str], key_of: ClassKey) -> tuple[Ints, tuple[str, ...]]:
    """Class numbers and names. A new class takes its commonest spelling, and the commonest class comes first."""
    cells = table.text(column).rename("spelling")
    spellings = cells.value_counts().sort("count", "spelling", descending=[True, False])["spelling"].to_list()
    names, keys = list(known), list(map(key_of, known))
    for spelling in spellings:
        if (key := key_of(spelling)) not in keys:
            names.append(spelling)
            keys.append(key)
        if len(names) > MAX_CLASSES:
            raise MotewatchError(f"{table.source}: {column!r} has more than the limit of {MAX_CLASSES} classes.")
    numbers = cells.replace_strict({spelling: keys.index(key_of(spelling)) for spelling in spellings}).to_numpy()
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


def find_task(table: Table, target: str, is_label: bool) -> str:
    """Text is classified, and so are a few whole numbers; or many, in a column that is named as a label."""
    if not table.holds_numbers(target):
        return CLASSIFICATION
    values = np.unique(table.numbers(target))
    return CLASSIFICATION if len(values) <= (MAX_CLASSES if is_label else 10) and not (values % 1).any() else REGRESSION


def read_target(table: Table, target: str, task: str, key: ClassKey = class_key) -> tuple[Array, tuple[str, ...]]:
    """The target of a table to train on, if anything can be learned from it."""
    if len(table) < MIN_ROWS:
        raise MotewatchError(f"{table.source} has {len(table)} rows; training and testing need at least {MIN_ROWS}.")
    values, classes = read_classes(table, target, (), key) if task == CLASSIFICATION else (table.numbers(target), ())
    if not np.ptp(values):
        raise MotewatchError(f"{table.source}: {target!r} is the same in every row, so there is nothing to learn.")
    if classes:
        numbers = values.astype(int)
        lonely = np.bincount(numbers)[numbers] == 1
        name = classes[numbers[lonely.argmax()]]
        table.refuse_rows(lonely, f"this is the only row of the class {name!r}. Correct it, remove it or add more")
    return values, classes


def level_keys(table: Table, column: str) -> pl.Series:
    return table.frame[column].cast(pl.String).fill_null("").str.to_lowercase().rename("level")
