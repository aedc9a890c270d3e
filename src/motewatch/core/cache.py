"""Finished pieces of work, kept in SQLite. A job that asks for the same pieces again resumes where it stopped."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike

FORMAT = 1


def fingerprint(*parts: Any) -> str:
    """A stable key for JSON values and NumPy arrays."""

    def digest_array(array: Any) -> list[Any]:
        return [array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=digest_array).encode()).hexdigest()


class Cache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, key: str) -> Any:
        row = self._connection.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, key: str, value: Any) -> None:
        self._connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", (key, json.dumps(value)))


@contextmanager
def open_cache(location: PathLike | bool) -> Iterator[Cache]:
    """True is the user's own cache, False one that ends with the job, and a path that file."""
    if location is True:
        location = Path(os.environ.get("MOTEWATCH_CACHE") or user_cache_path("motewatch")) / "results.sqlite"
    mend = "Name another file with --cache, or pass --no-cache."
    try:
        if location is not False:
            Path(location).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MotewatchError(f"Cannot make the cache {location}: {describe(error)}. {mend}") from error
    try:
        with closing(sqlite3.connect(location or ":memory:", timeout=60, isolation_level=None)) as connection:
            if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise MotewatchError(f"The cache {location} comes from a newer Motewatch. {mend}")
            # A killed process loses nothing without fsync, and a power cut costs only work that can be redone.
            connection.executescript(
                "PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"
                f"PRAGMA user_version = {FORMAT};"
            )
            yield Cache(connection)
    except sqlite3.Error as error:
        raise MotewatchError(f"Cannot use the cache {location}: {describe(error)}. {mend}") from error
