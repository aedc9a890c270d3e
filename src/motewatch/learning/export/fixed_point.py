"""Oblivious trees in integers, scaled to the data. `predict` takes the steps of model.c, so no compiler is needed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.learning.export.checking import Reference
from motewatch.learning.oblivious import sum_leaves

_INT32, _INT16 = 2**31 - 1, 2**15 - 1
# The scales that ordinary data gets. They change only where they would overflow or be too coarse.
_USUAL_DECIMALS, _USUAL_BITS = 6, 24


@dataclass(frozen=True)
class Target:
    """How the sum of a regressor's leaves becomes its prediction."""

    kind: str  # none, sqrt or log (to base 2)
    sum_bits: int  # of fraction, in the leaves and their sum
    start: int  # of the sum: the target's centre, which would not fit in a leaf
    most: int  # that the sum can come to
    bits: int  # of fraction, in the prediction
    offset: int  # taken off after a logarithm is undone
    non_negative: bool
    decimals: int  # that are worth printing

    @cached_property
    def roots(self) -> list[int]:
        """2 to the power 1/2, 1/4, 1/8 and so on, with 63 bits of fraction."""
        roots = [2**64]
        for _ in range(self.sum_bits):
            roots.append(math.isqrt(roots[-1] << 63))
        return roots[1:]

    @property
    def square_shifts(self) -> tuple[int, int]:
        """Left before a sum is squared, so that it fills 64 bits; and right afterwards."""
        left = 64 - self.most.bit_length()
        return left, min(63, max(0, 2 * (self.sum_bits + left) - 64 - self.bits))

    def predict(self, leaves: int) -> float:
        total = self.start + leaves
        if self.kind == "log":
            power = 2**63
            for place, root in enumerate(self.roots, 1):
                if total >> (self.sum_bits - place) & 1:
                    power = power * root >> 64 << 1
            value = (power >> max(1, 63 - self.bits - (total >> self.sum_bits))) - self.offset
        elif self.kind == "sqrt":
            left, right = self.square_shifts
            value = (max(total, 0) << left) ** 2 >> 64 >> right
        else:
            more = self.bits - self.sum_bits
            value = (abs(total) << max(more, 0) >> max(-more, 0)) * (-1 if total < 0 else 1)
        return math.ldexp(max(value, 0) if self.non_negative else value, -self.bits)


@dataclass(frozen=True)
class FixedPoint:
    decimals: Ints  # each input is its value times ten to this power
    lows: Ints
    highs: Ints
    columns: Ints
    borders: Ints
    leaves: Ints  # tree, leaf, output
    target: Target | None

    @staticmethod
    def of(reference: Reference) -> "FixedPoint":
        forest, ranges = reference.forest, reference.model.ranges
        decimals = np.array([_decimals(edges) for edges in reference.edges])
        # The model compares in float32, so an input passes a border only once it would round to the next float.
        with np.errstate(invalid="ignore", over="ignore"):
            borders = (forest.borders.astype(float) + np.nextafter(forest.borders, np.float32(np.inf))) / 2
        leaves, target = (_margins(reference), None) if reference.model.schema.classes else _regression(reference)
        return FixedPoint(
            decimals=decimals,
            lows=_int32(np.ceil(ranges.low * 10.0**decimals)),
            highs=_int32(np.floor(ranges.high * 10.0**decimals)),
            columns=forest.columns,
            borders=_int32(np.floor(borders * 10.0 ** decimals[forest.columns])),
            leaves=leaves,
            target=target,
        )

    def predict(self, rows: Floats) -> Array:
        """Numbers, or classes."""
        inputs = np.where(np.isnan(rows), -_INT32 - 1, _int32(np.rint(np.nan_to_num(rows) * 10.0**self.decimals)))
        sums = sum_leaves(inputs.T, self.columns, self.borders, self.leaves)
        if self.target is None:
            return np.asarray(np.pad(sums, ((0, 0), (1, 0))).argmax(axis=1))
        return np.array([self.target.predict(total) for total in sums[:, 0].tolist()])


def _decimals(edges: Floats) -> int:
    """The usual number, or else as many as fit: if an input is too large for those, or its borders too close."""
    largest = float(np.abs(edges).max())
    if not largest:
        return _USUAL_DECIMALS
    most = min(300, math.floor(math.log10(_INT32 / 2) - math.log10(largest)))
    steps = 10.0**_USUAL_DECIMALS * (np.diff(edges) if len(edges) > 2 else np.array([largest]))
    return min(most, _USUAL_DECIMALS) if steps.min() >= 2 and np.mean(1 / steps) <= 0.01 else most


def _margins(reference: Reference) -> Ints:
    """Only differences between scores matter, so the first class's are left out."""
    scores = reference.class_scores()
    margins = scores[:, :, 1:] - scores[:, :, :1]
    return _int32(np.rint(margins * _INT16 / max(float(np.abs(margins).max()), 1e-9)))


def _regression(reference: Reference) -> tuple[Ints, Target]:
    transform = reference.model.predictor.target_transform
    assert transform is not None
    kind = next((name for name in ("log", "sqrt") if transform.kind.startswith(name)), "none")
    unit = math.log(2) if kind == "log" else 1
    scaled, centre = reference.forest.leaves * transform.scale / unit, transform.shift / unit
    reach = abs(centre) + float(np.abs(scaled).max(axis=1).sum())
    sum_bits = min(_bits(float(np.abs(scaled).max()), 31), _bits(max(reach, 1) if kind == "log" else reach, 62))
    leaves, start = _int32(np.rint(np.ldexp(scaled, sum_bits))), round(math.ldexp(centre, sum_bits))

    # All the trees' largest leaves never meet in one row, and the exponential of their sum would waste every bit.
    largest = {"log": 1024 * (reference.answers.max() + transform.offset), "sqrt": reach**2, "none": reach}[kind]
    finest = float(reference.tolerances().min()) / 10
    needed = math.ceil(-math.log2(finest))
    bits = min(_bits(largest, 62), _USUAL_BITS if needed <= _USUAL_BITS else needed + 10)
    return leaves, Target(
        kind=kind,
        sum_bits=sum_bits,
        start=start,
        most=abs(start) + int(np.abs(leaves).max(axis=1).sum()),
        bits=bits,
        offset=round(math.ldexp(transform.offset, bits)) if kind == "log" else 0,
        non_negative=transform.non_negative,
        decimals=max(_USUAL_DECIMALS, math.ceil(-math.log10(finest))),
    )


def _bits(largest: float, width: int) -> int:
    """The most bits of fraction with which `largest` stays below 2 to the power `width`."""
    return width - math.frexp(largest)[1]


def _int32(values: Floats) -> Ints:
    return np.clip(values, -_INT32, _INT32).astype(np.int64)
