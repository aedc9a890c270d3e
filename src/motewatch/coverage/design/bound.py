"""A price that no design from the candidates can beat.

A barrier pays once for a mount, however often it comes back to it, and once for a sensor whose footprint is in pieces.
A cheapest loop cannot remember where it has been, so the loop is relaxed. It may jump from one piece of a footprint to
another, for the price of the whole footprints on the way. And it may jump from one sensor of a mount to another, for
the price of the sensors on the way. Mounts that are jumped over are free. Every barrier is such a loop, at no more than
its true price.

For several barriers each mount gets a toll, and the sum of the tolls is given back (Lagrangian relaxation). The tolls
are the dual prices of a linear program over the arcs that cheap loops have used (column generation).
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, eye_array, hstack

from motewatch.core.arrays import Floats, Ints
from motewatch.coverage.design.loops import Links, Loop, Prices, cheapest_loop, good_loop, with_detours
from motewatch.coverage.design.problem import Problem


class Relaxation:
    """For the barriers round one asset."""

    def __init__(self, problem: Problem, links: Links, asset: int, count: int) -> None:
        self.problem, self.count = problem, count
        self._root: int | None = None
        linked, mounts = np.diff(links.first) > 0, len(problem.mount_price)
        # A mount that sees round the asset may be met on two sides of it. Its nodes share out its prices instead.
        apart = np.isin(problem.mount, problem.mount[problem.around[asset] & linked])
        pieces = np.maximum(np.bincount(problem.sensor, linked, len(problem.price)), 1)
        members = np.maximum(np.bincount(problem.mount, linked), 1)
        self._group = np.where(apart, mounts + np.cumsum(apart) - 1, problem.mount)
        self._group_mount = np.append(np.arange(mounts), problem.mount[apart])
        self._group_share = np.append(np.ones(mounts), 1 / members[problem.mount[apart]])
        price = problem.price[problem.sensor]
        self._price = np.where(apart, price / pieces[problem.sensor], price)

        whole = Prices(price * (pieces[problem.sensor] == 1), problem.sensor, np.zeros(len(pieces)))
        broken = (pieces > 1) & (problem.price > 0)
        broken[problem.sensor[apart]] = False
        links = with_detours(links, whole, broken, proved=True, waived=problem.price)
        charged = (problem.mount_price[self._group_mount] > 0) | (count > 1)
        charged[mounts - 1] = False
        self.links = with_detours(links, self._prices(np.zeros(mounts)), charged, proved=True)

    def estimate(self, tolls: Floats) -> Loop:
        """A cheap loop, and the bound that would follow if it were the cheapest."""
        arcs, cost = good_loop(self.links, self._prices(tolls), self.problem.sides, self._root)
        self._root = int(self.links.head[arcs[len(arcs) // 3]]) if len(arcs) else None
        return Loop(arcs, self.count * cost - float(tolls.sum()))

    def bound(self, tolls: Floats, go_on: Callable[[], bool]) -> Loop:
        """The cheapest loop that is found while it may `go_on`, and a proved bound on all the barriers."""
        prices, sides = self._prices(tolls), self.problem.sides
        known = good_loop(self.links, prices, sides, self._root)
        loop, least = cheapest_loop(self.links, prices, sides, go_on, known)
        return Loop(loop.arcs, self.count * least - float(tolls.sum()))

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
        entry = (self.problem.mount_price + tolls)[self._group_mount] * self._group_share
        return Prices(self._price, self._group, entry)
