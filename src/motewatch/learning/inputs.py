"""Choosing which of a table's columns a model learns from."""

import re
from collections.abc import Mapping, Sequence

from motewatch.core.arrays import Array
from motewatch.core.errors import MotewatchError
from motewatch.core.tables import SOURCE_FILE, Table, column_key
from motewatch.learning.leaks import find_leaks
from motewatch.learning.schema import Input, level_keys

_RESULTS = re.compile(r"prediction\w*|unsupported|probability|unfamiliar|judgedby|standarderror")
_MOST_LEVELS = 32
_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?(%|[ck]?m|m2|m²|s|ms|j|db)$"


def find_inputs(
    table: Table, target: str, targets: Array, classified: bool, unwanted: Mapping[str, str], keep: Sequence[str] = ()
) -> tuple[tuple[Input, ...], dict[str, str]]:
    """The inputs, in an order that the file's does not affect; and each other column, with what it is.

    `targets` is the column `target` as numbers. `keep` overrules `unwanted`, and every other reason that it can.
    """
    columns = [name for name in table.columns if name != target]
    why = unfit_columns(table, columns, targets, classified, unwanted, keep)
    inputs = []
    for name in columns:
        if name in why:
            continue
        if is_measured(table, name):
            inputs.append(Input(name))
        elif levels := _category_levels(table, name):
            inputs.append(Input(name, levels))
        else:
            why[name] = "text that hardly repeats, never changes or is mostly empty"
            if name in keep:
                raise MotewatchError(f"{table.source}: `keep` cannot make an input of {name!r}: {why[name]}.", "keep")
    ignored = {name: why[name] for name in columns if name in why}
    if not inputs:
        others = "".join(f" {name!r} is {reason}." for name, reason in list(ignored.items())[:10])
        mend = " If one is a true input, name it with `keep`." * bool(ignored)
        raise MotewatchError(f"{table.source} has no column to learn from, besides {target!r}.{others}{mend}")
    return tuple(sorted(inputs, key=lambda each: column_key(each.name))), ignored


def unfit_columns(
    table: Table,
    columns: Sequence[str],
    targets: Array,
    classified: bool,
    unwanted: Mapping[str, str],
    keep: Sequence[str],
) -> dict[str, str]:
    """Those of `columns` that must not be inputs whatever they hold, or that give the answer away; and what each is."""
    why = {name: "a result of Motewatch's own" for name in columns if _RESULTS.fullmatch(column_key(name))}
    why |= {SOURCE_FILE: "the name of a file"}
    why = {name: reason for name, reason in (why | dict(unwanted)).items() if name not in keep}
    return why | find_leaks(table, [name for name in columns if name not in why], targets, classified, keep)


def is_measured(table: Table, column: str) -> bool:
    """Whether a column holds numbers. Cells like `5 m` count, so that they are refused and not quietly left out."""
    return table.holds_numbers(column) or level_keys(table, column).str.contains(_WITH_UNIT).sum() > len(table) / 2


def _category_levels(table: Table, column: str) -> tuple[str, ...]:
    """The commonest values of a column of text; none if it holds names or notes."""
    levels = level_keys(table, column).value_counts().sort("count", "level", descending=[True, False])["level"]
    return tuple(levels[:_MOST_LEVELS]) if 1 < len(levels) <= len(table) // 4 and levels[0] else ()
