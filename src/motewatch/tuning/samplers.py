"""The swarm optimisers as Optuna samplers."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.cache import fingerprint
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

_NOTE = "motewatch"  # the key of our note on a trial
_lock = threading.Lock()


@dataclass
class _Replay:
    """An optimiser, brought up to a generation by the losses that the study records."""

    key: tuple[str, int]
    run: Run
    generation: int = 0


class _PopulationSampler(BaseSampler):
    """Steers the parameters that all finished trials share. Others, and the first trial, are drawn at random.

    The study holds all the state. Each steered trial notes its generation and its place in it, and the first of a
    generation notes the losses of the one before. Any sampler can so go on where another stopped.
    """

    def __init__(self, optimizer: Optimizer, seed: int | None) -> None:
        self._optimizer, self._seed = optimizer, secrets.randbits(31) if seed is None else seed
        self._random, self._shared = RandomSampler(seed), IntersectionSearchSpace()
        self._replay: _Replay | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_replay": None}

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        if len(study.directions) > 1:
            raise MotewatchError(f"{type(self).__name__} optimises one objective; the study has several.")
        with _lock:
            return {name: each for name, each in self._shared.calculate(study).items() if not each.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space or search_space.keys() & trial.system_attrs.get("fixed_params", {}).keys():
            return {}
        space = Space({name: _dimension(each) for name, each in search_space.items()})
        search = fingerprint(repr(self._optimizer), repr(search_space))[:16]
        with _lock:
            trials = study.get_trials(deepcopy=False)
            steered = [each for each in trials if each.system_attrs.get(_NOTE, {}).get("search") == search]
            notes = [each.system_attrs[_NOTE] for each in steered]
            seed = notes[0]["seed"] if notes else self._seed + trial.number
            told = {note["generation"]: note["told"] for note in reversed(notes) if "told" in note}
            latest = [each for each, note in zip(steered, notes, strict=True) if note["generation"] == len(told)]
            note: dict[str, Any] = {"search": search, "seed": seed, "generation": len(told), "place": len(latest)}
            batch = self._batch((search, seed), space, told)
            if len(latest) >= len(batch):
                if _is_awaited(latest, trials):
                    return {}
                note |= {"generation": len(told) + 1, "place": 0, "told": _losses(study, latest, len(batch))}
                batch = self._batch((search, seed), space, told | {note["generation"]: note["told"]})
            study._storage.set_trial_system_attr(trial._trial_id, _NOTE, note)  # as Optuna's own samplers do
        values = space.decode(batch[note["place"]])
        return {name: _external(search_space[name], value) for name, value in values.items()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def _batch(self, key: tuple[str, int], space: Space, told: dict[int, list[float | None]]) -> Floats:
        if self._replay is None or self._replay.key != key or self._replay.generation > len(told):
            self._replay = _Replay(key, Run(self._optimizer, space, MAX_BUDGET, key[1]))
        while self._replay.generation < len(told):
            self._replay.generation += 1
            self._replay.run.tell(np.array(told[self._replay.generation], float))
        return self._replay.run.ask()


class PSOSampler(_PopulationSampler):
    """An Optuna sampler that moves a particle swarm, as in Ileri's CatBoost-PSO paper. It needs the optuna extra.

    It can be pickled, and a stored study resumes under a new sampler with the same settings.

    Args:
        particles: How many trials make one generation.
        seed: The same seed gives the same trials.
        inertia: The share of its velocity that a particle keeps.
        cognitive: The pull towards a particle's own best point.
        social: The pull towards the swarm's best point.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=motewatch.PSOSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=80)
        >>> round(study.best_params["x"])
        2
    """

    def __init__(
        self,
        *,
        particles: int = 10,
        seed: int | None = None,
        inertia: float = ParticleSwarm.inertia,
        cognitive: float = ParticleSwarm.cognitive,
        social: float = ParticleSwarm.social,
    ) -> None:
        super().__init__(ParticleSwarm(particles, inertia, cognitive, social), seed)


class LyrebirdSampler(_PopulationSampler):
    """An Optuna sampler that follows the Lyrebird algorithm, as Abinayaa and colleagues give it.

    It needs the optuna extra. It can be pickled, and a stored study resumes under a new sampler of the same settings.

    Args:
        population: How many trials make one generation.
        seed: The same seed gives the same trials.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=motewatch.LyrebirdSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=80)
        >>> round(study.best_params["x"])
        2
    """

    def __init__(self, *, population: int = 10, seed: int | None = None) -> None:
        super().__init__(Lyrebird(population), seed)


def _is_awaited(generation: Sequence[FrozenTrial], trials: Sequence[FrozenTrial]) -> bool:
    """Whether to wait for the generation's unfinished trials. Once a later one has ended, they count as abandoned."""
    later = (each for each in trials[generation[-1].number + 1 :] if each.state.is_finished())
    return not all(each.state.is_finished() for each in generation) and not any(later)


def _losses(study: Study, generation: Sequence[FrozenTrial], size: int) -> list[float | None]:
    """By place, with None for a trial that gave no finite value."""
    sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
    losses = {
        each.system_attrs[_NOTE]["place"]: sign * each.values[0]
        for each in generation
        if each.state == TrialState.COMPLETE and np.isfinite(each.values[0])
    }
    return [losses.get(place) for place in range(size)]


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
