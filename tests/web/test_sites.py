"""Saved sites, through the HTTP API."""

import base64
import gzip
import io
import json
import random
from pathlib import Path

import geopandas
import httpx
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image

import motewatch
from motewatch.workspace.document import Document

STORED = Path(__file__).parents[1] / "stored" / "format-1-site.geojson"
X, Y = 155_000, 463_000


class Site:
    def __init__(self, client, **body):
        self.client, self.route = client, f"api/sites/{client.post('api/sites', json=body).json()['id']}"

    @property
    def view(self):
        return self.client.get(self.route).json()

    def post(self, part, status=200, **body):
        answer = self.client.post(f"{self.route}/{part}", json={"revision": self.view["revision"]} | body)
        assert answer.status_code == status, answer.text
        return answer

    def open(self, holds, files, status=200, **reading):
        return self.post("open", status, upload=upload(holds, files) | {"reading": reading}).json()

    def saved(self, folder):
        (path := folder / "site.geojson").write_bytes(self.post("files/site.geojson").content)
        return path


def upload(holds, files):
    files = files if isinstance(files, dict) else {path.name: path.read_bytes() for path in files}
    return {"holds": holds, "files": [{"name": k, "content": base64.b64encode(v).decode()} for k, v in files.items()]}


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        yield client


def test_a_site_of_format_1_opens_whole_on_the_page_and_the_command_line(client, tmp_path):
    site = Site(client, upload=upload("site", [STORED]))
    stored, now = (json.loads(path.read_text()) for path in (STORED, site.saved(tmp_path)))
    assert now["features"] == stored["features"]
    assert now["motewatch"].items() >= (stored["motewatch"] | {"format": now["motewatch"]["format"]}).items()
    assert site.view["count"]["barriers"] == motewatch.audit(STORED, STORED).barriers == 1
    assert motewatch.audit(STORED, STORED, radio_range=500).barriers == 2  # so the file's own was used


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "Upgrade Motewatch"), ({"barriers": -1}, "saved barriers"), ({"format": "1"}, "damaged")],
)
def test_a_newer_or_damaged_site_is_refused(client, change, cause):
    file = json.loads(STORED.read_text())
    file["motewatch"] |= change
    answer = client.post("api/sites", json={"upload": upload("site", {"a.geojson": json.dumps(file).encode()})})
    assert cause in answer.json()["detail"][0]["msg"]


@pytest.mark.parametrize("region", ["100x50", "disc:40", "ring:20,45"])
def test_a_typed_region_is_the_same_one_in_the_file(client, tmp_path, region):
    site = Site(client)
    site.post("edit", edit={"action": "region", "region": region})
    site.post("edit", edit={"action": "scatter", "sensors": 40})
    direct = motewatch.audit(motewatch.scatter(region, sensors=40), region, range=20)
    saved = motewatch.audit(path := site.saved(tmp_path), path)
    assert (saved.region, saved.paths) == (region, direct.paths)
    assert site.view["count"]["barriers"] == direct.barriers > 0


@pytest.mark.parametrize("ending", ["shp", "gpkg", "kml"])
def test_parts_of_a_site_join_in_any_order_and_system(client, tmp_path, ending):
    def written(name, shapes, system, /, **columns):
        layer = geopandas.GeoDataFrame(columns, geometry=shapes, crs=28992).to_crs(4326 if ending == "kml" else system)
        layer.to_file(tmp_path / f"{name}.{ending}", layer=name, driver="LIBKML" if ending == "kml" else None)
        return list(tmp_path.glob(f"{name}.*"))

    site, ring = Site(client), shapely.box(X - 30, Y - 30, X + 30, Y + 30).exterior
    points = shapely.line_interpolate_point(ring, np.arange(12) * 20)
    site.open("layout", written("survey", points, 32631, name=list("abcdefghijkl"), range=[11] * 12))
    site.open("site", written("buildings", [shapely.box(X + 5, Y + 5, X + 9, Y + 9)], 28992, name=["Hut"]))
    assert "no fence" in site.view["problem"]
    shapes = [shapely.box(X - 50, Y - 50, X + 50, Y + 50), shapely.box(X - 4, Y - 4, X + 4, Y + 4)]
    site.open("site", written("fence", shapes, 3857, role=["boundary", "asset"]))
    site.open("mounts", {"poles.csv.gz": gzip.compress(b"id,lon,lat,price\nP1,5.3872,52.1554,40\n")})
    view = site.view
    assert [each["properties"]["role"] for each in view["ground"]["features"]] == [
        "building",
        "boundary",
        "asset",
        "mount",
    ]
    assert view["count"]["barriers"] == motewatch.audit(path := site.saved(tmp_path), path).barriers == 1


def test_a_sensor_snaps_to_a_mount_and_stays_out_of_buildings(client):
    site = Site(client, example=True)

    def moved(*place):
        edit = {"action": "reshape", "layer": "sensors", "index": 0, "snap": 3}
        site.post("edit", edit=edit | {"geometry": {"type": "Point", "coordinates": place}})
        sensor = site.view["sensors"]["changed"][0][1]
        return sensor["shape"]["coordinates"], sensor["values"]["mount"]

    pole = site.view["ground"]["features"][-1]
    x, y = pole["shape"]["coordinates"]
    assert moved(x + 1, y - 1) == ([x, y], pole["properties"]["id"])
    assert moved(448, 170) == ([445, 170], None)


def test_terrain_travels_in_the_file(client, tmp_path):
    heights = np.zeros((1, 30, 60), np.float32)
    heights[:, :, 29:31] = 30  # a ridge, with a sensor's view stopping on either side
    with rasterio.open(
        dem := tmp_path / "dem.tif", "w", "GTiff", 60, 30, 1, None, rasterio.Affine(2, 0, -10, 0, -2, 55), "float32"
    ) as raster:
        raster.write(heights)
    site = Site(client)
    site.post("edit", edit={"action": "region", "region": "100x50"})
    assert site.open("layout", {"a.csv": b"x,y,range\n20,25,90\n"})["count"]["barriers"] == 1
    assert site.open("terrain", [dem])["count"]["barriers"] == 0
    path = site.saved(tmp_path)
    assert motewatch.audit(path, path).barriers == 0
    with pytest.raises(motewatch.MotewatchError, match="has terrain"):
        motewatch.plan(path, barriers=1, range=20)
    assert "GeoTIFF" in site.open("terrain", {"dem.tif": b"heights"}, 422)["detail"][0]["msg"]


def test_a_picture_needs_its_world_file(client):
    Image.new("P", (40, 20)).save(picture := io.BytesIO(), "PNG")
    site, files = Site(client), {"plan.png": picture.getvalue()}
    assert "world file" in site.open("background", files, 422)["detail"][0]["msg"]
    view = site.open("background", files | {"plan.pgw": b"2\n0\n0\n-2\n101\n59\n"})
    assert view["background"]["bounds"] == pytest.approx([100, 20, 180, 60])


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(client):
    packed = gzip.compress(bytes(2**20), 1) * 257
    assert "256 MiB" in Site(client).open("layout", {"a.csv.gz": packed}, 422)["detail"][0]["msg"]


def test_no_odd_edit_breaks_the_server_or_the_saved_file(client):
    """Schemathesis cannot know a site's id and revision, so it never comes this far."""
    chance, site = random.Random(0), Site(client, upload=upload("site", [STORED]))
    site.post("edit", edit={"action": "clear", "what": "terrain"})
    x, y = site.view["frame"]["bounds"][:2]
    cells = [None, "", "north", "dead", "boundary", "=1", -1, 0, 0.5, 40, 1e300]
    names = ["id", "range", "heading", "fov", "status", "type", "mount", "detection", "role", "width", "radius", "x"]

    def points(count):
        far = chance.choice([100, 100, 100, 0, 1e8])
        return [[x + chance.uniform(0, far), y + chance.uniform(0, far)] for _ in range(count)]

    def shape():
        ring = points(chance.randint(1, 5))
        forms = {"Point": ring[0], "LineString": ring, "MultiPoint": ring, "Polygon": [[*ring, ring[0]]], "Circle": 1}
        return dict(zip(("type", "coordinates"), chance.choice(list(forms.items())), strict=True))

    for _ in range(50):
        feature = {"layer": chance.choice(["ground", "sensors"]), "index": chance.randrange(4)}
        role = chance.choice(["sensor", "sensor", "boundary", "asset", "building", "mount", "gateway"])
        edit = chance.choice(
            [
                {"action": "add", "role": role, "type": "Camera", "geometry": shape()},
                {"action": "reshape", "geometry": shape(), "snap": 5} | feature,
                {"action": "describe", "properties": {chance.choice(names): chance.choice(cells)}} | feature,
            ]
        )
        answer = client.post(f"{site.route}/edit", json={"revision": site.view["revision"], "edit": edit})
        assert answer.status_code in (200, 422), edit
        if answer.is_success:
            reopened = Document.from_bytes(site.post("files/site.geojson").content, "site")
            assert len(reopened.sensors) == answer.json()["sensors"]["length"], edit
            if answer.json()["problem"] and answer.json()["can_undo"]:
                site.post("undo")
