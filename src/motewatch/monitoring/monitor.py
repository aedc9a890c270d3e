"""A watch that runs in the background, and the latest of what it has found."""

import io
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, cast

import polars as pl

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table
from motewatch.detection.profile import Profile
from motewatch.monitoring.options import TIMEOUT, MqttOptions

if TYPE_CHECKING:
    from motewatch.detection.detector import Detector
    from motewatch.monitoring.alerts import Alert

_MOST_NODES, _MOST_ALERTS, _HISTORY = 2000, 100, 60
_PACE = 0.5  # seconds between the pieces of a replay
_MOST_PIECES = 240


@dataclass(frozen=True)
class Example:
    """What a monitor shows until it is given something real."""

    profile: Profile
    train: "Callable[[], Detector]"
    reports: Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Snapshot:
    """What the monitor page shows.

    Attributes:
        source: Where the reports come from.
        state: What the watch is doing, or why it stopped.
        example_detector: Whether the detector is only an example, trained on generated traffic.
        roles: What to call a node that is not a suspect, and one that is.
        headings: A heading for each measurement that `nodes` and a node's history hold.
        reports: How many reports have been judged.
        alert_count: How many of them raised an alert.
        bad_lines: How many lines were skipped.
        nodes: Each node's latest report, with its verdict.
        alerts: The latest alerts, oldest first.
    """

    source: str
    state: str
    example_detector: bool
    roles: tuple[str, str]
    headings: dict[str, str]
    reports: int
    alert_count: int
    bad_lines: int
    nodes: list[dict[str, Any]]
    alerts: list[dict[str, Any]]


class _Replay(io.RawIOBase):
    """A table as a stream that takes its time."""

    def __init__(self, frame: pl.DataFrame, stop: threading.Event) -> None:
        self._pieces, self._stop, self._sent = frame.iter_slices(max(100, len(frame) // _MOST_PIECES)), stop, 0

    def read(self, size: int = -1) -> bytes:
        # The first pieces come at once, so that the page has something to show.
        piece = None if self._stop.wait(_PACE * (self._sent > 2)) else next(self._pieces, None)
        self._sent += 1
        return b"" if piece is None else piece.write_ndjson().encode()


class _Findings:
    """Of one watch. Its thread writes them, and others read them under `lock`."""

    def __init__(self, source: str, measurements: Sequence[str]) -> None:
        self.source, self.state, self.stop, self.lock = source, "starting", threading.Event(), threading.Lock()
        self.started = threading.Event()  # or failed to
        self.error: Exception | None = None
        self.reports = self.alert_count = self.bad_lines = 0
        self.alerts: deque[dict[str, Any]] = deque(maxlen=_MOST_ALERTS)
        self.nodes: dict[tuple[str | None, str | None], deque[dict[str, Any]]] = {}
        self._kept = ("network", "node", "id", "round", "suspect", "label", "probability", "alert", *measurements)

    def add_alerts(self, alerts: "Sequence[Alert]") -> None:
        with self.lock:
            self.alerts.extend(
                vars(alert) | {"number": number} for number, alert in enumerate(alerts, self.alert_count + 1)
            )
            self.alert_count += len(alerts)

    def add_reports(self, judged: pl.DataFrame) -> None:
        with self.lock:
            self.reports += len(judged)
            for report in judged.tail(_MOST_NODES * 5).select(self._kept).fill_nan(None).iter_rows(named=True):
                key = report.pop("network"), report.pop("node")
                self.nodes.setdefault(key, deque(maxlen=_HISTORY)).append(report)
                if len(self.nodes) > _MOST_NODES:
                    del self.nodes[next(iter(self.nodes))]

    def add_bad_line(self, _: object) -> None:
        self.bad_lines += 1

    def set_state(self, state: str) -> None:
        self.state = state
        self.started.set()


class Monitor:
    """One watch at a time, in a thread of its own. Without a detector, it trains the example's when first needed."""

    def __init__(self, detector: "Detector | None", example: Example) -> None:
        self._detector, self._example, self._is_example = detector, example, detector is None
        self._profile = profile = example.profile if detector is None else detector.profile
        self._headings = {name: heading for name, heading in profile.headings.items() if name in profile.measurements}
        self._findings = _Findings("", ())
        self._thread: threading.Thread | None = None
        self._training, self._is_live = threading.Lock(), False

    def replay(self, name: str, table: Table) -> None:
        """Watch a table, a piece at a time. One that the detector cannot read is refused at once."""
        self._profile.read(table)
        self._start(name, lambda: table.frame)

    def replay_example(self) -> None:
        if self._profile.name != self._example.profile.name:
            raise MotewatchError("The example is of another kind of network than this detector's. Replay a file.")
        self._start("A generated example", self._example.reports)

    def follow(self, options: MqttOptions) -> None:
        """Watch a broker. Returns once it has answered, or raises what went wrong."""
        findings = self._start("MQTT", options)
        self._is_live = True
        findings.started.wait()
        if findings.error is not None:
            raise findings.error

    def close(self) -> None:
        self._findings.stop.set()
        if self._is_live and self._thread is not None:
            self._thread.join()

    def snapshot(self) -> Snapshot:
        """The first look at an idle monitor starts the example."""
        if self._thread is None and self._profile.name == self._example.profile.name:
            self.replay_example()
        found = self._findings
        with found.lock:
            return Snapshot(
                source=found.source,
                state=found.state if self._thread else "idle",
                example_detector=self._is_example,
                roles=self._profile.roles,
                headings=self._headings,
                reports=found.reports,
                alert_count=found.alert_count,
                bad_lines=found.bad_lines,
                nodes=[{"network": network, "node": node, **past[-1]} for (network, node), past in found.nodes.items()],
                alerts=list(found.alerts),
            )

    def history(self, network: str | None, node: str | None) -> list[dict[str, Any]]:
        """A node's latest reports, oldest first."""
        found = self._findings
        with found.lock:
            return list(found.nodes.get((network, node), ()))

    def _start(self, name: str, source: Callable[[], pl.DataFrame] | MqttOptions) -> _Findings:
        if self._is_live:
            raise MotewatchError("This server follows a broker, and a replay would interrupt that. Start another.")
        self.close()
        self._findings = findings = _Findings(name, list(self._headings))
        self._thread = threading.Thread(target=self._watch, args=(source, findings), daemon=True)
        self._thread.start()
        return findings

    def _watch(self, source: Callable[[], pl.DataFrame] | MqttOptions, findings: _Findings) -> None:
        try:
            from motewatch.monitoring.stream import Listeners, watch_broker, watch_stream

            with self._training:
                if self._detector is None:
                    findings.state = "training an example detector"
                    self._detector = self._example.train()
            listeners = Listeners(findings.add_alerts, findings.add_bad_line, findings.add_reports, findings.set_state)
            if callable(source):
                stream = cast(IO[bytes], _Replay(source(), findings.stop))
                running = replace(listeners, on_event=lambda _: findings.set_state("running"))
                watch_stream(self._detector, stream, running, TIMEOUT, findings.stop)
            else:
                watch_broker(self._detector, source, listeners, TIMEOUT, findings.stop)
            findings.set_state("finished")
        except Exception as error:
            findings.error = error
            findings.set_state(f"stopped: {error}")
