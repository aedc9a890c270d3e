"""The monitor, in a real browser on the real server."""

import re
import signal
from contextlib import ExitStack

import httpx
import polars as pl
import pytest
from browsing import HOSTILE, download, pixel, serious_faults, upload
from playwright.sync_api import expect
from processes import Mosquitto, serving

import motewatch
from motewatch.workspace.example import example_site

pytestmark = pytest.mark.needs("chromium", "mosquitto")

CLOCK = r"\d+:\d\d:\d\d"


def named(reports, prefix, network):
    names = {name: pl.format(prefix + "{}", pl.col(id) % 1000) for name, id in (("node", "id"), ("head", "who CH"))}
    return reports.with_columns(**names, round=pl.col("id") // 1000, network=pl.lit(network)).drop("id", "who CH")


class Live:
    """A broker, and a server that watches the example site through it."""

    def __init__(self, folder, detector):
        self.broker, self.running, self.site, self.store = (
            Mosquitto(folder),
            ExitStack(),
            folder / "farm.geojson",
            folder / "store.sqlite",
        )
        self.site.write_bytes(example_site().to_bytes())
        self.broker.start()
        self.options = ["--model", detector.output, "--mqtt", f"mqtt://127.0.0.1:{self.broker.port}/site/reports"]
        self.options += ["--store", self.store, "--layout", self.site, "--region", self.site, "--timeout", 0.1]
        self.options += ["--barriers", 2]
        self.start()

    def start(self, *more):
        self.running.close()
        self.url = self.running.enter_context(serving(*self.options, *more))
        self.options += ["--port", self.url.split(":")[2].strip("/")]

    def send(self, reports):
        self.broker.send([reports.write_ndjson()])


@pytest.fixture(scope="module")
def live(tmp_path_factory, detector):
    live = Live(tmp_path_factory.mktemp("live"), detector)
    with live.running:
        yield live
    live.broker.stop()


def reports_shown(page):
    return page.locator("#live-figures div:has-text('Reports') dd")


def test_a_night_on_the_live_map(live, visit, tmp_path):
    """One network's story, since each step needs the ones before."""
    reports = named(
        motewatch.traffic(runs=1, rounds=30, attacks=["flooding"], attackers=0.1, intensity=1).table, "", "farm"
    )
    page = visit(f"{live.url}#monitor")
    expect(page.locator("#live-verdict")).to_have_text("No node has reported yet")
    expect(page.locator("#feed-kind")).to_have_text("Live")

    # The map agrees with an audit that leaves the hostile nodes out.
    live.send(reports[:1000])
    expect(reports_shown(page)).to_have_text("1,000")
    hostile = [text.removeprefix("! farm/") for text in page.locator("#nodes .hostile").all_inner_texts()]
    audit = motewatch.audit(live.site, live.site, exclude=hostile, barriers=2)
    assert audit.barriers < 2
    expect(page.locator("#live-verdict")).to_contain_text(re.compile(f"^{audit.barriers} barriers? standing, of 2"))
    assert page.locator("#live-field").evaluate("canvas => canvas.map.scene.gaps.length") == len(audit.gaps)
    page.mouse.click(*pixel(page, example_site().sensors[int(hostile[0])].shape.coords[0], "#live-field"))
    expect(page.locator("#history-title")).to_have_text(f"Node {hostile[0]}: hostile")
    expect(page.locator("#history svg")).to_have_attribute("aria-label", re.compile("in the last 10 reports"))
    expect(page.locator("#reasons")).to_contain_text("The node floods its neighbours")
    assert serious_faults(page) == []

    # Freeze holds, even when a node is chosen.
    page.click("#freeze")
    before = page.inner_text("#standing"), page.inner_text("#events"), page.inner_text("#nodes")
    other = visit(f"{live.url}#monitor")
    live.send(reports[1000:])
    expect(reports_shown(other)).to_have_text("3,000")
    page.click("#nodes .hostile >> nth=1")
    expect(page.locator("#history svg")).to_have_attribute("aria-label", re.compile("in the last 10 reports"))
    page.wait_for_timeout(600)
    assert (page.inner_text("#standing"), page.inner_text("#events"), page.inner_text("#nodes")) == before
    page.click("#freeze")

    # A late, honest-looking report does not clear an attacker.
    live.send(reports.filter(pl.col("Attack type") == "Normal")[:1].with_columns(node=pl.lit(hostile[0])))
    expect(reports_shown(page)).to_have_text("3,001")
    expect(page.get_by_label(f"Node farm/{hostile[0]}: hostile")).to_be_visible()

    # Incidents are filtered, searched and acknowledged; and a replay leaves them alone.
    page.select_option("#kind", "perimeter")
    expect(page.locator("#events li")).to_have_text([re.compile(rf"Open perimeter {CLOCK}.*Barriers are down to")])
    page.click("#events >> text=Acknowledge")
    expect(page.locator("#events")).to_contain_text("Acknowledged")
    assert [
        each.acknowledged is not None for each in motewatch.incidents(live.store, kind=["perimeter"]).incidents
    ] == [True]
    page.select_option("#kind", "")
    page.fill("#search", "FLOODING BY")
    expect(page.locator("#total")).to_have_text(
        f"{len(motewatch.incidents(live.store, search='flooding by').incidents)} found"
    )
    other.click("#example")
    expect(other.locator("#feed-kind")).to_have_text("Replay")
    other.close()

    # A dead server does not read as listening, and after a restart every alert is there, with its time.
    live.running.close()
    expect(page.locator("#lost")).to_contain_text(re.compile(f"since {CLOCK}"))
    assert "Listening" not in page.inner_text("#monitor")
    live.start("--silence", 2)
    expect(reports_shown(page)).to_have_text("0")
    alerts = motewatch.incidents(live.store, alerts=True).alerts
    assert httpx.post(f"{live.url}api/incidents", json={"alerts": True}).json()["alerts"] == alerts
    page.wait_for_timeout(2500)  # a heartbeat, by which the page learns of the restart
    expect(page.locator("#search")).to_have_value("FLOODING BY")
    page.fill("#search", "")
    page.click("[data-list=alerts]")
    for last in range(len(alerts), 0, -50):
        expect(page.locator("#events li").first).to_contain_text(re.compile(f"{CLOCK}.* Alert {last}: "))
        assert page.locator("#events li").count() == min(50, last)
        if last > 50:
            page.click("#older")
    assert len(pl.read_csv(download(page, "#export", tmp_path))) == len(alerts) > 100

    # Nor does a broker that hangs.
    live.broker.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#outages")).to_contain_text(re.compile(f"since {CLOCK}"))
        assert "Listening" not in page.inner_text("#monitor")
    finally:
        live.broker.process.send_signal(signal.SIGCONT)


def test_among_thousands_of_nodes_attackers_come_first_and_names_are_whole(live, visit, telemetry):
    honest = named(motewatch.traffic(runs=1, rounds=2, attacks=["none"]).table, "north-fence-sensor-", "")
    attacked = named(telemetry[:300], "north-fence-sensor-", "first")
    live.send(attacked)
    live.send(pl.concat([honest.with_columns(network=pl.lit(f"net{number}")) for number in range(22)]))
    page = visit(f"{live.url}#monitor")
    expect(page.locator("#nodes-shown")).to_contain_text(re.compile(r"200 of 2,[34]00"))
    page.fill("#find", "north-fence")
    tile = page.locator("#nodes button").first
    expect(tile).to_have_text(re.compile(r"^! first/north-fence-sensor-\d+$"))
    assert tile.evaluate("tile => tile.scrollWidth <= tile.clientWidth")


def test_each_visitor_has_a_replay_of_their_own(visit, url, telemetry):
    page, other = visit(f"{url}#monitor"), visit(url)
    expect(page.locator("#idle")).to_be_visible()
    upload(page, "#idle-replay", "site.csv", named(telemetry[:300], HOSTILE, "a").write_csv())
    expect(page.locator("#watching")).to_contain_text("site.csv. Finished")
    other.click("#example-attack")
    expect(other.locator("#events")).to_contain_text("Barriers are down to")
    page.reload()
    expect(reports_shown(page)).to_have_text("300")
    expect(page.locator("#live-map")).to_be_hidden()
    expect(page.locator("#events")).to_contain_text(f"Blackhole by node {HOSTILE}")

    for name, content, cause in (
        ("wrong.csv", "id,x\n1,2\n", "wrong.csv has no column 'Is_CH'"),
        ("empty.csv", "", "empty.csv"),
        ("photo.bmp", "BM", "Give one file that ends in"),
        ("huge.csv", "0" * 2**25, "huge.csv is too large"),
    ):
        upload(page, "#replay", name, content)
        expect(page.locator("#error")).to_contain_text(cause)
    expect(reports_shown(page)).to_have_text("300")
