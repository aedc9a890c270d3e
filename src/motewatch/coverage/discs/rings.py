"""Chains that encircle an asset.

The flow finds strands from one side of a seam round to the other; there can be no more loops than strands.
Each strand is then closed through spare sensors. The loops that result are a proved lower bound.
"""

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.core.compiled import compiled
from motewatch.coverage.discs.bits import BLOCK, add, all_of, highest_bit, holds, overlapping, remove
from motewatch.coverage.discs.field import UNLINKED, Field, link
from motewatch.coverage.discs.flow import FREE, SIDE, max_flow
from motewatch.coverage.site.walls import DOUBTFUL, END, START, Walls

_TIP = 2  # sensors at each end of a strand from which its closing is sought first


@compiled
def closed_loops(field: Field, walls: Walls, radio: float, enough: int) -> tuple[int, Ints]:
    """The number of loops, and each sensor's predecessor; a loop's first sensor has SIDE."""
    count = len(field.role)
    most, strands, _ = max_flow(field, walls, radio, min(count, 2 * enough))
    enough = min(enough, most)
    before = np.full(count, FREE, np.int64)
    pool = all_of(count)
    for sensor in range(count):
        if strands[sensor] != FREE:
            remove(pool, sensor)
    scratch = np.empty((4, count), np.int64)
    members = np.empty(count, np.int64)
    loops = 0
    for last in range(count):
        if strands[last] == FREE or not field.role[last] & END or loops >= enough:
            continue
        if field.role[last] & START:  # it covers the whole asset
            before[last] = SIDE
            loops += 1
            continue
        length, sensor = 0, last
        while sensor != SIDE:
            members[length] = sensor
            add(pool, sensor)
            length, sensor = length + 1, strands[sensor]
        loops += _close(field, walls, radio, members[:length], pool, before, scratch, False)
    for sensor in range(count):
        while loops < enough and field.role[sensor] & START and holds(pool, sensor):
            members[0] = sensor
            loops += _close(field, walls, radio, members[:1], pool, before, scratch, True)
    return loops, before


@compiled
def _close(
    field: Field, walls: Walls, radio: float, strand: Ints, pool: Ints, before: Ints, scratch: Ints, discard: bool
) -> bool:
    """Search the pool outwards from a strand until two branches meet a whole turn apart, and record that loop."""
    parent, turns, depth, queue = scratch[0], scratch[1], scratch[2], scratch[3]
    seen = np.zeros(len(pool), np.int64)
    head = tail = 0
    for place, sensor in enumerate(strand):
        add(seen, sensor)
        parent[sensor], turns[sensor], depth[sensor] = strand[max(0, place - 1)], 0, place
        if min(place, len(strand) - 1 - place) < _TIP:
            queue[tail] = sensor
            tail += 1
    middle = _TIP
    while head < tail or middle < len(strand) - _TIP:
        if head < tail:
            here, head = queue[head], head + 1
        else:
            here, middle = strand[middle], middle + 1
        for block in field.nearby[field.nearby_from[here >> 6] : field.nearby_from[(here >> 6) + 1]]:
            word = pool[block]
            word &= overlapping(field.x, field.y, field.r, block, field.x[here], field.y[here], field.r[here], radio)
            while word:
                bit = highest_bit(word)
                word &= ~(1 << bit)
                other = block * BLOCK + bit
                doubtful = (field.role[here] | field.role[other]) & DOUBTFUL
                step = link(field, walls, here, other) if doubtful and other != here else 0
                if step == UNLINKED:
                    continue
                if not holds(seen, other):
                    add(seen, other)
                    parent[other], turns[other], depth[other] = here, turns[here] + step, depth[here] + 1
                    queue[tail] = other
                    tail += 1
                elif turns[other] != turns[here] + step:
                    _record(here, other, parent, depth, pool, before)
                    return True
    if discard:
        for block in range(len(pool)):
            pool[block] &= ~seen[block]
    return False


@compiled
def _record(first: int, last: int, parent: Ints, depth: Ints, pool: Ints, before: Ints) -> None:
    """The loop climbs the search tree from `first` to where the branches fork, and descends to `last`."""
    before[first] = SIDE
    while first != last:
        if depth[first] >= depth[last]:
            remove(pool, first)
            before[parent[first]] = first
            first = parent[first]
        else:
            remove(pool, last)
            before[last] = parent[last]
            last = parent[last]
    remove(pool, first)
