"""The papers' quantities. Neither is the number of barriers, and no plan rests on them."""

import math

import numpy as np

from motewatch.core.arrays import Floats

_ROUNDING = 1e-12

COLUMNS = ("Area", "Sensing Range", "Transmission Range", "Number of Sensor nodes", "Number of Barriers")
NOTICE = (
    "These labels are the papers' published estimate, so that is what this model predicts. It is several times the "
    "number of barriers, which `motewatch simulate` counts."
)


def published_estimate(length: float, sensing_range: float, sensors: int) -> int:
    """floor(2RN/L): about the number of sensors that a straight crossing meets."""
    return math.floor(2 * sensing_range * sensors / length * (1 + _ROUNDING))


def published_upper_bound(length: float, sensing_range: float, sensors: int) -> int:
    """floor(N / ceil(L/2R)): the chains that N sensors make when each is laid straight, with no overlap."""
    return sensors // math.ceil(length / (2 * sensing_range) * (1 - _ROUNDING))


def resemble_published_labels(size: Floats, is_area: bool, ranges: Floats, sensors: Floats, labels: Floats) -> bool:
    """Whether nearly all labels are near 2RN/L. True counts reach about half of that at most.

    `size` is the length; or the area, of which the papers' rectangles and discs are 1.1 to 1.4 roots long.
    """
    with np.errstate(all="ignore"):
        shares = labels / (2 * ranges * sensors / (1.2 * np.sqrt(size) if is_area else size))
    return bool(np.mean((shares > 0.65) & (shares < 1.3)) >= 0.9)


def published_settings() -> list[tuple[int, int, int, int]]:
    """(length, width, range, sensors) for the 182 rows of the LT-FS-ID table."""
    return [(length, length - 50, r, 12 * r - 80) for length in range(100, 251, 25) for r in range(15, 41)]


def formula_grid() -> dict[str, list[int]]:
    """Those settings, labelled by the formula. This is not the UCI file, which differs in one label."""
    rows = [
        (length * width, r, 2 * r, n, published_estimate(length, r, n)) for length, width, r, n in published_settings()
    ]
    return dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
