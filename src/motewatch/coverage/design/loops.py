"""The cheapest loop round an asset, or way from side to side, where a mount is paid for at each visit."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.compiled import compiled

_SHEETS = 3  # of the unrolled graph: a state is a node and the turns made so far
_NEW_ROOTS = 3
_LAPS = 2
_DETOUR_STEPS = (24, 240)  # the second, where the first leaves some of a group quite out of sight


class Links(NamedTuple):
    """Arcs by their tails. Each has its reverse."""

    first: Ints
    head: Array
    turn: Array
    extra: Floats  # what an arc costs beyond its head


class Prices(NamedTuple):
    node: Floats
    group: Ints  # each node's
    entry: Floats  # each group's

    @property
    def full(self) -> Floats:
        return self.node + self.entry[self.group]


class Loop(NamedTuple):
    arcs: Ints  # none if there is no loop
    cost: float


def good_loop(links: Links, prices: Prices, sides: int, root: int | None = None) -> Loop:
    """The cheapest on open ground. Round an asset, the cheapest through a `root`, and then through its far side."""
    if sides >= 0:
        return _loop_through(links, prices, sides)
    loop = Loop(np.empty(0, np.int64), np.inf) if root is None else _loop_through(links, prices, root)
    loop = loop if len(loop.arcs) else cheapest_loop(links, prices, sides, lambda: False)[0]
    for _ in range(_NEW_ROOTS if len(loop.arcs) else 0):
        other = _loop_through(links, prices, links.head[loop.arcs[(len(loop.arcs) - 1) // 2]], loop.cost)
        if not len(other.arcs):
            break
        loop = other
    return loop


def cheapest_loop(
    links: Links, prices: Prices, sides: int, go_on: Callable[[], bool], known: Loop | None = None
) -> tuple[Loop, float]:
    """The best loop found while it may `go_on`, and a cost that none is under.

    Every loop has a node just after a turn, from which it never falls a turn behind, and each such root is tried. One
    search backwards from them all gives each a lower bound, and guides its own search (A*). A second such search
    gives each root a handicap for how far behind it stands, which makes both much sharper.
    """
    if sides >= 0:
        return (loop := _loop_through(links, prices, sides)), loop.cost
    best, came, ahead = _unreached(len(prices.node))
    roots = np.unique(links.head[links.turn > 0]).astype(np.int64)
    starts, loop = roots * _SHEETS, known or Loop(roots[:0], np.inf)
    handicap = np.zeros(len(roots))
    for lap in range(_LAPS):
        if lap:
            handicap = np.nan_to_num(ahead[starts] - ahead[starts].min(initial=1e300), posinf=0)
        best[starts + 1] = prices.full[roots] + handicap
        _search(links, prices, starts + 1, -1, np.inf, len(best), np.zeros(len(best)), best, came)
        ahead = best - prices.full.repeat(_SHEETS)
        best.fill(np.inf)
    least = ahead[starts] - handicap
    for root in np.argsort(least, kind="stable"):
        start, limit = int(starts[root]), loop.cost * (1 - 1e-12)
        if least[root] >= limit or (len(loop.arcs) and not go_on()):
            return loop, min(loop.cost, float(least[root]))
        best[start] = 0
        goal, within = start + 1, limit + handicap[root]
        touched, _ = _search(links, prices, np.array([start]), goal, within, len(best), ahead, best, came)
        if best[goal] < limit:
            loop = Loop(_traced(came, start, goal), float(best[goal]))
        best[touched] = np.inf
        ahead[start] = np.inf  # a loop that passes here has now been weighed
    return loop, loop.cost


def _loop_through(links: Links, prices: Prices, root: int, under: float = np.inf) -> Loop:
    best, came, ahead = _unreached(len(prices.node))
    best[start := int(root) * _SHEETS + 1] = 0
    _search(links, prices, np.array([start]), start + 1, under * (1 - 1e-12), len(best), ahead, best, came)
    cost = float(best[start + 1])
    return Loop(_traced(came, start, start + 1) if cost < np.inf else np.empty(0, np.int64), cost)


@compiled
def _unreached(nodes: int) -> tuple[Floats, Ints, Floats]:
    """For each state: its cost, the arc and state that it is reached by, and a cost that must still follow."""
    return np.full(_SHEETS * nodes, np.inf), np.empty((_SHEETS * nodes, 2), np.int64), np.zeros(_SHEETS * nodes)


def with_detours(links: Links, prices: Prices, wanted: Flags, *, proved: bool, waived: Floats | None = None) -> Links:
    """With an arc between every two nodes of each `wanted` group, which costs what lies on the way between them.

    Along such an arc, a loop comes back to a group without paying for it again. The search for the way is short.
    Where it is not finished, the arc gets a lower bound if that must be `proved`, and otherwise the best way seen.
    Each group's arcs cost what is `waived` less.
    """
    nodes = np.flatnonzero(wanted[prices.group] & (np.diff(links.first) > 0))
    nodes = nodes[np.argsort(prices.group[nodes], kind="stable")]
    starts = np.flatnonzero(np.diff(prices.group[nodes], prepend=-1, append=-1))
    pairs, extra = _detours(links, prices._replace(entry=prices.entry * (not proved)), nodes, starts, proved)
    if not len(pairs):
        return links
    if waived is not None:
        extra -= waived[prices.group[pairs[:, 0]]]
    order = np.argsort(tails := pairs.T.ravel(), kind="stable")
    places = links.first[tails[order] + 1]
    return Links(
        links.first + np.searchsorted(tails[order], np.arange(len(links.first))),
        np.insert(links.head, places, pairs.T[::-1].ravel()[order]),
        np.insert(links.turn, places, 0),
        np.insert(links.extra, places, np.tile(extra, 2)[order]),
    )


@compiled
def _detours(links: Links, prices: Prices, nodes: Ints, starts: Ints, proved: bool) -> tuple[Ints, Floats]:
    best, came, ahead = _unreached(len(prices.node))
    most = (np.diff(starts) ** 2).sum() // 2
    pairs, extra, count = np.empty((most, 2), np.int64), np.empty(most), 0
    for group in range(len(starts) - 1):
        name = prices.group[nodes[starts[group]]]
        entry, prices.entry[name] = prices.entry[name], 0
        for place in range(starts[group], starts[group + 1] - 1):
            start = nodes[place] * _SHEETS + 1
            others, touched = nodes[place + 1 : starts[group + 1]], nodes[:0].copy()
            for steps in _DETOUR_STEPS:
                best[touched] = np.inf
                best[start] = 0
                touched, radius = _search(links, prices, np.array([start]), -1, np.inf, steps, ahead, best, came)
                if not proved or best[others * _SHEETS + 1].max() < np.inf:
                    break
            for other in others:
                state = other * _SHEETS + 1
                between = min(best[state] - prices.node[other], radius if proved else np.inf)
                if between < np.inf and not (best[state] < np.inf and came[state, 1] == start):
                    pairs[count, 0], pairs[count, 1], extra[count] = nodes[place], other, max(between, 0.0)
                    count += 1
            best[touched] = np.inf
        prices.entry[name] = entry
    return pairs[:count], extra[:count]


@compiled
def _search(
    links: Links,
    prices: Prices,
    starts: Ints,
    goal: int,
    limit: float,
    steps: int,
    ahead: Floats,
    best: Floats,
    came: Ints,
) -> tuple[Ints, float]:
    """Dijkstra's method, for at most `steps` states: those that it touched, and a bound on all that it left."""
    first, head, turn, extra = links
    price, group, entry = prices
    heap = [(best[start] + ahead[start], start) for start in starts]
    heapq.heapify(heap)
    touched = list(starts)
    while heap:
        reached, here = heapq.heappop(heap)
        if reached > best[here] + ahead[here]:
            continue
        if here == goal or not steps:
            return np.array(touched), reached
        steps -= 1
        node, so_far = here // _SHEETS, best[here]
        for arc in range(first[node], first[node + 1]):
            other, sheet = head[arc], here - node * _SHEETS + turn[arc]
            if not 0 <= sheet < _SHEETS:
                continue
            # What an arc waives may exceed a price that has been cut, and no step may cost less than nothing.
            there, total = other * _SHEETS + sheet, so_far + max(0.0, extra[arc] + price[other])
            if group[other] != group[node] or turn[arc]:  # a loop that stays on one mount must pay for it too
                total += entry[group[other]]
            if total < best[there] * (1 - 1e-14) and total + ahead[there] < limit:
                if best[there] == np.inf:
                    touched.append(there)
                best[there], came[there, 0], came[there, 1] = total, arc, here
                heapq.heappush(heap, (total + ahead[there], there))
    return np.array(touched), np.inf


def _traced(came: Ints, start: int, state: int) -> Ints:
    arcs = []
    while state != start:
        arc, state = came[state]
        arcs.append(arc)
    return np.array(arcs[::-1], np.int64)
