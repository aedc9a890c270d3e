"""The search loop: ask, score side by side, tell. Scores are cached, so to resume is to replay."""

import math
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from motewatch.core.cache import Cache, fingerprint
from motewatch.core.errors import MotewatchError, describe
from motewatch.core.progress import OnProgress, Progress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.tuning.optimizers import Optimizer, Run, optimizer_name
from motewatch.tuning.space import Parameters, Space

MAX_BUDGET = 1_000_000

Scores = Mapping[str, float]  # "loss", which is minimised, and any others


class Objective(Protocol):
    """A score that is worked out in independent parts, such as folds."""

    @property
    def key(self) -> str:
        """Stands for everything but the parameters on which a score depends."""

    @property
    def parts(self) -> int: ...

    @property
    def headline(self) -> str:
        """The score to show as the search goes."""

    def evaluate(self, parameters: Parameters, part: int) -> Any: ...

    def combine(self, parts: Sequence[Any]) -> Scores: ...


@dataclass(frozen=True)
class Engine:
    """Where a search runs, and whom it tells."""

    executor: Executor
    cache: Cache
    progress: OnProgress = silent


@dataclass(frozen=True)
class Trial:
    parameters: Parameters
    scores: Scores
    generation: int
    error: str | None = None


@dataclass(frozen=True)
class Search:
    """How a search for a model's parameters went.

    Attributes:
        optimizer: The optimiser's name.
        parameters: The best candidate's parameters.
        scores: Its scores on the validation rows. `loss` is the one that was minimised.
        proposals: How many candidates were proposed, repeats included.
        distinct: How many of them differ. Each of those was fitted once.
        cached: How many of those an earlier run had already fitted.
        failed: How many could not be fitted.
        errors: The first few different causes of failure.
        generations: How many whole batches of candidates followed the first.
        stopped_by: What ended the search: budget, time, goal, or space (nothing was left to try).
        trials: Every proposal, in order, with its scores.
    """

    optimizer: str
    parameters: Parameters
    scores: Scores
    proposals: int
    distinct: int
    cached: int
    failed: int
    errors: tuple[str, ...]
    generations: int
    stopped_by: str
    trials: tuple[Trial, ...] = field(repr=False, metadata=PYTHON_ONLY)


def search(
    objective: Objective,
    space: Space,
    optimizer: Optimizer,
    budget: int,
    seed: int,
    engine: Engine,
    *,
    seconds: float | None = None,
    goal: Callable[[Scores], bool] | None = None,
) -> Search:
    """`budget` counts proposals, repeats included. `goal` ends the search after a batch whose best meets it."""
    run = Run(optimizer, space, budget, seed)
    started = time.monotonic()
    known: dict[str, tuple[Scores, str | None]] = {}
    trials: list[Trial] = []
    best = Trial({}, {"loss": math.inf}, 0)
    cached = generation = 0
    stopped_by = None
    while stopped_by is None and len(points := run.ask()):
        candidates = list(map(space.decode, points))
        keys = [fingerprint(objective.key, parameters) for parameters in candidates]
        for key in keys:
            if key not in known and (scores := engine.cache.get(key)) is not None:
                known[key] = scores, None
                cached += 1
        fresh = {key: parameters for key, parameters in zip(keys, candidates, strict=True) if key not in known}
        results = _score(objective, list(fresh.values()), engine.executor)
        for key, parameters in zip(keys, candidates, strict=True):
            if key not in known:
                known[key] = scores, error = next(results)
                if error is None:  # a failure may be the machine's fault, and is not kept
                    engine.cache.put(key, scores)
            trials.append(Trial(parameters, known[key][0], generation, known[key][1]))
            best = min(best, trials[-1], key=lambda trial: trial.scores["loss"])
            spent = time.monotonic() - started
            note = f"best {objective.headline} {best.scores.get(objective.headline, math.nan):.5g}"
            done, total = (len(trials), budget) if seconds is None else (round(min(spent, seconds)), round(seconds))
            engine.progress(Progress("Tuning", done, total, note))
            if seconds is not None and spent > seconds and best.parameters:
                stopped_by = "time"
                results.close()
                break
        else:
            generation += 1
            if goal is not None and best.parameters and goal(best.scores):
                stopped_by = "goal"
            else:
                run.tell(np.array([known[key][0]["loss"] for key in keys]))

    errors = [error for _, error in known.values() if error is not None]
    if len(errors) == len(known):
        raise MotewatchError(f"All {len(errors)} candidates failed to fit. The first said: {errors[0]}.")
    return Search(
        optimizer=optimizer_name(optimizer),
        parameters=best.parameters,
        scores=best.scores,
        proposals=len(trials),
        distinct=len(known),
        cached=cached,
        failed=len(errors),
        errors=tuple(dict.fromkeys(errors))[:3],
        generations=max(0, generation - 1),
        stopped_by=stopped_by or ("budget" if len(trials) == budget else "space"),
        trials=tuple(trials),
    )


def _score(
    objective: Objective, batch: list[Parameters], executor: Executor
) -> Generator[tuple[Scores, str | None], None, None]:
    futures = [[executor.submit(_attempt, objective, each, part) for part in range(objective.parts)] for each in batch]
    try:
        for parts in futures:
            values, errors = zip(*(future.result() for future in parts), strict=True)
            error = next(filter(None, errors), None)
            scores = {} if error else objective.combine(values)
            if error is None and not math.isfinite(scores["loss"]):
                error = "its predictions were not finite"
            yield ({"loss": math.inf} if error else scores), error
    finally:
        for parts in futures:
            for future in parts:
                future.cancel()


def _attempt(objective: Objective, parameters: Parameters, part: int) -> tuple[Any, str | None]:
    try:
        return objective.evaluate(parameters, part), None
    except Exception as error:  # any library may refuse any corner of its space
        return None, f"{type(error).__name__}: {describe(error)}"
