"""The commands that speak as they run, and end when they are told to."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from motewatch.cli.display import counted

_BAD_LINES_SHOWN = 20  # after these, one a second


def print_event(event: str) -> None:
    print(f"{event}.", file=sys.stderr)


def watch(function: Callable[..., Any], options: dict[str, Any]) -> None:
    stop = threading.Event()
    bad_lines, shown_at = 0, 0.0

    def on_alerts(alerts: Sequence[Any]) -> None:
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:  # buffered, so that a write is never partial
            out.write(b"\n".join([alert.as_json() for alert in alerts]) + b"\n")

    def on_bad_line(bad: Any) -> None:
        nonlocal bad_lines, shown_at
        bad_lines += 1
        if bad_lines <= _BAD_LINES_SHOWN or time.monotonic() - shown_at > 1:
            shown_at = time.monotonic()
            print(f"Skipped line {bad.line:,}: {bad.cause}.", file=sys.stderr)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    tally = function(**options, on_alerts=on_alerts, on_bad_line=on_bad_line, on_event=print_event, stop=stop)
    unsent = f" The broker never confirmed {counted(tally.unpublished, 'alert')}." if tally.unpublished else ""
    print(
        f"Judged {counted(tally.reports, 'report')} ({tally.judged_alone:,} without their round): "
        f"{counted(tally.alerts, 'alert')}, {counted(tally.bad_lines, 'bad line')}.{unsent}",
        file=sys.stderr,
    )


def serve(function: Callable[..., Any], options: dict[str, Any]) -> None:
    function(**options, on_event=lambda address: print(f"Motewatch is at {address}", file=sys.stderr))
