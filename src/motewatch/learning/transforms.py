"""Changes of scale before and after a learner, each learned from the rows that it is fitted to."""

import warnings
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats

TARGETS = ("none", "log-weighted", "sqrt", "log")


@dataclass(frozen=True)
class InputTransform:
    fill: Floats  # for missing cells
    floor: Floats  # the least value whose logarithm is taken; 0 for a column that is left as it is
    shift: Floats
    scale: Floats

    @staticmethod
    def learn(inputs: Array, log: bool, scaling: str) -> "InputTransform":
        """With `log`, each column that is above zero throughout is replaced by its logarithm."""
        with warnings.catch_warnings(action="ignore"):  # a column may be all missing
            fill = np.nan_to_num(np.nanmedian(inputs, axis=0)).astype(float)
        zeros, ones = np.zeros(len(fill)), np.ones(len(fill))
        least = np.fmin(np.fmin.reduce(inputs), fill)
        floor = np.maximum(least, 0) / 100 if log else zeros
        plain = InputTransform(fill, floor, zeros, ones).apply(inputs)
        varies = np.ptp(plain, axis=0) > 0
        shift, scale = {
            "none": (zeros, ones),
            "centre-mean": (plain.mean(axis=0), ones),
            "z-score": (plain.mean(axis=0), plain.std(axis=0)),
            "min-max": (plain.min(axis=0), np.ptp(plain, axis=0)),
        }[scaling]
        return InputTransform(fill, floor, shift, np.where(varies, scale, 1))

    def apply(self, inputs: Array) -> Floats:
        values = np.where(np.isnan(inputs), self.fill, inputs)
        logged = self.floor > 0
        values[:, logged] = np.log(np.maximum(values[:, logged], self.floor[logged]))
        return (values - self.shift) / self.scale


@dataclass(frozen=True)
class TargetTransform:
    kind: str
    offset: float = 0.0
    shift: float = 0.0
    scale: float = 1.0
    non_negative: bool = False

    @staticmethod
    def learn(targets: Floats, kind: str) -> "TargetTransform":
        """`raw` changes nothing. Every other kind also standardises."""
        non_negative = bool(targets.min() >= 0)
        if kind == "raw":
            return TargetTransform(kind, non_negative=non_negative)
        offset = 0.0 if targets.min() > 0 else float(targets.mean()) / 20 or 1.0
        transformed = TargetTransform(kind, offset).apply(targets)
        return TargetTransform(kind, offset, float(transformed.mean()), float(transformed.std()) or 1.0, non_negative)

    def apply(self, targets: Floats) -> Floats:
        if self.kind.startswith("log"):
            targets = np.log(targets + self.offset)
        elif self.kind == "sqrt":
            targets = np.sqrt(targets)
        return (targets - self.shift) / self.scale

    def undo(self, outputs: Floats) -> Floats:
        values = outputs * self.scale + self.shift
        if self.kind.startswith("log"):
            values = np.exp(np.minimum(values, 100)) - self.offset
        elif self.kind == "sqrt":
            values = np.maximum(values, 0) ** 2
        return np.maximum(values, 0) if self.non_negative else values

    def slopes(self, values: Floats) -> Floats:
        """How far each of these predictions moves for one unit of the learner's output."""
        if self.kind.startswith("log"):
            return self.scale * (values + self.offset)
        if self.kind == "sqrt":
            return 2 * self.scale * np.maximum(np.sqrt(values), self.scale)
        return np.full(len(values), self.scale)

    def weights(self, targets: Floats) -> Floats | None:
        """An error in a logarithm costs the target times as much, so these weights keep the aim on the plain error."""
        if self.kind != "log-weighted":
            return None
        squares = (targets + self.offset) ** 2
        weights: Floats = np.maximum(squares / squares.mean(), 1e-6)
        return weights
