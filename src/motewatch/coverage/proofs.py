"""What can be proved of some sensors on a site: by the disc kernel where that is exact, or by the general engine.

All is in the site's metres, and a sensor is its position among those given.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from motewatch.core.arrays import Floats, Ints
from motewatch.coverage.discs.critical import critical_discs
from motewatch.coverage.discs.proof import best_chains, weakest_crossing
from motewatch.coverage.footprints.count import Count, all_flows, count, critical_sensors
from motewatch.coverage.footprints.crossing import find_crossing, typical_size, weakest_line
from motewatch.coverage.footprints.gaps import Opening, find_gaps
from motewatch.coverage.footprints.graph import Graph, build_graph
from motewatch.coverage.footprints.inputs import Devices, Ground
from motewatch.coverage.site.regions import Region

_MOST_SIGHTINGS = 300_000
_THIN_FROM = 20_000  # discs


@dataclass(frozen=True)
class Proof:
    region: Region
    ground: Ground
    devices: Devices
    radio: float

    @cached_property
    def graph(self) -> Graph:
        return build_graph(self.ground, self.devices)

    @cached_property
    def chains(self) -> list[Ints]:
        """Barriers that share no sensor, the nearest to the entry first."""
        start = self.ground.entry.coords[0]
        return sorted(self._linked.chains, key=lambda chain: np.hypot(*(self.devices.points[chain] - start).T).min())

    @cached_property
    def breach(self) -> tuple[Floats, Ints]:
        """The weakest crossing, and the sensors that see it. Radio does not affect it."""
        counted = self._sensed
        gaps = [] if len(counted.cut) else self._openings
        return find_crossing(self.graph, counted.cut, counted.asset, gaps[0].place[None] if gaps else None)

    @property
    def upper_bound(self) -> int:
        seen = len(self.breach[1])
        return seen if self.radio == math.inf else min(seen, *(flow.value for flow in self._linked.flows))

    def critical(self, relays: Mapping[int, Ints]) -> tuple[Ints, bool]:
        """The sensors whose loss lowers the count, and whether all were tried."""
        return critical_sensors(self._linked, relays)

    def gaps(self, wanted: int) -> list[Opening]:
        if len(self.chains) >= wanted:
            return []
        if wanted == 1 and self.radio == math.inf:
            return self._openings
        counted = self._linked
        if min(flow.value for flow in counted.flows) <= len(counted.cut):
            return find_gaps(counted.flows, wanted)
        # The flow passes through two pieces of some sensor, and would hide a gap there.
        alive = counted.graph.alive.copy()
        for sensor in counted.cut:
            pieces = np.flatnonzero(counted.graph.owner == sensor)
            alive[pieces] = np.isin(pieces, counted.nodes)
        return find_gaps(all_flows(replace(counted.graph, alive=alive)), wanted)

    def weakest_transect(self) -> tuple[int | None, Floats]:
        across = self.ground.entry.length / typical_size(self.graph)
        most = np.clip(_MOST_SIGHTINGS * across / (len(self.devices) + 1), 1000, 20_000)
        return weakest_line(self.graph, self.region.straight_crossings(int(np.clip(100 * across, 1000, most))))

    def weakest_groups(self, group: Ints) -> tuple[Ints, int]:
        """The fewest groups found whose loss opens a way, and a number that is proved to be needed."""
        counted = count(self.graph.grouped(group))
        return min(counted.cut, np.unique(group[self.breach[1]]), key=len), len(counted.barriers)

    @cached_property
    def _sensed(self) -> Count:
        return count(self.graph)

    @cached_property
    def _linked(self) -> Count:
        return self._sensed if self.radio == math.inf else count(self.graph.within(self.radio))

    @cached_property
    def _openings(self) -> list[Opening]:
        return find_gaps(self._sensed.flows, 1)


class DiscProof(Proof):
    """Plain discs on convex ground with nothing in the way. No graph is built unless there are gaps to find."""

    @cached_property
    def discs(self) -> Floats:
        return np.column_stack([self.devices.x, self.devices.y, self.devices.range])

    @cached_property
    def chains(self) -> list[Ints]:
        return best_chains(self.region, self.discs, self.radio)

    @cached_property
    def breach(self) -> tuple[Floats, Ints]:
        return weakest_crossing(self.region, self.discs, len(self.chains))

    @property
    def upper_bound(self) -> int:
        return len(self.chains)

    def critical(self, relays: Mapping[int, Ints]) -> tuple[Ints, bool]:
        if relays:
            return super().critical(relays)
        sensors = self.region.sensors(self.devices.x, self.devices.y, self.devices.range)
        return critical_discs(sensors, self.region.walls, self.radio, self.chains), True

    def gaps(self, wanted: int) -> list[Opening]:
        """A dense field is thinned to a few discs in each small square, and filled in again wherever a gap shows."""
        if len(self.chains) >= wanted or len(self.devices) < _THIN_FROM:
            return super().gaps(wanted)
        points, reach = self.devices.points, self.devices.range
        side = min(float(np.median(reach)), self.radio / 2) * 0.8
        square = ((points - points.min(axis=0)) // side).astype(np.int64) @ [2**31, 1]
        order = np.lexsort((-reach, square))
        kept = np.zeros(len(points), bool)
        kept[order] = np.arange(len(order)) - np.searchsorted(square[order], square[order]) < wanted
        kept[np.concatenate([*self.chains, order[:0]])] = True
        kept |= 2 * kept.sum() > len(kept)
        around = np.add.outer(np.arange(-4, 5) * 2**31, np.arange(-4, 5)).ravel()
        while True:
            chosen = np.flatnonzero(kept)
            gaps = find_gaps(all_flows(build_graph(self.ground, self.devices[chosen]).within(self.radio)), wanted)
            lines = shapely.segmentize([shapely.LineString(gap.line) for gap in gaps], side)
            crossed = ((shapely.get_coordinates(lines) - points.min(axis=0)) // side).astype(np.int64) @ [2**31, 1]
            kept |= np.isin(square, np.add.outer(np.unique(crossed), around))
            if kept.sum() == len(chosen):
                return [replace(gap, between=chosen[gap.between]) for gap in gaps]

    def weakest_transect(self) -> tuple[int | None, Floats]:
        return self.region.weakest_transect(*self.discs.T)


def prove(region: Region, ground: Ground, devices: Devices, radio: float) -> Proof:
    return (DiscProof if region.convex and ground.bare and devices.plain else Proof)(region, ground, devices, radio)
