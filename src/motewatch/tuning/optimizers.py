"""The optimisers. Each is its settings and one generator, which yields batches of points and is sent their losses.

A batch's size never depends on the number of workers, so a search is a pure function of its seed and its losses.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Floats
from motewatch.core.errors import check_count, check_number
from motewatch.core.seeds import generator
from motewatch.core.specs import parse_spec
from motewatch.tuning.space import Space

Steps = Generator[Floats, Floats, None]

_BATCH = 16


class Optimizer(Protocol):
    def steps(self, space: Space, budget: int, random: Random) -> Steps: ...


class Run:
    """One optimiser at work: `ask` for a batch of points, then `tell` their losses, until a batch comes empty."""

    def __init__(self, optimizer: Optimizer, space: Space, budget: int, seed: int) -> None:
        self._steps = optimizer.steps(space, budget, generator(seed))
        self._left = budget
        self._batch = next(self._steps)

    def ask(self) -> Floats:
        return self._batch[: self._left]

    def tell(self, losses: Floats) -> None:
        """Lower is better; NaN and infinity mark a failure."""
        self._left -= len(losses)
        if self._left > 0:
            try:
                self._batch = self._steps.send(np.where(np.isfinite(losses), losses, np.inf))
            except StopIteration:
                self._left = 0


def _first_points(space: Space, count: int, random: Random) -> Floats:
    """The space's hints, then a Latin hypercube."""
    hints = space.hints[: max(1, count // 2)]
    rest = count - len(hints)
    strata = random.permuted(np.tile(np.arange(rest), (len(space), 1)), axis=1).T
    return np.vstack([hints, (strata + random.random(strata.shape)) / max(1, rest)])


def _population_size(asked: int | None, budget: int, generations: int) -> int:
    return int(np.clip(budget // generations, 4, 20)) if asked is None else int(asked)


@dataclass(frozen=True)
class ParticleSwarm:
    """Each particle keeps some of its velocity, and is pulled towards its own best point and the swarm's.

    v = inertia v + cognitive r1 (own best - x) + social r2 (swarm's best - x); x += v.
    """

    particles: int | None = None
    inertia: float = 0.7298
    cognitive: float = 1.4962
    social: float = 1.4962

    def __post_init__(self) -> None:
        check_count("particles", 2 if self.particles is None else self.particles, 2, 10_000)
        for name in ("inertia", "cognitive", "social"):
            check_number(name, getattr(self, name), 0, 4)

    def steps(self, space: Space, budget: int, random: Random) -> Steps:
        position = _first_points(space, _population_size(self.particles, budget, 10), random)
        velocity = (random.random(position.shape) - position) / 2
        best, best_loss = position.copy(), np.full(len(position), np.inf)
        while True:
            loss = yield position
            if np.isinf(np.minimum(loss, best_loss)).all():  # there is nothing to be pulled towards yet
                position = best = random.random(position.shape)
                continue
            better = loss < best_loss
            best[better], best_loss[better] = position[better], loss[better]
            own, shared = random.random((2, *position.shape))
            velocity *= self.inertia
            velocity += self.cognitive * own * (best - position)
            velocity += self.social * shared * (best[best_loss.argmin()] - position)
            moved = position + velocity
            position = np.clip(moved, 0, 1)
            velocity[moved != position] = 0  # or a particle would press against the wall for many steps


@dataclass(frozen=True)
class Lyrebird:
    """Each bird either escapes towards a better one or hides nearby, and stays only where it does better."""

    population: int | None = None

    def __post_init__(self) -> None:
        check_count("population", 2 if self.population is None else self.population, 2, 10_000)

    def steps(self, space: Space, budget: int, random: Random) -> Steps:
        position = _first_points(space, _population_size(self.population, budget, 20), random)
        loss = yield position
        for generation in range(1, budget + 1):
            trial = position + (1 - 2 * random.random(position.shape)) / generation
            for bird, here in enumerate(position):
                safe = np.flatnonzero(loss < loss[bird])
                if random.random() < 0.5 and len(safe):
                    pull = position[random.choice(safe)] - random.integers(1, 3, len(space)) * here
                    trial[bird] = here + random.random(len(space)) * pull
            trial = np.clip(trial, 0, 1)
            trial_loss = yield trial
            position, loss = np.where((trial_loss < loss)[:, None], trial, position), np.minimum(trial_loss, loss)


@dataclass(frozen=True)
class Bayesian:
    """A Gaussian process of the losses so far, and the points of most expected improvement for their cost."""

    batch: int = 4

    def __post_init__(self) -> None:
        check_count("batch", self.batch, 1, 64)

    def steps(self, space: Space, budget: int, random: Random) -> Steps:
        from motewatch.tuning.surrogate import propose

        # Hints come first and in full: they are how each option of a branch gets a fair trial.
        points = np.vstack([space.hints, random.random((max(0, 2 * int(self.batch) - len(space.hints)), len(space)))])
        losses = yield points
        while len(batch := propose(space, points, losses, int(self.batch), random)):
            points, losses = np.vstack([points, batch]), np.concatenate([losses, (yield batch)])


@dataclass(frozen=True)
class GridSearch:
    """The finest full grid that fits the budget, in random order so that a stopped search is not lopsided."""

    def steps(self, space: Space, budget: int, random: Random) -> Steps:
        points = random.permutation(space.grid(min(budget, 10_000)))
        for first in range(0, len(points), _BATCH):
            yield points[first : first + _BATCH]


@dataclass(frozen=True)
class RandomSearch:
    def steps(self, space: Space, budget: int, random: Random) -> Steps:
        while True:
            yield random.random((_BATCH, len(space)))


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "pso": ParticleSwarm,
    "lyrebird": Lyrebird,
    "bayesian": Bayesian,
    "grid": GridSearch,
    "random": RandomSearch,
}


def parse_optimizer(optimizer: str | Optimizer) -> Optimizer:
    """From a name, with any settings as in `pso:particles=20,inertia=0.9`."""
    return parse_spec("optimizer", optimizer, OPTIMIZERS)


def optimizer_name(optimizer: Optimizer) -> str:
    return next((name for name, kind in OPTIMIZERS.items() if type(optimizer) is kind), type(optimizer).__name__)
