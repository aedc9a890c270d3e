"""The general engine against an independent checker, brute force, the disc kernel and GDAL."""

import itertools
import math

import numpy as np
import pytest
import shapely
import site_checker as checker
from site_checker import sensor
from site_inputs import devices_of, gdal_agreement, ground_of, jacksboro

from motewatch import MotewatchError
from motewatch.coverage.footprints.count import count, critical_sensors
from motewatch.coverage.footprints.crossing import find_crossing
from motewatch.coverage.footprints.detection import least_seen_path
from motewatch.coverage.footprints.gaps import find_gaps
from motewatch.coverage.footprints.graph import build_graph
from motewatch.coverage.footprints.inputs import Devices
from motewatch.coverage.footprints.shapes import footprints
from motewatch.coverage.footprints.terrain import read_terrain
from motewatch.coverage.proofs import DiscProof, Proof
from motewatch.coverage.site.layout import read_layout


def beam(*points):
    return sensor(*points[0], 0, beam=shapely.LineString(points))


def graph_of(site, sensors):
    return build_graph(ground_of(site), devices_of(sensors))


def proved(site, sensors):
    """The two bounds, once the checker has passed both proofs."""
    counted = count(graph := graph_of(site, sensors))
    path, seen = find_crossing(graph, counted.cut, counted.asset)
    checker.check_chains(site, sensors, [chain.tolist() for chain in counted.chains])
    checker.check_crossing(site, sensors, path, seen.tolist())
    return len(counted.chains), len(seen)


def round_fence(radius, number, range, skip=()):
    angles = np.delete(np.arange(number), list(skip)) * math.tau / number
    return [sensor(radius * math.cos(angle), radius * math.sin(angle), range) for angle in angles]


def ring(inner, outer):
    return checker.closed_site(shapely.Point(0, 0).buffer(outer), [shapely.Point(0, 0).buffer(inner)])


def test_the_checker_catches_false_proofs():
    site, sensors = checker.rectangle(100, 40), [sensor(25, 20, 30), sensor(75, 20, 30)]
    checker.check_chains(site, sensors, [[0, 1]])
    with pytest.raises(AssertionError, match="leaves a way"):
        checker.check_chains(site | {"screens": [shapely.LineString([(90, 0), (90, 40)])]}, sensors, [[0, 1]])
    with pytest.raises(AssertionError, match="is seen by"):
        checker.check_crossing(site, sensors, [(50, 0), (50, 40)], [0])


@pytest.mark.parametrize("seed", range(12))
def test_the_engine_equals_the_kernel_on_discs(seed):
    random = np.random.default_rng(seed)
    number = random.integers(20, 400)
    x, y, reach = random.uniform((-9, -9, 5), (209, 69, 22), (number, 3)).T
    layout = read_layout({"x": x, "y": y, "range": reach}, "200x60", None, {"radio_range": [None, 25][seed % 2]})
    kernel, engine = DiscProof(layout), Proof(layout)
    assert len(engine.chains) == len(kernel.chains)
    assert len(engine.breach[1]) == len(kernel.breach[1])
    assert engine.critical({})[0].tolist() == kernel.critical({})[0].tolist()


@pytest.mark.parametrize(("pitch", "barriers"), [(60, 1), (60.001, 0)])
def test_footprints_that_touch_link_and_a_millimetre_lets_an_intruder_through(pitch, barriers):
    site = checker.rectangle(3 * pitch, 40)
    discs = [sensor(pitch * step, 20, 30) for step in range(4)]
    beams = [beam((pitch * step, 20), (pitch * step + 60, 20)) for step in range(3)]
    assert len(count(graph_of(site, discs)).chains) == barriers
    assert barriers or proved(site, discs) == (0, 0)
    assert proved(site, beams) == (barriers, barriers)


def test_any_number_of_chains_share_a_building_but_none_a_screen():
    sensors = [sensor(x, y, 25) for x in (20, 80) for y in (15, 25)]
    site, block = checker.rectangle(100, 40), [shapely.box(40, 10, 60, 30)]
    assert proved(site | {"buildings": block}, sensors) == (2, 2)
    assert proved(site | {"screens": block}, sensors) == (0, 0)


def test_a_camera_on_a_wall_touches_the_building_and_does_not_see_through_it():
    site = checker.rectangle(100, 40) | {"buildings": [shapely.box(-5, 10, 60, 30)]}
    for x in (59.98, 60, 60.005):
        assert len(count(graph_of(site, [sensor(x, 20, 45, heading=90, fov=30)])).chains) == 1
        assert footprints(ground_of(site), devices_of([sensor(x, 20, 100)]))[0].bounds[0] > 59.99


def test_one_sensor_that_sees_all_round_the_asset_is_a_barrier_unless_the_asset_is_a_building():
    site, sensors = ring(10, 100), [sensor(15, 0, 60)]
    assert proved(site, sensors) == (1, 1)
    assert not count(graph_of(site | {"buildings": site["assets"]}, sensors)).chains


def test_loops_can_be_fewer_than_the_sensors_that_every_crossing_meets():
    """Each sensor reaches three others ahead, so a loop needs 34 of the 100."""
    assert proved(ring(90, 110), round_fence(100, 100, 10)) == (2, 3)
    assert proved(ring(90, 110), round_fence(100, 99, 10)) == (3, 3)


def test_obstacles_that_close_every_way_are_refused():
    with pytest.raises(MotewatchError, match="alone close every way"):
        graph_of(checker.rectangle(100, 40) | {"impassable": [shapely.LineString([(-1, 9), (101, 9)])]}, [])


@pytest.mark.parametrize("seed", range(8))
def test_critical_sensors_are_those_whose_loss_lowers_the_count(seed):
    site, sensors = checker.seeded_site(seed)
    counted = count(graph_of(site, sensors))
    fewer = [s for s in range(len(sensors)) if len(count(counted.graph.without(s)).chains) < len(counted.chains)]
    critical, complete = critical_sensors(counted)
    assert complete
    assert critical.tolist() == fewer


@pytest.mark.parametrize("site", [ring(280, 320), ring(5, 330)], ids=["belt", "small asset"])
def test_each_hole_in_a_fence_is_a_gap_with_its_width(site):
    sensors = round_fence(300, 40, 30, skip=[0, 10, 11, 13])
    gaps = find_gaps(count(graph_of(site, sensors)).flows, 1)
    widths = [600 * math.sin(steps * math.pi / 40) - 60 for steps in (3, 2, 2)]
    assert [gap.width for gap in gaps] == pytest.approx(widths, abs=0.02)
    assert sorted(sorted(gap.between.tolist()) for gap in gaps) == [[0, 35], [8, 9], [9, 10]]


def test_gaps_for_two_barriers_come_weakest_first_and_once_each():
    missing = {(200, 20), (225, 20), (250, 20), (700, 20), (700, 30), (725, 20), (725, 30)}
    sensors = [sensor(x, y, 15) for x in range(0, 1001, 25) for y in (20, 30) if (x, y) not in missing]
    flows = count(graph_of(checker.rectangle(1000, 50), sensors)).flows
    assert [(gap.barriers, round(gap.place[0], 1)) for gap in find_gaps(flows, 2)] == [(0, 712.5), (1, 225)]
    assert [(gap.barriers, round(gap.width)) for gap in find_gaps(flows, 1)] == [(0, 45)]
    assert [gap.barriers for gap in find_gaps(flows, 3)] == [0]


@pytest.mark.parametrize("site", [checker.rectangle(100, 40), ring(50, 70)], ids=["open", "closed"])
def test_without_sensors_the_whole_site_is_one_gap(site):
    assert proved(site, []) == (0, 0)
    (gap,) = find_gaps(count(graph_of(site, [])).flows, 2)
    assert gap.width >= 100


@pytest.mark.parametrize("seed", range(4))
def test_the_best_path_and_the_fewest_mounts_agree_with_brute_force(seed):
    random = np.random.default_rng(seed)
    site = checker.rectangle(50, 40) | {"buildings": [shapely.box(22, 17, 28, 23)]}
    places = random.uniform((0, 0), (18, 40), (8, 2)) + np.arange(8)[:, None] % 2 * [32, 0]
    sensors = [sensor(x, y, 32, heading=random.uniform(0, 360), fov=270, min_range=2) for x, y in places]
    shapes, chance, mount = (
        [checker.footprint(site, s, 96) for s in sensors],
        random.uniform(0.1, 0.7, 8),
        places[:, 1] // 10,
    )
    subsets = [list(subset) for size in range(9) for subset in itertools.combinations(range(8), size)]
    opening = [lost for lost in subsets if checker.has_way(site, np.delete(shapes, lost))]
    graph = graph_of(site, sensors)
    path, seen = least_seen_path(graph, chance)
    checker.check_crossing(site, sensors, path, seen.tolist())
    assert len(seen) > 1
    assert np.prod(1 - chance[seen]) == pytest.approx(max(np.prod(1 - chance[lost]) for lost in opening))
    assert len(count(graph.grouped(mount.astype(int))).cut) == min(len(set(mount[lost])) for lost in opening)


@pytest.mark.needs("gdal_viewshed")
def test_viewsheds_agree_with_gdal(tmp_path):
    raster, extent = jacksboro(tmp_path / "hills.tif")
    points = np.random.default_rng(0).uniform(*np.reshape(extent.bounds, (2, 2)), (6, 2))
    views = read_terrain(raster, None, extent, 1.7).viewsheds(points, np.full(6, 1500.0), np.full(6, 6.0))
    agreement, visible, _ = gdal_agreement(raster, views, points, 1500, 6, 1.7)
    assert agreement > 0.99
    assert 0.1 < visible < 0.9


def test_proofs_on_terrain_hold_cell_by_cell(tmp_path):
    raster, extent = jacksboro(tmp_path / "hills.tif")
    corners = np.array([(0, 0), (2000, 0), (2000, 700), (0, 700)]) + np.array([733_005, 4_054_005])
    site, terrain = checker.open_site(corners, (0, 1), (2, 3)), read_terrain(raster, None, extent, 1.7)
    points = np.random.default_rng(1).uniform(corners[0], corners[2], (40, 2))
    graph = build_graph(ground_of(site, terrain), Devices(*points.T, 400, height=4))
    counted = count(graph)
    path, seen = find_crossing(graph, counted.cut)
    shapes = []
    for point, (visible, left, top) in zip(points, terrain.viewsheds(points, *np.tile([[400], [4]], 40)), strict=True):
        x, y = terrain.to_metres(np.argwhere(visible)[:, ::-1] + [left, top]).T
        shapes.append(shapely.union_all(shapely.box(x, y - 30, x + 30, y)) & shapely.Point(point).buffer(400, 256))
    assert 0 < len(counted.chains) <= len(seen) < len(count(build_graph(ground_of(site), graph.devices)).chains)
    assert not any(checker.has_way(site, [shapes[s] for s in chain]) for chain in counted.chains)
    assert np.flatnonzero(shapely.intersects(shapely.LineString(path), shapes)).tolist() == seen.tolist()
