"""Who sleeps when."""

import math
from dataclasses import dataclass

from motewatch.core.errors import MotewatchError
from motewatch.coverage.discs.proof import best_chains
from motewatch.coverage.site.layout import Layout


@dataclass(frozen=True)
class Shift:
    start: float  # in battery lives
    end: float
    chains: tuple[int, ...]  # positions in `Schedule.paths`
    awake: tuple[str, ...]


@dataclass(frozen=True)
class Schedule:
    barriers: int  # up at every moment
    available: int
    lifetime: float  # in battery lives: available / barriers
    shifts: tuple[Shift, ...]
    paths: tuple[tuple[str, ...], ...]
    spare: tuple[str, ...]  # never needed


def schedule(layout: Layout, barriers: int) -> Schedule:
    """Lay the chains' battery lives end to end, and cut that line into one equal track for each barrier.

    A chain cut in two serves the end of one track and the start of the next; these never overlap, since a track
    is at least one life long. So no chain wakes more than twice, and no battery life is wasted.
    """
    paths = tuple(map(layout.names, best_chains(layout.region, layout.discs, layout.site.radio)))
    available = len(paths)
    if available < barriers:
        raise MotewatchError(
            f"{layout.survey.table.source} has {available} barriers, so it cannot keep {barriers} up. Run `repair` "
            f"first."
        )
    shifts = []
    # Time runs in ticks of 1 / barriers of a life, and chains change only on multiples of this step.
    step = math.gcd(available, barriers)
    for tick in range(0, available, step):
        chains = tuple((track * available + tick) // barriers for track in range(barriers))
        awake = tuple(name for chain in chains for name in paths[chain])
        shifts.append(Shift(tick / barriers, (tick + step) / barriers, chains, awake))
    used = {name for path in paths for name in path}
    spare = tuple(name for name in layout.ids if name not in used)
    return Schedule(barriers, available, available / barriers, tuple(shifts), paths, spare)
