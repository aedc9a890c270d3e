"""The web page and the HTTP API."""

import http.client
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import motewatch
from benchmarks.measure import COMMAND, Figure
from motewatch.coverage.published import COLUMNS, formula_grid

# From the pointer's move to the frame after the one that shows the new barriers.
_TIME_A_DRAG = """() => {
  const canvas = document.getElementById("field");
  window.waits = [];
  canvas.addEventListener("pointermove", (event) => (window.moved = event.timeStamp), true);
  canvas.addEventListener("audited", () => requestAnimationFrame(() => waits.push(performance.now() - moved)));
}"""


@contextmanager
def server(*options):
    with subprocess.Popen([*COMMAND, "serve", "--port", "0", *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


def drag(folder):
    """In Chromium: from a drag to the new barriers on the screen."""
    with server() as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for region, sensors, limit in (("2000x100", 1000, 50), ("20000x100", 20_000, 500)):
            page = browser.new_page()
            page.goto(url)
            page.wait_for_selector("#verdict b")
            page.fill("#region", region)
            page.fill("#count", str(sensors))
            page.click("text=Scatter >> nth=0")
            page.wait_for_selector(f"#verdict:has-text('{sensors:,} sensors')")
            box = page.locator("#field").bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            page.mouse.move(x, y)
            page.mouse.down()
            page.evaluate(_TIME_A_DRAG)
            for step in range(1, 41):
                page.mouse.move(x + 4 * step, y)
                page.wait_for_timeout(limit * 2)
            yield Figure(
                f"{sensors:,} sensors on {region}, median", median(page.evaluate("waits")), "ms", at_most=limit
            )


def poster(url):
    connection = http.client.HTTPConnection(url.split("/")[2])

    def post(route, body):
        started = time.perf_counter()
        connection.request("POST", f"/api/{route}", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
        return response.status, 1000 * (time.perf_counter() - started)

    return post


def api(folder):
    """One client, then sixteen at once for a minute."""
    reports = motewatch.traffic(rounds=8, runs=18).table
    motewatch.train(formula_grid(), folder / "predictor.mw")
    motewatch.train(reports, folder / "detector.mw", budget=2)
    field = {"region": "2000x100", "range": 20}
    layout = motewatch.scatter("2000x100", sensors=1000).to_dict(as_series=False)
    bodies = {
        "predict": {"rows": [dict(zip(COLUMNS, (5000, 20, 40, 160), strict=False))]},
        "detect": {"rows": reports[:100].to_dicts()},
        "audit": field | {"layout": layout},
        "repair": field | {"layout": layout, "barriers": 8},
        "simulate": {"region": "100x50", "range": 15, "sensors": 100},
        "plan": {"region": "100x50", "range": 15, "barriers": 3, "confidence": 0.9},
    }
    bodies = {route: json.dumps(body).encode() for route, body in bodies.items()}
    with server("--model", folder / "predictor.mw", "--model", folder / "detector.mw") as (url, process):
        post = poster(url)
        for route, body in bodies.items():
            waits = [post(route, body)[1] for _ in range(300 if route == "predict" else 20)]
            yield Figure(f"{route}, median", median(waits), "ms", at_most=3 if route == "predict" else np.inf)

        def client(_):
            post, ends, statuses = poster(url), time.monotonic() + 60, []
            while time.monotonic() < ends:
                statuses += [post(route, body)[0] for route, body in bodies.items()]
            return statuses

        with ThreadPoolExecutor(16) as pool:
            answers = pool.map(client, range(16))
            memory = [time.sleep(20) or process.memory_info().rss / 1e6 for _ in range(3)]
            statuses = [status for each in answers for status in each]
        yield Figure(
            "errors under sixteen clients",
            sum(status != 200 for status in statuses),
            at_most=0,
            note=f"of {len(statuses):,}",
        )
        yield Figure(
            "memory at 60 s, against 20 s", memory[2] / memory[0], "x", at_most=1.05, note=f"{memory[2]:.0f} MB"
        )
