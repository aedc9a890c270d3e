"""Finished pieces of work, kept in SQLite. A job that asks for the same pieces again resumes where it stopped."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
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
    """With no `location` to complain of, the cache is optional: a fault in it costs only work done again."""

    def __init__(self, connection: sqlite3.Connection, location: PathLike | None) -> None:
        self._connection, self._location = connection, location

    def get(self, key: str) -> Any:
        rows = self._run("SELECT value FROM results WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO results VALUES (?, ?)", key, json.dumps(value))

    def _run(self, statement: str, *values: str) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if self._location is None:
                return []
            raise _unusable(self._location, error) from error


def cache_folder() -> Path:
    return Path(os.environ.get("MOTEWATCH_CACHE") or user_cache_path("motewatch"))


@contextmanager
def open_cache(location: PathLike | bool) -> Iterator[Cache]:
    """True is the user's own cache, if it can be used; False one that ends with the job; and a path that file."""
    named = None if isinstance(location, bool) else location
    usual = cache_folder() / "results.sqlite"
    try:
        connection = _connect(Path(named or usual) if location else None)
    except (OSError, sqlite3.Error) as error:
        if named is not None:
            raise _unusable(named, error) from error
        connection = _connect(None)
    with closing(connection):
        yield Cache(connection, named)


def _connect(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as on_failure:
        connection = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
        on_failure.callback(connection.close)
        if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise sqlite3.NotSupportedError("it comes from a newer Motewatch")
        # A killed process loses nothing without fsync, and a power cut costs only work that can be redone.
        connection.executescript(
            "PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"
            f"PRAGMA user_version = {FORMAT};"
        )
        on_failure.pop_all()
    return connection


def _unusable(location: PathLike, error: Exception) -> MotewatchError:
    return MotewatchError(
        f"Cannot use the cache {location}: {describe(error)}. Name another `cache`, or none.", "cache"
    )
