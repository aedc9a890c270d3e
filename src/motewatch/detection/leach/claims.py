"""A LEACH node's claims, set against what other nodes and the base station say.

A lost report can only take a witness away, so no check that accuses a node counts on a report being absent.
"""

import math

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.compiled import compiled
from motewatch.detection.leach.columns import (
    ADV_R,
    ADV_S,
    AT_BS,
    DATA_S,
    DIST_TO_BS,
    DIST_TO_CH,
    HEAD,
    IS_CH,
    JOIN_R,
    JOIN_S,
    RANK,
    TO_BS,
)
from motewatch.detection.profile import NODE, Check

CHECKS = (
    Check("members who sent it data, though it denies being a head"),
    Check("members who sent it data, beyond the joins it admits"),
    Check("packets it claims that the base station never got"),
    Check("packets it claims to have sent no distance"),
    Check("adverts that no head admits", "Most nodes heard far more adverts than the cluster heads admit to sending."),
    Check(
        "packets missing at the base station",
        "The base station counted far fewer packets than the nodes claim to have sent it, and none fared well.",
    ),
)
_POSES, _DENIES_MEMBERS, _NEVER_ARRIVED, _NO_DISTANCE, _HIDDEN_ADVERTS, _ALL_MISSING = range(len(CHECKS))
# Not proof of a lie, but something for a model to learn from.
NAMES = (*(check.feature for check in CHECKS), "cluster: others at the same distance")
_SAME_DISTANCE = len(CHECKS)

_WITNESSES = 3
_FAIR_DELIVERY = 0.75  # a link that delivers less than this, against the round's best, is not merely lossy
_FEWEST_PACKETS = 5  # to tell how well a link delivers

# A round counts as rebuilt when the protocol's own counters say that most of it is here.
_LEAST_ADVERTS, _LEAST_JOINS, _LEAST_RANKS = 0.55, 0.55, 0.75


@compiled
def named_heads(reports: Floats) -> Ints:
    """For each member in a round, the row of the node that it calls its head; -1 for a head, or if there is none."""
    nodes, named = reports[:, NODE].copy(), np.full(len(reports), -1)
    for row in range(len(reports)):
        head = np.searchsorted(nodes, reports[row, HEAD])
        if head < len(nodes) and nodes[head] == reports[row, HEAD] and head != row and not reports[row, IS_CH] > 0:
            named[row] = head
    return named


@compiled
def is_whole(reports: Floats) -> bool:
    """By the heads' counters; or else by the members' places in the schedules, which no head's report can spoil."""
    sent = heard = joined = admitted = 0.0
    for row in range(len(reports)):
        # max() keeps its first argument when the second is NaN.
        sent, heard = sent + max(0.0, reports[row, ADV_S]), max(heard, reports[row, ADV_R])
        joined, admitted = joined + max(0.0, reports[row, JOIN_S]), admitted + max(0.0, reports[row, JOIN_R])
    if sent >= _LEAST_ADVERTS * heard and joined >= _LEAST_JOINS * admitted:
        return True
    named = named_heads(reports)
    members = np.bincount(named + 1)
    scheduled = fitting = 0
    for row in range(len(reports)):
        if named[row] >= 0 and reports[row, RANK] > 0:
            scheduled += 1
            fitting += reports[row, RANK] <= members[named[row] + 1]
    return scheduled >= _WITNESSES and fitting >= _LEAST_RANKS * scheduled


@compiled
def check_round(reports: Floats, named: Ints, found: Array) -> None:
    """Fill in a column for each of `NAMES`. A check's column is 0 where the claim stands."""
    found[:] = 0
    _check_members(reports, named, found)
    _check_adverts(reports, named, found)
    _check_forwarding(reports, found)


@compiled
def _check_members(reports: Floats, named: Ints, found: Array) -> None:
    """Made-up identities stand at one distance from their head, and take a slot each. A report with another's distance
    and slot too is a mere copy: it is no second witness, and is not held against the member that it copies."""
    first_at, firsts = {(-1, 0.0): -1}, np.arange(len(reports))
    senders, others = np.zeros(len(reports)), np.zeros(len(reports))
    for row in range(len(reports)):
        if named[row] < 0:
            continue
        if reports[row, DIST_TO_CH] > 0:
            firsts[row] = first_at.setdefault((named[row], reports[row, DIST_TO_CH]), row)
        if firsts[row] == row or reports[row, RANK] != reports[firsts[row], RANK]:
            others[firsts[row]] += firsts[row] != row
            # Under flooding, members name nodes that never were heads. But they then get no slot, and send no data.
            senders[named[row]] += reports[row, DATA_S] > 0
    for row in range(len(reports)):
        found[row, _SAME_DISTANCE] = others[firsts[row]]
        if reports[row, IS_CH] == 0 and senders[row] >= _WITNESSES:
            found[row, _POSES] = senders[row]
        elif senders[row] >= 2 * reports[row, JOIN_R] + _WITNESSES:
            found[row, _DENIES_MEMBERS] = senders[row] - reports[row, JOIN_R]


@compiled
def _check_adverts(reports: Floats, named: Ints, found: Array) -> None:
    """Adverts do not say who sent them, so this names nobody. Heads whose reports were lost are allowed for."""
    admitted, unheard_heads, first_head = 0.0, set(), 0
    for row in range(len(reports) - 1, -1, -1):
        admitted += max(0.0, reports[row, ADV_S])
        if reports[row, IS_CH] > 0:
            first_head = row
        elif named[row] < 0 < reports[row, JOIN_S]:
            unheard_heads.add(reports[row, HEAD])
    witnesses = beyond = 0.0
    for heard in reports[:, ADV_R]:
        if heard > 1.5 * (admitted + len(unheard_heads)) + _WITNESSES:
            witnesses, beyond = witnesses + 1, beyond + heard - admitted
    if 2 * witnesses > len(reports):
        found[first_head, _HIDDEN_ADVERTS] = round(beyond / witnesses)


@compiled
def _check_forwarding(reports: Floats, found: Array) -> None:
    claimed, counted = reports[:, TO_BS], reports[:, AT_BS]
    senders = np.flatnonzero(claimed > 0)
    best, gives_distances = 0.0, False
    for row in senders:
        gives_distances |= reports[row, DIST_TO_BS] > 0
        if claimed[row] >= _FEWEST_PACKETS:
            best = max(best, min(counted[row] / claimed[row], 1.0))
    for row in senders:
        if gives_distances and reports[row, DIST_TO_BS] == 0:
            found[row, _NO_DISTANCE] = claimed[row]
        # Where nobody's packets arrive, the fault may be the base station's.
        check, share = (_NEVER_ARRIVED, best) if best >= _FAIR_DELIVERY else (_ALL_MISSING, _FAIR_DELIVERY)
        if counted[row] < _FAIR_DELIVERY * share * claimed[row] - math.sqrt(claimed[row]):
            found[row, check] = claimed[row] - counted[row]
