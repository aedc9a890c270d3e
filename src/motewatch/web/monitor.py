"""What the monitor page shows: the latest of a watch that runs in the background."""

import io
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, cast

import polars as pl

import motewatch
from motewatch.learning.model import Model

if TYPE_CHECKING:
    from motewatch.monitoring.stream import Alert

_MOST_NODES, _MOST_ALERTS, _HISTORY = 2000, 100, 60
_PACE = 0.5  # seconds between the pieces of a replay
_MOST_PIECES = 240


class _Paced(io.RawIOBase):
    """A table as a stream that takes its time."""

    def __init__(self, frame: pl.DataFrame, stop: threading.Event) -> None:
        self._pieces, self._stop, self._sent = frame.iter_slices(max(100, len(frame) // _MOST_PIECES)), stop, 0

    def read(self, size: int = -1) -> bytes:
        # The first pieces come at once, so that the page has something to show.
        piece = None if self._stop.wait(_PACE * (self._sent > 2)) else next(self._pieces, None)
        self._sent += 1
        return b"" if piece is None else piece.write_ndjson().encode()


class _Board:
    def __init__(self, source: str) -> None:
        self.source, self.state, self.stop, self.lock = source, "starting", threading.Event(), threading.Lock()
        self.reports = self.alert_count = self.bad_lines = 0
        self.alerts: deque[dict[str, Any]] = deque(maxlen=_MOST_ALERTS)
        self.nodes: dict[tuple[str | None, str | None], deque[dict[str, Any]]] = {}

    def add_alerts(self, alerts: "Sequence[Alert]") -> None:
        with self.lock:
            self.alerts.extend(
                vars(alert) | {"number": number} for number, alert in enumerate(alerts, self.alert_count + 1)
            )
            self.alert_count += len(alerts)

    def add_reports(self, judged: pl.DataFrame) -> None:
        with self.lock:
            self.reports += len(judged)
            for report in judged.tail(_MOST_NODES * 5).fill_nan(None).iter_rows(named=True):
                key = report.pop("network"), report.pop("node")
                self.nodes.setdefault(key, deque(maxlen=_HISTORY)).append(report)
                if len(self.nodes) > _MOST_NODES:
                    del self.nodes[next(iter(self.nodes))]

    def add_bad_line(self, _: object) -> None:
        self.bad_lines += 1


class Monitor:
    def __init__(self, detector: Model | None) -> None:
        self._detector, self._is_example, self._training = detector, detector is None, threading.Lock()
        self._board: _Board | None = None
        self._is_live = False

    def replay(self, name: str, frame: pl.DataFrame | None = None) -> None:
        """A table, or else the generated example."""
        if self._is_live:
            raise motewatch.MotewatchError(
                "This server follows a broker, and a replay would interrupt that. Start another."
            )

        def stream(board: _Board) -> Mapping[str, Any]:
            table = (
                motewatch.traffic(runs=1, rounds=120, attackers=0.12, intensity=0.5, seed=1).table
                if frame is None
                else frame
            )
            return {"stream": cast(IO[bytes], _Paced(table, board.stop))}

        self._start(name, stream)

    def follow(self, url: str, **options: Any) -> None:
        """Returns once the broker has answered, or raises what went wrong."""
        self._is_live = True
        answered, errors = threading.Event(), []

        def note(board: _Board, event: str) -> None:
            board.state = event
            answered.set()

        def fail(error: Exception) -> None:
            errors.append(error)
            answered.set()

        self._start("MQTT", lambda board: options | {"mqtt": url, "on_event": lambda event: note(board, event)}, fail)
        answered.wait()
        if errors:
            raise errors[0]

    def close(self) -> None:
        if self._board is not None:
            self._board.stop.set()
            if self._is_live:
                self._thread.join()

    def snapshot(self) -> dict[str, Any]:
        if self._board is None:
            self.replay("A generated example")
        board = cast(_Board, self._board)
        with board.lock:
            nodes = [
                {"network": network, "node": node, **history[-1]} for (network, node), history in board.nodes.items()
            ]
            counts = {"reports": board.reports, "alert_count": board.alert_count, "bad_lines": board.bad_lines}
            about = {"source": board.source, "state": board.state, "example_detector": self._is_example}
            return about | counts | {"nodes": nodes, "alerts": list(board.alerts)}

    def history(self, network: str | None, node: str | None) -> list[dict[str, Any]]:
        board = self._board or _Board("")
        with board.lock:
            return list(board.nodes.get((network, node), ()))

    def _start(
        self,
        name: str,
        source: Callable[[_Board], Mapping[str, Any]],
        on_error: Callable[[Exception], None] | None = None,
    ) -> None:
        self.close()
        self._board = board = _Board(name)

        def watch() -> None:
            try:
                detector = self._ready_detector(board)
                board.state = "running"
                listeners = {
                    "on_alerts": board.add_alerts,
                    "on_reports": board.add_reports,
                    "on_bad_line": board.add_bad_line,
                }
                motewatch.watch(detector, stop=board.stop, **listeners, **source(board))  # type: ignore[arg-type]
                board.state = "finished"
            except Exception as error:
                board.state = f"stopped: {error}"
                if on_error is not None:
                    on_error(error)

        self._thread = threading.Thread(target=watch, daemon=True)
        self._thread.start()

    def _ready_detector(self, board: _Board) -> Model:
        with self._training:
            if self._detector is None:
                board.state = "training an example detector"
                table = motewatch.traffic(runs=18, rounds=8).table
                space = {
                    "iterations": motewatch.Choice([80]),
                    "learning_rate": motewatch.Choice([0.3]),
                    "depth": motewatch.Choice([4]),
                }
                self._detector = motewatch.train(table, space=space, budget=1, jobs=1, cache=False).model
            return self._detector
