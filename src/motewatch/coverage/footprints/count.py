"""The count of a graph's barriers, between a lower and an upper bound, and the sensors that it hangs on."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.coverage.footprints.chains import Barrier, find_barriers, in_order, sensors_in
from motewatch.coverage.footprints.cuts import cut_of, improved_cut
from motewatch.coverage.footprints.flow import Flow, max_flow
from motewatch.coverage.footprints.graph import Graph

_MOST_ARC_VISITS = 10_000_000
_ARCS_A_CALL = 40_000  # what a flow costs beyond its arcs


@dataclass(frozen=True)
class Count:
    """A proof for each bound.

    Attributes:
        barriers: Barriers that share no sensor.
        cut: Sensors without which none is left. No more barriers than these can exist.
        asset: The asset to which their loss opens a way.
        flows: Each asset's flow.
    """

    barriers: list[Barrier]
    cut: Ints
    asset: int
    flows: list[Flow]

    @property
    def graph(self) -> Graph:
        return self.flows[0].graph

    @property
    def nodes(self) -> Ints:
        """All that the barriers pass through."""
        return np.asarray(self.graph.head[np.concatenate([np.empty(0, np.int64), *itertools.chain(*self.barriers)])])

    @cached_property
    def chains(self) -> list[Ints]:
        """Each barrier's sensors, in order."""
        return [chain for barrier in self.barriers if (chain := in_order(self.graph, barrier)) is not None]


def count(graph: Graph, enough: int | None = None) -> Count:
    """Once `enough` barriers are found, no more are sought."""
    flows = all_flows(graph)
    cuts = [cut_of(flow) for flow in flows]
    wanted = min(*map(len, cuts), len(graph) if enough is None else enough)
    barriers = find_barriers(flows, wanted)
    if len(barriers) < wanted:
        cuts = [improved_cut(flow) for flow in flows]
    asset = int(np.argmin([len(cut) for cut in cuts]))
    return Count(barriers, cuts[asset], asset, flows)


def all_flows(graph: Graph, weights: Ints | None = None) -> list[Flow]:
    return [max_flow(graph, asset, graph.alive, weights) for asset in range(len(graph.turns))]


def critical_sensors(counted: Count, relays: Mapping[int, Ints] | None = None) -> tuple[Ints, bool]:
    """The sensors whose loss lowers the count, and whether all were tried. `relays` says who is lost with whom.

    The flow names them where it is tight and a sensor is one piece. Each other member of a barrier is tried by a
    recount, as far as the time allows.
    """
    graph, chains, relays = counted.graph, counted.chains, relays or {}
    if not chains:
        return np.empty(0, np.int64), True
    tight = [flow for flow in counted.flows if flow.value == len(chains)]
    critical, needed = np.zeros((2, len(graph.devices)), bool)
    critical[counted.cut] = len(counted.cut) == len(chains)
    for flow in tight:
        critical[graph.sensors_of(flow.indispensable())] = True
    needed[np.concatenate(chains)] = True
    in_chains = needed.copy()
    if len(tight) == len(counted.flows) == 1:
        needed &= np.bincount(graph.owner[graph.alive & ~graph.shared], minlength=len(needed)) > 1
    recounts = _MOST_ARC_VISITS // (len(graph.head) + _ARCS_A_CALL) // len(counted.flows)
    for sensor in [*np.flatnonzero(needed & ~critical).tolist(), *relays]:
        lost = np.append(relays.get(sensor, np.empty(0, np.int64)), sensor)
        critical[sensor] = critical[lost].any()
        if critical[sensor] or not (in_chains[lost].any() if sensor in relays else needed[sensor]):
            continue
        if (recounts := recounts - 1) < 0:
            return np.flatnonzero(critical), False
        flows = all_flows(graph.without(lost))
        intact = [
            found for found, chain in zip(counted.barriers, chains, strict=True) if not np.isin(chain, lost).any()
        ]
        possible = min(len(cut_of(flow)) for flow in flows) >= len(chains)
        others = find_barriers(flows, len(chains), intact, effort=0.1) if possible else []
        critical[sensor] = len(others) < len(chains)
        if not critical[sensor]:  # nor is any other that these barriers do without
            needed &= np.isin(np.arange(len(needed)), np.concatenate([sensors_in(graph, found) for found in others]))
    return np.flatnonzero(critical), True
