"""Generated telemetry, and watching the real thing."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

import polars as pl

from motewatch.api.model_files import load_model
from motewatch.core.errors import MotewatchError, check_count, check_number, choose, require_extra
from motewatch.core.files import PathLike
from motewatch.core.progress import OnProgress, Progress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.seeds import generator
from motewatch.core.tables import MAX_ROWS, check_table_output, write_table
from motewatch.detection.labels import attack_key
from motewatch.learning.model import Model

if TYPE_CHECKING:
    from motewatch.monitoring.lines import BadLine
    from motewatch.monitoring.stream import Alert, Tally


@dataclass(frozen=True)
class Traffic:
    rows: int
    runs: int
    labels: dict[str, int]
    output: Path | None
    table: pl.DataFrame = field(repr=False, compare=False, metadata=PYTHON_ONLY)


def traffic(
    output: PathLike | None = None,
    *,
    nodes: int = 100,
    rounds: int = 30,
    runs: int = 24,
    attacks: Sequence[str] = ("blackhole", "grayhole", "flooding", "tdma"),
    attackers: float | None = None,
    intensity: float | None = None,
    energy: float = 50.0,
    seed: int = 0,
    progress: OnProgress = silent,
) -> Traffic:
    """Labelled LEACH telemetry. Runs take the attacks in turn, then all at once, then none; a few runs mix them all.

    Unless they are given, each run draws its own share of `attackers` (10, 30 or 50%) and `intensity` (0.2 to 1).
    """
    from motewatch.detection.leach.telemetry import LABEL
    from motewatch.detection.leach.traffic import ATTACKS, MAX_NODES, Network, simulate_run

    if output is not None:
        check_table_output(output)
    check_count("nodes", nodes, 2, MAX_NODES)
    rows = nodes * check_count("rounds", rounds, 1, MAX_ROWS) * check_count("runs", runs, 1, 100_000)
    check_count("nodes x rounds x runs", rows, 1, MAX_ROWS)
    check_number("attackers (a share)", attackers or 0, 0, 1)
    check_number("intensity", 1 if intensity is None else intensity, 0.01, 1)
    check_number("energy (joules)", energy, 1e-3, 1e9)
    known = {attack_key(name): name for name in ATTACKS}
    keys = [attack_key(name) for name in ([attacks] if isinstance(attacks, str) else attacks)]
    kinds = tuple(dict.fromkeys(choose("attack", key, known) for key in keys if key != "none"))
    turns = [*((kind,) for kind in kinds), *[kinds] * (len(kinds) > 1), ()] if runs >= len(kinds) else [kinds]
    frames = []
    for number in range(runs):
        random = generator(seed, number)
        share, force = float(random.choice([0.1, 0.3, 0.5])), random.uniform(0.2, 1)
        network = Network(
            nodes,
            rounds,
            energy,
            turns[number % len(turns)],
            share if attackers is None else attackers,
            intensity or force,
        )
        frames.append(simulate_run(network, number, random))
        progress(Progress("Runs", number + 1, runs))
    table = pl.concat(frames)
    if output is not None:
        write_table(table, output)
    labels = dict(table[LABEL].value_counts(sort=True).iter_rows())
    return Traffic(table.height, runs, labels, None if output is None else Path(output), table)


def watch(
    model: Model | PathLike,
    stream: IO[bytes] | None = None,
    *,
    on_alerts: "Callable[[Sequence[Alert]], None]",
    on_bad_line: "Callable[[BadLine], None]" = lambda bad: None,
    on_reports: Callable[[pl.DataFrame], None] | None = None,
    on_event: Callable[[str], None] = lambda event: None,
    timeout: float = 10.0,
    stop: threading.Event | None = None,
    mqtt: str | None = None,
    alerts_topic: str = "motewatch/alerts",
    client_id: str | None = None,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
    allow_plain_password: bool = False,
) -> "Tally":
    """Judge reports from a binary stream (by default standard input) or a broker, until it ends or `stop` is set."""
    from motewatch.monitoring.sources import StreamSource
    from motewatch.monitoring.stream import Watcher

    if mqtt is not None:
        require_extra("mqtt")
    check_number("timeout (seconds)", timeout, 0.01, 1e6)
    detector, stop = load_model(model), stop or threading.Event()
    if detector.kind != "detector":
        raise MotewatchError(f"`watch` needs a detector, trained on node telemetry; this model is a {detector.kind}.")
    if mqtt is None:
        watcher = Watcher(detector, on_alerts, on_bad_line, on_reports)
        on_event("Listening")
        # Unbuffered, because Python cannot exit while a thread waits on a buffered standard input.
        watcher.follow(StreamSource(stream or sys.stdin.buffer.raw), timeout, stop)  # type: ignore[union-attr]
        return watcher.tally

    from motewatch.monitoring.mqtt import Broker, Connection

    def announce(alerts: "Sequence[Alert]") -> None:
        for alert in alerts:
            connection.publish(alert.as_json())
        on_alerts(alerts)

    watcher = Watcher(detector, announce, on_bad_line, on_reports)
    connection = Connection(
        Broker(mqtt, alerts_topic, client_id, ca_file, cert_file, key_file, allow_plain_password), on_event
    )
    try:
        watcher.follow(connection, timeout, stop)
    finally:
        watcher.tally.unpublished = connection.close()
    return watcher.tally
