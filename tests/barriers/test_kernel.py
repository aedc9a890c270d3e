import math

import numpy as np
import oracles
import pytest
import shapely
from oracles import rectangle_barriers

import motewatch
from motewatch.coverage.discs.counting import count_barriers
from motewatch.coverage.discs.proof import best_chains
from motewatch.coverage.site.reading import read_site
from motewatch.coverage.site.regions import Rectangle


def kernel(points, radii, length, width, radio=math.inf):
    region = Rectangle(length, width)
    x, y = points.T.copy()
    return count_barriers(region.sensors(x[None], y[None], radii[None]), region.walls, radio)[0]


def sparse(rng):
    count = rng.integers(0, 120)
    return rng.uniform(0, (200, 100), (count, 2)), np.full(count, rng.uniform(8, 20)), 200, 100


def dense(rng):
    count = rng.integers(60, 200)
    return rng.uniform(0, (100, 50), (count, 2)), np.full(count, rng.uniform(10, 45)), 100, 50


def touching(rng):
    """On a lattice of whole metres, where many distances equal the sum of two ranges exactly."""
    count = rng.integers(5, 90)
    return rng.integers(0, (21, 9), (count, 2)).astype(float), np.full(count, rng.choice([1, 2, 2.5])), 20, 8


def duplicates(rng):
    sites = rng.uniform(0, (100, 50), (rng.integers(1, 25), 2))
    points = sites[rng.integers(0, len(sites), rng.integers(1, 140))]
    return points, np.full(len(points), 20.0), 100, 50


def mixed(rng):
    """Some of these ranges span the region alone."""
    count = rng.integers(0, 80)
    return rng.uniform(0, (100, 80), (count, 2)), rng.lognormal(2.3, 0.9, count), 100, 80


@pytest.mark.parametrize("family", [sparse, dense, touching, duplicates, mixed])
def test_agrees_with_or_tools(family):
    counts = set()
    for seed in range(2000):
        points, radii, length, width = family(np.random.default_rng(seed))
        count = kernel(points, radii, length, width)
        assert count == rectangle_barriers(points, radii, length), seed
        counts.add(count)
    assert len(counts) > 5


@pytest.mark.parametrize(
    ("length", "width", "radius", "count"), [(60, 900, 8, 1500), (3000, 60, 20, 2000), (400, 400, 30, 3000)]
)
def test_agrees_on_large_wide_and_long_fields(length, width, radius, count):
    for seed in range(3):
        points = np.random.default_rng(seed).uniform(0, (length, width), (count, 2))
        radii = np.full(count, float(radius))
        assert kernel(points, radii, length, width) == rectangle_barriers(points, radii, length) > 0


def test_agrees_when_radio_limits_the_links():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        points, radii, length, width = dense(rng)
        radio = rng.uniform(8, 40)
        assert kernel(points, radii, length, width, radio) == rectangle_barriers(points, radii, length, radio)


def test_no_sensors_and_one_that_spans():
    assert kernel(np.empty((0, 2)), np.empty(0), 100, 50) == 0
    assert kernel(np.array([[50.0, 10]]), np.array([50.0]), 100, 50) == 1
    assert kernel(np.array([[50.0, 10]]), np.array([49.999]), 100, 50) == 0


def test_half_of_all_squares_are_barred_at_the_percolation_threshold():
    trials = 2000
    result = motewatch.simulate("100x100", sensors=round(1.128 * 100**2 / math.pi), range=1, trials=trials)
    assert result.at_least[1] == pytest.approx(0.5, abs=3 * math.sqrt(0.25 / trials))


@pytest.mark.parametrize("name", ["hairpin", "corridor", "fence"])
def test_every_chain_among_bending_walls_is_a_barrier(grounds, name, tmp_path):
    if name == "fence":
        corners = [(0, 0), (120, 0), (120, 90), (75, 90), (75, 40), (45, 40), (45, 90), (0, 90), (0, 0)]
        spec, edge = (
            oracles.write_geojson(tmp_path / "a.json", "Polygon", [corners], width=20, units="m"),
            shapely.LineString(corners),
        )
        belt = edge.buffer(10, quad_segs=6)
        ground = oracles.Ground(spec, belt, belt.exterior, belt.interiors[0])
    else:
        ground = grounds[name]
    region, total = read_site(ground.spec, {}).region, 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        points = ground.scatter(rng, rng.integers(20, 200), spill=rng.choice([0, 6]))
        radii = rng.uniform(4, rng.uniform(15, 40), len(points))
        for chain in best_chains(region, np.column_stack([points, radii]), math.inf):
            seen = shapely.union_all(shapely.buffer(shapely.points(points[chain]), radii[chain] * 1.002, quad_segs=16))
            for part in shapely.get_parts(ground.polygon.difference(seen)):
                assert part.is_empty or max(part.distance(ground.entry), part.distance(ground.exit)) > 1e-6, seed
            total += 1
    assert total > 40
