"""Watching a stream of reports."""

import queue
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from motewatch.core.arrays import Array, Floats
from motewatch.core.workers import job_count
from motewatch.detection.detector import CONTEXT, ROW, Detector, Verdicts, judge
from motewatch.detection.evidence import Evidence
from motewatch.detection.leach.features import FEATURES, row_features
from motewatch.detection.leach.rounds import Ready, Tracker
from motewatch.detection.leach.telemetry import DATA_R, ENERGY, IS_CH, ROUND, TICKET, TO_BS, read_reports
from motewatch.monitoring.lines import BadLine, LineParser
from motewatch.monitoring.sources import Source

_POLL_SECONDS = 0.05
_BATCH_BYTES = 2**22
_WORTH_THREADS = 5000  # reports


@dataclass(frozen=True)
class Alert:
    id: int | str | None
    node: int | str | None
    round: float | None
    network: int | str | None
    attack: str
    probability: float
    evidence: dict[str, float]  # the measurements that drove it, strongest first
    judged_by: str  # "context" or "row"
    unfamiliar: bool

    def as_json(self) -> bytes:
        return orjson.dumps(self)


@dataclass
class Tally:
    reports: int = 0
    alerts: int = 0
    judged_alone: int = 0
    bad_lines: int = 0
    unpublished: int = 0  # alerts that the broker never confirmed


class Watcher:
    def __init__(
        self,
        model: Detector,
        on_alerts: Callable[[Sequence[Alert]], None],
        on_bad_line: Callable[[BadLine], None],
        on_reports: Callable[[pl.DataFrame], None] | None = None,
    ) -> None:
        self.tally, self._on_reports = Tally(), on_reports
        self._model, self._on_alerts, self._on_bad_line = model, on_alerts, on_bad_line
        self._parser, self._tracker = LineParser(model.schema.names, self._count_bad_line), Tracker()
        models = {name: model.predictors[name] for name in (CONTEXT, ROW) if name in model.predictors}
        self._evidence = {name: Evidence(predictor, model.honest) for name, predictor in models.items()}
        # Who sent each report that is yet to be judged.
        self._names = pl.DataFrame(schema=dict.fromkeys(("id", "node", "network"), pl.String))
        self._tickets = np.empty(0)
        self._next_ticket, self._cores = 0, job_count(None)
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
            self._judge(self._tracker.close(now - timeout))
        self.finish()
        if isinstance(ending, Exception):
            raise ending

    def feed(self, content: bytes, now: float) -> None:
        for table in self._parser.parse(content):
            reports = read_reports(table, self._model.schema.names, self._next_ticket)
            self._next_ticket += len(table)
            self._names = pl.concat([self._names, reports.names], rechunk=True)
            self._tickets = np.append(self._tickets, reports.values[:, TICKET])
            self._judge(self._tracker.add(reports.values, now))

    def finish(self) -> None:
        self._judge(self._tracker.close())

    def _judge(self, ready: Ready) -> None:
        if not ready.in_rounds and not ready.alone:
            return
        reports = np.concatenate([*ready.in_rounds, *ready.alone])
        features = np.concatenate(ready.features) if ready.features else np.empty((0, len(FEATURES)), np.float32)
        threads = self._cores if len(reports) > _WORTH_THREADS else 1
        verdicts = judge(self._model, reports, features, np.arange(len(reports)) < len(features), threads)
        places = np.searchsorted(self._tickets, reports[:, TICKET])
        flagged = np.flatnonzero(verdicts.labels != self._model.honest)
        flagged = flagged[np.argsort(places[flagged])]
        self.tally.reports += len(reports)
        self.tally.judged_alone += int((~verdicts.in_context).sum())
        self.tally.alerts += len(flagged)
        if len(flagged):
            found, classes = verdicts.take(flagged), self._model.schema.classes
            rounds = [None if number != number else _plain(number) for number in reports[flagged, ROUND].tolist()]
            parts = zip(
                self._names[places[flagged]].iter_rows(),
                rounds,
                found.labels.tolist(),
                found.confidence.round(6).tolist(),
                self._explain(reports, features, flagged, found.labels, found.in_context),
                found.in_context.tolist(),
                found.unfamiliar.tolist(),
                strict=True,
            )
            self._on_alerts(
                [
                    Alert(
                        _name(id_),
                        _name(node),
                        number,
                        _name(network),
                        classes[label],
                        chance,
                        why,
                        CONTEXT if whole else ROW,
                        odd,
                    )
                    for (id_, node, network), number, label, chance, why, whole, odd in parts
                ]
            )
        if self._on_reports is not None:
            self._on_reports(self._summary(reports, verdicts, places)[np.argsort(places)])
        waiting = np.delete(np.arange(len(self._tickets)), places)
        self._names, self._tickets = self._names[waiting], self._tickets[waiting]
        if len(places) > len(waiting):
            # Gathered text still points into its old buffers, which would otherwise pile up.
            self._names = pl.DataFrame(self._names.to_dict(as_series=False), schema=self._names.schema)

    def _summary(self, reports: Floats, verdicts: Verdicts, places: Array) -> pl.DataFrame:
        numbers = {"round": ROUND, "is_head": IS_CH, "received": DATA_R, "forwarded": TO_BS, "energy": ENERGY}
        return self._names[places].with_columns(
            *(pl.Series(name, reports[:, column]) for name, column in numbers.items()),
            label=pl.Series(self._model.schema.classes).gather(verdicts.labels),
            probability=verdicts.confidence,
            alert=verdicts.labels != self._model.honest,
        )

    def _explain(self, reports: Floats, features: Array, rows: Array, labels: Array, in_context: Array) -> list[Any]:
        reasons: list[Any] = [None] * len(rows)
        for name, chosen in ((CONTEXT, np.flatnonzero(in_context)), (ROW, np.flatnonzero(~in_context))):
            if len(chosen):
                inputs = features[rows[chosen]] if name == CONTEXT else row_features(reports[rows[chosen]])
                columns = self._evidence[name].strongest(inputs, labels[chosen])
                values = np.take_along_axis(inputs, columns, axis=1).astype(float).clip(-1e38, 1e38).round(4)
                for place, strongest, numbers in zip(chosen.tolist(), columns.tolist(), values.tolist(), strict=True):
                    reasons[place] = {
                        FEATURES[column]: number for column, number in zip(strongest, numbers, strict=True)
                    }
        return reasons

    def _count_bad_line(self, bad: BadLine) -> None:
        self.tally.bad_lines += 1
        self._on_bad_line(bad)

    def _warm_up(self) -> None:
        """Load the compiled code now, so that the first round is judged as fast as the rest."""
        tracker, reports = Tracker(), np.zeros((1, TICKET + 1))
        tracker.add(reports)
        features = tracker.close().features[0]
        for rebuilt in (np.ones(1, bool), np.zeros(1, bool)):
            verdicts = judge(self._model, reports, features[rebuilt], rebuilt, 1)
            self._explain(reports, features, np.arange(1), verdicts.labels, verdicts.in_context)


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


@lru_cache(maxsize=4096)
def _name(text: str | None) -> int | str | None:
    """A plain whole number as one; anything else, such as 007, as the text that it is."""
    number = re.fullmatch(r"(0|[1-9][0-9]{0,14})(\.0)?", text or "")
    return int(number[1]) if number else text
