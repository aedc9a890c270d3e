"""The one filled sheet of a workbook, as a grid of text."""

import io
import re
import zipfile
from pathlib import Path

import polars as pl

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import UNPACK_ERRORS, check_unpacked, read_bytes

MAX_SHEET_CELLS = 50_000_000

_DECLARED_END = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def workbook_cells(path: Path) -> pl.DataFrame:
    import fastexcel

    content = read_bytes(path)
    try:
        if content.startswith(b"PK"):
            _check_extent(path, zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    except MotewatchError:
        raise
    except (fastexcel.FastExcelError, *UNPACK_ERRORS) as error:
        raise MotewatchError(f"Cannot read {path} as a workbook: {describe(error)}.") from error
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width > 1 and sheet.height > 1]
    if len(filled) != 1:
        names = "".join(f", {sheet.name!r}" for sheet in filled)
        raise MotewatchError(f"{path} has {len(filled)} sheets with a table{names}. Save the one to read by itself.")
    numbers = book.load_sheet(filled[0].name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(list(map(_unrounded, filled[0].to_polars(), numbers)))


def _unrounded(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, the reader gives numbers to nine decimals."""
    is_rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, cells) if is_rounded.any() else cells


def _check_extent(path: Path, archive: zipfile.ZipFile) -> None:
    """The reader makes room for the whole rectangle, so one stray cell far away could exhaust the memory."""
    check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        with archive.open(name) as sheet:
            declared = _DECLARED_END.search(head := sheet.read(4096))
            # The declared end also counts cells that have only a format.
            if declared is None or _area(*declared.groups()) > MAX_SHEET_CELLS:
                columns, rows = zip((b"A", b"1"), *_FILLED_CELL.findall(head + sheet.read()), strict=True)
                column, row = max(set(columns), key=lambda letters: (len(letters), letters)), max(rows, key=int)
                if _area(column, row) > MAX_SHEET_CELLS:
                    raise MotewatchError(
                        f"{path} has a sheet that reaches {(column + row).decode()}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Clear any stray cells, or save it as CSV."
                    )


def _area(column: bytes, row: bytes) -> int:
    return int(row) * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column)))
