"""Measuring a regressor's errors on rows that it has not seen, to size its intervals."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import MotewatchError
from motewatch.learning.samples import Samples, Split, first_rows, random_folds
from motewatch.learning.uncertainty import Gaps, Interval, remoteness

# Fits to each split's first rows, and gives the predictions for its second.
PredictHeld = Callable[[Samples, Sequence[Split]], Iterable[Floats]]

_ENOUGH_ERRORS = 1000  # they support any coverage that `train` accepts, so a large table needs only one fold
_MOST_LEVELS = 200
_MOST_GAP_ROWS = 2000


def check_coverage(coverage: float, samples: Samples) -> None:
    """A new row's error is the largest of n + 1 one time in n + 1, so n errors promise no more than n / (n + 1)."""
    count = int(samples.groups.max()) + 1
    if _rank(count, coverage) > count:
        raise MotewatchError(
            f"A `coverage` of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-9):,} distinct rows besides "
            f"those held out for the test, and there are {count:,}. "
            f"Add rows, or ask for {math.floor(1000 * count / (count + 1)) / 1000:g} or less.",
            "coverage",
        )


def calibrate(samples: Samples, coverage: float, folds: int, predict: PredictHeld, random: Random) -> Interval:
    """The narrowest of three shapes of interval. Each group of equal inputs gives one error."""
    is_first = np.zeros(len(samples), bool)
    is_first[first_rows(samples.groups)] = True
    splits = [(learn, held[is_first[held]]) for learn, held in random_folds(samples, folds, random)]
    counts = np.cumsum([len(held) for _, held in splits])
    splits = splits[: np.searchsorted(counts, _ENOUGH_ERRORS) + 1]
    observed = np.concatenate([samples.targets[held] for _, held in splits])
    predicted = np.concatenate(list(predict(samples, splits)))
    base = float(np.abs(observed).mean()) / 20 or 1.0

    def sized(power: float) -> Interval:
        unit = Interval(coverage, 1, base, power)
        errors = np.sort(np.abs(observed - predicted) / unit.scale(predicted))
        return replace(unit, size=float(errors[_rank(len(errors), coverage) - 1]))

    return min(map(sized, (0, 0.5, 1)), key=lambda interval: interval.size * interval.scale(predicted).mean())


def measure_gaps(
    samples: Samples, columns: Sequence[int], interval: Interval, predict: PredictHeld, random: Random
) -> Iterator[Gaps]:
    """For each of `columns` that is gridded, how much worse the model does at a level that it has never seen."""
    samples = samples.at_most(_MOST_GAP_ROWS, random)
    started = []  # every fit is started before the first is awaited
    for column in columns:
        starts, ends = _find_gaps(samples.inputs[:, column])
        if len(starts):
            levels = np.searchsorted(starts, samples.inputs[:, column])
            splits = [split for split in _level_splits(levels, ends - starts) if np.ptp(samples.groups[split[0]])]
            started.append(
                (Gaps(column, starts, ends, np.zeros(len(starts))), levels, splits, predict(samples, splits))
            )
    for gaps, levels, splits, predictions in started:
        for (learn, held), predicted in zip(splits, predictions, strict=True):
            errors = np.abs(samples.targets[held] - predicted) / interval.scale(predicted)
            learned = set(np.unique(levels[learn]))
            for level in np.unique(levels[held]):
                excess = np.quantile(errors[levels[held] == level], interval.coverage) - interval.size
                # The level was reached across the gaps on both sides, or across one. An error from one side shows
                # nothing of the shape in between, so all of it is allowed for midway.
                crossed = [min(level, other) for other in (level - 1, level + 1) if other in learned]
                widths = (gaps.ends - gaps.starts)[crossed]
                distance = remoteness(*(widths if len(crossed) == 2 else (widths / 2, widths / 2)))
                gaps.rates[crossed] = np.maximum(gaps.rates[crossed], excess / distance)
        yield gaps


def widen_for_bends(gaps: Gaps, samples: Samples, interval: Interval, fitted: Callable[[Floats], Floats]) -> Gaps:
    """A model that fits every level may swing between them, as none of those fitted with a level hidden did.

    So allow also for how far the `fitted` model strays, midway, from the straight line between its answers.
    """
    inputs = samples.inputs[:: -(-len(samples) // _MOST_GAP_ROWS)]
    gap = np.minimum(np.searchsorted(gaps.starts, inputs[:, gaps.column]), len(gaps.starts) - 1)
    is_moved, widths = np.arange(inputs.shape[1]) == gaps.column, gaps.ends - gaps.starts
    first, middle, last = (
        fitted(np.where(is_moved, (gaps.starts + share * widths)[gap, None], inputs)) for share in (0, 0.5, 1)
    )
    bends = np.abs(middle - (first + last) / 2) / interval.scale(middle)
    usual = [np.quantile(bends[gap == each], interval.coverage) if each in gap else 0 for each in range(len(widths))]
    return replace(gaps, rates=np.hypot(gaps.rates, usual / remoteness(widths / 2, widths / 2)))


def _rank(count: int, coverage: float) -> int:
    return math.ceil((count + 1) * coverage - 1e-9)


def _find_gaps(values: Floats) -> tuple[Floats, Floats]:
    """Where each stretch without values starts and ends; none for an input whose rows fill its range."""
    distinct, counts = np.unique(values, return_counts=True)
    starts, ends = distinct[:-1], distinct[1:]
    if len(distinct) <= min(_MOST_LEVELS, len(values) / 2):
        return starts, ends
    # Levels that were measured, not set, are clusters: far more apart than chance explains, and not a tail.
    below = np.cumsum(counts[:-1]) / len(values)
    is_gap = (ends - starts > np.ptp(values) * max(0.05, 12 / len(values))) & (np.abs(below - 0.5) < 0.45)
    return starts[is_gap], ends[is_gap]


def _level_splits(levels: Ints, widths: Floats) -> Iterator[Split]:
    """Every other inner level is held out, and then the rest. `widths` are those of the gaps between levels."""
    is_inner = (levels > 0) & (levels < len(widths))
    for held in (is_inner & (levels % 2 == parity) for parity in (0, 1)):
        if held.any():
            yield np.flatnonzero(~held), np.flatnonzero(held)
    # That does not test a gap far wider than those beside it, so the model must reach across it from each side.
    beside = np.maximum(np.append(widths[1:], 0), np.append(0, widths[:-1]))
    for gap in np.flatnonzero((widths > 2 * beside) & (widths > widths.sum() / 10)):
        for learn, far in ((levels <= gap, gap + 1), (levels > gap, gap)):
            if learn.mean() >= 0.1:
                yield np.flatnonzero(learn), np.flatnonzero(levels == far)
