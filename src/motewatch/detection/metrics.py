"""How well a detector tells attacks from honest reports."""

from dataclasses import dataclass, field

import numpy as np

from motewatch.core.arrays import Flags, Ints
from motewatch.learning.metrics import ClassificationMetrics

_SIZE_BANDS = (1, 10, 20, 40, 60, 100, 1000)


@dataclass(frozen=True)
class Rates:
    """Scores on some of the reports.

    Attributes:
        rows: How many reports.
        error: The share that got a wrong class.
        attacks_flagged: The share of attacks that got any attack's class.
        false_alarms: The share of honest suspects that got one.
    """

    rows: int
    error: float
    attacks_flagged: float
    false_alarms: float


@dataclass(frozen=True)
class DetectionMetrics(ClassificationMetrics):
    """A classifier's scores, and those that an operator asks about.

    Attributes:
        attacks_flagged: The share of attacks that got any attack's class.
        suspect: What kind of node could well attack, such as a cluster head.
        honest_suspects: How many reports came from honest nodes of that kind.
        false_alarms: The share of those that got an attack's class.
        baseline: The rates of flagging every suspect. That names no class, so its error is attack against honest.
        by_round_size: The rates for rounds of so many reports.
        judged_alone: How many reports were judged without their round.
        drift: For each measurement in which the traffic as a whole differs from the training data, a sentence.
    """

    attacks_flagged: float
    suspect: str
    honest_suspects: int
    false_alarms: float
    baseline: Rates
    by_round_size: dict[str, Rates]
    judged_alone: int
    drift: dict[str, str] = field(default_factory=dict)


def rates(wrong: Flags, flagged: Flags, is_attack: Flags, is_suspect: Flags) -> Rates:
    shares = (wrong, flagged[is_attack], flagged[is_suspect & ~is_attack])
    return Rates(len(wrong), *(float(flags.mean()) if len(flags) else np.nan for flags in shares))


def size_bands(sizes: Ints) -> dict[str, Flags]:
    """The reports whose round's size lies in each band, for the bands that have any."""
    limits = zip(_SIZE_BANDS, (*_SIZE_BANDS[1:], np.inf), strict=True)
    bands = {
        f"{low}-{high - 1}" if high < np.inf else f"{low}+": (sizes >= low) & (sizes < high) for low, high in limits
    }
    return {name: rows for name, rows in bands.items() if rows.any()}
