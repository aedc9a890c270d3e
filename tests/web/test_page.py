import re
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect
from processes import serving

import motewatch

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=120_000)

HOSTILE = "<img src=x onerror=alert(1)>"
LAYOUT = f"id,x,y\n=1+1,20,25\n{HOSTILE},50,25\nc,80,25\n"


@pytest.fixture(scope="module")
def url(detector):
    with serving("--model", detector.output) as address:
        yield address


@pytest.fixture
def page(browser, url):
    page, problems = browser.new_page(), []
    # The browser itself notes each 4xx answer, which is how a bad upload should be refused.
    page.on("console", lambda message: "status of 4" in message.text or problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("request", lambda request: request.url.startswith((url, "blob:", "data:")) or problems.append(request.url))
    page.goto(url)
    expect(page.locator("#verdict")).to_contain_text("among 110 sensors")
    yield page
    page.close()
    assert problems == []


def upload(page, field, name, text):
    page.set_input_files(field, {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def open_three_sensors(page):
    page.fill("#region", "100x50")
    page.fill("#range", "21")
    upload(page, "#layout-file", "three.csv", LAYOUT)
    expect(page.locator("#verdict")).to_contain_text("1 barrier exactly, among 3 sensors")


def test_the_first_field_shows_the_librarys_count(page):
    barriers = motewatch.audit(motewatch.scatter("400x80", sensors=110), "400x80", range=20).barriers
    expect(page.locator("#verdict")).to_have_text(
        re.compile(rf"^{barriers} barriers? exactly.*published estimate is 11\.")
    )


def test_drag_undo_repair_plan_and_download(page):
    open_three_sensors(page)
    box = page.locator("#field").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 0.12 * box["width"], y + 0.2 * box["height"], steps=5)
    page.mouse.up()
    expect(page.locator("#verdict")).to_contain_text("An intruder can cross unseen")
    expect(page.locator("#selected")).to_contain_text(f"Sensor {HOSTILE} at")
    page.click("#undo")
    expect(page.locator("#verdict")).to_contain_text("1 barrier exactly")

    page.fill("#barriers", "2")
    page.click("#repair")
    expect(page.locator("#verdict")).to_contain_text("2 barriers exactly, among 6 sensors")
    with page.expect_download() as saved:
        page.click("#save-layout")
    assert "'=1+1," in Path(saved.value.path()).read_text()
    assert motewatch.audit(saved.value.path(), "100x50").barriers == 2
    with page.expect_download() as saved:
        page.click("#save-picture")
    assert Path(saved.value.path()).read_bytes().startswith(b"\x89PNG")

    page.click("#plan")
    expect(page.locator("#outcome")).to_contain_text(
        f"Scatter {motewatch.plan('100x50', range=21, barriers=2).sensors} sensors"
    )
    expect(page.locator("#curve polyline")).to_be_visible()


def test_the_keyboard_alone_edits_a_field(page):
    open_three_sensors(page)
    page.focus("#field")
    for key in ("n", "n", "Delete"):
        page.keyboard.press(key)
    expect(page.locator("#verdict")).to_contain_text("0 barriers")
    for key in ("a", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#selected")).to_have_text(re.compile(r"Sensor 3 at \(50, 2[5-9]\.\d+\), in barrier 1"))
    for _ in range(2):
        page.keyboard.press("z")
    expect(page.locator("#verdict")).to_contain_text("0 barriers")


def test_a_bad_upload_names_its_row_and_keeps_the_field(page):
    upload(page, "#layout-file", "bad.csv", "id,x,y\na,1,2\nb,3,4\nc,5,<b>north</b>\n")
    expect(page.locator("#error")).to_contain_text("bad.csv, row 4: '<b>north</b>' in 'y' is not a number")
    expect(page.locator("#verdict")).to_contain_text("among 110 sensors")


def test_the_monitor_starts_with_an_example_and_replays_a_file(page, telemetry):
    page.click("nav >> text=Monitor")
    expect(page.locator("#nodes button")).to_have_count(100)
    expect(page.locator("#alerts li").first).to_contain_text("node")

    names = {
        name: pl.format(HOSTILE + "{}", pl.col(column) % 1000) for name, column in (("node", "id"), ("head", "who CH"))
    }
    table = telemetry[:300].with_columns(**names, round=pl.col("id") // 1000).drop("id", "who CH")
    upload(page, "#telemetry-file", "site.csv", table.write_csv())
    expect(page.locator("#watching")).to_contain_text("site.csv (finished): 300 reports")
    expect(page.locator("#alerts li").first).to_contain_text(f"Blackhole: node {HOSTILE}")
    page.locator("#nodes button").first.press("Enter")
    expect(page.locator("#history-title")).to_have_text(f"History of node {HOSTILE}0")
    expect(page.locator("#history tr")).to_have_count(4)

    upload(page, "#telemetry-file", "wrong.csv", LAYOUT)
    expect(page.locator("#error")).to_contain_text("wrong.csv has no column 'Is_CH'")


def test_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for view in ("Monitor", "Planner"):
        page.click(f"nav >> text={view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
