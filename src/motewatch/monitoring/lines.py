"""Lines of CSV or JSON, as they arrive, into tables. A bad line is reported and the rest go on."""

import csv
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table, column_key, plain_numbers, sniff_separator
from motewatch.detection.leach import telemetry

MAX_LINE = 65_536

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_FIELDS = (
    *telemetry.SPELLINGS,
    telemetry.ID_NAMES,
    telemetry.NODE_NAMES,
    telemetry.ROUND_NAMES,
    telemetry.HEAD_NAMES,
    telemetry.NETWORK_NAMES[:2],
    telemetry.NETWORK_NAMES[2:],
)
_USUAL_NAME = {column_key(spelling): names[0] for names in _FIELDS for spelling in names}


@dataclass(frozen=True)
class BadLine:
    line: int
    cause: str


class LineParser:
    def __init__(self, wanted: Sequence[str], on_bad_line: Callable[[BadLine], None]) -> None:
        self._wanted, self._reject = wanted, on_bad_line
        self._header: list[str] = []
        self._separator = ","
        self._json_kinds: dict[str, pl.DataType] = {}  # the keys of the latest objects
        self._count, self._is_under_way = 0, False

    def parse(self, content: bytes) -> list[Table]:
        """Tables of sound reports, in order, from whole lines."""
        if not content:
            return []
        plain = self._in_one_step(content)
        tables = self._line_by_line(content) if plain is None else [plain]
        self._is_under_way |= bool(tables)
        return [table for table in map(self._sound, tables) if len(table)]

    def _in_one_step(self, content: bytes) -> Table | None:
        """The usual case: short lines, each of them a plain record."""
        count = content.count(b"\n")
        if len(content) > count * 1000:
            return None
        read = self._from_plain_json if content.startswith(b"{") else self._from_plain_csv
        frame = read(content, count)
        if frame is None or frame.height != count:
            return None
        self._count += count
        return Table("the stream", frame, np.arange(self._count - count, self._count) + 1)

    def _from_plain_csv(self, content: bytes, count: int) -> pl.DataFrame | None:
        """Nothing but records, of the right length, with plain numbers."""
        if not self._header or b'"' in content or b" " in content or b"{" in content:
            return None
        if content.count(self._separator.encode()) != count * (len(self._header) - 1):
            return None
        schema = {name: pl.Float64 if name in self._wanted else pl.String for name in self._header}
        try:
            return pl.read_csv(content, has_header=False, schema=schema, separator=self._separator)
        except pl.exceptions.PolarsError:
            return None

    def _from_plain_json(self, content: bytes, count: int) -> pl.DataFrame | None:
        """Each line has just the keys, and kinds of value, of those before."""
        if not self._json_kinds:
            return None
        if content.count(b":") != count * len(self._json_kinds) or content.count(b"\n{") != count - 1:
            return None
        try:
            frame = pl.read_ndjson(content, schema=self._json_kinds)
        except _UNREADABLE:
            return None
        return None if any(frame.null_count().row(0)) else self._renamed(frame)

    def _line_by_line(self, content: bytes) -> list[Table]:
        lines = content.decode(errors="replace").replace("\r", "").replace("\ufeff", "").split("\n")[:-1]
        first, self._count = self._count + 1, self._count + len(lines)
        tables: list[Table] = []
        rows: list[str] = []
        numbers: list[int] = []
        in_json = False

        def flush() -> None:
            if rows:
                tables.append(self._from_json(rows, numbers) if in_json else self._from_csv(rows, numbers))
                rows.clear()
                numbers.clear()

        for number, line in enumerate(lines, first):
            is_json = line.lstrip().startswith("{")
            if len(line) > MAX_LINE:
                self._reject(BadLine(number, f"it is longer than the limit of {MAX_LINE:,} characters"))
                continue
            if not is_json:
                plain = (
                    line[-1:] != self._separator
                    and '"' not in line
                    and line.count(self._separator) + 1 == len(self._header)
                )
                if not plain or not line[:1].isdigit():
                    self._is_under_way |= bool(rows)
                    if header := self._as_header(line):
                        flush()
                        self._separator, self._header = header
                        continue
                    if not self._is_record(line, number):
                        continue
            if is_json != in_json:
                flush()
                in_json = is_json
            rows.append(line)
            numbers.append(number)
        flush()
        return tables

    def _as_header(self, line: str) -> tuple[str, list[str]] | None:
        if "data" not in line.lower():  # every header names a DATA column, and this spares most records the full test
            return None
        separator, _ = sniff_separator([line])
        names = [
            _USUAL_NAME.get(column_key(cell.strip()), "") for cell in next(csv.reader([line], delimiter=separator))
        ]
        if len(set(names)) <= len(self._wanted) // 2:
            return None
        if missing := [name for name in self._wanted if name not in names]:
            if self._is_under_way:  # then it is one bad line among good ones
                return None
            raise MotewatchError(f"The stream's header has no column {missing[0]!r}, which this detector needs.")
        return separator, [name if name and name not in names[:at] else f"unused {at}" for at, name in enumerate(names)]

    def _is_record(self, line: str, number: int) -> bool:
        if not line.strip(f" \t{self._separator}"):
            return False
        cause = "it is not a JSON object, and no CSV header has come yet"
        if self._header:
            try:
                quoted = line.count('"') % 2 == 0 and next(csv.reader([line], delimiter=self._separator, strict=True))
            except csv.Error:
                quoted = False
            if quoted and len(quoted) == len(self._header):
                return True
            cause = f"it has {len(quoted)} cells, not {len(self._header)}" if quoted else "its quotes are unbalanced"
        self._reject(BadLine(number, cause))
        return False

    def _from_csv(self, lines: list[str], numbers: list[int]) -> Table:
        text, schema = "\n".join(lines), dict.fromkeys(self._header, pl.String)
        if '"' in text:
            frame = pl.DataFrame(list(csv.reader(lines, delimiter=self._separator)), schema=schema, orient="row")
        else:
            frame = pl.read_csv(text.encode(), has_header=False, schema=schema, separator=self._separator)
        if " " in text or '"' in text:
            frame = frame.select(pl.all().str.strip_chars().replace("", None))
        table = Table("the stream", frame, np.array(numbers))
        with suppress(MotewatchError):  # an ambiguous number stays as it is, and spoils only its own line
            table = plain_numbers(table, self._separator)
        return table

    def _from_json(self, lines: list[str], numbers: list[int]) -> Table:
        try:
            frame = pl.read_ndjson("\n".join(lines).encode(), infer_schema_length=None)
        except _UNREADABLE:
            frame = None
        if frame is None or frame.height != len(lines) or any(kind.is_nested() for kind in frame.dtypes):
            records = [(number, self._record(line, number)) for line, number in zip(lines, numbers, strict=True)]
            numbers = [number for number, record in records if record is not None]
            keys = {key: pl.String for _, record in records for key in record or ()}
            frame = pl.DataFrame(
                [record for _, record in records if record is not None], schema=keys or {"id": pl.String}
            )
        else:
            # A measurement that was whole so far may have decimals next time.
            self._json_kinds = {
                key: pl.Float64() if kind.is_integer() and _USUAL_NAME.get(column_key(key)) in self._wanted else kind
                for key, kind in frame.schema.items()
            }
        return Table("the stream", self._renamed(frame), np.array(numbers, int))

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        spellings: dict[str, list[pl.Series]] = {}
        for cells in frame:
            if name := _USUAL_NAME.get(column_key(cells.name)):
                spellings.setdefault(name, []).append(cells)
        columns = {
            name: parts[0] if len(parts) == 1 else pl.select(pl.coalesce(parts)).to_series()
            for name, parts in spellings.items()
        }
        absent = {name: pl.repeat(None, frame.height, eager=True) for name in self._wanted if name not in columns}
        return pl.DataFrame(columns | absent)

    def _record(self, line: str, number: int) -> dict[str, str | None] | None:
        try:
            items = json.loads(line).items()
        except (ValueError, RecursionError):
            self._reject(BadLine(number, "it is not valid JSON"))
            return None
        known = ((_USUAL_NAME.get(column_key(key)), value) for key, value in items)
        return {
            name: None if value is None else str(value).encode(errors="replace").decode()
            for name, value in known
            if name
        }

    def _sound(self, table: Table) -> Table:
        """The rows whose measurements are numbers, now as numbers. A few may be missing."""
        causes: dict[int, str] = {}
        gaps = np.zeros(len(table), int)
        columns = {}
        for name in [*self._wanted, *({"round"} & set(table.columns))]:
            values, missing = table.parse(name)
            if table.frame[name].dtype == pl.String:
                columns[name] = values
            wrong = ~(np.abs(values) <= Table.LARGEST)
            if name == telemetry.MEASUREMENTS[telemetry.IS_CH]:
                wrong |= values * (1 - values) != 0
            if wrong.any():
                gaps += missing
                for row in np.flatnonzero(wrong & ~missing).tolist():
                    causes.setdefault(row, f"{str(table.frame[name][row])[:40]!r} in {name!r} is not a usable number")
        for row in np.flatnonzero(2 * gaps > len(self._wanted)).tolist():
            causes.setdefault(row, "most of its measurements are missing")
        if columns:  # so that they are not parsed again
            table = Table(table.source, pl.DataFrame(table.frame.to_dict() | columns), table.rows)
        for row in sorted(causes):
            self._reject(BadLine(int(table.rows[row]), causes[row]))
        return table.take(np.delete(np.arange(len(table)), list(causes))) if causes else table
