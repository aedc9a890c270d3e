"""Lying nodes, wrong clocks and captures."""

import re
import subprocess
from functools import cache

import numpy as np
import polars as pl

import motewatch
from benchmarks.measure import DATA, SEEDS, Figure
from motewatch.core.tables import read_table
from motewatch.detection.leach.claims import CHECKS
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import NODE, POSITION
from motewatch.detection.rounds import file_context

c = pl.col
ATTACKS, FLAGGED = c("Attack type") != "Normal", c("prediction") != "Normal"
CAPTURES = {name: DATA / "networks" / f"rpl-{name}.pcap" for name in ("normal", "flood")}
CLOCKS = {"a round ahead": c("round") + 1, "a round behind": c("round") - 1, "always 65535": 65535, "always 0": 0}


@cache
def _detector():
    """It has seen no liar. The checks need no training, so a short search serves."""
    return motewatch.train(motewatch.traffic(seed=100).table, budget=2, jobs=1, cache=False).model


def _judged(table):
    return motewatch.predict(_detector(), table).table


def _traffic(**options):
    return pl.concat(motewatch.traffic(runs=6, seed=seed, **options).table for seed in SEEDS)


def _percent(table, flags):
    return 100 * table.select(flags.mean()).item()


def _honest_heads(table):
    return table.filter(~ATTACKS, Is_CH=1)


def lies(folder):
    """Attackers that lie, in six simulated runs for each of five seeds."""
    truth = _traffic()
    followed = ATTACKS & (truth["JOIN_R"] >= 3)
    yield Figure("false alarms among honest heads, no lies", _percent(_honest_heads(_judged(truth)), FLAGGED), "%")
    posing = _judged(_traffic(lie="member"))
    note = f"of {len(posing.filter(followed)):,}"
    yield Figure("posers named, with three followers", _percent(posing.filter(followed), FLAGGED), "%", 90, note=note)
    yield Figure("  of all posers", _percent(posing.filter(ATTACKS), FLAGGED), "%")
    yield Figure("  false alarms among honest heads", _percent(_honest_heads(posing), FLAGGED), "%")
    heard = np.random.default_rng(0).random(len(truth)) >= 0.1
    lossy = _judged(_traffic(lie="member").filter(heard)).filter(truth.select(followed).to_series().filter(heard))
    yield Figure("  with three followers, and 10% of reports lost", _percent(lossy, FLAGGED), "%")

    careful = _traffic(lie="counters", base_counts=True)
    for name, table in (("with", careful), ("without", careful.drop("Data_Received_By_BS"))):
        judged = _judged(table)
        for (attack,), rows in judged.filter(ATTACKS).sort("Attack type").group_by("Attack type", maintain_order=True):
            yield Figure(f"honest-looking counters, {name} base counts: {attack}", _percent(rows, FLAGGED), "%")
        yield Figure("  false alarms among honest heads", _percent(_honest_heads(judged), FLAGGED), "%")
    rounds = judged.group_by(c("id").floordiv(1000).rle_id()).agg(
        floods=(c("Attack type") == "Flooding").any(), said=c("contradiction").is_not_null().any()
    )
    yield Figure("rounds of hidden flooding with a contradiction", _percent(rounds.filter("floods"), c("said")), "%")


def public_data(folder):
    """What the checks alone say of WSN-DS as it is, and when each attacking head copies a member of its round."""
    table = read_table(DATA / "WSN-DS.csv.gz")
    reports, is_attack = Leach().read(table).values, table.frame.select(ATTACKS).to_series().to_numpy()
    columns = [Leach().features.names.index(check.feature) for check in CHECKS]
    accuses = np.array([not check.contradiction for check in CHECKS])
    for loss in (0, 0.1, 0.3):
        heard = reports[np.random.default_rng(0).random(len(reports)) >= loss]
        heard[:, POSITION] = np.arange(len(heard))
        fails = file_context(Leach(), heard).features[:, columns] > 0
        note = f"and {fails[:, ~accuses].sum()} contradictions"
        yield Figure(f"nodes accused, {loss:.0%} of reports lost", fails[:, accuses].sum(), at_most=0, note=note)

    context, is_head = file_context(Leach(), reports), Leach().suspects(reports)
    followers = context.features[:, Leach().features.names.index("cluster: members")]
    posers, members = np.flatnonzero(is_attack & is_head), np.flatnonzero(~is_attack & ~is_head)
    random, choices = np.random.default_rng(0), pl.DataFrame({"window": context.window[members], "row": members})
    choices = dict(choices.group_by("window").agg("row").rows())
    posers = posers[np.isin(context.window[posers], [window for window in choices if window >= 0])]
    for poser in posers:
        reports[poser, :NODE] = reports[random.choice(choices[context.window[poser]]), :NODE]
    is_named = (file_context(Leach(), reports).features[:, columns][:, accuses] > 0).any(axis=1)
    followed = posers[followers[posers] >= 3]
    note = f"of {len(followed):,}"
    yield Figure("posers named, with three followers", 100 * is_named[followed].mean(), "%", at_least=90, note=note)
    yield Figure("honest nodes accused among them", is_named[~is_attack].sum(), at_most=0)


def clocks(folder):
    """One node in twenty on a wrong clock, in simulated runs and in WSN-DS. Each of five seeds picks other nodes."""
    tables = {"traffic": motewatch.traffic(runs=6).table, "WSN-DS": read_table(DATA / "WSN-DS.csv.gz").frame[:60_000]}
    for source, table in tables.items():
        table = table.rename(str.strip).cast({"id": int, "who CH": int})
        table = table.with_columns(node=c("id") % 1000, head=c("who CH") % 1000, round=c("id") // 1000)
        table = table.drop("id", "who CH")
        for name, clock in CLOCKS.items():
            shares = []
            for seed in SEEDS:
                is_wrong = c("node").is_in(np.random.default_rng(seed).permutation(100)[:5].tolist())
                judged = _judged(table.with_columns(round=pl.when(is_wrong).then(clock).otherwise("round")))
                shares.append(_percent(judged.filter(~is_wrong), c("judged_by") == "context"))
            note = f"at worst {min(shares):.1f}"
            yield Figure(f"{source}, {name}: others judged in context", np.mean(shares), "%", at_least=95, note=note)


def captures(folder):
    """`counters` against tshark's own statistics; and what a model of one capture says of the other."""
    tables = {name: motewatch.counters(path).table for name, path in CAPTURES.items()}
    for name, path in CAPTURES.items():
        line = ["tshark", "-n", "-r", path, "-q", "-z", "endpoints,wpan"]
        printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        theirs = set(re.findall(r"^(\w\w:\S+) +\d+ +\d+ +(\d+) +(\d+) +(\d+)", printed, re.MULTILINE))
        ours = tables[name].group_by("node").agg(c("frames", "bytes", "frames_received").sum()).cast(str).rows()
        yield Figure(f"{path.name}: nodes whose totals are tshark's", len(theirs & set(ours)), at_least=len(theirs))
    model = motewatch.train(tables["normal"], task="anomaly", jobs=1, cache=False).model
    for name, table in tables.items():
        judged = motewatch.predict(model, table).table
        nodes = judged.filter(FLAGGED)["node"].str.tail(2).value_counts(sort=True).rows()
        note = ", ".join(f"node {node}: {count}" for node, count in nodes)
        yield Figure(f"rows flagged in the {name} capture, of {len(table)}", _percent(judged, FLAGGED), "%", note=note)
