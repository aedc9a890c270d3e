"""Generated reports, and watching real ones."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Unpack, cast

import polars as pl

from motewatch.api.model_files import load_model
from motewatch.core.errors import MotewatchError, check_count, check_number, choose
from motewatch.core.files import PathLike
from motewatch.core.options import ProgressListener, Seed, command
from motewatch.core.progress import silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.tables import MAX_ROWS, check_table_output, write_table
from motewatch.detection.labels import attack_key
from motewatch.learning.model import Model
from motewatch.monitoring.options import TIMEOUT, MqttOptions, uses_broker

if TYPE_CHECKING:
    from motewatch.detection.detector import Detector
    from motewatch.monitoring.alerts import Alert
    from motewatch.monitoring.lines import BadLine
    from motewatch.monitoring.monitor import Monitor
    from motewatch.monitoring.stream import Tally


@dataclass(frozen=True)
class Traffic:
    """Simulated reports, with their true labels.

    Attributes:
        rows: How many reports. There are fewer than nodes x rounds x runs if batteries ran out, and more
            if Sybil attackers made up identities.
        runs: How many networks were simulated.
        labels: How many reports each class has.
        output: The file that was written, if any.
        table: The reports.
    """

    rows: int
    runs: int
    labels: dict[str, int]
    output: Path | None
    table: pl.DataFrame = field(repr=False, compare=False, metadata=PYTHON_ONLY)


@command
def traffic(
    output: PathLike | None = None,
    *,
    nodes: int = 100,
    rounds: int = 30,
    runs: int = 24,
    attacks: Sequence[str] = ("blackhole", "grayhole", "flooding", "tdma"),
    attackers: float | None = None,
    intensity: float | None = None,
    lie: str = "none",
    base_counts: bool = False,
    energy: float = 50.0,
    seed: Seed = 0,
    progress: ProgressListener = silent,
) -> Traffic:
    """Simulate LEACH networks under attack, and label each node's report of each round.

    In LEACH (Heinzelman, Chandrakasan and Balakrishnan, 2000) nodes take turns as cluster heads, which gather their
    members' data and send it to the base station. The columns and the default attacks are those of the WSN-DS data
    set (Almomani, Al-Kasasbeh and Al-Akhras, 2016). Runs take the attacks in turn, then all at once, then none. With
    fewer runs than attacks, each run mixes them all.

    Args:
        output: The table to write.
        nodes: How many nodes a network has. The field grows with them, at 100 square metres a node.
        rounds: How many rounds a run lasts. Each living node reports once a round.
        runs: How many separate networks to simulate, one after another.
        attacks: Any of blackhole, grayhole, flooding, tdma, sinkhole and sybil; or none.
        attackers: The share of the nodes that attack. By default each run draws 0.1, 0.3 or 0.5.
        intensity: How often and how hard they attack, up to 1. By default each run draws it from 0.2 to 1.
        lie: What an attacking head reports: the truth (none), a copy of an honest member's report (member), or the
            counters that an honest head would have had (counters). Its label stays true.
        base_counts: Add the column Data_Received_By_BS: the packets that the base station counted from each node.
        energy: The joules in each battery. A node stops when its battery is empty.

    Returns:
        The reports, and how many each class has.

    Example:
        >>> made = motewatch.traffic(runs=1, rounds=5, attacks=["flooding"], attackers=0.1)
        >>> made.rows, sorted(made.labels)
        (500, ['Flooding', 'Normal'])
    """
    from motewatch.detection.leach.columns import LABEL
    from motewatch.detection.leach.traffic import ATTACKS, LIES, MAX_NODES, MOST_IDENTITIES, simulate_runs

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
    kinds = tuple(dict.fromkeys(choose("attacks", key, known) for key in keys if key != "none"))
    if "Sybil" in kinds:
        check_count("nodes x rounds x runs (with made-up identities)", rows * (1 + MOST_IDENTITIES), 1, MAX_ROWS)
    lie = choose("lie", lie, {name: name for name in LIES})
    table = simulate_runs(runs, nodes, rounds, energy, kinds, attackers, intensity, lie, base_counts, seed, progress)
    if output is not None:
        write_table(table, output)
    labels = dict(table[LABEL].value_counts(sort=True).iter_rows())
    return Traffic(table.height, runs, labels, None if output is None else Path(output), table)


@command
def watch(
    model: Model | PathLike,
    stream: IO[bytes] | None = None,
    *,
    on_alerts: "Callable[[Sequence[Alert]], None]",
    on_bad_line: "Callable[[BadLine], None]" = lambda bad: None,
    on_reports: Callable[[pl.DataFrame], None] | None = None,
    on_event: Callable[[str], None] = lambda event: None,
    timeout: float = TIMEOUT,
    stop: threading.Event | None = None,
    **broker: Unpack[MqttOptions],
) -> "Tally":
    """Judge reports as they arrive, on standard input or from an MQTT broker, and raise an alert for each attack.

    Reports are lines of CSV under a header, or of JSON: an object, an array of them, or either in an envelope. A
    round is judged when the next begins, so on ordered input the labels are those of `predict`. A bad line is
    skipped and counted, but a stream of nothing else is an error. When the watch is stopped, every report that it
    has taken in is judged.

    Args:
        model: A detector.
        stream: A binary stream to read, in place of standard input.
        on_alerts: Called with each batch of alerts.
        on_bad_line: Called with the `line` and the `cause` of each line that is skipped.
        on_reports: Called with a frame of each batch of judged reports: `id`, `node`, `network`, `round`, the
            measurements, `suspect`, `label`, `probability` and `alert`.
        on_event: Called with a line of status, such as that the broker was lost.
        timeout: Judge a network's open round after this many seconds of silence from it.
        stop: Set this to end the watch.

    Returns:
        Counts of the reports, alerts and bad lines.

    Example:
        >>> import io
        >>> past, today = (motewatch.traffic(runs=6, rounds=3, nodes=40, seed=seed).table for seed in (0, 1))
        >>> detector = motewatch.train(past, model="decision-tree", budget=1, jobs=1, cache=False).model
        >>> alerts = []
        >>> tally = motewatch.watch(detector, io.BytesIO(today.write_csv().encode()), on_alerts=alerts.extend)
        >>> tally.reports, tally.alerts == len(alerts)
        (720, True)
    """
    from motewatch.detection.detector import Detector
    from motewatch.monitoring.stream import Listeners, watch_broker, watch_stream

    is_live = uses_broker(broker)
    if is_live and stream is not None:
        raise MotewatchError("Give `stream` or `mqtt`, not both.", "stream")
    check_number("timeout (seconds)", timeout, 0.01, 1e6)
    detector, stop = load_model(model), stop or threading.Event()
    if not isinstance(detector, Detector):
        raise MotewatchError(f"Only a detector can watch reports; this model is a {detector.kind}.", "model")
    listeners = Listeners(on_alerts, on_bad_line, on_reports, on_event)
    if is_live:
        return watch_broker(detector, broker, listeners, timeout, stop)
    return watch_stream(detector, stream, listeners, timeout, stop)


def open_monitor(detector: "Detector | None") -> "Monitor":
    """The web page's monitor. Its example is simulated traffic, and if need be a small detector trained on some."""
    from motewatch.detection.leach.profile import Leach
    from motewatch.monitoring.monitor import Example, Monitor

    def train_example() -> "Detector":
        from motewatch.api.training import train
        from motewatch.tuning.space import Choice

        space = {"iterations": Choice([80]), "learning_rate": Choice([0.3]), "depth": Choice([4])}
        result = train(traffic(runs=18, rounds=8).table, space=space, budget=1, jobs=1, cache=False)
        return cast("Detector", result.model)

    def reports() -> pl.DataFrame:
        return traffic(runs=1, rounds=120, attackers=0.12, intensity=0.5, seed=1).table

    return Monitor(detector, Example(Leach(), train_example, reports))
