"""The commands about node telemetry."""

import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import motewatch
from motewatch.cli import model_text as text
from motewatch.cli.display import counted, progress_bar, show
from motewatch.cli.options import AsJson, ModelFile, OutputTable, Seed, split_names

_BAD_LINES_SHOWN = 20  # after these, one a second

Mqtt = Annotated[str | None, Option(metavar="URL", help="mqtt[s]://host[:port][/topic]")]
AlertsTopic = Annotated[str, Option(help="Where alerts are published.")]
ClientId = Annotated[str | None, Option(help="The session's name at the broker.")]
CaFile = Annotated[Path | None, Option(help="Certificates to trust, in place of the system's.")]
CertFile = Annotated[Path | None, Option(help="This client's certificate.")]
KeyFile = Annotated[Path | None, Option(help="Its private key.")]
PlainPassword = Annotated[bool, Option("--allow-plain-password", help="Send it without TLS.")]


def traffic(
    output: OutputTable,
    nodes: Annotated[int, Option(help="Nodes in the network.")] = 100,
    rounds: Annotated[int, Option(help="Rounds in each run.")] = 30,
    runs: Annotated[int, Option(help="Separate networks, one after another.")] = 24,
    attacks: Annotated[str, Option(help="With commas between; or none.")] = "blackhole,grayhole,flooding,tdma",
    attackers: Annotated[
        float | None, Option(help="The share of nodes that attack.  [default: 0.1, 0.3 or 0.5]")
    ] = None,
    intensity: Annotated[float | None, Option(help="Up to 1.  [default: from 0.2 to 1, run by run]")] = None,
    energy: Annotated[float, Option(help="Joules in each battery.")] = 50.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate a LEACH network under attack, with labels."""
    with progress_bar() as progress:
        result = motewatch.traffic(
            output,
            nodes=nodes,
            rounds=rounds,
            runs=runs,
            attacks=split_names([attacks]),
            attackers=attackers,
            intensity=intensity,
            energy=energy,
            seed=seed,
            progress=progress,
        )
    show(result, as_json, text.traffic)


def watch(
    model: ModelFile,
    mqtt: Mqtt = None,
    timeout: Annotated[float, Option(help="Judge a round after this many seconds of silence.")] = 10.0,
    alerts_topic: AlertsTopic = "motewatch/alerts",
    client_id: ClientId = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    allow_plain_password: PlainPassword = False,
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Raise alerts, as JSON lines, from live CSV or JSON Lines.

    A broker's credentials come from MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD.
    """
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
    tally = motewatch.watch(
        model,
        on_alerts=on_alerts,
        on_bad_line=on_bad_line,
        on_event=lambda event: print(f"{event}.", file=sys.stderr),
        timeout=timeout,
        stop=stop,
        mqtt=mqtt,
        alerts_topic=alerts_topic,
        client_id=client_id,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        allow_plain_password=allow_plain_password,
    )
    unsent = f" The broker never confirmed {counted(tally.unpublished, 'alert')}." if tally.unpublished else ""
    print(
        f"Judged {counted(tally.reports, 'report')} ({tally.judged_alone:,} without their round): "
        f"{counted(tally.alerts, 'alert')}, {counted(tally.bad_lines, 'bad line')}.{unsent}",
        file=sys.stderr,
    )


def serve(
    model: Annotated[list[Path] | None, Option(help="A predictor or a detector. Repeat it to give both.")] = None,
    port: Annotated[int, Option(help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(help="Beyond loopback, set MOTEWATCH_TOKEN too.")] = "127.0.0.1",
    replay: Annotated[Path | None, Option(help="A telemetry file for the monitor.")] = None,
    mqtt: Mqtt = None,
    alerts_topic: AlertsTopic = "motewatch/alerts",
    client_id: ClientId = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    allow_plain_password: PlainPassword = False,
) -> None:
    """Start the web page and the HTTP API."""
    motewatch.serve(
        model or (),
        port=port,
        host=host,
        replay=replay,
        mqtt=mqtt,
        on_event=lambda address: print(f"Motewatch is at {address}", file=sys.stderr),
        alerts_topic=alerts_topic,
        client_id=client_id,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        allow_plain_password=allow_plain_password,
    )


COMMANDS = (traffic, watch, serve)
