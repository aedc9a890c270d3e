"""Generated tables of networks that are not LEACH."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl


def motes(seed, *, nodes=12, rounds=200, runs=1, attack=None, during=(140, 200), attackers=(3,)):
    """Each node has its own usual levels. A flooder sends more, a dropper forwards less, and a drainer draws more."""
    random = np.random.default_rng(seed)
    run, minute, node = np.indices((runs, rounds, nodes)).reshape(3, -1)
    hostile = np.isin(node, attackers) & (minute >= during[0]) & (minute < during[1]) & (attack is not None)
    received = random.poisson(40 + 3 * node)
    columns = {
        "sent": random.poisson(20 + node + 40 * hostile * (attack == "Flooding")),
        "received": received,
        "forwarded": random.binomial(received, 0.97 - 0.5 * hostile * (attack == "Dropping")),
        "current": (random.normal(18, 0.5, len(node)) + 5 * hostile * (attack == "Draining")).round(3),
    }
    names = {"run": run, "minute": minute, "mote_id": [f"m{each}" for each in node]}
    return pl.DataFrame(names | columns | {"label": np.where(hostile, attack or "", "Normal")})


def stamped(table, column, period, jitter=0.0, start=datetime(2026, 3, 1)):
    """With a timestamp in the place of a count of rounds."""
    seconds = table[column].to_numpy() * period + np.random.default_rng(0).uniform(0, jitter, len(table)).round(3)
    stamps = [(start + timedelta(seconds=each)).isoformat(timespec="milliseconds") for each in seconds.tolist()]
    return table.drop(column).with_columns(timestamp=pl.Series(stamps))


def totalled(table, *columns, reset_at=None):
    """With running totals, which begin again in one round."""
    life = pl.lit(0) if reset_at is None else pl.col("minute") >= reset_at
    return (
        table.with_columns(life=life)
        .with_columns(pl.col(columns).cum_sum().over("run", "mote_id", "life"))
        .drop("life")
    )
