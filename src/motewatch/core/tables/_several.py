"""Several files, a folder or a zip as one table, in which each row names its file."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import numpy as np
import polars as pl

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import UNPACK_ERRORS, check_unpacked
from motewatch.core.tables._names import column_key
from motewatch.core.tables._read import READERS, TableLike, check_size, in_natural_order, read_table, table_format
from motewatch.core.tables._table import Table

SOURCE_FILE = "source_file"
MAX_FILES = 100_000

_ENDINGS = {*READERS, ".csv", ".tsv", ".txt", ".dat"}


@dataclass(frozen=True)
class _Joined(Table):
    def fail(self, index: int, cause: str) -> NoReturn:
        Table(self.frame[SOURCE_FILE][index], self.frame, self.rows).fail(index, cause)


def files_in(source: TableLike) -> Iterator[Path]:
    """Every file that `read_tables` may read."""
    return (file for path in _paths(source) for file in (path.rglob("*") if path.is_dir() else [path]))


def _paths(source: TableLike) -> list[Path]:
    """The paths that `source` names; none for a table in memory."""
    parts = source if isinstance(source, list | tuple) else [source]
    return list(map(Path, parts)) if all(isinstance(part, str | os.PathLike) for part in parts) else []


def read_tables(source: TableLike) -> Table:
    """As `read_table`; but a list of paths, a folder or a zip may hold several tables with the same columns."""
    paths = _paths(source)
    if not paths:
        return read_table(source)
    if len({path.resolve() for path in paths}) < len(paths):
        raise MotewatchError("A file is named twice, so its rows would count twice.")
    source = str(paths[0]) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    tables, frames, rows = list[Table](), [], 0
    for table in (table for path in paths for table in _tables_in(path)):
        tables.append(table)
        check_size(source, rows := rows + len(table), len(table.columns))
    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    for table in tables:
        if SOURCE_FILE in table.columns:
            raise MotewatchError(f"{table.source} has a column {SOURCE_FILE!r}, which is needed for the files' names.")
        names = [table.find(name) for name in first.columns]
        if None in names or len(names) != len(table.columns):
            raise MotewatchError(
                f"{table.source} has the columns {table.listing()}, but {first.source} has {first.listing()}. "
                "Files that are read together need the same columns."
            )
        columns = {name: table.frame[str(own)] for name, own in zip(first.columns, names, strict=True)}
        frames.append(pl.DataFrame(columns).with_columns(pl.lit(table.source).alias(SOURCE_FILE)))
    frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
    return _Joined(source, frame, np.concatenate([table.rows for table in tables]))


def _tables_in(path: Path) -> Iterator[Table]:
    if path.is_dir():
        names = _table_names(path, [str(each.relative_to(path)) for each in path.rglob("*") if each.is_file()])
        if all(
            name.endswith(".parquet") and ("part" in name.lower() or "=" in name or name[0] == "0") for name in names
        ):
            yield read_table(path)  # the parts of one table
        else:
            yield from (table for name in names for table in _tables_in(path / name))
    elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        yield from _tables_in_zip(path)
    else:
        yield read_table(path)


def _tables_in_zip(path: Path) -> Iterator[Table]:
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            members = [each for each in archive.infolist() if each.file_size and "__MACOSX" not in each.filename]
            if len(members) < 2:
                yield read_table(path)
                return
            check_unpacked(path, sum(each.file_size for each in members))
            for name in _table_names(path, [each.filename for each in members]):
                # Only the endings are kept, so that no name in the zip can lead out of the folder.
                copy = Path(folder, "member" + "".join(Path(name).suffixes[-2:]))
                copy.write_bytes(archive.read(name))
                try:
                    table = read_table(copy)
                except MotewatchError as error:
                    raise MotewatchError(str(error).replace(str(copy), f"{path}/{name}")) from error
                yield Table(f"{path}/{name}", table.frame, table.rows)
    except MotewatchError:
        raise
    except UNPACK_ERRORS as error:
        raise MotewatchError(f"Cannot read {path}: {describe(error)}.") from error


def _table_names(place: Path, names: Sequence[str]) -> list[str]:
    """Those that end as a table does, less hidden files and a data set's own notes."""
    found = [
        str(path)
        for path in map(Path, names)
        if table_format(path) in _ENDINGS
        and not any(part.startswith((".", "_", "~$")) for part in path.parts)
        and column_key(path.stem) not in ("readme", "license", "licence")
    ]
    if not 0 < len(found) <= MAX_FILES:
        raise MotewatchError(
            f"{place} holds {len(found):,} files that end as a table does ({', '.join(sorted(_ENDINGS))}). "
            f"It needs from 1 to {MAX_FILES:,}."
        )
    return sorted(found, key=in_natural_order)
