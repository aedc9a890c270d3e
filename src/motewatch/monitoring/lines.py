"""Lines of CSV or JSON, as they arrive, into tables. A bad line is reported and the rest go on."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table, column_key, flat_records, plain_numbers, sniff_separator
from motewatch.detection.profile import ROUND_NAMES, Profile

MAX_CSV_LINE, MAX_JSON_LINE = 65_536, 2**20  # characters; a line of JSON may hold thousands of reports

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_STARTS_JSON = re.compile(r"\s*(\{|\[\s*[{\]])")


@dataclass(frozen=True)
class BadLine:
    line: int
    cause: str


class LineParser:
    """All that it knows of the columns comes from the profile. Its tables hold them under their usual names."""

    def __init__(self, profile: Profile, on_bad_line: Callable[[BadLine], None]) -> None:
        self._wanted, self._flags, self._reject = profile.measurements, profile.flags, on_bad_line
        self._usual_names = {column_key(spelling): names[0] for names in profile.fields for spelling in names}
        keys = (key for key, name in self._usual_names.items() if name in self._wanted)
        self._wanted_name = re.compile("|".join(r"[\W_]*".join(map(re.escape, key)) for key in keys))
        self._header: list[str] = []
        self._separator = ","
        self._json_kinds: dict[str, pl.DataType] = {}  # the keys of the latest objects
        self._count, self._is_under_way = 0, False

    def parse(self, content: bytes) -> list[Table]:
        """Tables of usable reports, in order, from whole lines."""
        if not content:
            return []
        plain = self._in_one_step(content)
        tables = self._line_by_line(content) if plain is None else [plain]
        self._is_under_way |= bool(tables)
        return [table for table in map(self._usable, tables) if len(table)]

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
            is_json = bool(_STARTS_JSON.match(line))
            if len(line) > (limit := MAX_JSON_LINE if is_json else MAX_CSV_LINE):
                self._reject(BadLine(number, f"it is longer than the limit of {limit:,} characters"))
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
        """The separator and the columns, if the line names at least half of the measurements."""
        if 2 * len(self._wanted_name.findall(line.casefold())) < len(self._wanted):  # spares records the full test
            return None
        separator, _ = sniff_separator([line])
        names = [
            self._usual_names.get(column_key(cell.strip()), "")
            for cell in next(csv.reader([line], delimiter=separator))
        ]
        if missing := [name for name in self._wanted if name not in names]:
            if self._is_under_way or 2 * len(missing) > len(self._wanted):  # then it is only a bad line
                return None
            raise MotewatchError(f"The stream's header has no column {missing[0]!r}, which this detector needs.")
        return separator, [name if name and name not in names[:at] else f"unused {at}" for at, name in enumerate(names)]

    def _is_record(self, line: str, number: int) -> bool:
        if not line.strip(f" \t{self._separator}"):
            return False
        cause = "it is not a line of JSON reports, and no CSV header has come yet"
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
        frame = None
        if all(line.startswith("{") for line in lines):
            with suppress(*_UNREADABLE):
                frame = pl.read_ndjson("\n".join(lines).encode(), infer_schema_length=None)
        if frame is None or frame.height != len(lines) or any(kind.is_nested() for kind in frame.dtypes):
            found = list(map(self._records, lines, numbers))
            numbers = np.repeat(numbers, list(map(len, found))).tolist()
            records = [record for each in found for record in each]
            keys = {key: pl.String for record in records for key in record}
            frame = pl.DataFrame(records, schema=keys or {"id": pl.String})
        else:
            # A measurement that was whole so far may have decimals next time.
            self._json_kinds = {
                key: pl.Float64()
                if kind.is_integer() and self._usual_names.get(column_key(key)) in self._wanted
                else kind
                for key, kind in frame.schema.items()
            }
        return Table("the stream", self._renamed(frame), np.array(numbers, int))

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        spellings: dict[str, list[pl.Series]] = {}
        for cells in frame:
            if name := self._usual_names.get(column_key(cells.name)):
                spellings.setdefault(name, []).append(cells)
        columns = {
            name: parts[0] if len(parts) == 1 else pl.select(pl.coalesce(parts)).to_series()
            for name, parts in spellings.items()
        }
        absent = {name: pl.repeat(None, frame.height, eager=True) for name in self._wanted if name not in columns}
        return pl.DataFrame(columns | absent)

    def _records(self, line: str, number: int) -> list[dict[str, str | None]]:
        """The reports on a line: one, an array of them, or either in an envelope."""
        try:
            records = flat_records(json.loads(line))
        except (ValueError, RecursionError):
            self._reject(BadLine(number, "it is not valid JSON, or holds something other than reports"))
            return []
        return [
            {
                name: None if value is None else str(value).encode(errors="replace").decode()
                for key, value in reversed(record.items())  # so that a report's own keys win over its envelope's
                if (name := self._usual_names.get(column_key(key)))
            }
            for record in records
        ]

    def _usable(self, table: Table) -> Table:
        """The rows whose measurements are numbers, now as numbers. A few may be missing."""
        causes: dict[int, str] = {}
        gaps = np.zeros(len(table), int)
        columns = {}
        for name in [*self._wanted, *({ROUND_NAMES[0]} & set(table.columns))]:
            values, missing = table.parse(name)
            if table.frame[name].dtype == pl.String:
                columns[name] = values
            wrong = ~(np.abs(values) <= Table.LARGEST)
            if name in self._flags:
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
