"""Sites as a GIS exports them."""

import datetime
import json
import math
import zipfile

import geopandas
import numpy as np
import oracles
import polars as pl
import pytest
import shapely
from pyproj import Geod, Proj

import motewatch
from motewatch import MotewatchError
from motewatch.coverage.site.reading import read_site

FENCE = shapely.Polygon([(0, 0), (400, 0), (400, 300), (250, 300), (250, 120), (150, 120), (150, 300), (0, 300)])
FRAME = Proj(proj="aeqd", lon_0=-73.97, lat_0=40.78, datum="WGS84").crs
SYSTEMS = ["EPSG:4326", "EPSG:3857", "EPSG:32618", "EPSG:2263", "EPSG:4269"]  # the fourth is in feet


def along(line, step):
    count = math.ceil(line.length / step)
    return line.interpolate(np.linspace(0, 1, count + 1)[: count + (not line.is_closed)], normalized=True)


def xy(points):
    return {"x": shapely.get_x(points), "y": shapely.get_y(points)}


def collection(*features, **members):
    items = [
        {"type": "Feature", "geometry": shape and shape.__geo_interface__, "properties": rest}
        for shape, rest in features
    ]
    return {"type": "FeatureCollection", "features": items, "units": "m"} | members


def saved(frame, path):
    if path.suffix == ".zip":
        saved(frame, path.with_name(f"{path.stem}-inner.shp"))
        with zipfile.ZipFile(path, "w") as archive:
            for part in path.parent.glob(f"{path.stem}-inner.*"):
                archive.write(part, f"folder/{part.name}")
    elif path.suffix == ".gpx":
        lines = frame.geometry.exterior if frame.geom_type[0] == "Polygon" else None
        frame = (
            frame if lines is None else frame.set_geometry([shapely.LineString(ring) for ring in lines], crs=frame.crs)
        )
        frame.to_crs(4326).to_file(path, driver="GPX", GPX_USE_EXTENSIONS="YES")
    else:
        frame.to_file(path, driver="LIBKML" if path.suffix in (".kml", ".kmz") else None)
    return path


@pytest.fixture(scope="module")
def park():
    """A fence, with two rows of sensors whose 20.2 m of range only just span their 40 m steps."""
    points = [*along(FENCE.exterior, 40), *along(FENCE.exterior, 40)]
    names = [f"s{number}" for number in range(len(points))]
    sensors = geopandas.GeoDataFrame({"name": names, "range": 20.2, "status": "ok"}, geometry=points, crs=FRAME)
    sensors.loc[3, "status"] = "dead"
    return geopandas.GeoDataFrame({"name": ["Park"]}, geometry=[FENCE], crs=FRAME), sensors


@pytest.mark.parametrize("ending", [".geojson", ".kml", ".kmz", ".shp", ".zip", ".gpkg", ".gpx"])
def test_one_site_gives_one_answer_in_every_system_and_format(park, ending, tmp_path):
    for number, system in enumerate(SYSTEMS):
        region = saved(park[0].to_crs(system), tmp_path / f"site{number}{ending}")
        layout = saved(park[1].to_crs(SYSTEMS[number - 1]), tmp_path / f"layout{number}{ending}")
        result = motewatch.schedule(layout, region, width=30, barriers=1)
        assert (result.available, result.reading.left_out) == (1, {"out of service": ("s3",)})
        assert "from outside" in result.crossing
        assert read_site(region, {"width": 30}).region.outline()[0].area == pytest.approx(
            FENCE.exterior.buffer(15).area, rel=0.001
        )


def test_objects_and_tables_in_the_regions_system(park):
    region, sensors = (frame.to_crs("EPSG:2263") for frame in park)
    table = xy(sensors.geometry.values) | {"range": sensors["range"].to_list()}
    for layout, site, options in [
        (sensors[sensors.columns.drop("status")], region, {}),
        (table, region.geometry, {}),
        (table, park[0].to_crs(4326), {"crs": "EPSG:2263"}),
        (list(sensors.geometry), region.geometry[0], {"crs": "EPSG:2263", "range": 20.2}),
        ({"wkt": sensors.to_crs(4326).geometry.to_wkt(rounding_precision=9).to_list()}, region, {"range": 20.2}),
    ]:
        assert motewatch.schedule(layout, site, width=30, barriers=1, **options).available == 2


def test_one_file_may_hold_the_site_and_its_sensors(park, tmp_path):
    park[0].to_file(tmp_path / "all.gpkg", layer="boundary")
    park[1].to_crs(3857).to_file(tmp_path / "all.gpkg", layer="motes")
    result = motewatch.schedule(tmp_path / "all.gpkg", tmp_path / "all.gpkg", width=30, barriers=1)
    assert (result.available, result.reading.coordinates) == (1, "WGS 84 / Pseudo-Mercator")


def test_a_long_edge_follows_its_files_straight_line():
    longitudes = np.linspace(-110, -109.59, 700)
    layout = {"lon": longitudes, "lat": np.full(700, 49.0)}
    for count in (2, 200):
        line = shapely.LineString([(x, 49) for x in np.linspace(-110, -109.59, count)])
        assert motewatch.audit(layout, line, width=10, range=21.6).barriers == 1


@pytest.mark.parametrize("ending", [".geojson", ".gpkg", ".shp", ".zip", ".kml", ".kmz"])
def test_outputs_keep_everything(park, ending, tmp_path):
    region, sensors = (frame.to_crs("EPSG:2263") for frame in park)
    sensors = sensors.assign(Serial_No=range(len(sensors)), gain=np.nan, Fitted=datetime.datetime(2024, 5, 6), fid="é")
    sensors.loc[0, "gain"] = 1.5
    sensors = sensors.set_geometry(shapely.force_3d(sensors.geometry.values, 7.5), crs=sensors.crs)
    output = tmp_path / f"out{ending}"
    result = motewatch.repair(saved(sensors, tmp_path / "in.geojson"), region, width=30, barriers=2, output=output)
    written = geopandas.read_file(output)
    if ending in (".gpkg", ".kml", ".kmz"):  # the client's map, of which the layout is a part
        written = written[written["kind"] == "sensor"].reset_index(drop=True)
    assert (result.added, len(written)) == (1, len(sensors) + 1)
    assert written.crs.to_epsg() == (4326 if "km" in ending else 2263)
    assert (written.geometry.z[0], written["gain"][0], written["Serial_No"][5], written["fid"][0]) == (7.5, 1.5, 5, "é")
    assert str(written["Fitted"][0]).startswith("2024-05-06")
    assert written["gain"][1:].isna().all()
    assert motewatch.schedule(output, region, width=30, barriers=1).available == 2


def test_a_map_is_valid_json_and_is_cut_at_the_antimeridian(tmp_path):
    lon, lat, _ = Geod(ellps="WGS84").fwd([179.999] * 9, [-16.8] * 9, [90] * 9, np.arange(9) * 25)
    layout = pl.DataFrame(
        {"lon": lon, "lat": lat, "gain": math.nan, "fitted": datetime.date(2024, 5, 6), "kind": "pir"}
    )
    line = shapely.LineString([(lon[0], lat[0]), (lon[-1], lat[-1])])
    assert motewatch.audit(layout, line, width=30, range=15, output=tmp_path / "map.geojson").barriers == 1
    features = json.loads((tmp_path / "map.geojson").read_text(), parse_constant=pytest.fail)["features"]
    assert features[0]["properties"].items() >= {"gain": None, "fitted": "2024-05-06", "kind_1": "pir"}.items()
    for feature in features:
        parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
        assert shapely.is_valid(parts).all()
        assert all(abs(west) <= 180 >= abs(east) and east - west < 1 for west, _, east, _ in shapely.bounds(parts))
    assert motewatch.audit(tmp_path / "map.geojson", line, width=30).barriers == 1


def wandering_line(rng):
    turns = np.cumsum(rng.normal(0, rng.choice([0.3, 1.2]), rng.integers(2, 25)))
    steps = rng.lognormal(2.5, 1.2, len(turns))[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    return shapely.LineString(np.cumsum(steps, axis=0))


def test_a_line_of_any_shape_has_a_belt_that_the_line_itself_bars():
    for seed in range(150):
        line = wandering_line(np.random.default_rng(seed))
        for width in (20, 100):
            region = read_site(line, {"crs": "local", "width": width}).region
            polygon, entry, exit = region.outline()
            for part in shapely.get_parts(polygon.difference(line.buffer(0.06 * width))):
                assert max(part.distance(entry), part.distance(exit)) > 1e-6, seed
            assert line.is_simple <= line.buffer(0.51 * width).covers(polygon), seed


def closed_sites():
    dumbbell = shapely.union_all(
        [shapely.box(0, 0, 80, 80), shapely.box(80, 35, 140, 45), shapely.box(140, 0, 220, 80)]
    )
    small = shapely.affinity.scale(FENCE, 0.4, 0.4, origin=(0, 0))
    assets = [(shapely.box(15, 20, 30, 90), {"role": "asset"}), (shapely.Point(130, 90), {"role": "asset"})]
    return {
        "belt": (collection((small, {"width": 24})), small.buffer(12), small.buffer(-12)),
        "two rooms": (collection((dumbbell.exterior, {"width": 30})), dumbbell.buffer(15), dumbbell.buffer(-15)),
        "assets": (
            collection((small, {}), *assets),
            small,
            shapely.union_all([shape.buffer(0.01) for shape, _ in assets]),
        ),
    }


@pytest.mark.parametrize("name", ["belt", "two rooms", "assets"])
def test_random_fields_and_repairs_on_closed_ground(name):
    site, outside, inside = closed_sites()[name]
    ground, counts = outside.difference(inside), []
    for seed in range(8):
        layout = motewatch.scatter(site, sensors=20 + 25 * seed, seed=seed)
        assert shapely.dwithin(ground, shapely.points(layout["x", "y"].to_numpy()), 0.2).all()
        counts.append(motewatch.simulate(site, sensors=len(layout), range=14, seed=seed, trials=1).mean)
        assert counts[-1] <= motewatch.audit(layout, site, range=14.02).upper_bound
        if seed % 2:
            continue
        table = motewatch.repair(layout, site, range=14, barriers=2).table.cast({"id": str, "x": float, "y": float})
        paths = motewatch.schedule(table, site, range=14, barriers=2).paths
        for chain in paths:
            seen = shapely.buffer(shapely.points(table.filter(pl.col("id").is_in(chain))["x", "y"].to_numpy()), 14.2)
            for part in shapely.get_parts(ground.difference(shapely.union_all(seen))):
                assert max(part.distance(outside.exterior), part.distance(inside)) > 1e-6, "a chain leaks"
    assert max(counts) >= 1


def test_a_plan_for_a_polygon_ring_is_that_of_the_circles():
    circle = shapely.Point(0, 0).buffer(50, quad_segs=16)
    polygon, ring = (
        motewatch.plan(site, range=15, barriers=2, confidence=0.5, trials=400, jobs=1).sensors
        for site in (collection((circle, {"width": 20})), "ring:40,60")
    )
    assert polygon == pytest.approx(ring, rel=0.05)


def test_features_are_picked_and_given_roles_without_editing_the_file():
    edges = [shapely.LineString(FENCE.exterior.coords[first : first + 3]) for first in (4, 0, 6, 2)]
    site = collection(
        *((edge, {"barrier": "fence"}) for edge in edges), (shapely.box(50, 50, 80, 80), {"name": "Depot"}), (None, {})
    )
    with pytest.raises(MotewatchError, match=r"feature 1: it has no role.*`where`.*`role`"):
        motewatch.scatter(site, sensors=1, width=20)
    for options, crossing in [
        ({"where": ["barrier=FENCE"], "width": 20}, "from outside the fence to inside it, across a belt 20 m wide"),
        ({"role": ["asset:name=Dep*"]}, "from outside the boundary to the asset, feature 5 ('Depot')"),
        ({"where": ["feature=5"], "width": 4}, "from outside the fence to inside it, across a belt 4 m wide"),
    ]:
        assert motewatch.simulate(site, sensors=1, range=5, trials=1, **options).crossing == crossing
    straight = collection((shapely.LineString([(0, 0), (100, 0)]), {"width": 20}))
    assert "right (south) to its left (north)" in motewatch.simulate(straight, sensors=1, range=5, trials=1).crossing


HOUSE = shapely.box(50, 50, 80, 80)


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        (
            collection((shapely.Polygon([(0, 0), (90, 90), (90, 0), (0, 90)]), {"name": "Yard"})),
            r"feature 1 \('Yard'\): its outline is broken: it crosses itself at \(45, 45\)",
        ),
        (
            collection((shapely.LineString(FENCE.exterior.coords[:-1]), {}), (HOUSE, {"role": "asset"})),
            "feature 1: the ring is broken: its ends are 300.0 m apart",
        ),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}, "feature 1: a ring is broken"),
        (
            collection((HOUSE, {}), (shapely.Point(9, 9), {"role": "asset", "name": "Safe"})),
            r"feature 2 \('Safe'\): this asset lies outside",
        ),
        (
            collection((FENCE, {"width": 9}), (HOUSE, {"role": "Building", "name": "Hall"})),
            r"row 1: sensor '1' is inside the building that is feature 2 \('Hall'\)",
        ),
        (collection((FENCE, {"width": 9}), (HOUSE, {"role": "shed"})), "feature 2: its role 'shed' is not one of"),
        (collection((FENCE, {})), "feature 1: give the `width`"),
        (collection((FENCE, {"width": 9}), units=None), "not longitude, then latitude.*`crs`"),
        (
            collection((FENCE, {"width": 9}), crs={"type": "link", "properties": {"href": "a.prj"}}),
            "must name a system",
        ),
        (collection((FENCE, {"width": 9}), crs={"properties": {"name": "+init=a:b"}}), "may not refer to a file"),
    ],
)
def test_a_bad_site_is_refused_with_its_feature_and_cause(site, cause):
    with pytest.raises(MotewatchError, match=cause):
        motewatch.audit({"x": [60], "y": [60]}, site, range=70)


def test_a_missing_system_is_asked_for_and_a_needless_one_refused(park, tmp_path):
    path = saved(park[0].to_crs(2263), tmp_path / "site.shp")
    with pytest.raises(MotewatchError, match="`crs` is for inputs that state no coordinate system"):
        motewatch.scatter(path, sensors=5, width=30, crs="EPSG:3857")
    expected = motewatch.scatter(path, sensors=5, width=30)
    path.with_suffix(".prj").unlink()
    with pytest.raises(MotewatchError, match=r"site\.shp states no system.*`crs`"):
        motewatch.scatter(path, sensors=5, width=30)
    assert motewatch.scatter(path, sensors=5, width=30, crs="EPSG:2263").equals(expected)


@pytest.mark.parametrize("role", ["building", "screen", "impassable", "keep-out", "mount"])
def test_work_that_cannot_heed_a_feature_refuses_it(role):
    site = collection((FENCE, {"width": 30}), (HOUSE, {"role": role}))
    with pytest.raises(MotewatchError, match=f"feature 2 has the role {role}"):
        motewatch.simulate(site, sensors=5, range=20)


@pytest.mark.parametrize("ending", [".kml", ".gpx", ".gpkg", ".shp"])
def test_a_file_of_another_format_is_not_opened_whatever_its_name(ending, tmp_path):
    other = oracles.write_geojson(tmp_path / "other.geojson", "LineString", [[5, 52], [5.01, 52]], width=20)
    (tmp_path / f"site{ending}").write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="other">'
        f"<SrcDataSource>{other}</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
    )
    with pytest.raises(MotewatchError, match=f"is not the {ending} file that its name says"):
        motewatch.scatter(tmp_path / f"site{ending}", sensors=1)


def test_a_straight_crossing_stays_inside_a_notched_polygon(tmp_path):
    corners = [(0, 0), (100, 0), (100, 60), (0, 60), (0, 40), (60, 30), (0, 20)]
    ground = oracles.polygon(tmp_path / "notched.geojson", corners, [0], [2])
    result = motewatch.audit({"x": [80], "y": [30]}, ground.spec, range=21)
    assert result.weak_barriers == result.barriers == 1
    assert ground.polygon.buffer(1e-6).covers(shapely.LineString(result.weak_path))


def test_the_upper_bound_is_what_the_breach_proves_with_a_radio_range():
    result = motewatch.audit({"x": [25, 75], "y": [20, 20]}, "100x50", range=30, radio_range=40)
    assert (result.barriers, result.upper_bound, len(result.breach.sensors)) == (0, 1, 1)


def test_the_public_sites(public_data):
    border = geopandas.read_file(public_data / "sites/border-fence.zip")
    for line in border.geometry[::5]:
        for width in (20, 100):
            assert len(motewatch.scatter(line, width=width, sensors=1)) == 1
    airport = public_data / "sites/airport.geojson"
    fence = geopandas.read_file(airport).to_crs(25833).geometry[0].exterior
    points = along(fence, 50)
    whole, holed = (
        motewatch.audit(xy(kept), airport, width=40, range=30, crs="EPSG:25833")
        for kept in (points, np.delete(points, [*range(30, 33), *range(150, 170), *range(250, 256)]))
    )
    assert (whole.barriers, whole.exact, holed.upper_bound, len(holed.gaps)) == (1, True, 0, 3)
