"""Search spaces. Optimisers move in the unit cube; a space says what each point of it means."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError

Parameters = dict[str, Any]


class Dimension(Protocol):
    def value(self, share: float) -> Any: ...

    def share(self, value: Any) -> float: ...


@dataclass(frozen=True)
class Real:
    """A parameter that takes any number in a range. Its values are always floats.

    Args:
        low: The least value.
        high: The greatest value.
        log: Whether to spread the search evenly over the logarithm, as suits a rate or a penalty.

    Example:
        >>> motewatch.Real(0.01, 100, log=True).value(0.5)
        1.0
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf or (self.log and self.low <= 0):
            raise MotewatchError(f"A range needs finite ends with low <= high, and on a log scale low > 0; got {self}.")

    def value(self, share: float) -> float:
        # Six digits beyond those that the ends share, so that points which differ only by rounding are fitted once.
        narrowness = max(abs(self.low), abs(self.high)) / ((self.high - self.low) or math.inf)
        digits = 6 + int(math.log10(max(1, narrowness)))
        rounded = float(f"{_between(self.low, self.high, self.log, share):.{digits}g}")
        return float(min(self.high, max(self.low, rounded)))

    def share(self, value: float) -> float:
        return _share(self.low, self.high, self.log, value)


@dataclass(frozen=True)
class Integer(Real):
    """A parameter that takes any whole number in a range.

    Args:
        low: The least value.
        high: The greatest value, which is included.
        log: Whether to spread the search evenly over the logarithm, as suits a count of trees.

    Example:
        >>> motewatch.Integer(2, 5).value(1.0)
        5
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise MotewatchError(f"A range of whole numbers needs whole ends; got {self}.")

    def value(self, share: float) -> int:
        return int(min(self.high, max(self.low, math.floor(_between(self.low, self.high + 1, self.log, share)))))

    def share(self, value: float) -> float:
        return _share(self.low, self.high + 1, self.log, value + 0.5)


@dataclass(frozen=True)
class Choice:
    """A parameter that takes one of a few values, which have no order.

    Args:
        options: The values.

    Example:
        >>> motewatch.Choice(["rbf", "linear"]).value(0.75)
        'linear'
    """

    options: Sequence[Any]

    def __post_init__(self) -> None:
        if not len(self.options):
            raise MotewatchError("A choice needs at least one option.")

    def index(self, share: float) -> int:
        return min(len(self.options) - 1, int(share * len(self.options)))

    def value(self, share: float) -> Any:
        return self.options[self.index(share)]

    def share(self, value: Any) -> float:
        return (list(self.options).index(value) + 0.5) / len(self.options)


@dataclass(frozen=True)
class Branch:
    """A choice whose every option brings dimensions of its own."""

    options: Mapping[str, Mapping[str, Dimension]]


class Space:
    def __init__(
        self,
        dimensions: Mapping[str, Dimension | Branch],
        *,
        hints: Sequence[Parameters] = (),
        cost: Callable[[Parameters], float] | None = None,
    ) -> None:
        """`hints` are points worth trying first. `cost` predicts a candidate's time from its parameters alone."""
        self.cost = cost or (lambda parameters: 1.0)
        # Each axis: its name, its dimension, and the (axis, option) on which it depends, if any.
        self._axes: list[tuple[str, Dimension, tuple[int, int] | None]] = []
        for name, dimension in dimensions.items():
            if isinstance(dimension, Branch):
                parent = len(self._axes)
                self._axes.append((name, Choice(list(dimension.options)), None))
                for option, children in enumerate(dimension.options.values()):
                    self._axes += [(child, kind, (parent, option)) for child, kind in children.items()]
            else:
                self._axes.append((name, dimension, None))
        self.hints = np.array([self._encode(hint) for hint in hints]).reshape(len(hints), len(self))

    def __len__(self) -> int:
        return len(self._axes)

    def decode(self, point: Floats) -> Parameters:
        axes = zip(self._axes, point.tolist(), self.active(point[None])[0], strict=True)
        return {name: dimension.value(share) for (name, dimension, _), share, active in axes if active}

    def identity(self, point: Floats) -> tuple[Any, ...]:
        """Equal for points that mean the same. Options go by their places, since unlike objects may print alike."""
        axes = zip(self._axes, point.tolist(), self.active(point[None])[0], strict=True)
        return tuple(
            (dimension.index if isinstance(dimension, Choice) else dimension.value)(share) if active else None
            for (_, dimension, _), share, active in axes
        )

    def active(self, points: Floats) -> Any:
        """For each point and axis, whether the axis counts there."""
        active = np.ones(points.shape, bool)
        for axis, (_, _, condition) in enumerate(self._axes):
            if condition is not None:
                active[:, axis] = self._options(points, condition[0]) == condition[1]
        return active

    def features(self, points: Floats) -> Floats:
        """Coordinates in which distance means difference: choices are one-hot, and idle axes rest at zero."""
        columns = []
        for axis, active in enumerate(self.active(points).T):
            dimension = self._axes[axis][1]
            if isinstance(dimension, Choice):
                columns.append(0.5 * np.eye(len(dimension.options))[self._options(points, axis)] * active[:, None])
            else:
                columns.append(((points[:, axis] - 0.5) * active)[:, None])
        return np.hstack(columns)

    def grid(self, most: int) -> Floats:
        """The finest full grid of at most `most` points; each option of a branch gets an equal part of them."""
        parents = sorted({condition[0] for _, _, condition in self._axes if condition})
        levels = [self._levels(parent, most) for parent in parents]
        bases = np.full((math.prod(map(len, levels)), len(self)), 0.5)
        bases[:, parents] = _product(levels)
        return np.vstack([self._grid_from(base, parents, max(1, most // len(bases))) for base in bases])

    def _grid_from(self, base: Floats, fixed: list[int], most: int) -> Floats:
        axes = [axis for axis in np.flatnonzero(self.active(base[None])[0]).tolist() if axis not in fixed]
        levels = [self._levels(axis, 1) for axis in axes]
        for steps in range(2, min(most, 200) + 1):
            for place, axis in enumerate(axes):
                room = most // (math.prod(map(len, levels)) // len(levels[place]))
                if len(levels[place]) < room and len(finer := self._levels(axis, steps)) <= room:
                    levels[place] = finer
        points = np.tile(base, (math.prod(map(len, levels)), 1))
        points[:, axes] = _product(levels)
        return points

    def _levels(self, axis: int, steps: int) -> list[float]:
        dimension = self._axes[axis][1]
        if isinstance(dimension, Choice):
            return [(index + 0.5) / len(dimension.options) for index in range(min(steps, len(dimension.options)))]
        shares = (np.linspace(0, 1, steps) if steps > 2 else (np.arange(steps) + 0.5) / steps).tolist()
        return list({dimension.value(share): share for share in shares}.values())

    def _options(self, points: Floats, axis: int) -> Any:
        count = len(self._axes[axis][1].options)  # type: ignore[attr-defined]
        return np.minimum(count - 1, (points[:, axis] * count).astype(int))

    def _encode(self, parameters: Parameters) -> Floats:
        point = np.full(len(self), 0.5)
        for axis, (name, dimension, _) in enumerate(self._axes):
            if name in parameters and self.active(point[None])[0, axis]:
                point[axis] = min(1.0, max(0.0, dimension.share(parameters[name])))
        return point


def _product(levels: Sequence[Sequence[float]]) -> Floats:
    return np.array(list(product(*levels))).reshape(math.prod(map(len, levels)), len(levels))


def _between(low: float, high: float, log: bool, share: float) -> float:
    return low * math.pow(high / low, share) if log else low + share * (high - low)


def _share(low: float, high: float, log: bool, value: float) -> float:
    if low == high:
        return 0.5
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)
