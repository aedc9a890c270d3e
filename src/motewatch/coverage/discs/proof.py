"""The two halves of a proof: chains for the lower bound, and a crossing for the upper."""

import math

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.coverage.discs.counting import find_chains, find_cut
from motewatch.coverage.site.regions import Region, Ring

_SEAMS = 8


def seam_views(region: Region, discs: Floats) -> list[tuple[float, Floats]]:
    """The layout turned by several angles, on a ring, since the bounds there depend on where the seam falls."""
    angles = [math.tau * turn / _SEAMS for turn in range(1, _SEAMS)] if isinstance(region, Ring) else []
    return [(0.0, discs), *((angle, turned(discs, angle)) for angle in angles)]


def turned(points: Floats, angle: float) -> Floats:
    result = points.copy()
    result[:, :2] = points[:, :2] @ [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
    return result


def best_chains(region: Region, discs: Floats, radio: float) -> list[Ints]:
    """The most chains that can be proved, nearest the entry first."""
    # A lower bound could otherwise depend on the order of the file's rows.
    order = np.arange(len(discs)) if region.convex else np.lexsort(discs.T)
    views = (region.sensors(*view.T.copy()) for _, view in seam_views(region, discs[order]))
    chains = [order[chain] for chain in max((find_chains(view, region.walls, radio) for view in views), key=len)]
    entry = region.lane(0)[0]
    return sorted(chains, key=lambda chain: math.dist(discs[chain[0], :2], entry))


def weakest_crossing(region: Region, discs: Floats, lower_bound: int) -> tuple[Floats, Ints]:
    """A path from entry to exit, and the few sensors that see it."""
    from motewatch.coverage.discs.crossing import find_crossing

    crossings = []
    # The generous cut always has a crossing of its own. The cautious one may have a better one nearby.
    for proved in (False,) if region.convex else (False, True):
        views = (region.sensors(*view.T.copy(), proved=proved) for _, view in seam_views(region, discs))
        cut, farthest = min((find_cut(view, region.walls) for view in views), key=lambda option: len(option[0]))
        near = discs[cut, :2] if len(cut) else region.lane(0.5)[:1] if farthest is None else discs[[farthest], :2]
        crossings.append(find_crossing(region, discs, cut, near, strict=not proved))
        if len(crossings[-1][1]) == lower_bound:
            break
    return min(crossings, key=lambda crossing: len(crossing[1]))
