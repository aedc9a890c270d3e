"""From a frame to a file, in the format that its name ends in."""

import gzip
import io
from collections.abc import Callable
from pathlib import Path
from typing import IO

import polars as pl

from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output, write_file
from motewatch.core.tables._read import table_format

_WORKBOOK_ROWS, _WORKBOOK_CHARACTERS = 1_048_575, 32_767
_WORKBOOK_WHOLE = 10**15  # a spreadsheet keeps fifteen digits
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_table_output(path: PathLike, *inputs: object) -> Path:
    target = check_output(path, *inputs)
    if table_format(target) not in _WRITERS or target.suffix.lower() == ".zip":
        raise MotewatchError(f"{target} must end in one of {', '.join(_WRITERS)}, with or without .gz.")
    return target


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    write_file(path, table_bytes(frame, check_table_output(path)))


def table_bytes(frame: pl.DataFrame, path: Path) -> bytes:
    content = io.BytesIO()
    _WRITERS[table_format(path)](frame, content)
    return gzip.compress(content.getbuffer(), 3, mtime=0) if path.suffix.lower() == ".gz" else content.getvalue()


def _guarded(cells: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run as a formula gets a quote mark in front."""
    name = f"'{cells.name}" if cells.name.startswith(_FORMULA_STARTS) else cells.name
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
        risky = cells.str.contains(r"^[=+\-@\t\r]")
        if risky.any():
            cells = ("'" + cells).zip_with(risky & cells.cast(pl.Float64, strict=False).is_null(), cells)
    return cells.alias(name)


def typed_cells(cells: pl.Series) -> pl.Series:
    """Text columns of numbers become numbers, unless that would lose digits, as in the id 007."""
    if (
        cells.dtype != pl.String
        or cells.null_count() == len(cells)
        or cells.str.contains(r"^\+|^-?0\d|^-?\d{16}").any()
    ):
        return cells
    for kind in (pl.Int64, pl.Float64):
        numbers = cells.cast(kind, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
    return cells


def _mapped(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([change(cells) for cells in frame])


def _write_workbook(frame: pl.DataFrame, stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    if frame.height > _WORKBOOK_ROWS:
        raise MotewatchError(f"A workbook holds {_WORKBOOK_ROWS:,} rows, not {frame.height:,}. Write .csv or .parquet.")
    with Workbook(stream, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([frame.columns, *_mapped(frame, typed_cells).iter_rows()]):
            for column, cell in enumerate(cells):
                if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < _WORKBOOK_WHOLE):
                    sheet.write(row, column, cell)
                elif cell is not None and sheet.write_string(row, column, str(cell)):
                    raise MotewatchError(
                        f"Row {row + 1:,} of {frame.columns[column][:80]!r} has more than the {_WORKBOOK_CHARACTERS:,} "
                        "characters that a workbook's cell holds. Write .csv or .parquet."
                    )


_WRITERS: dict[str, Callable[[pl.DataFrame, IO[bytes]], None]] = {
    ".csv": lambda frame, stream: _mapped(frame, _guarded).write_csv(stream),
    ".tsv": lambda frame, stream: _mapped(frame, _guarded).write_csv(stream, separator="\t"),
    ".parquet": lambda frame, stream: _mapped(frame, typed_cells).write_parquet(stream),
    ".jsonl": lambda frame, stream: _mapped(frame, typed_cells).write_ndjson(stream),
    ".xlsx": _write_workbook,
}
