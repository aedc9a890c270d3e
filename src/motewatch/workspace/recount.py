"""A proof that reuses the footprints of the sensors that an edit did not touch."""

from functools import cached_property

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.coverage.footprints.graph import SIDES, Graph, check_size, graph_within
from motewatch.coverage.footprints.shapes import Shapes, joined, mounted, outlines, within
from motewatch.coverage.proofs import Proof


class Recount(Proof):
    def follow(self, earlier: "Recount", changed: Ints) -> None:
        """`earlier` is of the same site, and of the same sensors but for those at the places `changed`."""
        if "_seen" in vars(earlier):
            vars(self)["ground"] = earlier.ground
            kept = earlier._seen.take(~np.isin(earlier._seen.owner, changed))
            vars(self)["_seen"] = joined(kept, self._seen_by(changed)) if len(changed) else kept

    @cached_property
    def graph(self) -> Graph:
        check_size(self.ground, self.devices)
        return graph_within(self.ground, mounted(self.ground, self.devices), self._seen)

    @cached_property
    def _seen(self) -> Shapes:
        return self._seen_by(np.arange(len(self.layout)))

    def _seen_by(self, sensors: Ints) -> Shapes:
        ground = self.ground
        seen = within(ground.outline, outlines(ground, mounted(ground, self.devices[sensors]), SIDES, "proved"))
        return seen._replace(owner=sensors[seen.owner])
