"""The planner, in a real browser on the real server."""

import io
import json
import math
import random
import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import rasterio
from browsing import HOSTILE, download, drag, draw, enter, new_site, pixel, serious_faults, settled, upload
from PIL import Image
from playwright.sync_api import expect
from processes import serving
from pyproj import Transformer

import motewatch

pytestmark = pytest.mark.needs("chromium")

# Four rows of 10 m sensors along 600 m, with a hole at 500 m.
SURVEY = pl.DataFrame(
    [(x, y) for y in (10, 30, 50, 70) for x in range(5, 600, 15) if not 480 < x < 520], ["x", "y"], orient="row"
).with_row_index("id", 1)
THREE = f"id,x,y,owner,role\n=1+1,20,25,north,leaf\n{HOSTILE},50,25,,leaf\nc,80,25,south,head\n"
FENCE = {"type": "LineString", "coordinates": [[5.38, 52.15], [5.382, 52.15]]}
GPS = "name,lon,lat,Reach\n" + "".join(f"s{k},{5.38 + k / 2500},52.15,20\n" for k in range(6))


@pytest.fixture
def page(visit, url, tiles):
    return new_site(visit(url, tiles.url))


def opened(page, holds, name, content, sensors):
    upload(page, f"#open-{holds}", name, content)
    page.wait_for_function("(n) => document.getElementById('field').map.scene.site.sensors.length === n", arg=sensors)
    page.wait_for_function("(id) => !document.getElementById(id).value", arg=f"open-{holds}")
    settled(page)


def three_sensors(page):
    enter(page, "#region", "100x50")
    opened(page, "layout", "three.csv", THREE, 3)
    expect(page.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")
    return page


def figures(page):
    return dict(zip(*(page.locator(f"#figures {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def test_a_newcomer_reads_what_a_barrier_is_and_no_estimate(visit, url):
    page = visit(url)
    expect(page.locator("#sites")).to_contain_text("A barrier is a chain of sensors")
    assert serious_faults(page) == []
    new_site(page, "#example-site")
    expect(page.locator("#verdict")).to_have_text("2 barriers, of 2 wanted")
    assert "estimate" not in page.inner_text("main")
    page.press("#field", "n")
    page.click("text=Catalogue >> visible=true >> nth=-1")
    assert serious_faults(page) == []


def test_repair_counts_the_region_that_was_typed_with_sensors_like_the_surveys(page, tmp_path):
    opened(page, "layout", "survey.csv", SURVEY.with_columns(range=10).write_csv(), len(SURVEY))
    enter(page, "#region", "400x80")
    expect(page.locator("#verdict")).to_have_text("4 barriers, of 1 wanted")
    enter(page, "#region", "600x80")
    expect(page.locator("#verdict")).to_have_text("0 barriers, of 1 wanted")
    enter(page, "#region", "400x80")
    assert figures(page)["Sensors"] == str(len(SURVEY))
    page.fill("#region", "600x80")
    page.click("#repair")
    expect(page.locator("#outcome")).to_have_text("Added 3 sensors of range 10 m: from 0 barriers to 1.")
    assert set(pl.read_csv(download(page, "layout.csv", tmp_path))["range"]) == {10}
    page.click("#undo")
    expect(page.locator("#verdict")).to_have_text("0 barriers, of 1 wanted")
    expect(page.locator("#outcome")).to_be_empty()


def test_plan_uses_what_was_typed_and_goes_when_that_changes(page):
    enter(page, "#region", "400x80")
    for field, text in (("#region", "150x40"), ("#barriers", "2"), ("#range", "25")):
        page.fill(field, text)
    page.click("#plan")
    sensors = motewatch.plan("150x40", barriers=2, range=25, jobs=1).sensors
    expect(page.locator("#outcome")).to_contain_text(f"Scatter {sensors} sensors of range 25 m for 2 barriers")
    expect(page.locator("#outcome polyline")).to_be_visible()
    enter(page, "#barriers", 3)
    expect(page.locator("#outcome")).to_be_empty()


def test_long_work_shows_progress_and_can_be_cancelled(page):
    for field, text in (("#region", "20000x100"), ("#barriers", "20")):
        enter(page, field, text)
    with page.expect_response("**/jobs") as started:
        page.click("#plan")
    expect(page.locator("#progress")).to_have_attribute("value", re.compile(r"\d"))
    with page.expect_response(lambda answer: answer.request.method == "DELETE") as cancelled:
        page.click("#cancel")
    assert (cancelled.value.json()["id"], cancelled.value.json()["state"]) == (started.value.json()["id"], "cancelled")
    expect(page.locator("#job")).to_be_hidden()


def test_the_range_changes_the_count_and_an_error_goes_once_it_is_mended(page):
    three_sensors(page)
    enter(page, "#range", 10)
    expect(page.locator("#verdict")).to_have_text("0 barriers, of 1 wanted")
    assert page.locator("#gaps li").count() == 4
    page.fill("#region", "wide")
    page.click("#repair")
    expect(page.locator("#error")).to_contain_text("A region is like 400x80")
    expect(page.locator("#region")).to_have_value("100x50")
    enter(page, "#range", 21)
    expect(page.locator("#failure")).to_be_hidden()
    assert figures(page) == {"Sensors": "3", "Gaps": "0", "Critical": "3", "Chance of detection": "100%"}


def test_downloads_keep_every_column_and_no_id_is_used_twice(page, tmp_path):
    three_sensors(page)
    enter(page, "#name", "North $ <b>")
    for _ in range(2):
        page.select_option("#type", "Ground sensor")
        draw(page, "sensor", (50, 45))
        page.press("#field", "Delete")
    draw(page, "sensor", (50, 5))
    layout = pl.read_csv(download(page, "layout.csv", tmp_path))
    assert layout["id"].to_list() == ["'=1+1", HOSTILE, "c", "new-3"]
    assert layout["owner"].to_list() == ["north", None, "south", None]
    assert layout["node type"].to_list()[:3] == ["leaf", "leaf", "head"]
    assert "North $ &lt;b&gt;" in download(page, "report.html", tmp_path).read_text()
    assert Image.open(download(page, "picture.png", tmp_path)).width > 1000


def test_the_picture_has_a_title_a_legend_and_a_scale(page, url):
    enter(three_sensors(page), "#name", "North fence")
    site = f"{url}api/sites/{page.url.rpartition('/')[2]}"
    picture = httpx.post(f"{site}/files/picture.svg", json={"revision": httpx.get(site).json()["revision"]}, timeout=99)
    assert all(words in picture.text for words in ("North fence", "1 barrier", "In a barrier", "x (m)"))
    assert {"Fence", "Sensor", "Barrier"} <= set(page.locator("#planner-legend li").all_inner_texts())


@pytest.mark.parametrize("order", [("site", "layout"), ("layout", "site")])
def test_files_open_in_any_order_and_tiles_lie_under_them(page, tiles, order):
    files = {"site": ("fence.geojson", {"geometry": FENCE, "properties": {"width": 30}}), "layout": ("gps.csv", GPS)}
    for place, holds in enumerate(order):
        opened(page, holds, *files[holds], 6 if "layout" in order[: place + 1] else 0)
    expect(page.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")
    east, north = Transformer.from_crs(4326, 3857, always_xy=True).transform(5.381, 52.15)
    z = round(math.log2(page.locator("#field").evaluate("canvas => canvas.map.scale") * 40_075_016 / 256))
    z, (x, y) = min(z, 19), (int((0.5 + each / 40_075_016) * 2 ** min(z, 19)) for each in (east, -north))
    shows(page, (east, north + 60), (0, 200, 0))
    assert f"/{z}/{x}/{y}.png" in tiles.asked


def shows(page, point, colour):
    """Until the map has about this colour at a point."""
    for _ in range(100):
        x, y = map(round, pixel(page, point))
        found = Image.open(io.BytesIO(page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1}))).getpixel((0, 0))
        if np.allclose(found[:3], colour, atol=12):
            return
    pytest.fail(f"The map shows {found} at {point}")


def test_a_file_that_cannot_be_read_says_why_and_takes_options(page):
    three_sensors(page)
    upload(page, "#open-layout", "bad.csv", "id,x,y\na,1,2\nb,3,4\nc,5,<b>north</b>\n")
    expect(page.locator("#reading-error")).to_contain_text("bad.csv, row 4: '<b>north</b>' in 'y' is not a number")
    assert serious_faults(page) == []
    page.click("#give-up")
    assert figures(page)["Sensors"] == "3"
    upload(page, "#open-layout", "odd.csv", "along,across,sees\n25,20,30\n75,20,30\n")
    page.fill("[name=column]", "x=along; y=across; range=sees")
    page.click("text=Try again")
    expect(page.locator("#figures dd").first).to_have_text("2")
    expect(page.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")


def test_a_site_is_drawn_by_keyboard_alone_and_then_designed(page, tmp_path):
    def keys(tool, *steps):
        page.press(f"[data-tool={tool}]", "Enter")
        for step in " ".join(steps).split():
            page.keyboard.press(step if len(step) < 2 or step == "Enter" else f"Shift+Arrow{step}")
        settled(page)

    keys("boundary", "Left Down Enter Right Right Enter Up Up Enter Left Left Enter f")
    expect(page.locator("#explanation")).to_contain_text("Now draw the asset")
    page.press("#field", "Escape")
    page.press("#field", "+")
    page.press("#field", "+")
    keys("asset", "Right Down Right Down Enter Right Enter Down Enter f")
    expect(page.locator("#verdict")).to_have_text("0 barriers, of 1 wanted")
    keys("sensor", "Left Left Enter")
    keys("select", "n ] ]")
    expect(page.locator("[name=heading]")).to_have_value("10")
    page.press("#field", "Control+z")
    settled(page)
    page.press("#field", "n")
    expect(page.locator("[name=heading]")).to_have_value("5")
    opened(page, "catalogue", "types.csv", "type,range,price\nradar,35,500\n", 1)
    page.press("#design", "Enter")
    expect(page.locator("#outcome")).to_contain_text(re.compile(r"1 barrier for [\d,]+\..*radar"))
    expect(page.locator("#verdict")).to_contain_text("1 barrier")
    report = download(page, "report.html", tmp_path).read_text()
    assert "Perimeter design: Untitled site" in report
    assert "site.geojson" not in report


def test_after_each_random_edit_the_screen_is_the_audit_of_the_download(page, tmp_path):
    chance = random.Random(1)
    enter(page, "#region", "200x60")
    rows = "".join(f"{x},{y},24,0.7\n" for x in range(15, 200, 34) for y in (15, 45))
    opened(page, "layout", "rows.csv", "x,y,range,detection\n" + rows, 12)
    enter(page, "#barriers", 2)

    def somewhere():
        return chance.uniform(5, 195), chance.uniform(5, 55)

    def pick():
        page.click("[data-tool=select]")
        sensor = chance.choice([each for each in sensors if each["geometry"]["type"] == "Point"])
        page.mouse.click(*(place := pixel(page, sensor["geometry"]["coordinates"])))
        return place

    def building():
        x, y = somewhere()
        draw(page, "building", (x, y), (x + 9, y), (x + 9, y + 7), (x, y))

    def camera():
        page.select_option("#type", "Camera")
        draw(page, "sensor", place := somewhere())
        x, y = pixel(page, place)
        drag(page, (x, y - 46), (x + chance.uniform(-60, 60), y + 30))

    edits = [
        building,
        camera,
        lambda: draw(page, "beam", somewhere(), somewhere()),
        lambda: drag(page, pick(), pixel(page, somewhere())),
        lambda: (pick(), page.press("#field", "Delete")),
        lambda: (pick(), page.click("[name=status]")),
        lambda: (pick(), enter(page, "#properties [name=range]", chance.randint(10, 45))),
        lambda: enter(page, "#radio_range", chance.choice(["", 40, 70])),
        lambda: enter(page, "#barriers", chance.randint(1, 3)),
        lambda: page.keyboard.press("Control+z"),
    ]
    seen = set()
    for edit in [lambda: None, *chance.sample(edits * 2, 20)]:
        edit()
        settled(page)
        site = download(page, "site.geojson", tmp_path)
        sensors = [each for each in json.loads(site.read_text())["features"] if each["properties"]["role"] == "sensor"]
        wanted = int(page.input_value("#barriers"))
        try:
            audit = motewatch.audit(site, site, barriers=wanted)
        except motewatch.MotewatchError:  # a building was drawn over a sensor
            expect(page.locator("#verdict")).to_have_text("Not counted yet")
            page.click("#undo")
            continue
        shown = figures(page)
        assert page.inner_text("#verdict").startswith(f"{audit.barriers} barrier")
        assert shown["Sensors"].split()[0] == str(audit.sensors)
        assert int(shown["Critical"]) == len(audit.critical)
        assert float(shown["Chance of detection"][:-1]) == pytest.approx(100 * audit.detection_probability, abs=0.11)
        widths = [float(text.split()[2]) for text in page.locator("#gaps li").all_text_contents()]
        assert widths == pytest.approx([gap.width for gap in audit.gaps], abs=0.051)
        seen.add((audit.barriers, len(audit.gaps)))
    assert len(seen) > 4


def test_two_tabs_never_overwrite_each_other_unasked(page, visit):
    other = visit(three_sensors(page).url)
    expect(other.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")
    enter(page, "#range", 10)
    other.fill("#barriers", "3")
    other.press("#barriers", "Enter")
    expect(other.locator("#conflict")).to_be_visible()
    page.reload()
    expect(page.locator("#verdict")).to_have_text("0 barriers, of 1 wanted")
    other.click("#insist")
    expect(other.locator("#verdict")).to_have_text("0 barriers, of 3 wanted")


def test_a_stored_site_outlives_the_server_and_a_token_of_any_letters_opens_it(visit, tmp_path):
    """This server has no tiles, so `visit` allows the page no other address."""
    (sites := tmp_path / "sites").mkdir()
    shutil.copy(Path(__file__).parents[1] / "stored" / "format-1-site.geojson", sites / "0123456789ab.geojson")
    token = "north\u2013fence\u2013secret"
    with serving("--sites", sites, MOTEWATCH_TOKEN=token) as url:
        page = visit(url)
        for typed in ("wrong\u2013token", token):
            page.fill("#token", typed)
            page.press("#token", "Enter")
            expect(page.locator("#wrong-token")).to_be_visible(visible=typed != token)
        page.click("#to-monitor")
        expect(page.locator("#idle")).to_be_visible()  # to look is not to start anything
        page.click("#to-sites")
        page.click("#saved a")
        expect(page.locator("#verdict")).to_have_text("1 barrier, of 2 wanted")
        enter(page, "#barriers", 1)
    expect(page.locator("#lost")).to_contain_text(re.compile(r"No answer from the server since \d+:\d\d"))
    with serving("--sites", sites, "--port", url.split(":")[2].strip("/"), MOTEWATCH_TOKEN=token):
        expect(page.locator("#lost")).to_be_hidden()
        page.reload()
        expect(page.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")
        saved = download(page, "site.geojson", tmp_path)
        page.click("#to-sites")
        page.click("#saved button")
        expect(page.locator("#saved")).to_contain_text("None yet")
        page.set_input_files("#new-from-site", saved)
        expect(page.locator("#verdict")).to_have_text("1 barrier, of 1 wanted")
        assert download(page, "site.geojson", tmp_path).read_bytes() == next(sites.iterdir()).read_bytes()


def test_a_background_lies_where_its_file_says(page, tmp_path):
    """Red in the west and blue in the east, in the Dutch grid."""
    pixels = np.zeros((3, 40, 80), np.uint8)
    pixels[0, :, :40] = pixels[2, :, 40:] = 250
    place = {"crs": "EPSG:28992", "transform": rasterio.Affine(5, 0, 155_000, 0, -5, 463_000)}
    with rasterio.open(path := tmp_path / "aerial.tif", "w", "GTiff", 80, 40, 3, dtype="uint8", **place) as raster:
        raster.write(pixels)
    opened(page, "background", path.name, path.read_bytes(), 0)
    page.reload()
    settled(page)
    on_map = Transformer.from_crs(28992, 3857, always_xy=True).transform
    shows(page, on_map(155_185, 462_900), (250, 0, 0))
    shows(page, on_map(155_215, 462_900), (0, 0, 250))
