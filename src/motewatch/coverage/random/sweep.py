"""A training table from exact simulation."""

import math
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.cache import Cache, fingerprint
from motewatch.core.errors import MotewatchError, check_count
from motewatch.core.progress import OnProgress, Progress
from motewatch.core.seeds import task_seed
from motewatch.coverage.discs.counting import ALL
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.trials import Distribution, count_in_batches

MAX_SWEEP_ROWS = 1_000_000
_KERNEL_VERSION = 1  # in the cache key; raise it when the same seed starts to give other counts


@dataclass(frozen=True)
class Axis:
    values: tuple[float, ...]
    is_span: bool  # if so, `values` are its ends

    @staticmethod
    def parse(name: str, axis: float | str | Sequence[float]) -> "Axis":
        """`100:500` or a tuple of two is a span; `100,200,300` or a list names each value."""
        if not isinstance(axis, str):
            parts, is_span = np.ravel(axis).tolist(), isinstance(axis, tuple) and len(axis) == 2
        else:
            text = axis.strip().replace("..", ":")
            text = text[:1] + text[1:].replace("-", ":")
            parts, is_span = text.split(":" if ":" in text else ","), ":" in text
        try:
            values = tuple(map(float, parts))
        except ValueError:
            values = ()
        if (
            not values
            or not all(map(math.isfinite, values))
            or (is_span and (len(values) != 2 or values[0] > values[1]))
        ):
            cause = f"`{name}` must be a number, a span like 100:500 or a list like 100,200; got {axis!r}."
            raise MotewatchError(cause, name)
        return Axis(values, is_span)

    def at(self, shares: Floats) -> Floats:
        if self.is_span:
            return self.values[0] + shares * (self.values[1] - self.values[0])
        chosen: Floats = np.array(self.values)[(shares * len(self.values)).astype(int)]
        return chosen

    def levels(self, steps: int) -> Floats:
        return np.unique(self.at(np.linspace(0, 1, steps)) if self.is_span else self.values)


def grid_design(axes: Mapping[str, Axis], steps: int) -> list[dict[str, float]]:
    levels = [axis.levels(check_count("steps", steps, 2, MAX_SWEEP_ROWS)) for axis in axes.values()]
    check_count("The grid's rows", math.prod(map(len, levels)), 1, MAX_SWEEP_ROWS)
    return _settings(axes, np.array(list(product(*levels))))


def sobol_design(axes: Mapping[str, Axis], rows: int, seed: int) -> list[dict[str, float]]:
    """The first `rows` different settings of a Sobol sequence; fewer, where lists of values allow no more."""
    from scipy.stats import qmc

    sequence, rows = qmc.Sobol(len(axes), rng=task_seed(seed)), check_count("rows", rows, 1, MAX_SWEEP_ROWS)
    values, settings = np.empty((0, len(axes))), list[dict[str, float]]()
    while len(settings) < rows:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it prefers a power of two
            shares = sequence.random(max(rows, 4 * len(values)))
        drawn = np.column_stack([axis.at(column) for axis, column in zip(axes.values(), shares.T, strict=True)])
        values, known = np.vstack([values, drawn]), len(settings)
        if len(settings := _settings(axes, values)) == known:
            break
    return settings[:rows]


def _settings(axes: Mapping[str, Axis], values: Floats) -> list[dict[str, float]]:
    """Rounded as they will be written, so that each row describes just what was simulated, and without repeats."""
    rounded = (
        tuple(
            round(value) if name == "sensors" else float(f"{value:.6g}") for name, value in zip(axes, row, strict=True)
        )
        for row in values.tolist()
    )
    return [dict(zip(axes, row, strict=True)) for row in dict.fromkeys(rounded)]


def sweep(
    scenarios: Sequence[Scenario], trials: int, seed: int, executor: Executor, cache: Cache, progress: OnProgress
) -> tuple[Floats, int]:
    """Each scenario's mean and standard error, and how many the cache already held."""
    keys = [fingerprint("sweep", _KERNEL_VERSION, trials, seed, *scenario.description) for scenario in scenarios]
    results = {key: cache.get(key) for key in keys}
    pending = {key: scenario for key, scenario in zip(keys, scenarios, strict=True) if results[key] is None}
    seeds = [int(key[:12], 16) for key in pending]
    outcomes = executor.map(partial(_mean_and_error, trials), pending.values(), seeds)
    for done, (key, outcome) in enumerate(zip(pending, outcomes, strict=True), 1):
        results[key] = outcome
        cache.put(key, outcome)
        progress(Progress("Sweep", done, len(pending)))
    return np.array([results[key] for key in keys]), len(results) - len(pending)


def _mean_and_error(trials: int, scenario: Scenario, seed: int) -> tuple[float, float]:
    summary = Distribution.of(count_in_batches(scenario, seed, ALL, np.arange(trials)))
    return summary.mean, summary.standard_error
