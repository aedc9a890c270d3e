import base64
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from processes import serving

import motewatch
from motewatch.core.results import to_json
from motewatch.coverage.published import COLUMNS

LAYOUT = {"id": ["a", "b", "c"], "x": [20, 50, 80], "y": [10, 20, 10]}
FIELD = {"region": "100x50", "range": 21}
POINTS = {
    "type": "FeatureCollection",
    "units": "m",
    "features": [
        {"id": name, "geometry": {"type": "Point", "coordinates": [x, y]}}
        for name, x, y in zip(*LAYOUT.values(), strict=True)
    ],
}
CORRIDOR = {
    "geometry": {"type": "LineString", "coordinates": [[0, 15], [100, 15]]},
    "properties": {"width": 30, "units": "m"},
}


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        yield client


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("simulate", FIELD | {"sensors": 40, "trials": 50, "seed": 3}),
        ("plan", FIELD | {"barriers": 2, "confidence": 0.9}),
        ("audit", FIELD | {"layout": LAYOUT}),
        ("audit", {"layout": LAYOUT, "region": CORRIDOR, "range": 21}),
        ("audit", FIELD | {"layout": POINTS, "exclude": ["b"], "barriers": 2}),
        ("audit", {"layout": LAYOUT, "region": CORRIDOR, "range": 21, "width": 12, "column": ["id="]}),
        ("repair", FIELD | {"layout": LAYOUT, "barriers": 2}),
        ("design", {"region": "100x20", "catalogue": {"type": ["a", "b"], "range": [12, 30], "price": [100, 220]}}),
        ("schedule", FIELD | {"layout": LAYOUT, "barriers": 1}),
    ],
)
def test_routes_answer_as_the_library_does(client, route, body):
    expected = to_json(getattr(motewatch, route)(**body))
    assert client.post(f"api/{route}", json=body).json() | {"timed_out": None} == expected | {"timed_out": None}


def test_predict_and_detect(client, detector, telemetry):
    rows = [dict(zip(COLUMNS, row, strict=False)) for row in [(5000, 15, 30, 100), (5000, 15, 30, 400)]]
    first, second = client.post("api/predict", json={"rows": rows}).json()["predictions"]
    assert (round(first["prediction"]), second["prediction"]) in ((30, None), (29, None))
    answers = client.post("api/detect", json={"rows": telemetry[:300].to_dicts()}).json()["predictions"]
    assert answers == motewatch.predict(detector.model, telemetry[:300]).table[:, telemetry.width :].to_dicts()


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("simulate", FIELD | {"sensors": 10**7}, "sensors"),
        ("simulate", FIELD, "sensors"),
        ("simulate", FIELD | {"sensors": 5, "region": "0x5"}, "region"),
        ("simulate", FIELD | {"sensors": 5, "deployment": "heap"}, "deployment"),
        ("simulate", FIELD | {"sensors": 5, "cluster": "127.0.0.1:1"}, "cluster"),
        ("audit", FIELD | {"layout": LAYOUT | {"id": ["a", "a", "c"]}}, "layout"),
        ("audit", FIELD | {"layout": LAYOUT | {"x": [1]}}, "layout"),
        ("audit", FIELD | {"layout": "layout.csv"}, "layout"),
        ("audit", FIELD | {"layout": LAYOUT, "region": "fence.geojson"}, "region"),
        ("repair", FIELD | {"layout": LAYOUT, "barriers": 500, "range": 0.001}, "barriers"),
        ("design", {"region": "100x20", "catalogue": "types.csv"}, "catalogue"),
        ("predict", {"rows": [{"Area": 5000}]}, "rows"),
        ("replays", {"file": {"name": "a.gz", "content": ""}}, "name"),
        ("audit", FIELD | {"layout": LAYOUT, "terrain": "dem.tif"}, "terrain"),
    ],
)
def test_mistakes_name_the_field(client, route, body, field):
    response = client.post(f"api/{route}", json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", field])


@pytest.mark.needs("tshark")
def test_counters_of_an_uploaded_capture(client):
    header, frame = "d4c3b2a1 02000400 00000000 00000000 ffff0000 e6000000", "00" * 8 + "0a000000" * 2
    content = base64.b64encode(bytes.fromhex(header + 3 * f"{frame} 4188 07 cdab ffff 0200 00")).decode()
    answer = client.post("api/counters", json={"capture": {"name": "radio.pcap", "content": content}, "window": 5})
    (row,) = answer.json()["table"]
    assert (answer.json()["window"], row["node"], row["frames"], row["retries"]) == (5, "0x0002", 3, 2)


def test_an_upload_is_called_by_its_own_name(client):
    file = {"name": "../north.csv", "content": base64.b64encode(b"id,x,y\na,1,oops\nb,2,3\nc,3,3\n").decode()}
    answer = client.post("api/sites", json={"upload": {"holds": "layout", "files": [file]}})
    assert answer.json()["detail"][0]["msg"].startswith("../north.csv, row 2: 'oops'")


def test_host_origin_and_size_are_checked(client):
    assert client.get("health").json()["status"] == "ok"
    assert client.get("health", headers={"Host": "other.example"}).status_code == 403
    assert client.post("api/sites", json={}, headers={"Origin": "http://other.example"}).status_code == 403
    endless = (b" " * 2**20 for _ in range(33))
    assert client.post("api/audit", content=endless, headers={"Content-Type": "application/json"}).status_code == 413


def test_a_long_job_blocks_nothing_else(client):
    with ThreadPoolExecutor() as pool:
        long = pool.submit(
            client.post, "api/simulate", json={"region": "2000x100", "range": 20, "sensors": 4000, "trials": 12_000}
        )
        time.sleep(0.3)
        assert client.post("api/audit", json=FIELD | {"layout": LAYOUT}).json()["barriers"] == 1
        assert not long.done()
        assert long.result().status_code in (200, 422)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"host": "0.0.0.0"}, "MOTEWATCH_TOKEN"), ({"tiles": "https://tiles.example/{s}/{z}.png"}, "`tiles` must be")],
)
def test_unsafe_or_useless_options_are_refused(options, cause):
    with pytest.raises(motewatch.MotewatchError, match=cause):
        motewatch.serve(**options)


def test_schemathesis_finds_no_server_error(client, detector, predictor, tmp_path):
    """On a server of its own, since it starts as many replays as one may have."""
    assert {"/api/audit", "/api/detect", "/health"} <= set(json.loads(client.get("openapi.json").text)["paths"])
    options = "--max-examples 15 --seed 0 --phases examples,fuzzing --request-timeout 120"
    options += " --checks not_a_server_error,response_schema_conformance"
    with serving("--model", detector.output, "--model", predictor.output) as url:
        line = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}openapi.json", *options.split()]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
