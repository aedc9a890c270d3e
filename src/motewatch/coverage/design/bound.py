"""A price that no design from the candidates can beat.

A barrier pays for a mount once, however often it comes back to it, and a cheapest loop cannot remember where it has
been. So the loop is relaxed: it may jump from its first sensor on a mount to its last, for the price of the sensors
between them, whose mounts it gets free. Every barrier is such a loop, at no more than its true price. Nodes of one
mount that lie far apart are not joined, but share out the mount's price; and the pieces of a footprint share the
sensor's. Any shares give a true bound, and they are moved to where the cheapest loop goes.

For several barriers each mount gets a toll, and the sum of the tolls is given back (Lagrangian relaxation). The tolls
are the dual prices of a linear program over the arcs that cheap loops have used (column generation).
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.coverage.design.loops import Links, Loop, Prices, cheapest_loop, costs_through, good_loop, with_detours
from motewatch.coverage.design.problem import Problem

_SHARE_STEPS = 18


class Relaxation:
    """For the barriers round one asset."""

    def __init__(self, problem: Problem, links: Links, asset: int, count: int) -> None:
        self.problem, self.count, self._real = problem, count, links
        self._group = _neighbourhoods(problem, links, problem.around[asset])
        self._group_mount = np.zeros(self._group.max() + 1, np.int64)
        self._group_mount[self._group] = problem.mount
        self._linked = np.diff(links.first) > 0
        self._live_groups = np.bincount(self._group, self._linked) > 0
        self._piece_share = _shares(1.0 * self._linked, problem.sensor, self._linked)
        size = np.bincount(self._group, problem.size * self._linked)
        self._group_share = _shares(size, self._group_mount, self._live_groups)
        self._root: int | None = None
        self.links = links

    def estimate(self, tolls: Floats) -> Loop:
        """A cheap loop, and the bound that would follow if it were the cheapest."""
        arcs, cost = good_loop(self.links, self._prices(tolls), self.problem.sides, self._root)
        self._root = int(self.links.head[arcs[len(arcs) // 3]]) if len(arcs) else None
        return Loop(arcs, self.count * cost - float(tolls.sum()))

    def bound(self, tolls: Floats, go_on: Callable[[], bool]) -> float:
        prices, sides = self._prices(tolls), self.problem.sides
        known = good_loop(self.links, prices, sides, self._root)
        return self.count * cheapest_loop(self.links, prices, sides, go_on, known)[1] - float(tolls.sum())

    def share_out(self, go_on: Callable[[], bool]) -> None:
        """Move each price to those of its bearers that lie on the cheapest loops, and lay the jumps at these prices."""
        problem, free = self.problem, np.zeros(len(self.problem.mount_price))
        price, mount_price = problem.price[problem.sensor], problem.mount_price[self._group_mount]
        split = (price * self._linked * (1 - self._piece_share)).any() or (
            self._live_groups & (self._group_share < 1)
        ).any()
        for step in range(_SHARE_STEPS if split else 0):
            if step == _SHARE_STEPS // 3:
                self._lay_jumps()
            if not len(self.estimate(free).arcs) or self._root is None or (step > 2 and not go_on()):
                break
            through = costs_through(self.links, self._prices(free), self._root if problem.sides < 0 else problem.sides)
            slack = (through - through.min()) * (1 - step / _SHARE_STEPS) * 0.7
            least = np.full(len(self._group_share), np.inf)
            np.minimum.at(least, self._group, slack)
            scale = price.max() / 10 + 1e-9
            self._piece_share = _shares(self._piece_share - slack / (price + 1e-9), problem.sensor, self._linked)
            self._group_share = _shares(
                self._group_share - least / (mount_price + scale), self._group_mount, self._live_groups
            )
        self._lay_jumps()

    def tolls(self, arcs: Ints, most: float) -> tuple[Floats, Ints, float]:
        """From the cheapest flow along some arcs: tolls of at most `most`, the nodes that it uses, and its cost."""
        links, problem = self.links, self.problem
        tail, head, place = np.searchsorted(links.first, arcs, "right") - 1, links.head[arcs], np.arange(len(arcs))
        prices, mounts = self._prices(np.zeros(len(problem.mount_price))), len(problem.mount_price)
        enters = (self._group[tail] != self._group[head]) | (links.turn[arcs] != 0)
        cost = links.extra[arcs] + prices.node[head] + enters * prices.entry[self._group[head]]
        nodes, row = np.unique([tail, head], return_inverse=True)
        rows = np.concatenate([row.ravel(), np.full(len(arcs), len(nodes))])
        values = np.concatenate([np.repeat([1.0, -1.0], len(arcs)), links.turn[arcs]])
        balance = coo_array((values, (rows, np.tile(place, 3))), shape=(len(nodes) + 1, len(arcs) + mounts))
        load = enters * ~problem.shared[head] * self._group_share[self._group[head]]
        loads = hstack([coo_array((load, (problem.mount[head], place)), shape=(mounts, len(arcs))), -eye_array(mounts)])
        wound = np.append(np.zeros(len(nodes)), self.count)
        found = linprog(np.append(cost / most, np.ones(mounts)), loads, np.ones(mounts), balance, wound)
        if not found.success:
            return np.zeros(mounts), head[:0], 0.0
        return np.maximum(-found.ineqlin.marginals, 0) * most, head[found.x[: len(arcs)] > 1e-6], found.fun * most

    def _prices(self, tolls: Floats) -> Prices:
        problem = self.problem
        entry = (problem.mount_price + tolls)[self._group_mount] * self._group_share
        return Prices(problem.price[problem.sensor] * self._piece_share, self._group, entry)

    def _lay_jumps(self) -> None:
        prices = self._prices(np.zeros(len(self.problem.mount_price)))
        self.links = with_detours(self._real, prices, (prices.entry > 0) | (self.count > 1), proved=True)


def _shares(wanted: Floats, owner: Ints, live: Flags) -> Floats:
    """The nearest shares to those `wanted` that are not negative, and sum to 1 for each owner (Michelot, 1986)."""
    wanted = np.maximum(wanted, -1e6)
    while True:
        excess = (np.bincount(owner, wanted * live) - 1) / np.maximum(np.bincount(owner, live), 1)
        shares = np.where(live, wanted - excess[owner], 0)
        if (shares >= 0).all():
            return shares
        live = live & (shares >= 0)


def _neighbourhoods(problem: Problem, links: Links, around: Flags) -> Ints:
    """Groups of nodes of one mount that touch or have a neighbour in common. Round the asset, each node is its own."""
    alone = np.isin(problem.mount, problem.mount[around & (np.diff(links.first) > 0)]) | problem.shared
    arcs = np.flatnonzero(~alone[links.head] & (problem.tail != problem.sides))
    tail, head = problem.tail[arcs], links.head[arcs]
    order = np.argsort(tail.astype(np.int64) * len(problem.mount_price) + problem.mount[head], kind="stable")
    tail, head = tail[order], head[order]
    together = (tail[1:] == tail[:-1]) & (problem.mount[head[1:]] == problem.mount[head[:-1]])
    touching = problem.mount[tail] == problem.mount[head]
    ends = np.append(head[1:][together], tail[touching]), np.append(head[:-1][together], head[touching])
    joined = csr_array((np.ones(len(ends[0]), bool), ends), shape=(len(problem),) * 2)
    return np.asarray(connected_components(joined, directed=False)[1], np.int64)
