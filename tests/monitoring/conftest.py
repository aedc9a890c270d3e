from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import motewatch


@pytest.fixture(scope="session")
def one_run():
    """One network of 100 nodes for 30 rounds, which the `detector` has not seen."""
    return motewatch.traffic(runs=1, rounds=30, attackers=0.2, intensity=0.8, energy=1e3, seed=2).table


@pytest.fixture(scope="session")
def scripted():
    """A detector that flags a report if it says 40 were `sent`, and a function that makes some rounds' reports."""

    def reports(nodes, rounds, hostile=(), silent=()):
        rows = [(node, number, 40 * (node in hostile)) for number in rounds for node in nodes if node not in silent]
        return pl.DataFrame(rows, ["node", "round", "sent"], orient="row")

    past = pl.concat(reports(range(20), [number], hostile=range(number % 5, 20, 5)) for number in range(40))
    past = past.with_columns(
        pl.col("sent") + np.random.default_rng(0).uniform(-5, 5, 800),
        label=np.where(past["sent"], "Flooding", "Normal"),
    )
    model = motewatch.train(past, model="decision-tree", budget=1, jobs=1, cache=False).model
    return replace(model, judges={"row": model.judges["row"]}, guards={}, usual=None), reports
