"""Every feature through each interface that has it, on generated inputs of three sizes."""

import io
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl

import motewatch
from benchmarks.barriers import peer_count, peer_trials
from benchmarks.measure import DATA, Figure, run
from benchmarks.web import poster, server
from motewatch.studies.papers import PAPERS

_SEED = 7


@cache
def _scratch():
    return Path(mkdtemp(prefix="motewatch-"))


def _saved(make):
    """The path of a CSV file with `make(size)`, written once."""

    @cache
    def path(size):
        make(size).write_csv(file := _scratch() / f"{make.__name__}{size}.csv")
        return file

    return path


@_saved
def _layout(sensors):
    return motewatch.scatter((sensors, 100), sensors=sensors, seed=_SEED)


@_saved
def _settings(rows):
    """A smooth stand-in for a sweep, which would take far longer to make than to learn."""
    random = np.random.default_rng(_SEED)
    length, width, reach, sensors = random.uniform((100, 50, 15, 100), (500, 200, 40, 1000), (rows, 4)).round(1).T
    barriers = (sensors * reach / length) ** 1.2 / width**0.2 * random.normal(1, 0.01, rows)
    return pl.DataFrame({"length": length, "width": width, "range": reach, "sensors": sensors, "barriers": barriers})


@_saved
def _reports(rows):
    return motewatch.traffic(runs=math.ceil(rows / 1000), rounds=10, seed=_SEED).table[:rows]


@cache
def _predictor():
    return motewatch.train(_settings(500), _scratch() / "predictor.mw").output


@cache
def _detector():
    return motewatch.train(_reports(24_000), _scratch() / "detector.mw", budget=4).output


@dataclass(frozen=True)
class Feature:
    command: str
    unit: str
    small: int
    large: int
    call: Callable  # size -> the command's arguments, and its options
    route: str | None = None
    peer: Callable | None = None  # size -> the same answer from OR-Tools


def _field(sensors, **more):
    return [_layout(sensors)], {"region": f"{sensors}x100", "range": 20, **more}


def _out(name):
    return {"output": _scratch() / name}


def _peer_audit(sensors):
    peer_count(pl.read_csv(_layout(sensors))["x", "y"].to_numpy(), sensors, 20)


_AFRESH = {"cache": False}
FEATURES = {
    "simulate": Feature(
        "simulate",
        "trials",
        100,
        10_000,
        lambda trials: ([], {"region": "600x80", "sensors": 700, "range": 18, "trials": trials}),
        "simulate",
        lambda trials: peer_trials(600, 80, 18, 700, trials),
    ),
    "plan": Feature(
        "plan", "metres", 200, 3000, lambda length: ([], {"region": f"{length}x80", "range": 18, "barriers": 4}), "plan"
    ),
    "audit": Feature("audit", "sensors", 200, 20_000, _field, "audit", _peer_audit),
    "repair": Feature("repair", "sensors", 200, 20_000, lambda n: _field(n, barriers=30, **_out("new.csv")), "repair"),
    "schedule": Feature("schedule", "sensors", 200, 20_000, lambda sensors: _field(sensors, barriers=2)),
    "sweep": Feature("sweep", "rows", 8, 64, lambda rows: ([], {"rows": rows} | _out("sweep.csv") | _AFRESH)),
    "train a predictor": Feature(
        "train", "rows", 100, 1000, lambda rows: ([_settings(rows)], {"budget": 20} | _out("a.mw") | _AFRESH)
    ),
    "compare": Feature(
        "compare", "rows", 100, 1000, lambda rows: ([_settings(rows)], {"budget": 2, "splits": 2} | _AFRESH)
    ),
    "predict": Feature(
        "predict",
        "rows",
        1,
        100_000,
        lambda rows: ([_predictor(), _settings(rows)], {"extrapolate": True} | _out("out.csv")),
        "predict",
    ),
    "explain": Feature("explain", "rows", 100, 4000, lambda rows: ([_predictor(), _settings(rows)], _out("report"))),
    "traffic": Feature("traffic", "runs", 1, 24, lambda runs: ([], {"runs": runs} | _out("traffic.csv"))),
    "train a detector": Feature(
        "train", "reports", 6000, 50_000, lambda rows: ([_reports(rows)], {"budget": 4} | _out("b.mw") | _AFRESH)
    ),
    "detect": Feature(
        "predict", "reports", 100, 50_000, lambda rows: ([_detector(), _reports(rows)], _out("out.csv")), "detect"
    ),
    "evaluate": Feature("evaluate", "reports", 100, 50_000, lambda rows: ([_detector(), _reports(rows)], {})),
    "watch": Feature("watch", "reports", 100, 50_000, lambda rows: ([_detector(), _reports(rows)], {})),
    "export": Feature("export", "model", 1, 1, lambda _: ([_detector()], _out("mote"))),
}


def _command(feature, size, watch_memory=False):
    arguments, options = feature.call(size)
    for name, value in options.items():
        arguments += [f"--{name}"] if value is True else [f"--no-{name}"] if value is False else [f"--{name}", value]
    if feature.command != "watch":
        return run(feature.command, *arguments, watch_memory=watch_memory)
    with arguments[1].open("rb") as reports:
        return run("watch", arguments[0], stdin=reports, watch_memory=watch_memory)


def _python(feature, size):
    arguments, options = feature.call(size)
    arguments = [motewatch.load_model(each) if each.suffix == ".mw" else each for each in arguments]
    if feature.command != "watch":
        return partial(getattr(motewatch, feature.command), *arguments, **options)
    return lambda: motewatch.watch(arguments[0], io.BytesIO(arguments[1].read_bytes()), on_alerts=len)


def _request(feature, size, url):
    arguments, options = feature.call(size)
    body = {name: value for name, value in options.items() if name != "output"}
    if arguments:
        body["layout" if "region" in body else "rows"] = pl.read_csv(arguments[-1]).to_dict(as_series=False)
    content = json.dumps(body).encode()

    def send():
        if (status := poster(url)(feature.route, content)[0]) != 200:
            raise RuntimeError(f"/api/{feature.route} answered {status}")

    return send


def _typical(job):
    """The median of the calls that begin within two seconds, but for the first if there were more."""
    times = []
    while sum(times) < 2 and len(times) < 20:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:] or times))


def interfaces(folder):
    """Seconds through Python, and beside them the command line with its start-up, HTTP, and a peer's script."""
    with server("--model", _predictor(), "--model", _detector()) as (url, _):
        for name, feature in FEATURES.items():
            for size in sorted({feature.small, feature.large}):
                others = {"command": partial(_command, feature, size)}
                others |= {"HTTP": _request(feature, size, url)} if feature.route else {}
                others |= {"OR-Tools": partial(feature.peer, size)} if feature.peer else {}
                in_python = _typical(_python(feature, size))
                note = "; ".join(f"{way} {_typical(job):.3g}" for way, job in others.items())
                yield Figure(f"{name}, {size:,} {feature.unit}", in_python, "s", note=note)


def growth(folder):
    """Each command on ten times its large input. Work in step with the job takes ten times as long, or less."""
    for name, feature in FEATURES.items():
        if feature.large > feature.small:
            usual, tenfold = (_command(feature, times * feature.large, True) for times in (1, 10))
            title = f"{name}, {10 * feature.large:,} {feature.unit}"
            yield Figure(title, tenfold.seconds / usual.seconds, "x", at_most=12, note=f"{tenfold.seconds:.3g} s")
            note = f"{tenfold.megabytes:,.0f} MB"
            yield Figure("  its memory", tenfold.megabytes / usual.megabytes, "x", at_most=10, note=note)


def stories(folder):
    """The commands that run many others."""
    yield Figure("demo", run("demo", "-o", folder / "demo").seconds, "s", at_most=60)
    for paper in PAPERS:
        quick = run("reproduce", paper, "--quick", "--data", DATA, "-o", folder / paper, "--no-cache")
        yield Figure(f"reproduce {paper} --quick", quick.seconds, "s", at_most=120)
