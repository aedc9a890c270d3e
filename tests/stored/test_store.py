"""A monitor's store of format 1, as `kill -9` left it in the middle of a round. Later versions must open it."""

import gzip
import io
from pathlib import Path

import polars as pl
from monitors import expected_alerts, summary

import motewatch

HERE = Path(__file__).parent
INCIDENTS = [
    ("attack", 0, 1, True, True),
    ("attack", 10, 7, False, False),
    ("attack", 17, 2, True, False),
    ("attack", 1, 5, False, False),
    ("attack", 0, 1, True, False),
    ("attack", 17, 1, True, False),
]


def test_a_store_of_format_1_is_read_and_carried_on(tmp_path):
    store, model = tmp_path / "store", HERE / "format-1-detector.mw"
    store.write_bytes(gzip.decompress((HERE / "format-1-store.sqlite.gz").read_bytes()))
    before = motewatch.incidents(store, alerts=True)
    assert [
        (each.kind, each.node, each.alerts, bool(each.closed), bool(each.acknowledged)) for each in before.incidents
    ] == INCIDENTS
    table = pl.read_csv(HERE / "format-1-store-reports.csv.gz")
    tally = motewatch.watch(model, io.BytesIO(table.write_csv().encode()), store=store)
    after = motewatch.incidents(store, alerts=True)
    assert (tally.repeats, tally.reports) == (170, 80)
    assert after.alerts[: len(before.alerts)] == before.alerts
    later = [each for each in expected_alerts(model, table) if each[0] >= 109_000]
    assert summary(after.alerts[len(before.alerts) :]) == later != []
