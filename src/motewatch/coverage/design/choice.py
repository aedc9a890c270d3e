"""How many barriers to buy, and what to say when there cannot be so many."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from motewatch.core.errors import MotewatchError
from motewatch.core.progress import OnProgress, Progress
from motewatch.coverage.audit import Gap, as_path
from motewatch.coverage.design.brief import Brief
from motewatch.coverage.design.routing import Router
from motewatch.coverage.design.search import Clock, Search
from motewatch.coverage.footprints.count import all_flows
from motewatch.coverage.footprints.cuts import cut_of
from motewatch.coverage.footprints.gaps import find_gaps

MAX_BARRIERS = 50

_TICK = 0.25  # seconds between reports of progress
_MOST_GAPS = 5

Result = TypeVar("Result")


class ImpossibleError(MotewatchError):
    """No choice of the candidates gives the barriers. `gaps` are the stretches that none of them closes."""

    def __init__(self, message: str, gaps: tuple[Gap, ...] = ()) -> None:
        super().__init__(message, "barriers")
        self.gaps = gaps


def reporting(work: Callable[[], Result], clock: Clock, progress: OnProgress) -> Result:
    """Work in another thread, since GEOS and HiGHS report nothing. If `progress` raises, the work stops soon after."""
    done: Future[Result] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    total = math.ceil(clock.seconds)
    try:
        while not done.done():
            progress(Progress(clock.stage, min(total, int(clock.spent)), total, clock.note))
            wait([done], _TICK)
    finally:
        clock.cancelled = True
    return done.result()


def for_barriers(brief: Brief, count: int, clock: Clock) -> Search:
    search = Search(_router(brief, clock), brief.radio, count, clock)
    if count > len(brief.mount_names) or not search.begin():
        _refuse_if_cut(brief, count)
    search.prove()
    search.improve()
    if search.bound == math.inf:
        cause = "any that the candidates could make would have to share a mount"
        raise ImpossibleError(f"No design gives {count:,} barriers: {cause}. Offer more mounts, or longer ranges.")
    if search.plan is None:
        cause = f"No design with {count:,} barriers was found in {clock.seconds:g} s, though none was ruled out."
        raise MotewatchError(f"{cause} Allow more `time`, or offer more mounts.", "time")
    return search


def for_budget(brief: Brief, budget: float, most: int, clock: Clock) -> list[Search]:
    """A search for each number of barriers from 1, up to the first that the budget does not buy.

    Time goes first to that one, then to the one that will be bought, and then to the rest of the curve.
    """
    router, searches = _router(brief, clock), list[Search]()
    while len(searches) < most and (not searches or clock.left > 0):
        search = Search(router, brief.radio, len(searches) + 1, clock)
        if not search.begin(searches[-1].plan if searches else None):
            try:
                _refuse_if_cut(brief, search.count)
            except ImpossibleError:
                if not searches:
                    raise
                search.bound = math.inf
        searches.append(search)
        if search.cost > budget:
            with clock.share(0.4):
                search.prove()
                if search.bound <= budget:
                    search.improve(enough=budget)
        if search.cost > budget:
            break
    for place, search in enumerate(bought := [search for search in searches[::-1] if search.cost <= budget]):
        with clock.share(1 / (len(bought) - place) if place else 0.7):
            search.prove()
            search.improve()
    return searches


def _router(brief: Brief, clock: Clock) -> Router:
    router = Router(brief.problem)
    clock.stage = "Seeking the cheapest design"
    return router


def _refuse_if_cut(brief: Brief, count: int) -> None:
    """Refuse if some crossing is seen from too few mounts, even with every candidate in place."""
    flows = all_flows(brief.graph.grouped(brief.sensor_mount))
    cut = min(map(cut_of, flows), key=len)
    if len(cut) >= count:
        return
    coordinates, names = brief.installed.coordinates, brief.mount_names
    gaps = tuple(
        Gap(
            gap.barriers,
            round(gap.width, 3),
            as_path(coordinates.from_metres(gap.place[None]))[0],
            tuple(names[mount] for mount in gap.between),
            as_path(coordinates.from_metres(gap.line)),
        )
        for gap in find_gaps(flows, count)
    )
    digits = max(0, coordinates.decimals(0.1))
    found = [
        f"No candidate closes a gap of {gap.width:,.1f} m at ({gap.place[0]:.{digits}f}, {gap.place[1]:.{digits}f})"
        + (f", beside {' and '.join(map(repr, gap.between))}" if gap.between else "")
        + (f", where only {gap.barriers} can pass." if gap.barriers else ".")
        for gap in gaps[:_MOST_GAPS]
    ]
    found += [f"There are {len(gaps) - _MOST_GAPS:,} more gaps."] * (len(gaps) > _MOST_GAPS)
    if not gaps:
        found = [f"There is a gap that only these mounts reach: {', '.join(repr(names[mount]) for mount in cut)}."]
    if brief.site.radio < math.inf:
        found.append(
            "Only neighbours within `radio_range` link, and each must be able to reach a gateway if there is one."
        )
    wanted = "a barrier" if count == 1 else f"{count:,} barriers on separate mounts; at most {len(cut):,} can stand"
    advice = f"Offer a mount there, a longer range, or a `margin` under {brief.margin:g} m" if brief.margin else None
    raise ImpossibleError(
        f"No design gives {wanted}. {' '.join(found)} {advice or 'Offer a mount there, or a longer range'}.", gaps
    )
