"""No bad clock, pause or repeat blinds the network."""

import io

import numpy as np
import polars as pl
import pytest

import motewatch
from motewatch.core.tables import read_table
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import NETWORK, NODE, POSITION, ROUND
from motewatch.detection.rounds import Tracker, file_context

c = pl.col
CLOCKS = {
    "a round ahead": c("round") + 1,
    "a round behind": c("round") - 1,
    "far ahead": c("round") + 1000,
    "always 65535": pl.lit(65535),
    "always 0": pl.lit(0),
    "each its own": c("node") * 7919 * c("round") % 50,
}


@pytest.fixture(scope="module")
def plain(telemetry):
    """Two runs of ten rounds."""
    names = {"node": c("id") % 1000, "head": c("who CH") % 1000, "round": c("id") // 1000 - 100}
    return telemetry[:2000].with_columns(**names).drop("id", "who CH", "Time")


def values(table):
    return Leach().read(read_table(table)).values


def positions(ready):
    return ready.reports[:, POSITION].astype(int).tolist()


def outcome(readies):
    """All that a tracker gave out, by position."""
    found = {}
    for ready in readies:
        features = iter(ready.features)
        for position, rebuilt, *place in zip(positions(ready), ready.rebuilt, ready.run, ready.window, strict=True):
            assert position not in found
            found[position] = (*place, next(features).tobytes() if rebuilt else None)
        assert not found.keys() & set(ready.repeats)
        found |= dict(zip(ready.repeats, ready.originals, strict=True))
    return found


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("nodes", [[37], [0], [0, 1, 2, 3, 4], [40, 41, 42, 43, 44], [3, 29, 52, 78, 99]], ids=str)
def test_wrong_clocks_cost_only_their_own_reports(detector, plain, clock, nodes):
    is_wrong = c("node").is_in(nodes)
    spoiled = plain.with_columns(round=pl.when(is_wrong).then(CLOCKS[clock]).otherwise("round"))
    ours = motewatch.predict(detector.model, spoiled).table.filter(~is_wrong)
    without = motewatch.predict(detector.model, plain.filter(~is_wrong)).table
    assert (ours["judged_by"] == "context").mean() >= (without["judged_by"] == "context").mean() - 0.01 > 0.9
    assert (ours["prediction"] != without["prediction"]).sum() <= 5


@pytest.mark.parametrize("at", [0, 50, 300, 330, 380, 1000])
@pytest.mark.parametrize("numbers", [[9999] * 5, [900, 901, 902, 903, 904], [1] * 5, [0, 1, 2, 3, 4]], ids=str)
def test_five_stray_round_numbers_disturb_nothing_after_their_round(plain, at, numbers):
    strays = plain[1500:1505].with_columns(node=pl.int_range(5) + 10, round=pl.Series(numbers))
    context = file_context(Leach(), values(pl.concat([plain[:at], strays, plain[at:]])))
    honest = np.delete(np.arange(2005), range(at, at + 5))
    assert context.rebuilt[honest].mean() > 0.99
    assert [len(set(run) - {-1}) for run in context.run[honest].reshape(2, -1)[:, 100:]] == [1, 1]


@pytest.mark.parametrize("lost", [1, 3])
def test_a_restart_is_seen_though_its_first_rounds_were_lost(plain, lost):
    second = plain[1000 + 100 * lost :]
    context = file_context(Leach(), values(pl.concat([plain[:1000], second])))
    assert context.run.tolist() == [0] * 1000 + [1] * len(second)
    np.testing.assert_equal(context.features[1000:], file_context(Leach(), values(second)).features)


def test_a_pause_within_a_round_changes_nothing(plain):
    reports, tracker, readies = values(plain), Tracker(Leach()), []
    for step, piece in enumerate(np.split(reports, [100, *range(130, 2000, 50)])):
        readies += [tracker.add(piece, 5 * step), tracker.expire(5 * step + 4, timeout=1)]
    whole = Tracker(Leach())
    assert outcome([*readies, tracker.close()]) == outcome([whole.add(reports), whole.close()])


def test_after_a_long_pause_the_rest_of_the_round_is_judged_in_its_context(plain):
    reports, tracker = values(plain), Tracker(Leach())
    tracker.add(reports[:230], now=0)
    assert positions(tracker.expire(9, timeout=1)) == []
    assert positions(tracker.expire(10, timeout=1)) == list(range(200, 230))
    rest = tracker.add(reports[230:501], now=20)
    assert positions(rest) == list(range(230, 500))
    np.testing.assert_equal(rest.features, file_context(Leach(), reports).features[230:500])


@pytest.mark.parametrize(
    "stick",
    [lambda table: table.with_columns(round=7), lambda table: table.rename({"node": "id"}).drop("round")],
    ids=["a stuck round", "an id that is the node's number"],
)
def test_reports_come_out_as_they_flow_though_the_round_never_changes(plain, stick):
    ready = Tracker(Leach()).add(values(stick(plain[:1000])))
    assert ready.window.tolist() == np.repeat(range(9), 100).tolist()
    np.testing.assert_equal(ready.features, file_context(Leach(), values(plain[:900])).features)


def test_no_report_waits_for_ever_in_a_round_that_keeps_growing(plain):
    reports, tracker = values(plain[:200].with_columns(round=1, node=pl.int_range(200))), Tracker(Leach())
    for second, report in enumerate(reports):
        tracker.add(report[None], second)
        tracker.expire(second, timeout=1.5)
        assert len(tracker.waiting()) <= 91


@pytest.mark.parametrize(
    "again", [range(100), range(200, 300), range(150, 540), range(400, 500), range(520, 530)], ids=str
)
@pytest.mark.parametrize("at", [540, 600])
def test_reports_sent_again_get_no_new_verdicts(detector, plain, again, at):
    order = [*range(at), *again, *range(at, 1000)]
    watched = []
    for table in (plain[:1000], plain[order]):
        watched.append([])
        motewatch.watch(detector.model, io.BytesIO(table.write_csv().encode()), on_alerts=watched[-1].extend)
    clean, repeated = ([(each.round, each.node, each.probability) for each in alerts] for alerts in watched)
    assert repeated == clean != []
    assert motewatch.predict(detector.model, plain[order]).table.equals(
        motewatch.predict(detector.model, plain[:1000]).table[order]
    )


@pytest.mark.parametrize("seed", range(5))
def test_cuts_and_restores_change_nothing_and_each_report_comes_out_once(plain, seed):
    random = np.random.default_rng(seed)
    reports = values(plain)
    reports[:, NETWORK] = random.integers(0, 1 + seed % 2, 100)[reports[:, NODE].astype(int)]
    reports[random.random(2000) < 0.05, ROUND] += random.integers(-3, 4)
    reports[random.random(2000) < 0.01, ROUND] = np.nan
    rows = np.append(np.flatnonzero(random.random(2000) > 0.1), random.integers(0, 2000, 100))
    reports = reports[rows[np.argsort(rows + random.exponential(10 * seed, len(rows)))]]
    reports[:, POSITION] = np.arange(len(reports))
    whole, tracker, readies = Tracker(Leach()), Tracker(Leach()), []
    expected = outcome([whole.add(reports), whole.close()])
    for piece in np.split(reports, np.sort(random.integers(0, len(reports), 80))):
        readies.append(tracker.add(piece))
        np.savez(saved := io.BytesIO(), **tracker.save())
        tracker = Tracker.restore(Leach(), dict(np.load(io.BytesIO(saved.getvalue()))))
    assert tracker.waiting().tolist() == sorted(expected.keys() - outcome(readies).keys())
    assert outcome([*readies, tracker.close()]) == expected
    assert sorted(expected) == list(range(len(reports)))


def test_the_state_of_another_profile_is_refused():
    state = Tracker(Leach()).save()
    with pytest.raises(ValueError, match="another kind of detector"):
        Tracker.restore(Leach(), state | {"memories": np.empty((0, 3))})


@pytest.mark.parametrize("nodes", [1, 2, 4])
def test_a_tiny_network_has_rounds_and_runs(nodes):
    reports = np.zeros((2 * 8 * nodes, Leach().width))
    run, reports[:, ROUND], reports[:, NODE] = np.indices((2, 8, nodes)).reshape(3, -1)
    reports[:, 1] = reports[:, POSITION] = np.arange(len(reports))
    context = file_context(Leach(), reports)
    assert (context.run.tolist(), context.window.tolist()) == (run.tolist(), np.repeat(range(16), nodes).tolist())
