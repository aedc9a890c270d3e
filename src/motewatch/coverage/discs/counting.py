"""The kernels' answers in the layout's own terms: counts for many trials, or the chains and cut of one layout."""

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.core.compiled import compiled
from motewatch.coverage.discs.field import Field, linked, pack
from motewatch.coverage.discs.flow import SIDE, max_flow
from motewatch.coverage.discs.rings import closed_loops
from motewatch.coverage.site.walls import Sensors, Walls

ALL = 2**31
_LOOK_AHEAD = 40


def count_barriers(trials: Sensors, walls: Walls, radio: float, enough: int = ALL) -> Ints:
    """One count for each row of `trials`, stopping at `enough`."""
    return (_count_loops if walls.seam.length else _count_chains)(trials, walls, radio, enough)


def find_chains(sensors: Sensors, walls: Walls, radio: float) -> list[Ints]:
    """The most chains found that share no sensor, each from start to end."""
    field = pack(sensors)
    if walls.seam.length:
        return [field.original[loop] for loop in follow(closed_loops(field, walls, radio, ALL)[1])]
    return [
        field.original[_taut(field, walls, radio, chain)] for chain in follow(max_flow(field, walls, radio, ALL)[1])
    ]


def find_cut(sensors: Sensors, walls: Walls) -> tuple[Ints, int | None]:
    """The fewest sensors without which no chain remains, and the farthest sensor still joined to the start."""
    field = pack(sensors)
    _, before, unreached = max_flow(field, walls, np.inf, ALL)
    reached = np.unpackbits(unreached.view(np.uint8), count=len(before), bitorder="little") == 0
    cut = np.array([chain[reached[chain]][-1] for chain in follow(before)], dtype=np.int64)
    joined = field.original[reached]
    return field.original[cut], int(joined[sensors.progress[joined].argmax()]) if len(joined) else None


def follow(before: Ints) -> list[Ints]:
    """Chains from predecessors."""
    members, ends = _follow(before)
    return np.split(members, ends)[:-1]


@compiled
def _taut(field: Field, walls: Walls, radio: float, chain: Ints) -> Ints:
    """A chain without the detours that rerouting left in it."""
    x, y, r = field.x, field.y, field.r
    kept = place = 0
    while place < len(chain) - 1:
        here, ahead = chain[place], min(len(chain) - 1, place + _LOOK_AHEAD)
        while ahead > place + 1:
            other = chain[ahead]
            # Most are too far, and this test costs far less than the whole one.
            near = (x[here] - x[other]) ** 2 + (y[here] - y[other]) ** 2 <= (r[here] + r[other]) ** 2
            if near and linked(field, walls, radio, here, other):
                break
            ahead -= 1
        kept, place = kept + 1, ahead
        chain[kept] = chain[place]
    return chain[: kept + 1]


@compiled
def _follow(before: Ints) -> tuple[Ints, Ints]:
    after = np.full(len(before), -1, np.int64)
    for sensor, previous in enumerate(before):
        if previous >= 0:
            after[previous] = sensor
    members, ends = np.empty(len(before), np.int64), np.empty(len(before), np.int64)
    filled = chains = 0
    for first in range(len(before)):
        if before[first] == SIDE:
            sensor = first
            while sensor >= 0:
                members[filled] = sensor
                filled, sensor = filled + 1, after[sensor]
            ends[chains] = filled
            chains += 1
    return members[:filled], ends[:chains]


@compiled
def _trial(trials: Sensors, row: int) -> Field:
    return pack(Sensors(trials.x[row], trials.y[row], trials.r[row], trials.progress[row], trials.role[row]))


@compiled
def _count_chains(trials: Sensors, walls: Walls, radio: float, enough: int) -> Ints:
    return np.array([max_flow(_trial(trials, row), walls, radio, enough)[0] for row in range(len(trials.x))])


@compiled
def _count_loops(trials: Sensors, walls: Walls, radio: float, enough: int) -> Ints:
    return np.array([closed_loops(_trial(trials, row), walls, radio, enough)[0] for row in range(len(trials.x))])
