"""Watching a stream of reports: from a source's lines, through rounds and verdicts, to alerts."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError
from motewatch.core.workers import job_count
from motewatch.detection.detector import Detector, Verdicts
from motewatch.detection.evidence import Evidence
from motewatch.detection.profile import POSITION, ROUND
from motewatch.detection.rounds import Ready, Tracker
from motewatch.monitoring.alerts import Alert, make_alerts
from motewatch.monitoring.lines import BadLine, LineParser
from motewatch.monitoring.options import MqttOptions
from motewatch.monitoring.sources import Source, StreamSource

_POLL_SECONDS = 0.05
_BATCH_BYTES = 2**22
_WORTH_THREADS = 5000  # reports


@dataclass(frozen=True)
class Listeners:
    """Where a watch's findings go; `motewatch.watch` describes each."""

    on_alerts: Callable[[Sequence[Alert]], None]
    on_bad_line: Callable[[BadLine], None] = lambda bad: None
    on_reports: Callable[[pl.DataFrame], None] | None = None
    on_event: Callable[[str], None] = lambda event: None


@dataclass
class Tally:
    """What a watch has done.

    Attributes:
        reports: Reports judged.
        alerts: Those judged to be attacks.
        judged_alone: Those judged without their round.
        bad_lines: Lines skipped. Of a line that holds several reports, each skipped report counts.
        unpublished: Alerts that the broker never confirmed.
    """

    reports: int = 0
    alerts: int = 0
    judged_alone: int = 0
    bad_lines: int = 0
    unpublished: int = 0


def watch_stream(
    detector: Detector, stream: IO[bytes] | None, listeners: Listeners, timeout: float, stop: threading.Event
) -> Tally:
    watcher = Watcher(detector, listeners)
    listeners.on_event("Listening")
    # Unbuffered, because Python cannot exit while a thread waits on a buffered standard input.
    watcher.follow(StreamSource(stream or sys.stdin.buffer.raw), timeout, stop)  # type: ignore[union-attr]
    return watcher.tally


def watch_broker(
    detector: Detector, options: MqttOptions, listeners: Listeners, timeout: float, stop: threading.Event
) -> Tally:
    """Alerts also go back to the broker."""
    from motewatch.monitoring.mqtt import Connection

    def publish(alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            connection.publish(alert.as_json())
        listeners.on_alerts(alerts)

    watcher = Watcher(detector, replace(listeners, on_alerts=publish))
    connection = Connection(options, listeners.on_event)
    try:
        watcher.follow(connection, timeout, stop)
    finally:
        watcher.tally.unpublished = connection.close()
    return watcher.tally


class Watcher:
    def __init__(self, detector: Detector, listeners: Listeners) -> None:
        self.tally, self._first_bad_line = Tally(), BadLine(0, "")
        self._detector, self._profile, self._listeners = detector, detector.profile, listeners
        self._parser, self._tracker = LineParser(self._profile, self._count_bad_line), Tracker(self._profile)
        self._evidence = Evidence(detector)
        # Who sent each report that is yet to be judged, and its position in the stream.
        self._names = pl.DataFrame(schema=dict.fromkeys(("id", "node", "network"), pl.String))
        self._positions = np.empty(0)
        self._next_position, self._cores = 0, job_count(None)
        self._warm_up()

    def follow(self, source: Source, timeout: float, stop: threading.Event) -> None:
        """Until the source ends or `stop` is set. Every report taken in by then is judged."""
        ending: Exception | bool = False
        while not ending:
            stopping = stop.is_set()
            if stopping:
                source.stop_accepting()
            parts, size = [], 0
            try:
                item = source.inbox.get(timeout=_POLL_SECONDS)
                while isinstance(item, bytes):
                    parts.append(item)
                    size += len(item)
                    if size >= _BATCH_BYTES:
                        break
                    item = source.inbox.get_nowait()
                else:
                    ending = item or True
            except queue.Empty:
                ending = stopping and not parts
            now = time.monotonic()
            try:
                self.feed(b"".join(parts), now)
            except BaseException:
                self.finish()
                raise
            self._judge(self._tracker.expire(now, timeout))
        self.finish()
        if isinstance(ending, Exception):
            raise ending
        if self.tally.bad_lines and not self.tally.reports:
            first = self._first_bad_line
            raise MotewatchError(f"Nothing was judged, because every line was bad. Line {first.line:,}: {first.cause}.")

    def feed(self, content: bytes, now: float) -> None:
        for table in self._parser.parse(content):
            reports = self._profile.read(table, self._next_position)
            self._next_position += len(table)
            self._names = pl.concat([self._names, reports.names], rechunk=True)
            self._positions = np.append(self._positions, reports.values[:, POSITION])
            self._judge(self._tracker.add(reports.values, now))

    def finish(self) -> None:
        self._judge(self._tracker.close())

    def _judge(self, ready: Ready) -> None:
        if not len(ready.reports) and not len(ready.repeats):
            return
        detector, reports, features = self._detector, ready.reports, ready.features
        threads = self._cores if len(reports) > _WORTH_THREADS else 1
        verdicts = detector.judge(reports, features, ready.rebuilt, threads)
        places = np.searchsorted(self._positions, reports[:, POSITION])
        flagged = np.flatnonzero(verdicts.labels != detector.honest)
        flagged = flagged[np.argsort(places[flagged])]
        self.tally.reports += len(reports)
        self.tally.judged_alone += int((~verdicts.in_context).sum())
        self.tally.alerts += len(flagged)
        if len(flagged):
            found, names = verdicts.take(flagged), self._names[places[flagged]]
            evidence = self._evidence.of(
                reports[flagged], features[(np.cumsum(ready.rebuilt) - 1)[flagged[found.in_context]]], found
            )
            alerts = make_alerts(detector.classes, names, reports[flagged, ROUND], found, evidence)
            self._listeners.on_alerts(alerts)
        if self._listeners.on_reports is not None:
            self._listeners.on_reports(self._as_frame(self._names[places], reports, verdicts)[np.argsort(places)])
        places = np.append(places, np.searchsorted(self._positions, ready.repeats))
        waiting = np.delete(np.arange(len(self._positions)), places)
        self._names, self._positions = self._names[waiting], self._positions[waiting]
        if len(places) > len(waiting):
            # Gathered text still points into its old buffers, which would otherwise pile up.
            self._names = pl.DataFrame(self._names.to_dict(as_series=False), schema=self._names.schema)

    def _as_frame(self, names: pl.DataFrame, reports: Floats, verdicts: Verdicts) -> pl.DataFrame:
        return names.with_columns(
            *map(pl.Series, self._profile.measurements, self._profile.measured(reports).T),
            round=reports[:, ROUND],
            suspect=self._profile.suspects(reports),
            label=pl.Series(self._detector.classes).gather(verdicts.labels),
            probability=verdicts.confidence,
            alert=verdicts.labels != self._detector.honest,
        )

    def _count_bad_line(self, bad: BadLine) -> None:
        if not self.tally.bad_lines:
            self._first_bad_line = bad
        self.tally.bad_lines += 1
        self._listeners.on_bad_line(bad)

    def _warm_up(self) -> None:
        """Load the compiled code now, so that the first round is judged as fast as the rest."""
        tracker, reports = Tracker(self._profile), np.zeros((2, self._profile.width))
        tracker.add(reports)
        tracker.close()
        features = np.zeros((1, len(self._profile.features.names)), np.float32)
        verdicts = self._detector.judge(reports, features, np.array([True, False]), 1)
        self._evidence.of(reports, features, verdicts)
