"""What a node says of itself is checked against what the others say."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import motewatch
from motewatch.core.tables import read_table
from motewatch.detection.leach.claims import CHECKS
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import POSITION
from motewatch.detection.rounds import file_context

c = pl.col
LABEL, COUNTED = "Attack type", "Data_Received_By_BS"
ATTACKS, FLAGGED = c(LABEL) != "Normal", c("prediction") != "Normal"
STORED = Path(__file__).parents[1] / "stored" / "format-1-detector.mw"


def network(*attacks, **options):
    options = {"attackers": 0.1, "intensity": 0.7, "energy": 1000, "seed": 3} | options
    return motewatch.traffic(runs=1, rounds=20, attacks=attacks, **options).table


def edited(table, **claims):
    return table.with_columns(
        pl.when(ATTACKS).then(claim).otherwise(name).alias(name) for name, claim in claims.items()
    )


def accusations(reports):
    names, reports[:, POSITION] = Leach().features.names, np.arange(len(reports))
    accusing = [names.index(check.feature) for check in CHECKS if not check.contradiction]
    return (file_context(Leach(), reports).features[:, accusing] > 0).any(axis=1)


@pytest.mark.parametrize("stored", [False, True])
def test_an_attacker_that_poses_as_a_member_is_named(detector, stored):
    model, table = STORED if stored else detector.model, network("blackhole", "tdma", lie="member")
    followers = network("blackhole", "tdma").select(c("JOIN_R").filter(ATTACKS)).to_series()
    judged = motewatch.predict(model, table).table
    assert judged.filter(ATTACKS)["Is_CH"].max() == 0
    assert judged.filter(ATTACKS).filter(followers >= 3).select(FLAGGED.all()).item()
    assert (followers >= 3).sum() > 30
    assert judged.filter(~ATTACKS, FLAGGED).height <= 5
    alerts = []
    motewatch.watch(model, io.BytesIO(table.write_csv().encode()), on_alerts=alerts.extend)
    assert sorted((each.id, each.attack) for each in alerts) == sorted(
        judged.filter(FLAGGED)["id", "prediction"].rows()
    )
    named = [each for each in alerts if next(iter(each.evidence)) == CHECKS[0].feature]
    assert len(named) >= (followers >= 3).sum()


@pytest.mark.parametrize(
    "claims",
    [{"Data_Sent_To_BS": 1488 // (c("JOIN_R") + 1)}, {"DATA_R": 0}, {"JOIN_R": 0}, {"JOIN_R": 10**6}, {"Is_CH": 0}],
    ids=lambda claims: next(iter(claims)),
)
def test_one_edited_counter_hides_no_blackhole(detector, claims):
    table = network("blackhole")
    judged = motewatch.predict(detector.model, edited(table, **claims)).table
    assert judged.filter(ATTACKS, table["JOIN_R"] >= 3).select(FLAGGED.mean()).item() > 0.9
    assert (judged["judged_by"] == "context").all()


def test_hidden_adverts_are_a_contradiction_and_leave_context_on(detector):
    table = network("flooding").with_columns(round=c("id") // 1000)
    assert motewatch.predict(detector.model, table.drop("round")).table["contradiction"].null_count() == len(table)
    judged = motewatch.predict(detector.model, edited(table, ADV_S=1).drop("round")).table
    said = judged["contradiction"].str.contains("more adverts").fill_null(False)
    assert table.filter(said)["round"].to_list() == table.filter(ATTACKS)["round"].unique().sort().to_list()
    assert (judged["judged_by"] == "context").mean() > 0.9


def test_one_node_that_hears_too_much_neither_blinds_nor_alarms(detector):
    table = network("none").with_columns(ADV_R=pl.when(c("id") % 1000 == 7).then(500).otherwise("ADV_R"))
    judged = motewatch.predict(detector.model, table).table
    assert (judged["judged_by"] == "context").all()
    assert judged["contradiction"].null_count() == len(table)


def test_only_the_base_stations_counts_show_a_careful_liar(detector):
    table = network("blackhole", lie="counters", base_counts=True, attackers=0.3, intensity=0.1)  # it stands no oftener
    caught = [motewatch.predict(detector.model, each).table.filter(ATTACKS) for each in (table, table.drop(COUNTED))]
    with_counts, without = (each.select(FLAGGED.mean()).item() for each in caught)
    assert with_counts > 0.85 > 0.5 > without


def test_a_failing_base_station_accuses_nobody(detector):
    table = network("none", base_counts=True)
    working, failing = (
        motewatch.predict(detector.model, each).table for each in (table, table.with_columns(c(COUNTED) * 0))
    )
    assert failing["prediction"].equals(working["prediction"])
    assert failing.filter(c("Data_Sent_To_BS") > 5)["contradiction"].str.contains("base station").fill_null(False).all()


@pytest.mark.parametrize("loss", [0, 0.1, 0.3])
def test_no_check_accuses_a_truthful_node(loss):
    every = ["blackhole", "grayhole", "flooding", "tdma", "sinkhole", "sybil"]
    table = motewatch.traffic(runs=8, rounds=10, attacks=every, base_counts=True, energy=5).table
    reports = Leach().read(read_table(table)).values
    assert not accusations(reports[np.random.default_rng(0).random(len(reports)) >= loss]).any()


def test_no_check_accuses_a_node_of_the_public_data(public_data):
    reports = Leach().read(read_table(public_data / "WSN-DS.csv.gz")).values
    assert not accusations(reports).any()
    assert not accusations(reports[np.random.default_rng(0).random(len(reports)) >= 0.1]).any()


@pytest.mark.parametrize("lie", ["member", "counters"])
def test_a_lie_changes_only_the_liars_own_report(lie):
    truth, told = (network("grayhole", "flooding", lie=each, base_counts=True) for each in ("none", lie))
    assert told.filter(~ATTACKS).equals(truth.filter(~ATTACKS))
    assert told["id", LABEL, COUNTED].equals(truth["id", LABEL, COUNTED])
    assert told["ADV_S"].max() == 1 < truth["ADV_S"].max()
    assert truth.drop(COUNTED).equals(network("grayhole", "flooding"))
    assert truth[COUNTED].sum() / truth["Data_Sent_To_BS"].sum() == pytest.approx(0.99, abs=0.005)


def test_sybils_are_strange_but_a_member_that_is_copied_is_not(detector):
    assert motewatch.predict(detector.model, network("sybil")).table.filter(ATTACKS).select(FLAGGED.mean()).item() > 0.9
    judged = motewatch.predict(detector.model, network("blackhole", lie="member", attackers=0.5)).table
    assert judged.filter(~ATTACKS, FLAGGED, Is_CH=0).is_empty()


def test_a_sinkhole_draws_members_and_a_sybil_takes_slots():
    heads = dict(network("sinkhole").filter(Is_CH=1).group_by(LABEL).agg(c("JOIN_R").mean()).rows())
    assert heads["Sinkhole"] > 2 * heads["Normal"]
    table = network("sybil", intensity=0.6)
    assert table.group_by(LABEL).agg((c("id") % 1000).n_unique(), c("Is_CH").max()).sort(LABEL).rows() == [
        ("Normal", 90, 1),
        ("Sybil", 40, 0),
    ]
    assert table["JOIN_R"].sum() == table["SCH_R"].sum() > 0.9 * len(table)
