"""Small seeded design problems, and their least cost by a program that shares nothing with Motewatch's.

It asks that each barrier's sensors see every crossing, and adds crossings until none is left. Shapely draws the
footprints and finds the crossings, and OR-Tools chooses.
"""

import itertools
import math

import numpy as np
import shapely
from ortools.sat.python import cp_model

from tests import site_checker as checker


def seeded_case(seed):
    """By turns open ground, a belt, and a fence round one asset or two; with buildings, cameras and mount prices."""
    random = np.random.default_rng(seed)
    if seed % 4 == 0:
        site = checker.rectangle(random.uniform(50, 90), 30)
    else:
        boundary = shapely.Point(0, 0).buffer(random.uniform(30, 38), quad_segs=2)
        two = [shapely.box(-14, -3, -8, 3), shapely.box(8, -3, 14, 3)]
        assets = {1: [boundary.buffer(-16, join_style="mitre")], 2: [shapely.box(-8, -6, 8, 6)], 3: two}[seed % 4]
        site = checker.closed_site(boundary, assets)
    ground = site["area"].difference(shapely.union_all(site.get("assets", [])).buffer(1))

    def somewhere(within):
        while not within.contains(point := shapely.Point(random.uniform(*np.reshape(within.bounds, (2, 2))).round(2))):
            pass
        return point

    site["buildings"] = [somewhere(ground.buffer(-5)).buffer(2.5, quad_segs=1) for _ in range(random.integers(3))]
    standing = ground.difference(shapely.union_all(site["buildings"]).buffer(0.2))
    x, y = shapely.get_coordinates([somewhere(standing) for _ in range(random.integers(7, 12))]).T
    mounts = {"id": [f"P{n}" for n in range(len(x))], "x": x, "y": y, "price": random.choice([0, 30, 120], len(x))}
    catalogue = {
        "type": ["disc", "camera"],
        "range": [random.uniform(12, 24), random.uniform(25, 42)],
        "fov": [360, random.choice([70, 100, 140])],
        "min_range": [0, random.choice([1, 4])],
        "price": [random.integers(40, 120), random.integers(50, 160)],
    }
    return site, mounts, catalogue, 1 + (seed % 3 == 0)


def as_geojson(site):
    roles = [(shape, {"role": "building"}) for shape in site["buildings"]]
    roles += [(shape, {"role": "asset"}) for shape in site.get("assets", [])]
    roles += [(site["area"], {"role": "boundary"} if "assets" in site else {"entry": 0, "exit": 2})]
    features = [{"type": "Feature", "geometry": shape.__geo_interface__, "properties": own} for shape, own in roles]
    return {"type": "FeatureCollection", "units": "m", "features": features}


def least_cost(site, mounts, catalogue, count, step):
    """None if there is no design."""
    offers = [
        (mount, kind, heading)
        for mount, kind in itertools.product(range(len(mounts["x"])), range(len(catalogue["type"])))
        for heading in range(0, 360, step if catalogue["fov"][kind] < 360 else 360)
    ]
    shapes = [
        checker.footprint(
            site,
            {"x": mounts["x"][mount], "y": mounts["y"][mount], "heading": heading}
            | {name: catalogue[name][kind] for name in ("range", "fov", "min_range")},
            256,
        ).buffer(checker.SLACK, quad_segs=1)
        for mount, kind, heading in offers
    ]
    model = cp_model.CpModel()
    bought = [[model.new_bool_var("") for _ in offers] for _ in range(count)]
    used = [[model.new_bool_var("") for _ in mounts["x"]] for _ in range(count)]
    for users in zip(*used, strict=True):
        model.add_at_most_one(users)
    for barrier, (place, (mount, _, _)) in itertools.product(range(count), enumerate(offers)):
        model.add_implication(bought[barrier][place], used[barrier][mount])
    model.minimize(
        sum(int(catalogue["price"][kind]) * each[place] for each in bought for place, (_, kind, _) in enumerate(offers))
        + sum(int(price) * each[mount] for each in used for mount, price in enumerate(mounts["price"]))
    )
    solver, random, ground = cp_model.CpSolver(), np.random.default_rng(0), checker.walkable(site)
    solver.parameters.num_workers = 1

    def open_part(free):
        pieces = shapely.get_parts(free)
        ways = pieces[shapely.dwithin(pieces, site["entry"], 1e-8) & shapely.dwithin(pieces, site["exit"], 1e-8)]
        return shapely.multipolygons(ways) if len(ways) else None

    while solver.solve(model) == cp_model.OPTIMAL:
        chosen = [[shape for shape, each in zip(shapes, row, strict=True) if solver.value(each)] for row in bought]
        ways = [way for each in chosen if (way := open_part(ground.difference(shapely.union_all(each))))]
        if not ways:
            return round(solver.objective_value)
        # Narrow the way as far as it stays open. Every barrier needs one of the sensors that would close it.
        way, closing = ways[0], []
        for place in random.permutation(len(offers)):
            narrower = open_part(way.difference(shapes[place])) if shapes[place].intersects(way) else way
            way, closing = narrower or way, closing + [place] * (narrower is None)
        for row, mounted in zip(bought, used, strict=True):
            model.add_bool_or(row[place] for place in closing)
            model.add_bool_or(mounted[offers[place][0]] for place in closing)
    return None


def check_design(site, design):
    """The barriers close every way, and share no mount."""
    rows = design.table.rows(named=True)
    sensors = [{"min_range": 0} | {name: value for name, value in row.items() if value is not None} for row in rows]
    sensors = [sensor | {"x": float(sensor["x"]), "y": float(sensor["y"])} for sensor in sensors]
    place = {row["id"]: number for number, row in enumerate(rows)}
    checker.check_chains(site, sensors, [[place[name] for name in path] for path in design.paths])
    mounts = [mount for path in design.paths for mount in {rows[place[name]]["mount"] for name in path}]
    assert len(mounts) == len(set(mounts)), "two barriers share a mount"
    assert len(design.paths) == design.barriers
    assert math.isclose(sum(item.total for item in design.bill), design.cost)
