"""Inputs for the general engine: the checker's sites and sensors, and real terrain."""

import subprocess
import time

import numpy as np
import shapely

from motewatch.coverage.footprints.inputs import Devices, Ground


def ground_of(site, terrain=None):
    ends = {"assets": tuple(site["assets"])} if "assets" in site else {"gates": (site["entry"], site["exit"])}
    obstacles = {role: tuple(site[role]) for role in ("buildings", "screens", "impassable")}
    return Ground(site["area"], sides=site.get("sides"), terrain=terrain, **ends, **obstacles)


def devices_of(sensors):
    columns = ("x", "y", "range", "heading", "fov", "min_range")
    beams = np.array([sensor.get("beam") for sensor in sensors], object)
    return Devices(*(np.array([sensor[name] for sensor in sensors], float) for name in columns), beam=beams)


def jacksboro(path):
    """Matplotlib's sample of the Tennessee hills, written as a GeoTIFF in UTM with cells of 30 m."""
    import rasterio
    from matplotlib.cbook import get_sample_data

    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype("float32") / 3  # its cells are of 90 m
    place = rasterio.Affine(30, 0, 730_000, 0, -30, 4_060_000)
    rows, columns = heights.shape
    with rasterio.open(path, "w", "GTiff", columns, rows, 1, "EPSG:32616", place, "float32") as raster:
        raster.write(heights, 1)
    return path, shapely.box(*raster.bounds)


def gdal_agreement(raster, views, points, reach, observer, target):
    """The share of cells in range on which viewsheds agree with GDAL's, the share visible, and GDAL's seconds."""
    import rasterio

    same, visible, seconds = [], [], 0.0
    for (ours, left, top), (x, y) in zip(views, points, strict=True):
        options = {"-ox": x, "-oy": y, "-oz": observer, "-tz": target, "-md": reach, "-vv": 1, "-iv": 0, "-ov": 2}
        words = [str(word) for option in options.items() for word in option]
        started = time.perf_counter()
        subprocess.run(["gdal_viewshed", "-q", *words, raster, raster.with_name("view.tif")], check=True)
        seconds += time.perf_counter() - started
        with rasterio.open(raster.with_name("view.tif")) as view, rasterio.open(raster) as whole:
            theirs, (row, column) = view.read(1), whole.index(*view.xy(0, 0))
        rows, columns = np.nonzero(theirs < 2)
        same.append(ours[rows + row - top, columns + column - left] == theirs[rows, columns])
        visible.append(theirs[rows, columns])
    return np.concatenate(same).mean(), np.concatenate(visible).mean(), seconds


def region_of(site):
    """A GeoJSON site in local metres."""
    if "assets" in site:
        shapes = [("boundary", shapely.Polygon(site["entry"]), {}), *(("asset", each, {}) for each in site["assets"])]
    else:
        corners = shapely.get_coordinates(site["area"].exterior)
        middles = shapely.points((corners[:-1] + corners[1:]) / 2)
        gates = {end: np.flatnonzero(shapely.dwithin(site[end], middles, 1e-6)).tolist() for end in ("entry", "exit")}
        shapes = [("boundary", site["area"], gates)]
    for role, key in (("building", "buildings"), ("screen", "screens"), ("impassable", "impassable"), ("gateway",) * 2):
        shapes += [(role, shape, {}) for shape in site.get(key, ())]
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"role": role, "units": "m", **more}}
        for role, shape, more in shapes
    ]
    return {"type": "FeatureCollection", "features": features}


def table_of(sensors):
    """A layout whose ids are the sensors' positions in the list."""
    shapes = [sensor.get("beam") or shapely.Point(sensor["x"], sensor["y"]) for sensor in sensors]
    names = dict.fromkeys(name for sensor in sensors for name in sensor if name not in ("x", "y", "beam"))
    columns = {name: [None if "beam" in sensor else sensor.get(name) for sensor in sensors] for name in names}
    return {"id": list(range(len(sensors))), "wkt": shapely.to_wkt(shapes, -1).tolist(), **columns}
