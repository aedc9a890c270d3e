"""How the sensors of a design reach a gateway, with more sensors bought as relays where they must be."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.coverage.design.candidates import MAX_LINKS
from motewatch.coverage.footprints.overlap import TooLargeError


class Radio:
    """A station is a mount, or after those a radio that is there already. The last stands for all the gateways.

    Attributes:
        station: Each sensor's.
        price: That of the cheapest sensor, which serves as a relay.
        mount_price: Each mount's.
        hops: A row for each hop that leads away from the gateways: where from, and where to.
    """

    def __init__(
        self, points: Floats, gateways: Floats, reach: float, station: Ints, price: float, mount_price: Floats
    ) -> None:
        self.station, self.price, self.mount_price, self.root = station, price, mount_price, len(points)
        direct = KDTree(gateways).query(points)[0] <= reach
        far, tree = np.flatnonzero(~direct), KDTree(points)
        if tree.query_ball_point(points[far], reach, return_length=True).sum() > MAX_LINKS:
            raise TooLargeError(f"The mounts are in radio range of each other in over {MAX_LINKS:,} pairs.", "spacing")
        near = tree.sparse_distance_matrix(KDTree(points[far]), reach, output_type="ndarray")
        hops = np.column_stack([near["i"], far[near["j"]]])
        first = np.column_stack(np.broadcast_arrays(self.root, np.flatnonzero(direct)))
        self.hops = np.vstack([first, hops[hops[:, 0] != hops[:, 1]]])

    @property
    def reachable(self) -> Flags:
        """The sensors that can report, if enough relays are bought."""
        return np.asarray(np.isfinite(self._ways(np.ones(self.root + 1))[0][self.station]))

    def relays(self, sensors: Ints, offered: Ints | None = None) -> Ints:
        """Mounts that join some sensors to a gateway, cheapest first; those that are `offered` are preferred."""
        stations, relays = np.unique(self.station[sensors]), list[int]()
        cost, bought = np.zeros(self.root + 1), np.ones(self.root + 1, bool)
        cost[: len(self.mount_price)] = self.mount_price + self.price
        step = (cost.max() or 1) * 1e-6  # so that even free relays are few
        cost[[] if offered is None else offered] = 0
        bought[: len(self.mount_price)], bought[stations] = False, True
        while True:
            distance, parent = self._ways(np.where(bought, step / 1e6, cost + step))
            if not len(unheard := stations[distance[stations] >= step]):
                return np.array(relays, np.int64)
            station = unheard[distance[unheard].argmin()]
            while (station := parent[station]) >= 0:
                relays += [] if bought[station] else [station]
                bought[station] = True

    def cost_of(self, relays: Ints) -> float:
        return float((self.mount_price[relays] + self.price).sum())

    def _ways(self, cost: Floats) -> tuple[Floats, Ints]:
        graph = csr_array((cost[self.hops[:, 1]], tuple(self.hops.T.astype(np.int32))), shape=(self.root + 1,) * 2)
        return dijkstra(graph, indices=self.root, return_predecessors=True)  # type: ignore[no-any-return]
