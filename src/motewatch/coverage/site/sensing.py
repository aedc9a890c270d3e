"""Sensing models. Each turns a nominal range into the radius within which detection is likely enough."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Protocol

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError, check_number
from motewatch.coverage.site.regions import MAX_LENGTH, check_length

RangeLike = float | str | Sequence[float] | Mapping[float, float]


class Sensing(Protocol):
    def radius(self, nominal: Floats) -> Floats: ...

    def reach(self, nominal: Floats) -> Floats:
        """The distance beyond which detection is taken to be impossible."""

    def probability(self, distance: Floats, nominal: Floats) -> Floats:
        """Of detection, at a distance within reach."""


@dataclass(frozen=True)
class Binary:
    """Certain detection within the range, and none beyond."""

    def radius(self, nominal: Floats) -> Floats:
        return nominal

    def reach(self, nominal: Floats) -> Floats:
        return nominal

    def probability(self, distance: Floats, nominal: Floats) -> Floats:
        return np.ones_like(distance)


@dataclass(frozen=True)
class Shadowing:
    """Log-normal shadowing: P(d) = Q(10 exponent log10(d / range) / sigma), with sigma in dB."""

    sigma: float = 4.0
    exponent: float = 3.0
    detection: float = 0.9

    def __post_init__(self) -> None:
        check_number("sigma (dB)", self.sigma, 0, 20)
        check_number("exponent", self.exponent, 1, 10)
        check_number("detection", self.detection, 0.01, 0.999999)

    def radius(self, nominal: Floats) -> Floats:
        margin_db = self.sigma * NormalDist().inv_cdf(self.detection)
        return nominal * math.pow(10, -margin_db / (10 * self.exponent))

    def reach(self, nominal: Floats) -> Floats:
        return replace(self, detection=0.01).radius(nominal)

    def probability(self, distance: Floats, nominal: Floats) -> Floats:
        from scipy.special import ndtr

        loss_db = 10 * self.exponent * np.log10(np.maximum(distance / nominal, 1e-30))
        return np.asarray(ndtr(-loss_db / self.sigma) if self.sigma else np.ones_like(distance))


@dataclass(frozen=True)
class Elfes:
    """P(d) is 1 up to `certain` metres, exp(-decay (d - certain) ^ power) from there to the range, and 0 beyond."""

    certain: float = 0.0
    decay: float = 0.01
    power: float = 1.0
    detection: float = 0.9

    def __post_init__(self) -> None:
        check_number("certain (metres)", self.certain, 0, MAX_LENGTH)
        check_number("decay", self.decay, 1e-9, 1e3)
        check_number("power", self.power, 0.1, 10)
        check_number("detection", self.detection, 0.01, 0.999999)

    def radius(self, nominal: Floats) -> Floats:
        radii: Floats = np.minimum(nominal, self.certain + (-math.log(self.detection) / self.decay) ** (1 / self.power))
        return radii

    def reach(self, nominal: Floats) -> Floats:
        return nominal

    def probability(self, distance: Floats, nominal: Floats) -> Floats:
        return np.exp(-self.decay * np.maximum(distance - self.certain, 0) ** self.power)


SENSING: dict[str, type[Sensing]] = {"binary": Binary, "shadowing": Shadowing, "elfes": Elfes}


def parse_ranges(ranges: RangeLike) -> tuple[tuple[float, float], ...]:
    """(range, share of the sensors) pairs, from `15`, `10:0.7,20:0.3`, a list (equal shares) or a dict."""
    if isinstance(ranges, str):
        try:
            parts = [part.partition(":") for part in ranges.split(",")]
            pairs = [(float(metres), float(share or 1)) for metres, _, share in parts]
        except ValueError:
            raise MotewatchError(
                f"`range` must be like 15, or a mix like 10:0.7,20:0.3; got {ranges!r}.", "range"
            ) from None
        if len(parts) > 1 and not all(share for *_, share in parts):
            raise MotewatchError(
                f"`range` {ranges!r} could be a decimal or a mix. Write 12.5, or shares as in 10:1,20:1.", "range"
            )
    elif isinstance(ranges, Mapping):
        pairs = list(ranges.items())
    else:
        pairs = [(metres, 1.0) for metres in np.ravel(ranges).tolist()]
    total = sum(check_number("A range's share", share, 1e-9, 1e9) for _, share in pairs)
    if not pairs:
        raise MotewatchError("`range` is empty.", "range")
    return tuple((check_length("range", metres), share / total) for metres, share in pairs)
