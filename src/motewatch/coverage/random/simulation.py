"""The distribution of the barrier count of a random field."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from motewatch.core.progress import OnProgress
from motewatch.core.seeds import task_seed
from motewatch.coverage.published import published_estimate, published_upper_bound
from motewatch.coverage.random.deployments import Uniform
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.trials import Distribution, run_trials
from motewatch.coverage.site.regions import Rectangle


@dataclass(frozen=True)
class Simulation(Distribution):
    """The barriers of random deployments: a distribution, and what was simulated.

    Attributes:
        region: The region's name.
        sensors: How many sensors each trial scattered.
        radii: The radius that counted for each range, after the sensing model.
        exact: Whether each count is exact. Otherwise it is a proved lower bound.
        published_estimate: The papers' floor(2RN/L), for a uniform rectangle. It is not the number of barriers.
        published_upper_bound: The papers' floor(N / ceil(L/2R)), likewise.
        crossing: From where to where the intruder goes.
        notes: What was assumed.
        seed: The seed that was used.
    """

    region: str
    sensors: int
    radii: tuple[float, ...]
    exact: bool
    published_estimate: int | None
    published_upper_bound: int | None
    crossing: str
    notes: tuple[str, ...]
    seed: int


def simulate(scenario: Scenario, trials: int, seed: int, executor: Executor, progress: OnProgress) -> Simulation:
    counts = run_trials(scenario, task_seed(seed), np.arange(trials), executor, progress=progress)
    region, radii = scenario.region, scenario.radii.tolist()
    estimate = bound = None
    if isinstance(region, Rectangle) and isinstance(scenario.deployment, Uniform) and len(radii) == 1:
        estimate = published_estimate(region.length, radii[0], scenario.sensors)
        bound = published_upper_bound(region.length, radii[0], scenario.sensors)
    return Simulation(
        **vars(Distribution.of(counts)),
        region=region.name,
        sensors=scenario.sensors,
        radii=tuple(radii),
        exact=region.convex,
        published_estimate=estimate,
        published_upper_bound=bound,
        crossing=region.crossing,
        notes=scenario.notes,
        seed=seed,
    )
