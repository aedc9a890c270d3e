"""Detecting attacks in WSN-DS."""

import json
import os
import socket
import subprocess
import threading
import time
from contextlib import chdir
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean, median
from tempfile import mkdtemp

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import f1_score

import motewatch
from benchmarks.measure import COMMAND, DATA, SEEDS, Figure, run, seconds
from motewatch.api.training import read_job
from motewatch.core.progress import silent
from motewatch.core.tables import read_table, write_table
from motewatch.detection.detector import ROW
from motewatch.detection.leach.columns import MEASUREMENTS
from motewatch.learning.jobs import JobOptions, engine_for
from motewatch.learning.metrics import class_rates, macro
from motewatch.learning.samples import assign_folds, folds_from
from motewatch.learning.selection import SearchSettings
from motewatch.tuning.optimizers import Lyrebird

WSN_DS = DATA / "WSN-DS.csv.gz"


@cache
def _job():
    return read_job(read_table(WSN_DS), None, None, ())


def _trial(seed, split_of):
    """The default search and fit on one split, without the refit: its steps, the model, and the split."""
    with engine_for(_job().cells, None, None, False, silent) as engine:
        steps = _job().training(SearchSettings("catboost", Lyrebird(), seed=seed), JobOptions(0.2), engine)
        (learn, test), way = split_of(steps)
        return steps, steps.fit(learn, *steps.tune(learn, way), test if way == "random" else None), learn, test


def random_rows(folder):
    """A random 80/20 split with equal reports on one side, over five seeds; and the C model that each would export."""
    results, exported = [], []
    for seed in SEEDS:
        steps, model, _, test = _trial(seed, lambda steps: steps.test_split(0.2, "random"))
        results.append(steps.score(model, test)[0])
        exported.append(motewatch.export(model, folder).metrics["macro_f1"])
    yield Figure("error", 100 * mean(each.error for each in results), "%", at_most=0.17)
    yield Figure("macro-F1", mean(each.macro_f1 for each in results), at_least=0.99)
    yield Figure("false alarms among honest heads", 100 * mean(each.false_alarms for each in results), "%")
    yield Figure("macro-F1 of the C model", mean(exported), at_least=0.965)


def whole_runs(folder):
    """Five folds of whole runs, one seed each, pooled; and the held-out runs again, shuffled or with reports lost."""
    table = read_table(WSN_DS)

    def fold(number, steps):
        runs, kinds = steps.data.runs_of(np.arange(len(table)))
        return folds_from(assign_folds(kinds, 5, np.random.default_rng(0))[runs])[number], "runs"

    confusion, peer_errors, spoiled, noisy = 0, 0, {}, 0
    for seed in SEEDS:
        steps, model, learn, test = _trial(seed, partial(fold, seed))
        confusion += np.array(steps.score(model, test)[0].confusion)
        rows, labels = steps.data.reports[:, : len(MEASUREMENTS)], steps.data.labels
        peers = (lightgbm.LGBMClassifier(n_estimators=150, reg_lambda=penalty, verbose=-1) for penalty in (0, 10))
        peer_errors += min(
            (peer.fit(rows[learn], labels[learn]).predict(rows[test]) != labels[test]).sum() for peer in peers
        )
        # Labels that contradict the row: a "normal" head that floods, and an attacker that is not a head.
        noisy += np.where(labels[test] == steps.data.honest, rows[test, 2] > 2, rows[test, 0] == 0).sum()
        random = np.random.default_rng(seed)
        row_only = replace(model, judges={ROW: model.judges[ROW]})
        kept = {
            "shuffled 20%": random.permutation(test)[: len(test) // 5],
            "10% lost": test[random.random(len(test)) > 0.1],
        }
        for name, chosen in kept.items():
            errors = [motewatch.evaluate(each, table.take(chosen)).metrics.error for each in (model, row_only)]
            spoiled[name] = spoiled.get(name, 0) + np.array(errors) * len(chosen)
    errors = confusion.sum() - np.trace(confusion)
    yield Figure("error", 100 * errors / len(table), "%", note=f"{errors} rows; confusion {confusion.tolist()}")
    yield Figure(
        "row-only LightGBM's error", 100 * peer_errors / len(table), "%", note="the better of two, in each fold"
    )
    yield Figure("errors as a share of LightGBM's", errors / peer_errors, at_most=0.5)
    yield Figure("macro-F1", macro(class_rates(confusion)[3], confusion), at_least=0.985)
    yield Figure("rows whose label contradicts them", noisy)
    for name, (ours, alone) in spoiled.items():
        yield Figure(f"{name}: errors as a share of the row-only model's", round(ours / alone, 6), at_most=1)


@cache
def _default_training():
    path = Path(mkdtemp(prefix="motewatch-"), "detector.mw")
    return path, run("train", WSN_DS, "-o", path, "--json", "--no-cache", watch_memory=True)


def training(folder):
    """The default command, and FLAML for as long on the same held-out runs."""
    from flaml import AutoML

    path, trained = _default_training()
    metrics = trained.json["metrics"]
    yield Figure("train", trained.seconds, "s", at_most=180)
    yield Figure("its memory", trained.megabytes, "MB", at_most=2000)
    yield Figure("generations after the first", trained.json["search"]["generations"], at_least=5)
    yield Figure("held-out accuracy, seed 0", 100 * metrics["accuracy"], "%", at_least=99.5)
    yield Figure("predict, the whole file", run("predict", path, WSN_DS, "-o", folder / "out.csv").seconds, "s")

    steps = _job().training(SearchSettings("catboost", Lyrebird()), JobOptions(0.2), None)
    (learn, test), _ = steps.test_split(0.2, None)
    rows, labels = steps.data.reports[:, : len(MEASUREMENTS)], steps.data.labels
    peer = AutoML()
    with chdir(folder):  # FLAML leaves folders behind
        peer.fit(rows[learn], labels[learn], task="classification", time_budget=trained.seconds, verbose=0, seed=0)
    guesses = peer.predict(rows[test])
    yield Figure(
        "error",
        100 * metrics["error"],
        "%",
        at_most=100 * np.mean(guesses != labels[test]),
        note="FLAML's is the limit",
    )
    yield Figure("macro-F1", metrics["macro_f1"], at_least=f1_score(labels[test], guesses, average="macro"))


def simulated_training(folder):
    """Trained on the default `traffic` alone, and scored on all of WSN-DS, over five seeds."""
    results = []
    for seed in SEEDS:
        model = motewatch.train(motewatch.traffic(seed=seed).table, seed=seed, cache=False).model
        results.append(motewatch.evaluate(model, WSN_DS).metrics)
    yield Figure("attack rows flagged", 100 * mean(each.attacks_flagged for each in results), "%", at_least=90)
    yield Figure("false alarms among honest heads", 100 * mean(each.false_alarms for each in results), "%", at_most=10)
    yield Figure("accuracy", 100 * mean(each.accuracy for each in results), "%")
    yield Figure("macro-F1", mean(each.macro_f1 for each in results))


def _piped(model, header, body, copies):
    reading, writing = os.pipe()

    def feed():
        with os.fdopen(writing, "wb") as pipe:
            pipe.writelines([header, *[body] * copies])

    threading.Thread(target=feed).start()
    with os.fdopen(reading, "rb") as pipe:
        return run("watch", model, stdin=pipe, watch_memory=True)


def stream(folder):
    """`watch` from a pipe, start-up included, and the wait from a round's close to its alerts."""
    model, table = _default_training()[0], read_table(WSN_DS)
    for suffix in ("csv", "jsonl"):
        write_table(table.frame, folder / f"all.{suffix}")
    header, body = (folder / "all.csv").read_bytes().split(b"\n", 1)
    once, twice, tenfold = (_piped(model, header + b"\n", body, copies) for copies in (1, 2, 10))
    predicted = motewatch.predict(model, WSN_DS).table.filter(pl.col("prediction") != "Normal")
    alerts = sorted((str(alert["id"]), alert["attack"]) for alert in map(json.loads, once.output.splitlines()))
    yield Figure(
        "alerts are predict's labels", alerts == sorted(predicted.select("id", "prediction").rows()), at_least=1
    )
    yield Figure("the file once", len(table) / once.seconds, "rows/s")
    yield Figure("ten times the file", 10 * len(table) / tenfold.seconds, "rows/s", at_least=200_000)
    note = f"{twice.megabytes:.0f} MB, then {tenfold.megabytes:.0f} MB"
    yield Figure("memory at ten times, against twice", tenfold.megabytes / twice.megabytes, "x", at_most=1.1, note=note)
    as_json = _piped(model, b"", (folder / "all.jsonl").read_bytes(), 4)
    yield Figure("four times the file, as JSON Lines", 4 * len(table) / as_json.seconds, "rows/s")

    with subprocess.Popen([*COMMAND, "watch", model], stdin=-1, stdout=-1, stderr=-1, bufsize=0) as process:
        process.stderr.readline()
        process.stdin.write(header + b"\n")
        waits = _waits(model, lambda lines: process.stdin.write(b"".join(lines)), partial(process.stdout.read, 2**16))
        process.stdin.close()
    yield Figure("close of a 100-node round to its alerts, median", median(waits), "ms", at_most=5)
    yield Figure("  95th percentile", np.quantile(waits, 0.95), "ms")


def _waits(model, send, receive):
    """Milliseconds from sending the first report of the next round to the first alert, for rounds that raise any."""
    made = motewatch.traffic(runs=1, rounds=150, attacks=["flooding"], attackers=0.1, intensity=0.9, energy=1e3).table
    rounds = [part.write_csv(include_header=False).encode().splitlines(True) for part in made.iter_slices(100)]
    alarming = (motewatch.predict(model, made).table["prediction"] != "Normal").to_numpy().reshape(-1, 100).any(axis=1)
    waits = []
    send(rounds[0][:1])
    for this, following, has_alerts in zip(rounds, rounds[1:], alarming, strict=False):
        send(this[1:])
        time.sleep(0.05)
        started = time.perf_counter()
        send(following[:1])
        if has_alerts:
            receive()
            waits.append(1000 * (time.perf_counter() - started))
        time.sleep(0.02)
    return waits


def broker(folder):
    """`watch` through Mosquitto on loopback at QoS 1. The publisher and the broker share the same two cores."""
    from paho.mqtt import client as paho

    model = _default_training()[0]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n"
    (folder / "broker.conf").write_text(settings)
    header, *lines = read_table(WSN_DS).frame.write_csv().encode().splitlines(True)
    line = [*COMMAND, "watch", model, "--mqtt", f"mqtt://127.0.0.1:{port}/reports"]
    with subprocess.Popen(["mosquitto", "-c", folder / "broker.conf"], stderr=subprocess.DEVNULL) as mosquitto:
        time.sleep(0.5)
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        with subprocess.Popen(line, stdout=-1, stderr=-1, bufsize=0) as process:
            process.stderr.readline()
            client.publish("reports", header, 1)
            send = lambda part: client.publish("reports", b"".join(part), 1)  # noqa: E731
            yield Figure(
                "close of a round to its alerts, median",
                median(_waits(model, send, partial(process.stdout.read, 2**16))),
                "ms",
            )
            for size, count in ((1, 40_000), (100, len(lines))):
                # A flood from a node with no round is judged at once, and marks the end.
                last = b"end,0,1,0,0,20,28,0,0,0,0,0,0,0,13,100,0,0.6,Flooding\n"
                started = time.perf_counter()
                messages = [*(lines[first : first + size] for first in range(0, count, size)), [last]]
                publisher = threading.Thread(target=lambda messages=messages: list(map(send, messages)))
                publisher.start()
                seen = b""
                while b'"id":"end"' not in (seen := seen[-20:] + process.stdout.read(2**16)):
                    pass
                yield Figure(f"{size} reports a message", count / (time.perf_counter() - started), "rows/s")
            process.terminate()
            process.stdout.read()
        client.disconnect()
        mosquitto.terminate()


def exported(folder):
    """The default C model on all rows, against its Python twin; and ONNX under onnxruntime."""
    import onnxruntime

    model, table = _default_training()[0], read_table(WSN_DS)
    result = motewatch.export(model, folder)
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *strict, "-O2", "model.c", "main.c", "-o", "predict"], cwd=folder, check=True)
    arm = ["arm-none-eabi-gcc", *strict, "-Os", "-mcpu=cortex-m0", "-mthumb", "-nostdlib", "-Wl,-e,motewatch_predict"]
    subprocess.run([*arm, "model.c", "-lgcc", "-o", "mote.elf"], cwd=folder, check=True)
    text, data = subprocess.check_output(["arm-none-eabi-size", "mote.elf"], cwd=folder).splitlines()[1].split()[:2]
    yield Figure("Cortex-M0 flash", int(text) + int(data), "bytes", at_most=32_768, note=f"{result.trees} trees")
    in_c = subprocess.check_output([folder / "predict"], input=table.frame.write_csv(), text=True).split()
    twin = motewatch.predict(folder / "exported.mw", table).table["prediction"]
    yield Figure("C agrees with Python", 100 * (twin == pl.Series(in_c)).mean(), "%", at_least=99.99)
    yield Figure("its macro-F1 on the held-out runs of seed 0", result.metrics["macro_f1"])

    result = motewatch.export(model, folder, to="onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    labels = session.run(["label"], {"inputs": table.matrix(result.inputs).astype(np.float32)})[0]
    twin = motewatch.predict(folder / "exported.mw", table).table["prediction"]
    yield Figure(
        "ONNX agrees with Python", 100 * (twin == pl.Series(result.classes).gather(labels)).mean(), "%", at_least=99.99
    )


def simulator(folder):
    """`traffic` through the command line."""
    for nodes, runs in ((100, 24), (5000, 1)):
        job = partial(run, "traffic", "-o", folder / "out.csv", "--nodes", nodes, "--runs", runs)
        yield Figure(f"{nodes} nodes, {runs} runs of 30 rounds", seconds(job, 1), "s")
