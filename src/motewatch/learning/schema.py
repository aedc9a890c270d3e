"""Which columns of a table a model reads, and how they become numbers."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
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
# Row numbers, and what `sweep` and `predict` add to a table.
_NEVER_INPUTS = re.compile(r"id|index|row|standarderror|prediction\w*|unsupported|probability|unfamiliar|judgedby")
_MOST_LEVELS = 32
_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?(%|[ck]?m|m2|m²|s|ms|j|db)$"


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


def find_inputs(table: Table, target: str, unwanted: Mapping[str, str]) -> tuple[tuple[Input, ...], dict[str, str]]:
    """The inputs, in an order that the file's does not affect; and the columns left out."""
    inputs, ignored = [], {}
    for column in table.columns:
        if column == target:
            continue
        if column in unwanted or _NEVER_INPUTS.fullmatch(column_key(column)):
            ignored[column] = unwanted.get(column, "a row number, or a result")
        elif table.holds_numbers(column):
            inputs.append(Input(column))
        else:
            if _level_keys(table, column).str.contains(_WITH_UNIT).mean() > 0.5:  # type: ignore[operator]
                table.numbers(column)  # refuses it by row, where leaving it out would spoil the model quietly
            counts = _level_keys(table, column).value_counts().sort("count", "level", descending=[True, False])
            # Text that hardly repeats, or never changes, is a name or a note.
            is_category = 1 < len(counts) <= len(table) // 4 and "" not in counts["level"][:1]
            if is_category:
                inputs.append(Input(column, tuple(counts["level"][:_MOST_LEVELS])))
            else:
                ignored[column] = "text that hardly repeats"
    if not inputs:
        raise MotewatchError(f"{table.source} has no column to learn from, besides {target!r}.")
    return tuple(sorted(inputs, key=lambda each: column_key(each.name))), ignored


def _level_keys(table: Table, column: str) -> pl.Series:
    return table.frame[column].cast(pl.String).fill_null("").str.to_lowercase().rename("level")
