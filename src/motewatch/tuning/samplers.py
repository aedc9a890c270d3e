"""The swarm optimisers as Optuna samplers."""

import math
import secrets
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from motewatch.core.errors import MotewatchError, require_extra
from motewatch.tuning.optimizers import Lyrebird, Optimizer, ParticleSwarm, Run
from motewatch.tuning.search import MAX_BUDGET
from motewatch.tuning.space import Choice, Dimension, Integer, Real, Space

require_extra("optuna")

from optuna import Study  # noqa: E402
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution  # noqa: E402
from optuna.samplers import BaseSampler, RandomSampler  # noqa: E402
from optuna.search_space import IntersectionSearchSpace  # noqa: E402
from optuna.study import StudyDirection  # noqa: E402
from optuna.trial import FrozenTrial, TrialState  # noqa: E402


class _FlockSampler(BaseSampler):
    """Steers the parameters that all finished trials share. Others, and the first trial, are drawn at random."""

    def __init__(self, optimizer: Optimizer, seed: int | None) -> None:
        self._optimizer, self._seed = optimizer, secrets.randbits(31) if seed is None else seed
        self._random, self._shared, self._lock = RandomSampler(seed), IntersectionSearchSpace(), threading.Lock()
        self._distributions: dict[str, BaseDistribution] = {}
        self._places: dict[int, int] = {}  # trial number -> place in the batch
        self._losses: dict[int, float] = {}

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        if len(study.directions) > 1:
            raise MotewatchError(f"{type(self).__name__} optimises one objective; the study has several.")
        with self._lock:
            return {name: each for name, each in self._shared.calculate(study).items() if not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            if not search_space:
                return {}
            if search_space != self._distributions:
                self._distributions, self._places, self._losses = search_space, {}, {}
                self._space = Space({name: _dimension(each) for name, each in search_space.items()})
                self._run = Run(self._optimizer, self._space, MAX_BUDGET, self._seed + trial.number)
            batch = self._run.ask()
            if len(self._places) == len(batch):  # other threads have yet to finish this generation
                return {}
            self._places[trial.number] = len(self._places)
            values = self._space.decode(batch[self._places[trial.number]])
            return {name: _external(search_space[name], value) for name, value in values.items()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        with self._lock:
            if trial.number in self._places:
                sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
                finished = state == TrialState.COMPLETE
                self._losses[self._places[trial.number]] = sign * values[0] if finished and values else math.inf
                if len(self._losses) == len(self._run.ask()):
                    self._run.tell(np.array([loss for _, loss in sorted(self._losses.items())]))
                    self._places, self._losses = {}, {}


class PSOSampler(_FlockSampler):
    def __init__(self, *, particles: int = 10, seed: int | None = None, **coefficients: float) -> None:
        """`coefficients` may set inertia, cognitive and social."""
        super().__init__(ParticleSwarm(particles, **coefficients), seed)


class LyrebirdSampler(_FlockSampler):
    def __init__(self, *, population: int = 10, seed: int | None = None) -> None:
        super().__init__(Lyrebird(population), seed)


def _dimension(distribution: Any) -> Dimension:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(distribution.choices)
    if distribution.log or distribution.step is None:
        kind = Integer if isinstance(distribution, IntDistribution) else Real
        return kind(distribution.low, distribution.high, distribution.log)
    return Integer(0, round((distribution.high - distribution.low) / distribution.step))


def _external(distribution: Any, value: Any) -> Any:
    stepped = getattr(distribution, "step", None) is not None and not distribution.log
    return min(distribution.high, distribution.low + value * distribution.step) if stepped else value
