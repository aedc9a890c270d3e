"""The barriers of a real layout, with their proof."""

from dataclasses import dataclass, field

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.results import PYTHON_ONLY
from motewatch.coverage.discs.counting import ALL, count_barriers
from motewatch.coverage.discs.proof import best_chains, weakest_crossing
from motewatch.coverage.random.draws import Draws
from motewatch.coverage.random.scenario import with_failures
from motewatch.coverage.random.trials import Distribution
from motewatch.coverage.site.layout import Layout, Reading
from motewatch.coverage.site.walls import Sensors, Walls

Path = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Breach:
    sensors: tuple[str, ...]
    path: Path  # from entry to exit, in the layout's coordinates


@dataclass(frozen=True)
class Drawing:
    """The proof in the region's metres, with sensors as positions in the layout."""

    layout: Layout
    chains: list[Ints]
    cut: Ints
    crossing: Floats


@dataclass(frozen=True)
class Audit:
    barriers: int  # proved by `paths`
    upper_bound: int  # proved by `breach`
    exact: bool
    sensing_barriers: int  # the size of `breach.sensors`, which radio does not affect
    paths: tuple[tuple[str, ...], ...]
    breach: Breach
    weak_barriers: int | None  # the fewest sensors that see a straight crossing, if there is one
    weak_path: Path
    region: str
    sensors: int
    crossing: str
    reading: Reading
    drawing: Drawing = field(repr=False, compare=False, metadata=PYTHON_ONLY)
    failures: Distribution | None = None


@dataclass(frozen=True)
class FailingLayout:
    """An experiment in which the same sensors fail at random."""

    layout: Sensors
    walls: Walls
    radio: float
    failure: float

    @property
    def sensors(self) -> int:
        return len(self.layout.x)

    def counts(self, seed: int, trials: Ints, enough: int = ALL) -> Ints:
        copies = Sensors(*(np.tile(column, (len(trials), 1)) for column in self.layout))
        role = with_failures(copies.role, Draws(seed, trials, self.sensors), self.failure)
        return count_barriers(copies._replace(role=role), self.walls, self.radio, enough)


def audit(layout: Layout) -> Audit:
    region, discs = layout.region, layout.discs
    if not (layout.plain and layout.site.plain):
        raise MotewatchError("Sectors, beams, obstacles and terrain cannot be audited yet.")
    chains = best_chains(region, discs, layout.site.radio)
    crossing, cut = weakest_crossing(region, discs, len(chains))
    weak_barriers, transect = region.weakest_transect(*discs.T)
    return Audit(
        barriers=len(chains),
        upper_bound=len(cut),
        exact=len(chains) == len(cut),
        sensing_barriers=len(cut),
        paths=tuple(map(layout.names, chains)),
        breach=Breach(layout.names(cut), as_path(layout.coordinates.from_metres(crossing))),
        weak_barriers=weak_barriers,
        weak_path=as_path(layout.coordinates.from_metres(transect)),
        region=region.name,
        sensors=len(layout),
        crossing=region.crossing,
        reading=layout.reading,
        drawing=Drawing(layout, chains, cut, crossing),
    )


def as_path(points: Floats) -> Path:
    return tuple((x, y) for x, y in points.tolist())


def proved_chains(layout: Layout) -> list[Ints]:
    if not (layout.plain and layout.site.plain):
        raise MotewatchError("Sectors, beams, obstacles and terrain cannot be counted yet.")
    return best_chains(layout.region, layout.discs, layout.site.radio)
