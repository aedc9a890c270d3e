"""The whole choice as a mixed-integer program for HiGHS, which is practical for some thousands of links.

Each barrier has its own mounts and sensors, and for each asset a flow through them that winds once. With gateways,
one more flow runs from them to every sensor in use.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.coverage.design.problem import Problem
from motewatch.coverage.design.relays import Radio

_INFEASIBLE = 2


class Solved(NamedTuple):
    sensors: list[Ints]  # each barrier's, or none if no design was found
    relays: Ints
    bound: float  # infinite if there is no design under the limit


def solve(problem: Problem, count: int, radio: Radio | None, limit: float, seconds: float) -> Solved:
    """The cheapest design that costs at most `limit`."""
    nodes = np.flatnonzero((np.diff(problem.first) > 0) & ~problem.shared)
    sensors, sensor_of = np.unique(problem.sensor[nodes], return_inverse=True)
    mounts, tail, head = np.arange(len(problem.mount_price) - 1), problem.tail, problem.head
    model = _Model()
    opened = model.variables(problem.mount_price[:-1])
    used = np.array([model.variables(np.zeros(len(mounts))) for _ in range(count)])
    bought = np.array([model.variables(problem.price[sensors]) for _ in range(count)])
    model.at_most(0, (mounts, used, 1), (mounts, opened, -1))
    clique = _cliques(problem)
    entering = np.flatnonzero((clique[head] != clique[tail]) & ~problem.shared[head])
    into = np.flatnonzero(~problem.shared[head])
    for barrier in range(count):
        rows = np.arange(len(sensors))
        model.at_most(0, (rows, bought[barrier], 1), (rows, used[barrier, problem.sensor_mount[sensors]], -1))
        for turns in problem.turns:
            flow = model.variables(np.zeros(len(head)), whole=False)
            model.at_most(0, (head, flow, 1), (tail, flow, -1), least=0)
            model.at_most(-1, (0, flow, -turns))
            model.at_most(0, (head[into], flow[into], 1), (nodes, bought[barrier, sensor_of], -1))
            # A loop need never come back to sensors that all touch. This is implied, but tightens the relaxation.
            leaders = np.unique(clique[nodes])
            model.at_most(
                0, (clique[head[entering]], flow[entering], 1), (leaders, used[barrier, problem.mount[leaders]], -1)
            )
    relays = np.empty(0, np.int64)
    if radio is not None:
        relays = _add_radio(model, radio, radio.station[sensors], bought, opened)
    chosen, bound = model.minimise(limit, seconds)
    if chosen is None:
        return Solved([], relays[:0], bound)
    return Solved([sensors[chosen[each]] for each in bought], np.flatnonzero(chosen[relays]), bound)


def _add_radio(model: "_Model", radio: Radio, stations: Ints, bought: Ints, opened: Ints) -> Ints:
    """Returns each mount's variable for a relay."""
    mounts, (start, end) = np.arange(len(radio.mount_price)), radio.hops.T
    relays = model.variables(np.full(len(mounts), radio.price))
    most = len(np.unique(stations))
    flow = model.variables(np.zeros(len(start)), whole=False, most=most)
    demand, rows = model.variables(np.zeros(radio.root), whole=False), np.arange(len(stations))
    onward, new, onto = start != radio.root, stations < len(mounts), end < len(mounts)
    model.at_most(0, (mounts, relays, 1), (mounts, opened[mounts], -1))
    model.at_most(0, (rows, bought, 1), (rows, demand[stations], -1))
    model.at_most(0, (np.arange(radio.root), demand, 1), (start[onward], flow[onward], 1), (end, flow, -1))
    model.at_most(0, (end[onto], flow[onto], 1), (mounts, relays, -most), (stations[new], bought[:, new], -most))
    return relays


def _cliques(problem: Problem) -> Ints:
    """Each node's clique, named by its first member: nodes of one mount that all touch, with no turn."""
    own = (problem.mount[problem.tail] == problem.mount[problem.head]) & ~problem.turns.any(axis=0)
    touching = set(zip(problem.tail[own].tolist(), problem.head[own].tolist(), strict=True))
    clique, found = np.arange(len(problem)), dict[int, list[list[int]]]()
    for node in np.unique(problem.tail[own]).tolist():
        others = found.setdefault(int(problem.mount[node]), [])
        members = next((each for each in others if all((node, other) in touching for other in each)), None)
        if members is None:
            others.append(members := [])
        members.append(node)
        clique[node] = members[0]
    return clique


class _Model:
    def __init__(self) -> None:
        self._cost, self._whole, self._most = np.empty(0), np.empty(0, bool), np.empty(0)
        self._entries: list[Array] = []
        self._least, self._limits = np.empty(0), np.empty(0)

    def variables(self, cost: Floats, *, whole: bool = True, most: float = 1) -> Ints:
        self._cost = np.append(self._cost, cost)
        self._whole = np.append(self._whole, np.full(len(cost), whole))
        self._most = np.append(self._most, np.full(len(cost), most))
        return np.arange(len(self._cost) - len(cost), len(self._cost))

    def at_most(self, limit: float, *terms: tuple[Any, Any, Any], least: float = -np.inf) -> None:
        """Each term gives the names of rows, variables and coefficients. There is a constraint for each name."""
        row, column, value = np.hstack([np.reshape(np.broadcast_arrays(*term), (3, -1)) for term in terms])
        names, row = np.unique(row, return_inverse=True)
        self._entries.append(np.array([row + len(self._limits), column, value], float))
        self._limits = np.append(self._limits, np.full(len(names), limit))
        self._least = np.append(self._least, np.full(len(names), least))

    def minimise(self, limit: float, seconds: float) -> tuple[Array | None, float]:
        """Which variables are 1 in the best solution found, and a lower bound."""
        unit = self._cost.max() / 1000 or 1.0
        if limit < np.inf:
            self.at_most(limit / unit, (0, np.arange(len(self._cost)), self._cost / unit))
        row, column, value = np.hstack(self._entries)
        places = row.astype(np.int32), column.astype(np.int32)
        matrix = coo_array((value, places), shape=(len(self._limits), len(self._cost))).tocsc()
        matrix.eliminate_zeros()
        found = milp(
            self._cost / unit,
            integrality=self._whole,
            bounds=Bounds(0, self._most),
            constraints=LinearConstraint(matrix, self._least, self._limits),
            options={"time_limit": max(seconds, 0.01), "mip_rel_gap": 0},
        )
        bound = np.inf if found.status == _INFEASIBLE else max(0.0, (found.mip_dual_bound or 0) * unit)
        return None if found.x is None else found.x > 0.5, bound
