"""An independent judge of proofs on real sites, and seeded sites to judge. It uses Shapely, and nothing of Motewatch.

A site is a dict: `area`, `entry` and `exit`, `sides` or `assets`, and lists of `buildings`, `screens` and `impassable`.
A sensor is a dict of x, y, range, heading, fov and min_range, or has a `beam`.
"""

import itertools
import math

import numpy as np
import shapely
from shapely.ops import substring

SLACK = 1e-5  # metres


def shadows(site, eye, reach):
    """What lies behind each edge that blocks sight."""
    for shape in site["buildings"] + site["screens"]:
        if shape.distance(shapely.Point(eye)) <= reach:
            for a, b in itertools.pairwise(shapely.get_coordinates(shape)):
                to_a, to_b = ((point - eye) / math.dist(point, eye) for point in (a, b))
                between = (to_a + to_b) / np.linalg.norm(to_a + to_b)
                far = 3 * max(reach, math.dist(a, eye), math.dist(b, eye))
                yield shapely.MultiPoint([a, b, *(eye + far * ray for ray in (to_a, between, to_b))]).convex_hull


def fan(sensor, radius, sides):
    turned = np.radians(sensor["heading"] + sensor["fov"] * np.linspace(-0.5, 0.5, sides + 1))
    eye = np.array([sensor["x"], sensor["y"]])
    arc = eye + radius * np.column_stack([np.sin(turned), np.cos(turned)])
    return shapely.Polygon(arc[:-1] if sensor["fov"] == 360 else [eye, *arc])


def view(site, sensor):
    """All that is in a sensor's field of view and in no shadow, to well beyond its range; or the lit part of a beam."""
    eye = np.array([sensor["x"], sensor["y"]])
    if beam := sensor.get("beam"):
        hits = [beam.intersection(shape) for shape in site["buildings"] + site["screens"]]
        return substring(beam, 0, min([beam.length, *(math.dist(eye, hit) for hit in shapely.get_coordinates(hits))]))
    dark = shapely.union_all([shadow.buffer(1e-9) for shadow in shadows(site, eye, sensor["range"])])
    return fan(sensor, 1.5 * sensor["range"], 12).difference(dark)


def footprint(site, sensor, sides=512):
    """Drawn from inside."""
    if sensor.get("beam"):
        return view(site, sensor)
    eye = shapely.Point(sensor["x"], sensor["y"])
    dead = eye.buffer(sensor["min_range"] / math.cos(math.pi / sides), quad_segs=sides // 4)
    return view(site, sensor).intersection(eye.buffer(sensor["range"], quad_segs=sides // 4)).difference(dead)


def nearest_seen(site, sensor, path):
    """How near to a sensor it sees the path, or None. This is exact: no arc is drawn."""
    lit = view(site, sensor).intersection(path)
    if sensor.get("beam"):
        return None if lit.is_empty else 0.0
    eye = np.array([sensor["x"], sensor["y"]])
    spans = [
        (part.distance(shapely.Point(eye)), np.linalg.norm(shapely.get_coordinates(part) - eye, axis=1).max())
        for part in shapely.get_parts(lit)
        if not part.is_empty
    ]
    seen = [max(near, sensor["min_range"]) for near, far in spans if far >= sensor["min_range"]]
    return min(seen) if seen and min(seen) <= sensor["range"] else None


def walkable(site):
    ground = site["area"].difference(shapely.union_all(site.get("assets", [])))
    return ground.difference(shapely.union_all([s.buffer(SLACK) for s in site["buildings"] + site["impassable"]]))


def has_way(site, closed):
    """Whether an intruder can get from entry to exit without entering any of the shapes."""
    free = walkable(site).difference(shapely.union_all([shape.buffer(SLACK, quad_segs=1) for shape in closed]))
    pieces = shapely.get_parts(free)
    return bool((shapely.dwithin(pieces, site["entry"], 1e-8) & shapely.dwithin(pieces, site["exit"], 1e-8)).any())


def check_chains(site, sensors, chains):
    members = [sensor for chain in chains for sensor in chain]
    assert len(members) == len(set(members)), "two barriers share a sensor"
    for chain in chains:
        leaks = (has_way(site, [footprint(site, sensors[s], sides) for s in chain]) for sides in (128, 16384))
        assert not all(leaks), f"the chain {chain} leaves a way open"


def check_crossing(site, sensors, path, seen_by):
    line = shapely.LineString(path)
    assert site["entry"].distance(shapely.Point(path[0])) < SLACK, "the crossing does not start at the entry"
    assert site["exit"].distance(shapely.Point(path[-1])) < SLACK, "the crossing does not end at the exit"
    assert site["area"].buffer(SLACK).covers(line), "the crossing leaves the ground"
    assert not shapely.intersects(line, site["buildings"] + site["impassable"]).any(), "the crossing meets an obstacle"
    seen = {number for number, sensor in enumerate(sensors) if nearest_seen(site, sensor, line) is not None}
    assert seen == set(seen_by), f"the crossing is seen by {seen}, not {seen_by}"


def seeded_site(seed, density=1.0):
    """By turns: a rectangle, a bent corridor with a hole, a concave closed belt, and a concave fence with assets."""
    random = np.random.default_rng(seed)
    site = [_rectangle, _corridor, _belt, _fenced][seed % 4](random)
    ground = site["area"].difference(shapely.union_all(site.get("assets", [])).buffer(3))

    def somewhere(within):
        while not within.contains(point := shapely.Point(random.uniform(*np.reshape(within.bounds, (2, 2))))):
            pass
        return np.array(point.coords[0])

    def block(largest):
        box = shapely.box(*(corner := somewhere(ground)), *corner + random.uniform(3, largest, 2))
        return shapely.affinity.rotate(box, random.uniform(0, 90))

    def line(start, longest):
        angle = random.uniform(0, math.tau)
        return shapely.LineString(
            [start, start + random.uniform(10, longest) * np.array([np.cos(angle), np.sin(angle)])]
        )

    site["screens"] = [line(somewhere(ground), 30) for _ in range(random.integers(3))]
    while True:
        site["buildings"] = [block(18) for _ in range(random.integers(1, 7))]
        site["impassable"] = [block(22) for _ in range(random.integers(2))] + [line(somewhere(ground), 25)]
        if has_way(site, []) and not shapely.intersects(site["exit"], site["buildings"] * ("assets" in site)).any():
            break
    standing = ground.buffer(5).difference(shapely.union_all(site["buildings"]).buffer(0.1))
    sensors = []
    for _ in range(int(density * random.uniform(0.6, 2) * ground.area / 260)):
        x, y = start = somewhere(standing)
        sensor = {"x": x, "y": y, "range": random.uniform(12, 32), "heading": random.uniform(0, 360)}
        sensor |= {"fov": random.choice([60, 90, 120, 200, 360]), "min_range": random.choice([0, 0, 2, 5])}
        sensors.append(sensor | ({"beam": line(start, 70), "min_range": 0} if random.random() < 0.15 else {}))
    return site, sensors


def open_site(corners, entry, exit, holes=()):
    """`entry` and `exit` are ranges of corners."""
    ring = [*corners, corners[0]]
    return {
        "area": shapely.Polygon(corners, holes),
        "entry": shapely.LineString(ring[entry[0] : entry[1] + 1]),
        "exit": shapely.LineString(ring[exit[0] : exit[1] + 1]),
        "sides": (shapely.LineString(ring[exit[1] :]), shapely.LineString(ring[entry[1] : exit[0] + 1])),
        "buildings": [],
        "screens": [],
        "impassable": [],
    }


def rectangle(length, width):
    return open_site([(0, 0), (length, 0), (length, width), (0, width)], (0, 1), (2, 3))


def closed_site(boundary, assets):
    walls = shapely.MultiLineString([asset.exterior for asset in assets])
    plain = {"buildings": [], "screens": [], "impassable": []}
    return {"area": boundary, "entry": boundary.exterior, "exit": walls, "assets": assets, **plain}


def _rectangle(random):
    return rectangle(random.uniform(100, 250), random.uniform(50, 100))


def _corridor(random):
    low = np.column_stack([np.arange(5) * 50.0, random.uniform(-25, 25, 5)])
    high = low + np.column_stack([np.zeros(5), random.uniform(50, 90, 5)])
    hole = shapely.Point((low[2] + high[2]) / 2).buffer(8, quad_segs=2).exterior
    return open_site([*low, *high[::-1]], (0, 4), (5, 9), [hole])


def _star(random, smallest, largest):
    angles = (np.arange(9) + random.uniform(-0.3, 0.3, 9)) * math.tau / 9
    return shapely.Polygon(
        random.uniform(smallest, largest, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    )


def _belt(random):
    belt = _star(random, 45, 100).exterior.buffer(random.uniform(15, 25), quad_segs=3)
    return closed_site(belt, [shapely.Polygon(hole) for hole in belt.interiors])


def _fenced(random):
    assets = [shapely.box(-25, -8, -12, 8), shapely.box(10, -6, 26, 9)]
    return closed_site(_star(random, 55, 105), assets[: random.integers(1, 3)])


def check_audit(site, sensors, audit):
    """Both proofs of an audit whose ids are positions in `sensors`."""
    assert (audit.barriers, audit.upper_bound) == (len(audit.paths), len(audit.breach.sensors))
    assert audit.barriers <= audit.upper_bound
    check_chains(site, sensors, [list(map(int, chain)) for chain in audit.paths])
    check_crossing(site, sensors, audit.breach.path, list(map(int, audit.breach.sensors)))


def sensor(x, y, range, **more):
    return {"x": x, "y": y, "range": range, "heading": 0, "fov": 360, "min_range": 0} | more


def lattice_site(seed):
    """All on whole numbers and at right angles, so that edges, arcs and corners meet exactly."""
    random = np.random.default_rng(seed)
    site = (
        closed_site(shapely.box(-40, -40, 40, 40), [shapely.box(-10, -10, 10, 10)]) if seed % 2 else rectangle(80, 40)
    )
    ground = site["area"].difference(shapely.union_all(site.get("assets", [])))
    grid = [np.array(point) for point in itertools.product(range(-40, 81, 10), range(-40, 41, 10))]
    grid = random.permutation([point for point in grid if ground.intersects(shapely.Point(point))])
    site["buildings"] = [shapely.box(*corner + 2, *corner + 8) for corner in grid[:3]]
    sensors = []
    for x, y in grid[: random.integers(10, 32)].tolist():
        shape = {"heading": 45 * int(random.integers(8)), "fov": int(random.choice([90, 180, 360]))}
        sensors.append(sensor(x, y, int(random.choice([10, 15, 20])), min_range=int(random.choice([0, 0, 3])), **shape))
        if random.random() < 0.3:
            step = random.permutation([0, random.choice([-25, 20, 30])])
            sensors[-1] |= {"beam": shapely.LineString([(x, y), np.add(step, (x, y))]), "min_range": 0}
    return site, sensors
