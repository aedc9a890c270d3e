"""The separator and the decimal mark of a text file."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from motewatch.core.tables._table import Table

_SEPARATORS = "\t;|,"  # a comma comes last in a tie, because it may be a decimal mark
_GROUP = "[ '\u00a0\u202f]"
_POINT_STYLE = rf"^[-+]?(\d*|[1-9]\d{{0,2}}((,|{_GROUP})\d{{3}})+)(\.\d+)?([eE][-+]?\d+)?$"
_COMMA_STYLE = rf"^[-+]?(\d*|[1-9]\d{{0,2}}((\.|{_GROUP})\d{{3}})+)(,\d+)?([eE][-+]?\d+)?$"


def sniff_separator(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that gives the most lines one same number of cells, and the most cells that it gives a line."""

    def widths(separator: str) -> list[int]:
        return [len(next(csv.reader([line[:100_000]], delimiter=separator), [])) for line in lines]

    def agreement(separator: str) -> int:
        return max(Counter(width for width in widths(separator) if width > 1).values(), default=0)

    separator = max(_SEPARATORS, key=agreement)
    return (separator, max(widths(separator))) if agreement(separator) else (",", 1)


def plain_numbers(table: Table, separator: str) -> Table:
    """Rewrite 1.234,5 and 1,234.5 as 1234.5, where the file shows which mark is the decimal one."""
    marks = [",", " ", "'", "\u00a0", "\u202f", "\u2212"]
    marked = table.frame.select(pl.all().str.contains_any(marks).any()).row(0, named=True)
    if not any(marked.values()):
        return table
    frame = table.frame.select(pl.all().str.replace("\u2212", "-", literal=True))
    point, comma = (frame.select(pl.all().str.contains(style)) for style in (_POINT_STYLE, _COMMA_STYLE))
    numeric = [name for name in frame.columns if 2 * (point[name] | comma[name]).sum() > frame[name].count()]
    proves_point = any((point[name] & ~comma[name]).any() for name in numeric)
    proves_comma = any((comma[name] & ~point[name]).any() for name in numeric)

    rewritten = []
    for name in numeric:
        cells = frame[name]
        either = point[name] & comma[name] & cells.str.contains(",", literal=True)
        settled = proves_point != proves_comma or (not proves_point and separator in (",", ";"))
        if not settled and either.any():
            index = int(either.arg_true()[0])
            table.fail(index, f"the comma in {cells[index]!r} could mark decimals or thousands. Write it without one")
        prefers_comma = proves_comma and not proves_point if proves_point or proves_comma else separator == ";"
        # A column of decimal points stays one, whatever its neighbours hold.
        prefers_comma &= not (point[name] & ~comma[name]).any()
        as_comma = cells.str.replace_all(rf"\.|{_GROUP}", "").str.replace(",", ".", literal=True)
        as_point = cells.str.replace_all(f",|{_GROUP}", "")
        is_comma = comma[name] & (~point[name] | (prefers_comma and (proves_comma or bool(either.any()))))
        choice = pl.when(is_comma).then(as_comma).when(point[name]).then(as_point).otherwise(table.frame[name])
        rewritten.append(choice.alias(name))
    return replace(table, frame=table.frame.with_columns(rewritten))
