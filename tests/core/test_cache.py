import sqlite3
from contextlib import closing

import pytest

import motewatch


def a_file_in_the_way(folder):
    folder.write_text("")


def damaged(folder):
    folder.mkdir()
    (folder / "results.sqlite").write_text("not a database" * 99)


def newer(folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "results.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize("spoil", [a_file_in_the_way, damaged, newer])
def test_only_a_cache_that_was_named_must_work(spoil, tmp_path, monkeypatch):
    spoil(tmp_path / "cache")
    monkeypatch.setenv("MOTEWATCH_CACHE", str(tmp_path / "cache"))
    assert motewatch.sweep(rows=2, trials=2).rows == 2
    with pytest.raises(motewatch.MotewatchError, match="Cannot use the cache"):
        motewatch.sweep(rows=2, trials=2, cache=tmp_path / "cache" / "results.sqlite")
