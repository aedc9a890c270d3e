import io
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from monitors import Pipe, expected_alerts, in_thread, summary, until

import motewatch
from motewatch import MotewatchError
from motewatch.monitoring import store as stores

STORED = Path(__file__).parents[1] / "stored"


def piped(model, table, store, **options):
    return motewatch.watch(model, io.BytesIO(table.write_csv().encode()), store=store, **options)


def copy_as_a_crash_leaves_it(store, copy):
    with closing(sqlite3.connect(store)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


@pytest.mark.parametrize("resent", [0, 77, 3000])
def test_after_a_crash_at_any_step_the_monitor_goes_on_with_each_nodes_past(detector, one_run, tmp_path, resent):
    cuts, pipe = np.sort(np.random.default_rng(resent).integers(1, 3000, 6)).tolist(), Pipe()
    with in_thread(detector.model, pipe, store=tmp_path / "store", recovery=3):
        for first, last in zip([0, *cuts], cuts, strict=False):
            pipe.send(one_run[first:last])
            until(lambda last=last: _position(tmp_path / "store") == last)
            copy_as_a_crash_leaves_it(tmp_path / "store", tmp_path / str(last))
    piped(detector.model, one_run, tmp_path / "whole", recovery=3)
    whole = [(each.summary, each.alerts, not each.closed) for each in motewatch.incidents(tmp_path / "whole").incidents]
    for name, last in [*((str(cut), cut) for cut in cuts), ("store", cuts[-1])]:
        tally = piped(detector.model, one_run[max(0, last - resent) :], tmp_path / name, recovery=3)
        found = motewatch.incidents(tmp_path / name, alerts=True)
        assert tally.repeats == min(last, resent)
        assert summary(found.alerts) == expected_alerts(detector.model, one_run)
        assert [(each.summary, each.alerts, not each.closed) for each in found.incidents] == whole


def _position(path):
    with stores.Store(path) as store:
        return store.last("position")


def test_a_file_of_several_runs_that_is_sent_again_adds_nothing(detector, telemetry, tmp_path):
    first, second = (piped(detector.model, telemetry, tmp_path / "store") for _ in range(2))
    assert (first.reports, second.reports, second.repeats) == (6000, 0, 6000)
    assert summary(motewatch.incidents(tmp_path / "store", alerts=True).alerts) == expected_alerts(
        detector.model, telemetry
    )


def test_a_store_has_one_writer_and_is_private(scripted, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "store")
    with in_thread(scripted[0], Pipe(), store=tmp_path / "store"):
        for name in ("store", "link"):
            with pytest.raises(MotewatchError, match="Another monitor is writing"):
                motewatch.watch(scripted[0], io.BytesIO(), store=tmp_path / name)
        assert {path.stat().st_mode & 0o77 for path in (tmp_path / "store", tmp_path / "store-wal")} == {0}
    motewatch.watch(scripted[0], io.BytesIO(), store=tmp_path / "store")


def test_another_file_is_refused_and_left_as_it_is(scripted, tmp_path):
    (tmp_path / "notes.txt").write_text("Buy batteries.\n" * 20)
    shutil.copy(STORED / "format-1-cache.sqlite", tmp_path / "cache")
    motewatch.watch(scripted[0], io.BytesIO(), store=tmp_path / "newer")
    with closing(sqlite3.connect(tmp_path / "newer")) as connection:
        connection.execute(f"PRAGMA user_version = {stores.FORMAT + 1}")
    for name, cause in (("notes.txt", "not a database"), ("cache", "not a monitor's store"), ("newer", "newer Mote")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(MotewatchError, match=cause):
            motewatch.watch(scripted[0], io.BytesIO(), store=tmp_path / name)
        with pytest.raises(MotewatchError, match=cause):
            motewatch.incidents(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for store in (None, tmp_path / "absent"):
        with pytest.raises(MotewatchError, match="There is no store"):
            motewatch.incidents(store)


def test_retention_never_drops_an_open_incident(scripted, tmp_path):
    (model, reports), store = scripted, tmp_path / "store"
    piped(model, reports(range(100), range(30), hostile=range(50)), store, keep_alerts=1000)
    assert [alert["number"] for alert in motewatch.incidents(store, alerts=True).alerts] == list(range(501, 1501))
    piped(model, reports(range(100), range(30, 41), hostile=[4]), store)
    time.sleep(0.1)
    motewatch.watch(model, io.BytesIO(), store=store, keep_days=1e-6)
    found = motewatch.incidents(store, alerts=True, kind="attack")
    assert (found.alerts, [(each.node, each.alerts) for each in found.incidents]) == ([], [(4, 41)])


def test_a_store_outlives_its_detector(detector, scripted, one_run, tmp_path):
    store, model = tmp_path / "store", motewatch.load_model(STORED / "format-1-detector.mw")
    piped(model, one_run[:1000], store)
    piped(detector.model, one_run[1000:], store)
    later = [alert for alert in motewatch.incidents(store, alerts=True).alerts if alert["round"] > 110]
    assert summary(later) == [each for each in expected_alerts(detector.model, one_run) if each[0] >= 111_000]
    piped(scripted[0], scripted[1](range(9), range(3), hostile=[4]), store)
    found = motewatch.incidents(store, alerts=True)
    assert len({alert["key"] for alert in found.alerts}) == len(found.alerts)
    assert ([alert["node"] for alert in found.alerts[-3:]], "detector" in {each.cause for each in found.incidents}) == (
        [4] * 3,
        True,
    )
