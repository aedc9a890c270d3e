"""The fewest sensors, or the shortest range, that give enough barriers often enough."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from motewatch.core.errors import MotewatchError
from motewatch.core.progress import OnProgress, Progress, silent
from motewatch.core.seeds import task_seed
from motewatch.coverage.discs.field import TooDenseError
from motewatch.coverage.discs.spacing import Spacing
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.trials import check_trials, run_trials

MAX_PLANNED = 1_000_000
MAX_CONFIDENCE = 0.9999

_EXPECTED_MISSES = 100
_LEAST_TRIALS = 4000
_CURVE_TRIALS = 400
_CURVE_POINTS = 24
_RANGE_RUNGS_A_DECADE = 2000  # so ranges differ by about 0.1%


@dataclass(frozen=True)
class CurvePoint:
    sensors: int
    range: float | None
    probability: float
    trials: int


@dataclass(frozen=True)
class Plan:
    sensors: int
    range: float | None  # None for a mix of ranges
    solved_for: str  # "sensors" or "range"
    barriers: int
    confidence: float
    probability: float
    lower_bound: float  # one-sided, 95%
    trials: int
    by_hand: int  # sensors that give the barriers when placed exactly
    exact: bool  # otherwise barriers were counted by a lower bound, and the plan errs on the safe side
    curve: tuple[CurvePoint, ...]
    region: str
    seed: int


def lower_bound(successes: int, trials: int) -> float:
    """Clopper and Pearson's one-sided 95% bound."""
    return float(betaincinv(successes, trials - successes + 1, 0.05)) if successes else 0.0


def trials_for(confidence: float) -> int:
    return max(_LEAST_TRIALS, round(_EXPECTED_MISSES / (1 - confidence)))


class _Ladder:
    """Scenarios on numbered rungs, each better than the last. A trial that passed low down need not run higher up."""

    def __init__(
        self, at: Callable[[int], Scenario], nested: bool, barriers: int, trials: int, seed: int, executor: Executor
    ) -> None:
        self.at, self.nested, self.barriers, self.seed, self.executor = at, nested, barriers, seed, executor
        self.passes_from, self.fails_to = np.full(trials, 2**62), np.zeros(trials, np.int64)
        self.on_trials: OnProgress = silent
        self.known: dict[tuple[int, int], int] = {}

    def successes(self, rung: int, trials: int) -> int:
        if (rung, trials) not in self.known:
            if not self.nested:
                self.passes_from[:], self.fails_to[:] = 2**62, 0
            open_trials = np.flatnonzero((self.passes_from[:trials] > rung) & (self.fails_to[:trials] < rung))
            if len(open_trials):
                counts = run_trials(
                    self.at(rung), self.seed, open_trials, self.executor, enough=self.barriers, progress=self.on_trials
                )
                self.passes_from[open_trials[counts >= self.barriers]] = rung
                self.fails_to[open_trials[counts < self.barriers]] = rung
            self.known[rung, trials] = int((self.passes_from[:trials] <= rung).sum())
        return self.known[rung, trials]

    def lowest(self, needed: int, trials: int, guess: int, stride: int, top: int) -> int | None:
        """The lowest rung with `needed` successes, by doubling strides from a guess and then halving."""
        low, high = 0, min(guess, top)
        while self.successes(high, trials) < needed:
            if high == top:
                return None
            low, high, stride = high, min(top, high + stride), 2 * stride
        while high - low > 1:
            middle = max((low + high) // 2, high - stride)
            if self.successes(middle, trials) >= needed:
                high, stride = middle, 2 * stride
            else:
                low = middle
        return high


def plan(
    scenario: Scenario,
    solve_for: str,
    barriers: int,
    confidence: float,
    trials: int,
    seed: int,
    executor: Executor,
    progress: OnProgress,
) -> Plan:
    """Of `scenario`, the sensors or the range is a placeholder, as `solve_for` says."""
    if lower_bound(trials, trials) < confidence:
        raise MotewatchError(
            f"{trials:,} trials cannot show a confidence of {confidence}. Use {trials_for(confidence):,}."
        )
    at, first, top = _sensor_rungs(scenario, barriers) if solve_for == "sensors" else _range_rungs(scenario)
    nested = scenario.deployment.nested or solve_for == "range"
    ladder = _Ladder(at, nested, barriers, trials, task_seed(seed), executor)
    needed = int(np.searchsorted(betaincinv(np.arange(1, trials + 1), np.arange(trials, 0, -1), 0.05), confidence)) + 1

    # A few trials find the neighbourhood, or show quickly that there is none; more then narrow it down.
    rung, stride, shoulder = first, first, top
    stages = [size for size in (4, 40, _CURVE_TRIALS) if size < trials] + [trials]

    def announce(stage: int) -> None:
        ladder.on_trials = lambda _: progress(Progress("Planning", stage, len(stages) + 1))

    for stage, size in enumerate(stages):
        announce(stage)
        check_trials(size, at(rung).sensors)
        if size == trials > _CURVE_TRIALS and nested:
            # Every trial runs once, on the curve's shoulder. Above it, only those that failed need run again.
            shoulder = (
                ladder.lowest(round(min(confidence, 0.9) * _CURVE_TRIALS), _CURVE_TRIALS, rung, stride, top) or rung
            )
            ladder.successes(shoulder, trials)
        share = min(confidence, 1 - 2 / size)
        try:
            found = ladder.lowest(needed if size == trials else max(1, round(share * size)), size, rung, stride, top)
        except TooDenseError:
            found = None
        if found is None:
            limit = f"number of sensors up to {MAX_PLANNED:,}" if solve_for == "sensors" else "range"
            raise MotewatchError(
                f"The goal is unreachable: no {limit} gives {barriers:,} barriers with probability "
                f"{confidence}. Ask for less, or change the deployment, failure rate or radio range."
            )
        rung, stride = found, max(1, found // 25 if solve_for == "sensors" else _RANGE_RUNGS_A_DECADE // 80)

    chosen, successes = at(rung), ladder.successes(rung, trials)
    announce(len(stages))
    sample = min(trials, _CURVE_TRIALS)
    foot = ladder.lowest(1, min(sample, 40), rung, stride, top) or rung
    rungs = np.linspace(max(1, foot - (rung - foot) // 4 - 1), rung, _CURVE_POINTS).round().astype(int)
    sizes = {step: trials if step >= shoulder else sample for step in rungs.tolist()} | {rung: trials}
    curve = [
        CurvePoint(at(step).sensors, _single_range(at(step)), ladder.successes(step, size) / size, size)
        for step, size in sizes.items()
    ]
    return Plan(
        sensors=chosen.sensors,
        range=_single_range(chosen),
        solved_for=solve_for,
        barriers=barriers,
        confidence=confidence,
        probability=successes / trials,
        lower_bound=lower_bound(successes, trials),
        trials=trials,
        by_hand=_by_hand(chosen, barriers),
        exact=scenario.region.convex,
        curve=tuple(curve),
        region=scenario.region.name,
        seed=seed,
    )


def _single_range(scenario: Scenario) -> float | None:
    return scenario.ranges[0][0] if len(scenario.ranges) == 1 else None


def _by_hand(scenario: Scenario, barriers: int) -> int:
    return barriers * Spacing(float(scenario.radii.max()), scenario.radio, 0.0).cheapest_lanes(scenario.region, 1)[0]


def _sensor_rungs(scenario: Scenario, barriers: int) -> tuple[Callable[[int], Scenario], int, int]:
    by_hand = _by_hand(scenario, barriers)
    if by_hand > MAX_PLANNED * (1 - scenario.failure):
        raise MotewatchError(
            f"The goal is unreachable: even placed by hand it takes {by_hand:,} working sensors, "
            f"and a plan holds at most {MAX_PLANNED:,}."
        )
    return lambda sensors: replace(scenario, sensors=sensors), by_hand, MAX_PLANNED


def _range_rungs(scenario: Scenario) -> tuple[Callable[[int], Scenario], int, int]:
    # The top is far past the diameter, because a sensing model may shrink the range.
    longest, decades = 100 * scenario.region.diameter, 8

    def at(rung: int) -> Scenario:
        metres = longest * 10 ** (rung / _RANGE_RUNGS_A_DECADE - decades)
        return replace(scenario, ranges=((float(f"{metres:.4g}"), 1.0),))

    first = _RANGE_RUNGS_A_DECADE * (decades - 2 - math.log10(2 * scenario.sensors) / 2)
    return at, max(1, round(first)), decades * _RANGE_RUNGS_A_DECADE
