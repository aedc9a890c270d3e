"""The most chains that share no sensor: a unit-capacity max flow, held as one predecessor a sensor."""

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.core.compiled import compiled, inlined
from motewatch.coverage.discs.bits import BLOCK, add, all_of, highest_bit, overlapping, remove
from motewatch.coverage.discs.field import Field, link
from motewatch.coverage.site.walls import DOUBTFUL, END, START, Walls

FREE = -1  # the predecessor of a sensor in no chain
SIDE = -2  # and of a chain's first sensor


@compiled
def max_flow(field: Field, walls: Walls, radio: float, enough: int) -> tuple[int, Ints, Ints]:
    """The count (stopping at `enough`), each sensor's predecessor, and the set that the last search left unreached.

    This is Ford and Fulkerson's method, with depth-first searches for augmenting paths. A search that steps onto a
    sensor already in a chain takes it over, and carries on from that sensor's old predecessor, which now needs
    another way forward. A sensor overlaps itself, and that step drops it from its chain.

    Invariants:
    - `before` describes `chains` whole chains, and `free` holds the sensors in none of them, starts aside.
    - `starts[:start_count]` are the start sensors that begin no chain, and may yet.
    - No augmenting path passes through a sensor outside `viable`.
    - `unvisited` serves all the searches of a phase, so a phase steps onto each sensor at most once. A search may
      then fail only because another was in its way, and is tried again; a phase that finds nothing proves the count.
    - At each depth, a search stands on `standing[depth]` and steps onto `stepped_on[depth]`.
    """
    x, y, r, role, _, boxes, nearby_from, nearby = field
    count = len(role)
    before = np.full(count, FREE, np.int64)
    viable = all_of(count)
    starts = np.empty(count, np.int64)
    start_count = doubts = 0
    for sensor in range(count - 1, -1, -1):
        doubts |= role[sensor] & DOUBTFUL
        if role[sensor] & START:
            starts[start_count] = sensor
            start_count += 1
            remove(viable, sensor)
    free = viable.copy()
    unvisited = viable.copy()
    standing = np.empty(count + 1, np.int64)
    stepped_on = np.empty(count + 1, np.int64)

    chains = 0
    while start_count and chains < enough:
        found_before, retry = chains, 0
        for start in starts[:start_count]:
            depth = 0
            standing[0] = start
            while depth >= 0 and not role[standing[depth]] & END:
                here = standing[depth]
                hx, hy, hr = x[here], y[here], r[here]
                # Choose the next step. A free sensor ahead is best; otherwise any unvisited one, farthest along first.
                target = -1
                for slot in range(nearby_from[here >> 6], nearby_from[(here >> 6) + 1]):
                    block = nearby[slot]
                    if target >= 0 and block < here >> 6:
                        break
                    word = unvisited[block]
                    if word == 0 or (target >= 0 and word & free[block] == 0):
                        continue
                    if hx + hr < boxes[block, 0] or hx - hr > boxes[block, 1]:
                        continue
                    if hy + hr < boxes[block, 2] or hy - hr > boxes[block, 3]:
                        continue
                    word &= overlapping(x, y, r, block, hx, hy, hr, radio)
                    if doubts:
                        word = _first_linked(field, walls, here, block, word, free[block])
                    if word & free[block] and block * BLOCK + highest_bit(word & free[block]) > here:
                        target = block * BLOCK + highest_bit(word & free[block])
                        break
                    if word and target < 0:
                        target = block * BLOCK + highest_bit(word)
                if target < 0:
                    depth -= 1
                    continue
                remove(unvisited, target)
                stepped_on[depth] = target
                depth += 1
                standing[depth] = target if before[target] == FREE else before[target]

            if depth >= 0:
                _augment(before, free, standing, stepped_on, depth)
                chains += 1
                if chains == enough:
                    break
            elif chains == found_before:
                # No other search stood in this one's way, so all that it reached is a dead end for good.
                _copy(unvisited, viable)
            else:
                starts[retry] = start
                retry += 1
        if chains == found_before:
            break
        start_count = retry
        _copy(viable, unvisited)
    return chains, before, unvisited


@inlined
def _augment(before: Ints, free: Ints, standing: Ints, stepped_on: Ints, depth: int) -> None:
    """Turn a search that reached the end into one more chain."""
    before[standing[0]] = SIDE
    for step in range(depth):
        if stepped_on[step] == standing[step]:
            before[stepped_on[step]] = FREE
            add(free, stepped_on[step])
        else:
            before[stepped_on[step]] = standing[step]
            remove(free, stepped_on[step])


@inlined
def _copy(source: Ints, target: Ints) -> None:
    for block in range(len(source)):  # a slice assignment takes seconds longer to compile
        target[block] = source[block]


@inlined
def _first_linked(field: Field, walls: Walls, here: int, block: int, word: int, free: int) -> int:
    """Drop overlaps that lie outside the region, until the highest bit, and the highest free one, are real links."""
    for wanted in (free, -1):
        while word & wanted:
            bit = highest_bit(word & wanted)
            other = block * BLOCK + bit
            doubtful = (field.role[here] | field.role[other]) & DOUBTFUL
            if not doubtful or other == here or link(field, walls, here, other) == 0:
                break
            word &= ~(1 << bit)
    return word
