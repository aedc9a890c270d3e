"""What a user does on the page, for tests and benchmarks."""

import json
import shutil
from pathlib import Path

from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)>"


def upload(page, field, name, content):
    content = json.dumps(content) if isinstance(content, dict) else content
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files(field, {"name": name, "mimeType": "application/octet-stream", "buffer": buffer})


def settled(page):
    """Until every change is saved and counted."""
    page.wait_for_function("() => document.getElementById('saving').textContent === 'Saved'")
    page.wait_for_function("() => !document.getElementById('figures').textContent.includes('\u2026')")


def new_site(page, button="#new-site"):
    page.click(button)
    expect(page.locator("#verdict")).not_to_be_empty()
    return page


def enter(page, field, text):
    page.fill(field, str(text))
    page.press(field, "Enter")
    settled(page)


def download(page, button, folder):
    with page.expect_download() as started:
        page.click(f"[data-file='{button}']" if "." in button else button)
    return Path(shutil.copy(started.value.path(), folder / started.value.suggested_filename))


def pixel(page, point, canvas="#field"):
    """Where a point of the map is on the screen."""
    where = """(canvas, point) => {
        const [[x, y], box] = [canvas.map.toScreen(point), canvas.getBoundingClientRect()];
        return [box.x + x, box.y + y];
    }"""
    return page.locator(canvas).evaluate(where, list(point))


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()
    settled(page)


def draw(page, tool, *points):
    page.click(f"[data-tool={tool}]")
    for point in points:
        page.mouse.click(*pixel(page, point))
    settled(page)


def serious_faults(page):
    """Those that axe finds, at desktop and at phone width; where the page must also need no sideways scrolling."""
    from axe_playwright_python.sync_playwright import Axe

    faults, size = [], page.viewport_size
    for width in (360, size["width"]):
        page.set_viewport_size(size | {"width": width})
        faults += ["too wide"] * (page.evaluate("document.documentElement.scrollWidth") > width)
        found = Axe().run(page).response["violations"]
        faults += [
            (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ]
    return faults
