"""Which sensors can report to a gateway, with the others as relays."""

from typing import Any

import numpy as np

from motewatch.core.arrays import Flags, Floats, Ints

_MOST_HOPS = 1_000_000
_NEAREST = 8


def reach_gateway(points: Floats, gateways: Floats, radio: float) -> Flags:
    return Network(points, gateways, radio).reporting()


class Network:
    """Hops of at most `radio` metres, which nothing blocks. The node after the last sensor is all the gateways."""

    def __init__(self, sensors: Floats, gateways: Floats, radio: float) -> None:
        self._root = len(sensors)
        self._pairs = np.minimum(_hops(np.vstack([sensors, gateways]), radio), self._root)

    def reporting(self, working: Flags | None = None) -> Flags:
        reached = np.zeros(self._root + 1, bool)
        reached[self._search(working)[1]] = True
        return reached[:-1]

    def relays(self) -> dict[int, Ints]:
        """Each sensor that some others cannot report without, and those others; the farthest first.

        They are the articulation points of a depth-first tree (Hopcroft and Tarjan, 1973).
        """
        links, order, parent = self._search(None)
        rank, size = np.full(self._root + 1, len(order)), np.ones(self._root + 1, np.int64)
        rank[order] = np.arange(len(order))
        low = rank.copy()  # the earliest node that a hop from each subtree reaches
        np.minimum.at(low, np.repeat(np.arange(len(rank)), np.diff(links.indptr)), rank[links.indices])
        cut_off: dict[int, list[Ints]] = {}
        for node in order[:0:-1].tolist():
            above = int(parent[node])
            if above != self._root and low[node] >= rank[above]:
                cut_off.setdefault(above, []).append(order[rank[node] : rank[node] + size[node]])
            low[above], size[above] = min(low[above], low[node]), size[above] + size[node]
        return {relay: lost[0] if len(lost) == 1 else np.concatenate(lost) for relay, lost in cut_off.items()}

    def _search(self, working: Flags | None) -> tuple[Any, Ints, Ints]:
        """The hops as a matrix, the nodes in depth-first order from the gateways, and each node's parent."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import depth_first_order

        pairs = self._pairs if working is None else self._pairs[np.append(working, True)[self._pairs].all(axis=1)]
        ends = (pairs.T.ravel(), pairs.T[::-1].ravel())
        links = coo_array((np.ones(2 * len(pairs)), ends), shape=(self._root + 1,) * 2).tocsr()
        return links, *depth_first_order(links, self._root)


def _hops(points: Floats, radio: float) -> Ints:
    """All pairs in range. Of too many, those to near neighbours and in a triangulation, which join the same points."""
    from scipy.spatial import Delaunay, KDTree

    tree, sample = KDTree(points), points[:: len(points) // 1000 + 1]
    if tree.query_ball_point(sample, radio, return_length=True).sum() * len(points) <= 2 * _MOST_HOPS * len(sample):
        return np.asarray(tree.query_pairs(radio, output_type="ndarray"))
    triangles = Delaunay(points - points.mean(axis=0), qhull_options="QJ").simplices
    nearest = np.column_stack([np.arange(len(points)).repeat(_NEAREST), tree.query(points, _NEAREST)[1].ravel()])
    pairs = np.vstack([triangles[:, :2], triangles[:, 1:], triangles[:, ::2], nearest])
    return np.asarray(pairs[np.hypot(*(points[pairs[:, 0]] - points[pairs[:, 1]]).T) <= radio])
