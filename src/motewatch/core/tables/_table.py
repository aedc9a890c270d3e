"""A table that remembers where each row came from, so that errors can point at it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar, NoReturn

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.tables._names import column_key, units_clash

MISSING_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "#div/0!", "∞", "-∞")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class Table:
    """Cells as they were written. A column becomes numbers only when it is asked for as numbers."""

    source: str
    frame: pl.DataFrame
    rows: Ints

    LARGEST: ClassVar[float] = 1e30  # the tree libraries hold inputs as float32

    def __len__(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of `names` present, whatever its case, spacing and unit."""
        for name in names:
            if name in self._by_key[None]:
                return name
            for keep_unit in (True, False):
                matches = self._by_key[keep_unit].get(column_key(name, keep_unit=keep_unit), [])
                if len(matches) > 1:
                    raise MotewatchError(f"{self.source}: both {matches[0]!r} and {matches[1]!r} could be {name!r}.")
                if matches and units_clash(name, matches[0]):
                    raise MotewatchError(f"{self.source}: {matches[0]!r} is in another unit than {name!r}. Convert it.")
                if matches:
                    return matches[0]
        return None

    @cached_property
    def _by_key(self) -> dict[bool | None, dict[str, list[str]]]:
        """The columns by their keys with units, without, and (under None) by their names."""
        return _index(tuple(self.columns))

    def require(self, *names: str) -> str:
        column = self.find(*names)
        if column is None:
            raise MotewatchError(f"{self.source} has no column {names[0]!r}. Its columns are: {self.listing()}.")
        return column

    def sha256(self) -> str:
        """Of every cell as it was read, labels included."""
        digest = hashlib.sha256()
        for part in self.frame.iter_slices():
            digest.update(repr(part.to_dict(as_series=False)).encode())
        return digest.hexdigest()

    def listing(self) -> str:
        return ", ".join(repr(column[:80]) for column in self.columns[:40])

    def numbers(self, column: str, *, allow_missing: bool = False) -> Floats:
        values, missing = self.parse(column)
        wrong = ~(np.abs(values) <= self.LARGEST)
        if allow_missing:
            wrong &= ~missing
        if wrong.any():
            index = int(wrong.argmax())
            cell = self.frame[column][index]
            cause = "is not a number" if np.isnan(values[index]) else "is too large"
            self.fail(index, f"{column!r} is empty" if cell is None else f"{str(cell)[:40]!r} in {column!r} {cause}")
        return values

    def matrix(self, columns: Sequence[str], *, allow_missing: bool = False) -> Floats:
        return np.column_stack([self.numbers(column, allow_missing=allow_missing) for column in columns])

    def parse(self, column: str) -> tuple[Floats, Flags]:
        """The numbers, with NaN for any other cell, and which cells are empty, infinite or marked as missing."""
        values, missing = self._parse(column)
        infinite = np.isinf(values)
        return (np.where(infinite, np.nan, values), missing | infinite) if infinite.any() else (values, missing)

    def infinite(self, column: str) -> Flags:
        """Which cells are infinite, as is a rate over no time."""
        return np.isinf(self._parse(column)[0])

    def _parse(self, column: str) -> tuple[Floats, Flags]:
        cells = self.frame.get_column(column)
        kind = cells.dtype
        if kind.is_numeric() or kind == pl.Boolean:
            values = (cells if kind.is_float() or kind.is_integer() else cells.cast(pl.Float64)).to_numpy()
            values = values.astype(float, copy=False)
            return values, np.isnan(values)
        cells = cells.cast(pl.String)
        values = cells.cast(pl.Float64, strict=False).to_numpy()
        if not np.isnan(values).any():
            return values, np.zeros(len(values), dtype=bool)
        lowered = cells.fill_null("").str.to_lowercase()
        values = lowered.replace(_TRUTHS).cast(pl.Float64, strict=False).to_numpy()
        return values, lowered.is_in(MISSING_MARKS).to_numpy()

    def holds_numbers(self, column: str) -> bool:
        """Whether most filled cells are numbers, in which case any other cell is a slip."""
        values, missing = self.parse(column)
        return bool(2 * np.count_nonzero(~np.isnan(values)) > np.count_nonzero(~missing))

    def text(self, column: str) -> pl.Series:
        cells = self.frame[column].cast(pl.String)
        if cells.has_nulls():
            self.fail(int(cells.is_null().arg_true()[0]), f"{column!r} is empty")
        return cells

    def take(self, indices: Array) -> "Table":
        return replace(self, frame=self.frame[indices], rows=self.rows[indices])

    def refuse_rows(self, wrong: Flags | np.bool_, cause: str) -> None:
        if wrong.any():
            self.fail(int(wrong.argmax()), cause)

    def fail(self, index: int, cause: str) -> NoReturn:
        raise MotewatchError(f"{self.source}, row {self.rows[index]}: {cause}.")


@lru_cache(maxsize=32)  # a stream asks about the same header at every batch
def _index(columns: tuple[str, ...]) -> dict[bool | None, dict[str, list[str]]]:
    index: dict[bool | None, dict[str, list[str]]] = {True: {}, False: {}, None: {name: [name] for name in columns}}
    for column in columns:
        for keep_unit in (True, False):
            index[keep_unit].setdefault(column_key(column, keep_unit=keep_unit), []).append(column)
    return index
