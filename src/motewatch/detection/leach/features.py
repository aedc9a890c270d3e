"""What a detector looks at. Training, files and streams all come through here.

Nothing is taken from a later round or a label, and no id or time is used as a number.
"""

import math

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.compiled import compiled, inlined
from motewatch.detection.leach.telemetry import (
    ADV_R,
    ADV_S,
    DATA_R,
    DATA_S,
    ENERGY,
    HEAD,
    IS_CH,
    JOIN_R,
    JOIN_S,
    MEASUREMENTS,
    NODE,
    SCH_S,
    TO_BS,
)

_RATIOS = (
    "share of data forwarded",
    "schedules per join",
    "data per join",
    "energy per packet",
    "data not forwarded",
    "forwarded per frame",
)
# A head's conduct in one round. Each is NaN where it does not apply.
_CONDUCT = (
    "adverts sent",
    "adverts heard",
    "packets forwarded",
    "forwarded nothing",
    "dropped all data",
    "forwarded per frame",
    "log energy",
    "had no members",
    "sent several schedules",
    "packets sent when alone",
)
ROW_FEATURES = (*MEASUREMENTS, *_RATIOS)
FEATURES = (
    *ROW_FEATURES,
    *(f"{whose}: {name}" for whose in ("own past", "this round's heads", "all heads so far") for name in _CONDUCT),
    "own past: share of rounds as head",
    "own past: last energy",
    "energy against own past",
    "energy against this round's heads",
    "this round: share of heads",
    "this round: adverts heard beyond its heads",
    "cluster: members",
    "cluster: share of data heard",
    "cluster: head's schedules per join",
)

_RAW, _ROW, _SIGNS, _ALL = len(MEASUREMENTS), len(ROW_FEATURES), len(_CONDUCT), len(FEATURES)
_LOG_ENERGY = _CONDUCT.index("log energy")

# A node's memory: for each sign of conduct and for being head, a running mean and its count; then its last energy.
_WAS_HEAD, _COUNTS = _SIGNS, _SIGNS + 1
_LAST_ENERGY = 2 * _COUNTS
MEMORY = _LAST_ENERGY + 1

# Older rounds fade, so that a network watched for a year looks like one watched for an hour.
_NODE_SPAN, _NETWORK_SPAN = 20, 400

# A round counts as rebuilt when the protocol's own counters say that most of it is here.
_LEAST_ADVERTS, _LEAST_MEMBERS, _MOST_CONFLICTS = 0.55, 0.55, 0.1


@inlined
def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


@inlined
def _flag(applies: bool, holds: bool) -> float:
    return (1.0 if holds else 0.0) if applies else math.nan


@compiled
def row_features(reports: Floats) -> Array:
    features = np.empty((len(reports), _ROW), np.float32)
    for row in range(len(reports)):
        for column in range(_RAW):
            features[row, column] = reports[row, column]
        received, forwarded, joins = reports[row, DATA_R], reports[row, TO_BS], reports[row, JOIN_R]
        features[row, _RAW] = _ratio(forwarded, received)
        features[row, _RAW + 1] = _ratio(reports[row, SCH_S], joins)
        features[row, _RAW + 2] = _ratio(received, joins)
        features[row, _RAW + 3] = _ratio(reports[row, ENERGY], forwarded + reports[row, DATA_S] + 1)
        features[row, _RAW + 4] = received - forwarded
        features[row, _RAW + 5] = _ratio(forwarded, _ratio(received, joins))
    return features


@compiled
def distinct_reports(reports: Floats) -> tuple[Ints, Ints, bool, bool]:
    """Each node's first report, by node; for every report, which of those it is or repeats (-1 if it conflicts);
    whether they come from one round of one network; and whether enough of that round is here."""
    order = np.argsort(reports[:, NODE], kind="mergesort")
    firsts, stands_for = np.empty(len(reports), np.int64), np.empty(len(reports), np.int64)
    count = conflicts = 0
    sent = heard = joined = admitted = 0.0
    for row in order:
        if count and reports[row, NODE] == reports[firsts[count - 1], NODE]:
            same = True
            for column in range(_RAW):
                same &= not abs(reports[row, column] - reports[firsts[count - 1], column]) > 0
            stands_for[row] = count - 1 if same else -1
            conflicts += not same
            continue
        firsts[count], stands_for[row] = row, count
        count += 1
        # max() keeps its first argument when the second is NaN.
        sent, heard = sent + max(0.0, reports[row, ADV_S]), max(heard, reports[row, ADV_R])
        joined, admitted = joined + max(0.0, reports[row, JOIN_S]), admitted + max(0.0, reports[row, JOIN_R])
    whole = sent >= _LEAST_ADVERTS * heard and joined >= _LEAST_MEMBERS * admitted
    return firsts[:count], stands_for, conflicts <= _MOST_CONFLICTS * count, whole


@compiled
def round_features(reports: Floats, memories: Floats, slots: Ints, network: Floats) -> Array:
    """One round, with one report a node, sorted by node. The nodes' `memories` and the `network`'s are then updated."""
    count = len(reports)
    alone = row_features(reports)
    conduct = np.full((count, _SIGNS), np.nan)
    this_round = np.zeros(MEMORY)
    head_of = np.full(count, -1, np.int64)
    members, sent_to = np.zeros(count), np.zeros(count)
    nodes = reports[:, NODE].copy()
    heads = 0
    for row in range(count):
        if reports[row, IS_CH] > 0:
            heads += 1
            head_of[row] = row
            _describe_conduct(reports, alone, row, conduct)
            for sign in range(_SIGNS):
                _remember(this_round, sign, conduct[row, sign], count)
                _remember(network, sign, conduct[row, sign], _NETWORK_SPAN)
        else:
            head = np.searchsorted(nodes, reports[row, HEAD])
            if head < count and nodes[head] == reports[row, HEAD] and reports[head, IS_CH] > 0:
                head_of[row] = head
                members[head] += 1
                sent_to[head] += max(0.0, reports[row, DATA_S])

    features = np.empty((count, _ALL), np.float32)
    for row in range(count):
        memory, head = memories[slots[row]], head_of[row]
        for column in range(_ROW):
            features[row, column] = alone[row, column]
        for sign in range(_SIGNS):
            features[row, _ROW + sign] = _recall(memory, sign)
            features[row, _ROW + _SIGNS + sign] = _recall(this_round, sign)
            features[row, _ROW + 2 * _SIGNS + sign] = _recall(network, sign)
        at = _ROW + 3 * _SIGNS
        features[row, at] = _recall(memory, _WAS_HEAD)
        features[row, at + 1] = memory[_LAST_ENERGY] if memory[_COUNTS + _WAS_HEAD] else math.nan
        features[row, at + 2] = conduct[row, _LOG_ENERGY] - _recall(memory, _LOG_ENERGY)
        features[row, at + 3] = conduct[row, _LOG_ENERGY] - _recall(this_round, _LOG_ENERGY)
        features[row, at + 4] = heads / count
        features[row, at + 5] = reports[row, ADV_R] - heads + (head == row)
        features[row, at + 6] = members[head] if head >= 0 else math.nan
        features[row, at + 7] = _ratio(reports[head, DATA_R], sent_to[head]) if head >= 0 else math.nan
        features[row, at + 8] = alone[head, _RAW + 1] if head >= 0 else math.nan

        for sign in range(_SIGNS):
            _remember(memory, sign, conduct[row, sign], _NODE_SPAN)
        _remember(memory, _WAS_HEAD, 1.0 if head == row else 0.0, _NODE_SPAN)
        memory[_LAST_ENERGY] = reports[row, ENERGY]
    return features


@inlined
def _describe_conduct(reports: Floats, alone: Array, row: int, conduct: Floats) -> None:
    forwarded, joins = reports[row, TO_BS], reports[row, JOIN_R]
    conduct[row, 0] = reports[row, ADV_S]
    conduct[row, 1] = reports[row, ADV_R]
    conduct[row, 2] = forwarded
    conduct[row, 3] = _flag(forwarded >= 0, forwarded == 0)
    conduct[row, 4] = _flag(reports[row, DATA_R] > 0 and forwarded >= 0, forwarded == 0)
    conduct[row, 5] = alone[row, _RAW + 5]
    conduct[row, 6] = math.log(reports[row, ENERGY] + 1e-3) if reports[row, ENERGY] >= 0 else math.nan
    conduct[row, 7] = _flag(joins >= 0, joins == 0)
    conduct[row, 8] = _flag(joins > 1, reports[row, SCH_S] > 1)
    conduct[row, 9] = forwarded if joins == 0 else math.nan


@inlined
def _remember(memory: Floats, sign: int, value: float, span: int) -> None:
    if math.isfinite(value):
        memory[_COUNTS + sign] = min(span, memory[_COUNTS + sign] + 1)
        memory[sign] += (value - memory[sign]) / memory[_COUNTS + sign]


@inlined
def _recall(memory: Floats, sign: int) -> float:
    return memory[sign] if memory[_COUNTS + sign] else math.nan
