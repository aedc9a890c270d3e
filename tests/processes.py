"""Interrupting the command line."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress


def kill_once_cached(cache, arguments):
    """Start a command, and kill it outright as soon as its cache holds a few results."""
    with subprocess.Popen(
        [sys.executable, "-m", "motewatch", *arguments.split(), "--jobs", "1", "--cache", cache]
    ) as process:
        done = 0
        while done < 3 and process.poll() is None:
            time.sleep(0.01)
            with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{cache}?mode=ro", uri=True)) as connection:
                done = connection.execute("SELECT count(*) FROM results").fetchone()[0]
        process.kill()
