"""Generated sites and catalogues for the benchmarks of `design`."""

import numpy as np
import shapely
import shapely.affinity

CATALOGUE = {
    "type": ["motion", "wide camera", "long camera"],
    "range": [15, 40, 90],
    "fov": [360, 90, 30],
    "min_range": [0, 2, 6],
    "price": [180, 420, 950],
}


def feature(shape, **properties):
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


def fence(seed, priced=True):
    """A closed fence of 1 km with a belt 30 m deep and 14 buildings in or near it, and 150 mounts along the belt."""
    random = np.random.default_rng(seed)
    angles = (np.arange(8) + random.uniform(-0.3, 0.3, 8)) * np.pi / 4
    boundary = shapely.Polygon(random.uniform(0.7, 1.2, (8, 1)) * np.column_stack([np.cos(angles), np.sin(angles)]))
    boundary = shapely.affinity.scale(boundary, *[1000 / boundary.length] * 2, origin=(0, 0))
    buildings = []
    for share in random.uniform(0, 1, 14):
        corner = boundary.buffer(-random.uniform(10, 34)).exterior.interpolate(share, normalized=True)
        box = shapely.box(*corner.coords[0], *corner.coords[0] + random.uniform(6, 14, 2))
        buildings.append(shapely.affinity.rotate(box, random.uniform(0, 90)))
    points = []
    while len(points) < 150:
        line = boundary.buffer(-random.uniform(1, 29)).exterior
        point = line.interpolate((len(points) + random.uniform(-2, 2)) / 150 % 1, normalized=True)
        points += [] if shapely.dwithin(point, buildings, 0.5).any() else [point]
    features = [feature(boundary, role="boundary"), feature(boundary.buffer(-30, join_style="mitre"), role="asset")]
    features += [feature(building, role="building") for building in buildings]
    x, y = shapely.get_coordinates(points).round(2).T
    mounts = {
        "id": [f"P{n}" for n in range(150)],
        "x": x,
        "y": y,
        "price": priced * random.choice([100, 250, 400], 150),
    }
    return {"type": "FeatureCollection", "units": "m", "features": features}, mounts
