"""Sensors packed for the kernels: blocks of 64 neighbours, in order along the barrier. No graph is ever built."""

import math
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.compiled import compiled, inlined
from motewatch.core.errors import MotewatchError
from motewatch.coverage.discs.bits import BLOCK
from motewatch.coverage.site.walls import (
    DEAD,
    DOUBTFUL,
    SPLIT,
    TOLERANCE,
    Sensors,
    Walls,
    in_sight,
    inside,
    seam_crossings,
    shared_point,
)

UNLINKED = 2

# A field is cut into strips once this many sensors lie within one link's length along it.
_CROWDED = 384
_MOST_BLOCK_PAIRS = 2**25


class TooDenseError(MotewatchError):
    """The list of neighbouring blocks would not fit in memory."""


class Field(NamedTuple):
    x: Floats
    y: Floats
    r: Floats
    role: Array
    original: Ints  # each sensor's position in the layout
    boxes: Floats  # for each block, the bounds of its discs: x low, x high, y low, y high
    nearby_from: Ints  # block b's neighbours are nearby[nearby_from[b] : nearby_from[b + 1]], farthest along first
    nearby: Ints


@compiled
def pack(sensors: Sensors) -> Field:
    original = _order(sensors)
    count = len(original)
    blocks = (count + BLOCK - 1) // BLOCK
    padded = np.zeros((3, blocks * BLOCK))
    x, y, r = padded[0], padded[1], padded[2]
    role = np.empty(count, np.uint8)
    boxes = np.empty((blocks, 4))
    for block in range(blocks):
        west, east, south, north = math.inf, -math.inf, math.inf, -math.inf
        for sensor in range(block * BLOCK, min(count, (block + 1) * BLOCK)):
            source = original[sensor]
            px, py, reach = sensors.x[source], sensors.y[source], sensors.r[source] * (1 + TOLERANCE)
            x[sensor], y[sensor], r[sensor], role[sensor] = px, py, reach, sensors.role[source]
            west, east = min(west, px - reach), max(east, px + reach)
            south, north = min(south, py - reach), max(north, py + reach)
        boxes[block, 0], boxes[block, 1], boxes[block, 2], boxes[block, 3] = west, east, south, north
    nearby_from, nearby = _nearby_blocks(boxes)
    return Field(x, y, r, role, original, boxes, nearby_from, nearby)


@inlined
def link(field: Field, walls: Walls, first: int, second: int) -> int:
    """For overlapping discs: UNLINKED, or how often the step between them passes the seam counter-clockwise."""
    x1, y1, x2, y2 = field.x[first], field.y[first], field.x[second], field.y[second]
    if (field.role[first] | field.role[second]) & SPLIT:
        clear = inside(walls, x1, y1) and inside(walls, x2, y2) and in_sight(walls, x1, y1, x2, y2)
        return seam_crossings(walls.seam, x1, y1, x2, y2) if clear else UNLINKED
    x, y = shared_point(walls, x1, y1, field.r[first], x2, y2, field.r[second])
    if math.isnan(x):
        return UNLINKED
    if not walls.seam.length:
        return 0
    return seam_crossings(walls.seam, x1, y1, x, y) + seam_crossings(walls.seam, x, y, x2, y2)


@inlined
def linked(field: Field, walls: Walls, radio: float, first: int, second: int) -> bool:
    """Whether any two sensors may be neighbours in a chain, without crossing a seam."""
    reach = min(field.r[first] + field.r[second], radio)
    if (field.x[first] - field.x[second]) ** 2 + (field.y[first] - field.y[second]) ** 2 > reach * reach:
        return False
    return not (field.role[first] | field.role[second]) & DOUBTFUL or link(field, walls, first, second) == 0


@compiled
def _order(sensors: Sensors) -> Ints:
    """The live sensors by progress. A wide field is also cut into strips, so that each block is compact."""
    live = np.empty(len(sensors.x), np.int64)
    count, reach = 0, 0.0
    for sensor in range(len(live)):
        live[count] = sensor
        count += (sensors.role[sensor] & DEAD) == 0
        reach += sensors.r[sensor]
    order = _bucket_sort(live[:count], sensors.progress)
    if count <= _CROWDED:
        return order
    length = sensors.progress[order[-1]] - sensors.progress[order[0]]
    link_length = 2 * reach / len(live)
    if count * link_length <= _CROWDED * length:
        return order
    across = sensors.y if np.ptp(sensors.y) * 4 >= np.ptp(sensors.x) else sensors.x
    rows = int(math.sqrt(count / BLOCK * np.ptp(across) / length)) if length > 0 else 1
    strip = BLOCK * min(rows, int(np.ptp(across) / link_length))
    if strip > 2 * BLOCK:
        for first in range(0, count, strip):
            members = _bucket_sort(order[first : first + strip], across)
            for offset in range(0, len(members), BLOCK):
                block = _bucket_sort(members[offset : offset + BLOCK], sensors.progress)
                for place in range(len(block)):
                    order[first + offset + place] = block[place]
    return order


@compiled
def _bucket_sort(members: Ints, keys: Floats) -> Ints:
    """Nearly sorted, in linear time; nothing but speed rests on the order."""
    count = len(members)
    low, high = math.inf, -math.inf
    for member in members:
        low, high = min(low, keys[member]), max(high, keys[member])
    scale = count / (high - low) if high - low > 1e-100 else 0.0
    first = np.zeros(count + 2, np.int32)
    for member in members:
        first[int((keys[member] - low) * scale) + 1] += 1
    for bucket in range(count):
        first[bucket + 1] += first[bucket]
    result = np.empty(count, np.int64)
    for member in members:
        bucket = int((keys[member] - low) * scale)
        result[first[bucket]] = member
        first[bucket] += 1
    return result


@compiled
def _nearby_blocks(boxes: Floats) -> tuple[Ints, Ints]:
    blocks = len(boxes)
    # Running bounds tell when no later, or no earlier, block can reach this one.
    west_of_later, east_of_earlier = boxes[:, 0].copy(), boxes[:, 1].copy()
    for block in range(1, blocks):
        east_of_earlier[block] = max(east_of_earlier[block], east_of_earlier[block - 1])
        west_of_later[-1 - block] = min(west_of_later[-1 - block], west_of_later[-block])
    nearby_from = np.zeros(blocks + 1, np.int64)
    nearby = np.empty(12 * blocks, np.int64)
    filled = top = 0
    for block in range(blocks):
        while top + 1 < blocks and west_of_later[top + 1] <= boxes[block, 1]:
            top += 1
        if filled + top >= len(nearby):
            if filled > _MOST_BLOCK_PAIRS:
                raise TooDenseError("The field is too dense: each sensor overlaps too many others. Check the units.")
            nearby = np.concatenate((nearby, nearby))
        for other in range(top, -1, -1):
            if east_of_earlier[other] < boxes[block, 0]:
                break
            nearby[filled] = other
            filled += (
                (boxes[other, 0] <= boxes[block, 1])
                & (boxes[other, 1] >= boxes[block, 0])
                & (boxes[other, 2] <= boxes[block, 3])
                & (boxes[other, 3] >= boxes[block, 2])
            )
        nearby_from[block + 1] = filled
    return nearby_from, nearby
