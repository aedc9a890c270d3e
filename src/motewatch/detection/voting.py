"""Which of a network's reports make a round. No one clock is believed: the round is what most nodes say it is.

The oldest waiting report and the others with its round number are a *group*, with one report a node. A group ends when
a node of it reports again and nobody is missing, or when most nodes have reported something else. It is a round if
most nodes are in it, or if its number lies between those of the rounds before and after. Otherwise its reports are
strays. Each decision rests only on the order of the reports, so a stream and a file get the same rounds.
"""

import math

import numpy as np

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.core.compiled import compiled, inlined

# What becomes of a report that is in no round.
STRAY, REPEAT, WAITING = -1, -2, -3

# A network's clock: the numbers of its last two rounds, the position of its run's first report, and how many strays
# it has had since its last round.
LAST, BEFORE_LAST, RUN_START, STRAYS = range(4)
NEW_CLOCK = (-math.inf, -math.inf, -math.inf, 0.0)

# A node's marks: its last round, its last group, and the last that it voted against. A group goes by its first row.
_IN_ROUND, _IN_GROUP, _AGAINST = range(3)

_FEWEST_VOTERS = 10  # a smaller network counts as this large, so that a few strays cannot end its round
_STUCK = 3  # if so many report anew under the same number, from the first node on, the next round has kept it
_LEAST_NEW_SHARE = 0.1  # a group that is nearly all repeats is an old round sent again


@compiled
def find_rounds(
    nodes: Ints,
    numbers: Floats,
    positions: Floats,
    originals: Floats,
    expected: Flags,
    clock: Floats,
    window: float,
    is_end: bool,
) -> tuple[Ints, Ints, Flags, Flags]:
    """Each report's round, counted from 0, or else its fate, and how many rounds had closed once that was settled;
    and for each round, whether it begins a run, and whether its reports outnumber the strays that came with them.

    `nodes` are places in `expected`, which flags the nodes of the last round. That and `clock` are updated. `originals`
    holds the position of the report that each one repeats, or NaN. With `is_end`, nothing is left waiting.
    """
    fates, follows = np.full(len(nodes), WAITING), np.zeros(len(nodes), np.int64)
    begins_run, is_orderly = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    marks = np.full((3, len(expected)), -2)
    marks[_IN_ROUND, expected] = -1
    members = np.empty(len(nodes), np.int64)
    rounds, last_size = 0, expected.sum()

    for first in range(len(nodes)):
        if fates[first] != WAITING:
            continue
        has_ended, size, new, voters, between, following = _gather(
            first, nodes, numbers, originals, fates, clock, window, rounds, last_size, marks, members
        )
        if not (has_ended or is_end):
            break
        number, last = numbers[first], clock[LAST]
        if 2 * size > max(last_size, voters):  # unless it is an old round that came late, and the run goes on
            is_round = not _order(number, last, window) < 0 < _order(following, last, window)
        else:
            is_credible = 2 * size > min(voters, _FEWEST_VOTERS)
            is_round = size > between and _is_in_turn(last, number, following, window, is_credible)
        if not is_round or new <= _LEAST_NEW_SHARE * size:
            for row in members[:size]:
                _reject(row, rounds, fates, follows, originals, clock)
            continue
        fates[members[:size]], follows[members[:size]] = rounds, rounds + 1
        # Of the reports that came in between, only those of a node that has moved on can belong to a later round.
        for row in range(first, members[size - 1]):
            has_moved_on = marks[_IN_GROUP, nodes[row]] == first and _order(numbers[row], number, window) != 0
            if fates[row] == WAITING and (originals[row] >= clock[RUN_START] or not has_moved_on):
                _reject(row, rounds + 1, fates, follows, originals, clock)
        marks[_IN_ROUND][nodes[members[:size]]] = rounds
        # If time goes back by less than a round, it was the last round that was wrong.
        before = clock[BEFORE_LAST]
        goes_back = _order(number, last, window) < 0 and (before == -math.inf or _order(number, before, window) <= 0)
        begins_run[rounds], is_orderly[rounds] = goes_back or last == -math.inf, size > clock[STRAYS]
        if begins_run[rounds]:
            clock[RUN_START], clock[BEFORE_LAST] = positions[first], -math.inf
        elif number > last:
            clock[BEFORE_LAST] = last
        clock[LAST], clock[STRAYS] = number, 0
        rounds, last_size = rounds + 1, size

    expected[:] = marks[_IN_ROUND] == rounds - 1
    return fates, follows, begins_run[:rounds], is_orderly[:rounds]


@inlined
def _gather(
    first: int,
    nodes: Ints,
    numbers: Floats,
    originals: Floats,
    fates: Ints,
    clock: Floats,
    window: float,
    rounds: int,
    last_size: int,
    marks: Ints,
    members: Ints,
) -> tuple[bool, int, int, int, int, float]:
    """Put the rows of the group that begins at `first` in `members`. Any other report is a vote against it.

    Returns whether it has ended; its size; how many of its reports are no repeats; how many nodes voted; how many votes
    came between its reports; and the number that most votes gave.
    """
    size = new = present = voters = between = lead = 0
    earlier = 0  # votes for a round that is due before this one
    unbroken = twice = 0  # votes since its latest report; and those of them that its own nodes gave under its number
    number, following, has_moved_on = numbers[first], math.nan, False
    for row in range(first, len(nodes)):
        if fates[row] != WAITING:
            continue
        node, order = nodes[row], _order(numbers[row], number, window)
        is_member, is_expected = marks[_IN_GROUP, node] == first, marks[_IN_ROUND, node] == rounds - 1
        is_repeat = originals[row] >= clock[RUN_START]
        # A node that missed the last round, and comes after others have moved on, is a round behind.
        if order == 0 and not is_member and (is_expected or not (has_moved_on and last_size)):
            members[size], marks[_IN_GROUP, node] = row, first
            size, new, present = size + 1, new + (not is_repeat), present + is_expected
            between, unbroken, twice, has_moved_on = between + unbroken, 0, 0, False
            continue
        if is_repeat and new:
            continue
        # At first nobody is expected, and only the return of the very first node shows that all have spoken.
        if is_member and (present == last_size if last_size else order > 0 and node == nodes[first]):
            return True, size, new, voters + 1, between, numbers[row]

        is_new_voter, marks[_AGAINST, node] = marks[_AGAINST, node] != first, first
        voters, unbroken = voters + is_new_voter, unbroken + 1
        twice += is_new_voter and is_member and order == 0
        earlier += order < 0 < _order(numbers[row], clock[LAST], window)
        has_moved_on |= is_member and order > 0
        if not lead:  # Boyer and Moore's majority vote
            following = numbers[row]
        lead += 1 if _order(numbers[row], following, window) == 0 else -1
        everyone = max(size, last_size, _FEWEST_VOTERS)
        is_stuck = twice >= _STUCK and marks[_AGAINST, nodes[first]] == first
        if 2 * voters > everyone or unbroken > everyone or earlier > size or is_stuck:
            return True, size, new, voters, between, following
    return False, size, new, voters, between, following


@inlined
def _order(number: float, first: float, window: float) -> int:
    """Whether a number comes before the round that began at `first` (-1), in it (0) or after it (1)."""
    return -1 if number < first - window / 4 else 1 if number > first + window else 0


@inlined
def _is_in_turn(last: float, number: float, following: float, window: float, is_credible: bool) -> bool:
    """Whether a minority's number lies between those before and after it. Only a credible one may do so by way of a
    restart. `following` is NaN if nothing follows."""
    goes_on, leads = _order(number, last, window) > 0, math.isnan(following) or _order(following, number, window) > 0
    if goes_on and leads:
        return is_credible or last > -math.inf
    return is_credible and (_order(following, last, window) < 0 if goes_on else leads and following <= last + window)


@inlined
def _reject(row: int, rounds: int, fates: Ints, follows: Ints, originals: Floats, clock: Floats) -> None:
    is_repeat = originals[row] >= clock[RUN_START]
    fates[row], follows[row] = REPEAT if is_repeat else STRAY, rounds
    clock[STRAYS] += not is_repeat
