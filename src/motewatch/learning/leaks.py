"""Columns that give the answer away in one table, and say nothing about the next.

There are two kinds. A row counter, an identifier or a clock tells where in the file a row stands. A copy of the target
is not known until the target is. All rows are read, since equal inputs cannot be grouped for the split until the
inputs are known. That flatters no score: a rule can only take away a column that is too good, and never picks one.
"""

import re
from collections.abc import Sequence

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.tables import Table
from motewatch.learning.schema import MAX_CLASSES, level_keys

_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|idx|seq|seqno|serial)|.+ (no|nr)|index|row|run|trial|replicate|unnamed( \d+)?"
    r"|(row|run|line|record|trial|frame|serial|seq|sequence) ?(id|index|num|number)"
)
_ABBREVIATION = re.compile(r"no|nr|sno?|")  # NO is also a gas; the empty one is "#"
_TIMESTAMP = re.compile(r"(.* )?(time ?stamp|date ?time|date|ts)( .*)?")
_CLOCK = re.compile(r"(sim |simulation )?time( (in )?(s|sec|seconds|ms|us|min))?|clock")
# These may as well name a measurement, such as a response time, so the values must rise down the file too.
_COUNTING = re.compile(
    r"t|(.* )?(\w*time|clock|elapsed|epoch|tick|sec|second|minute|hour|day|round|step|iteration|reading|sample|index"
    r"|run|session|experiment|capture)( .*)?|(packet|sample|msg|message) (num|number)|seconds|minutes|ticks|n|number"
)
_LABEL = re.compile(r"(.* )?(label|class|target|category)( .*)?")

_NUMBERING, _TIME, _COPY = "an identifier or a row counter", "a clock or a counter", "a copy of the target"
LEAKS = {_NUMBERING, _TIME, _COPY}

_SLIPS = 0.002  # the share of a copy's cells that may disagree with the target
_GLANCE = 2000  # rows that are enough to clear most columns, before all are sorted
_LEAST_COUNT = 20  # values that a counter or a clock goes through before it starts again


def find_leaks(
    table: Table, columns: Sequence[str], targets: Array, classified: bool, keep: Sequence[str] = ()
) -> dict[str, str]:
    """Which of `columns` should not be inputs, and what each is. None of `keep` is among them."""
    numeric = {name for name in columns if table.holds_numbers(name)}
    cells = {name: table.parse(name)[0] if name in numeric else _codes(table, name) for name in columns}
    found = {}
    for name, values in cells.items():
        words, is_number = _words(name), name in numeric
        why = _named_position(words, values, is_number, classified)
        if classified:
            why = why or _class_copy(values, targets, not is_number or bool(_LABEL.fullmatch(words)))
        if why and name not in keep:
            found[name] = why
    # A table's only input may well count up in steps and decide the target, so shape alone does not condemn it.
    others = {
        name: values
        for name, values in cells.items()
        if name not in found and np.fmin.reduce(values) < np.fmax.reduce(values)
    }
    for name in [name for name in others if name in numeric and name not in keep]:
        values = others.pop(name)
        rest = list(others.values())
        why = _counter(values, classified) if rest else None
        if rest and not classified:
            why = None if why == _NUMBERING and _is_setting(values, targets, rest) else why
            why = why or _number_copy(values, targets, rest)
        if why:
            found[name] = why
        else:
            others[name] = values
    return found


def follows_file_order(values: Floats) -> bool:
    """Whether values rise down the file. They may start again now and then, as a clock does with each run."""
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps > 0).any() and np.count_nonzero(steps < 0) <= np.count_nonzero(steps > 0) / 8)


def _words(name: str) -> str:
    """`RUN_ID` and `runId` are both "run id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _codes(table: Table, column: str) -> Floats:
    """Text as numbers, in the order of the alphabet."""
    return level_keys(table, column).rank("dense").to_numpy().astype(float)


def _named_position(words: str, values: Floats, is_number: bool, classified: bool) -> str | None:
    is_numbering = _IDENTIFIER.fullmatch(words) or (
        _ABBREVIATION.fullmatch(words) and (follows_file_order(values) or len(np.unique(values)) == len(values))
    )
    if is_numbering and not np.nansum(values % 1):
        return _NUMBERING
    # An experiment may set a time to see its effect on a number; but a class that time predicts ran to a timetable.
    is_clock = _TIMESTAMP.fullmatch(words) or (_CLOCK.fullmatch(words) and (classified or not is_number))
    if is_clock or (_COUNTING.fullmatch(words) and _counts_on(words, values, classified)):
        return _TIME
    return None


def _counts_on(words: str, values: Floats, classified: bool) -> bool:
    """A table of settings is often sorted by them, so for a number only a plain clock with many readings counts."""
    if not classified and not (
        _CLOCK.fullmatch(words) and len(np.unique(values)) >= min(_LEAST_COUNT, len(values) / 2)
    ):
        return False
    return follows_file_order(values)


def _counter(values: Floats, classified: bool) -> str | None:
    """A counter or a clock under any name."""
    steps = np.diff(values)
    starts = values[np.append(True, steps != 1)]
    most_starts = len(values) // _LEAST_COUNT if classified else 1
    if len(starts) <= most_starts and np.isin(starts, (0, 1)).all():
        return _NUMBERING
    if classified and np.allclose(steps, steps[0], rtol=1e-3, atol=0):
        return _TIME
    # Seconds since 1970, or thousandths or millionths or billionths of them, from 2001 to 2065.
    low, high = np.nanmin(values), np.nanmax(values)
    if any(unit <= low and high <= 3 * unit for unit in (1e9, 1e12, 1e15, 1e18)) and follows_file_order(values):
        return _TIME
    return None


def _is_setting(values: Floats, targets: Floats, others: Sequence[Floats]) -> bool:
    """Whether a count is one that was raised row by row: the target follows it, and no sorted input explains that."""
    return abs(np.corrcoef(values, _ranks(targets))[0, 1]) > 0.5 and not any(map(follows_file_order, others))


def _class_copy(values: Floats, classes: Ints, holds_labels: bool) -> str | None:
    """A flag or a code for the class; or finer labels, where the cells are names and not measurements."""
    if not holds_labels and len(np.unique(values[:_GLANCE])) > 2 * MAX_CLASSES:
        return None
    filled = ~np.isnan(values)
    # An empty cell may be one of the codes, or a gap in the copy.
    for rows in (slice(None), filled) if filled.mean() > 0.5 and not filled.all() else (slice(None),):
        codes = np.unique(values[rows], return_inverse=True)[1]
        if _decides(classes[rows], codes):
            return _COPY
        if holds_labels and codes.max() < len(codes) / 4 and _decides(codes, classes[rows]):
            return _COPY
    return None


def _decides(causes: Ints, effects: Ints) -> bool:
    """Whether each cause goes with one effect, but for a few slips among the rows that have an unusual effect."""
    kinds = effects.max() + 1
    pairs, counts = np.unique(causes * kinds + effects, return_counts=True)
    commonest = np.zeros(causes.max() + 1, int)
    np.maximum.at(commonest, pairs // kinds, counts)
    unusual = len(effects) - np.bincount(effects).max()
    return bool(unusual and len(effects) - commonest.sum() <= _SLIPS * unusual)


def _number_copy(values: Floats, targets: Floats, others: Sequence[Floats]) -> str | None:
    """The target in another unit; or rounded, ranked or on another scale."""
    filled = ~np.isnan(values)
    values, targets = values[filled], targets[filled]
    if filled.mean() <= 0.5 or not _in_step(values[:_GLANCE], targets[:_GLANCE]) or not _in_step(values, targets):
        return None
    distinct = len(np.unique(values))
    if distinct > 2 and np.ptp(targets) and 1 - np.corrcoef(values, targets)[0, 1] ** 2 < 1e-12:
        return _COPY
    if distinct < 10:
        return None
    # The one cause of a target sorts the rows as it does too; but then no independent input has any say.
    ranks = _ranks(targets)
    with np.errstate(all="ignore"):
        ties = np.abs([np.corrcoef(_ranks(other[filled]), ranks)[0, 1] for other in others])
    has_a_say = (ties > 3 / np.sqrt(len(ranks))) & (ties < 0.99)
    return _COPY if has_a_say.any() else None


def _in_step(values: Floats, targets: Floats) -> bool:
    """Whether the values only rise, or only fall, as the targets rise."""
    return any((np.diff(each[np.lexsort((each, targets))]) >= 0).all() for each in (values, -values))


def _ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - counts / 2)[places]
