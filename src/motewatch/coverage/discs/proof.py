"""The two halves of a proof: chains for the lower bound, and a crossing for the upper."""

import math

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.coverage.discs.counting import find_chains, find_cut
from motewatch.coverage.site.regions import Region


def best_chains(region: Region, discs: Floats, radio: float) -> list[Ints]:
    """The most chains that can be proved, nearest the entry first."""
    # A lower bound could otherwise depend on the order of the file's rows.
    order = np.arange(len(discs)) if region.convex else np.lexsort(discs.T)
    found = (find_chains(view.sensors(*discs[order].T.copy()), view.walls, radio) for view in region.views())
    chains = [order[chain] for chain in max(found, key=len)]
    entry = region.lane(0)[0]
    return sorted(chains, key=lambda chain: math.dist(discs[chain[0], :2], entry))


def weakest_crossing(region: Region, discs: Floats, lower_bound: int) -> tuple[Floats, Ints]:
    """A path from entry to exit, and the few sensors that see it."""
    from motewatch.coverage.discs.crossing import find_crossing

    crossings = []
    # The cut of all possible links always has a crossing of its own. That of the proved links may have a better one.
    for proved in (False,) if region.convex else (False, True):
        cuts = (find_cut(view.sensors(*discs.T.copy(), proved=proved), view.walls) for view in region.views())
        cut, farthest = min(cuts, key=lambda option: len(option[0]))
        near = discs[cut, :2] if len(cut) else region.lane(0.5)[:1] if farthest is None else discs[[farthest], :2]
        crossings.append(find_crossing(region, discs, cut, near, strict=not proved))
        if len(crossings[-1][1]) == lower_bound:
            break
    return min(crossings, key=lambda crossing: len(crossing[1]))
