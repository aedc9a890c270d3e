"""What the benchmarks share."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

DATA = Path(os.environ.get("MOTEWATCH_DATA", "../shared/data")).resolve()
COMMAND = [str(Path(sys.executable).with_name("motewatch"))]
SEEDS = range(5)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_least: float = -math.inf
    at_most: float = math.inf
    note: str = ""

    @property
    def met(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        limits = [
            f"{sign} {limit:.4g}"
            for sign, limit in ((">=", self.at_least), ("<=", self.at_most))
            if abs(limit) < math.inf
        ]
        verdict = f"{'met' if self.met else 'MISSED'}: {', '.join(limits)}" if limits else ""
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.4g}"
        return f"  {self.name:<58} {value:>10} {self.unit:<8} {verdict:<18} {self.note}".rstrip()


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # the peak, over the command and its workers together
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(*arguments: object, stdin: Any = None, watch_memory: bool = False) -> Run:
    """The command line, start-up included."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stdin=stdin, stdout=output, stderr=subprocess.DEVNULL
        )
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(peak, sum(part.memory_info().rss for part in (parent, *parent.children(recursive=True))))
            time.sleep(0.05)
        if process.wait():
            raise RuntimeError(f"motewatch {arguments} failed")
        seconds = time.perf_counter() - started
        output.seek(0)
        return Run(seconds, peak / 1e6, output.read())


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The median time, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])
