"""Questions about a field that exists."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats
from motewatch.core.errors import MotewatchError, check_count, check_number
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output
from motewatch.core.progress import OnProgress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.seeds import task_seed
from motewatch.core.specs import parse_spec
from motewatch.core.tables import TableLike, check_table_output, write_table
from motewatch.core.workers import workers
from motewatch.coverage import audit as auditing, schedule as scheduling
from motewatch.coverage.audit import Audit
from motewatch.coverage.random.scenario import check_failure, check_radio
from motewatch.coverage.random.trials import Distribution, check_trials, run_trials
from motewatch.coverage.schedule import Schedule
from motewatch.coverage.site.geography import GEOJSON_SUFFIXES
from motewatch.coverage.site.layout import Layout, check_layout_output, read_layout, write_layout
from motewatch.coverage.site.regions import MAX_SENSORS, RegionLike, parse_region
from motewatch.coverage.site.sensing import SENSING, Sensing
from motewatch.report.figures import check_figure_output, save_figure


@dataclass(frozen=True)
class NewSensor:
    id: str
    position: tuple[float, float]  # in the layout's coordinates


@dataclass(frozen=True)
class Repair:
    added: int
    barriers_before: int
    barriers: int  # counted afresh, from the layout as written
    fewest: bool  # whether it is proved that fewer would not do
    range: float
    sensors: tuple[NewSensor, ...]
    output: Path | None
    table: pl.DataFrame = field(repr=False, compare=False, metadata=PYTHON_ONLY)


def audit(
    layout: TableLike,
    region: RegionLike,
    *,
    range: float | None = None,
    sensing: str | Sensing = "binary",
    radio_range: float | None = None,
    failure: float = 0.0,
    trials: int = 1000,
    output: PathLike | Sequence[PathLike] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: OnProgress = silent,
) -> Audit:
    """The barriers of a layout and its weakest crossing. `output` names pictures and GeoJSON files to write."""
    outputs = [Path(path) for path in ([output] if isinstance(output, str | os.PathLike) else output)]
    for path in outputs:
        (check_output if path.suffix.lower() in GEOJSON_SUFFIXES else check_figure_output)(path, layout, region)
    radio, failure = check_radio(radio_range), check_failure(failure)
    surveyed = _read(layout, region, range, sensing)
    result = auditing.audit(surveyed, radio)
    if failure:
        ground = surveyed.region
        experiment = auditing.FailingLayout(ground.sensors(*surveyed.discs.T.copy()), ground.walls, radio, failure)
        with workers(jobs) as executor:
            numbers = np.arange(check_trials(trials, len(surveyed)))
            counts = run_trials(experiment, task_seed(seed), numbers, executor, progress=progress)
        result = replace(result, failures=Distribution.of(counts))
    for path in outputs:
        if path.suffix.lower() in GEOJSON_SUFFIXES:
            auditing.write_audit_geojson(result, path)
        else:
            from motewatch.report.coverage import draw_audit

            save_figure(draw_audit(result), path)
    return result


def repair(
    layout: TableLike,
    region: RegionLike,
    *,
    barriers: int,
    range: float | None = None,
    output: PathLike | None = None,
    margin: float | None = None,
    sensing: str | Sensing = "binary",
    radio_range: float | None = None,
    picture: PathLike | None = None,
) -> Repair:
    """Add the fewest sensors that lift a layout to `barriers`. They have `range`, or else the layout's median."""
    from motewatch.coverage.discs.proof import best_chains
    from motewatch.coverage.discs.spacing import Spacing
    from motewatch.coverage.repair import positions_to_add

    check_count("barriers", barriers, 1, MAX_SENSORS)
    if output is not None:
        check_layout_output(output, layout, region)
    if picture is not None:
        check_figure_output(picture)
    radio, model = check_radio(radio_range), parse_spec("sensing", sensing, SENSING)
    old = _read(layout, region, range, model)
    if range is None and not len(old):
        raise MotewatchError(f"{old.table.source} has no sensors, so give the new ones' range with --range.")
    nominal = float(np.median(old.nominal) if range is None else range)
    radius = float(model.radius(np.array([nominal]))[0])
    shortest = min(radius, radio)
    margin = min(0.01, shortest / 1000) if margin is None else check_number("margin (metres)", margin, 0, shortest / 2)

    def reread(points: Floats) -> Floats:
        return old.region.in_metres(_tidy(old, points, margin))

    standing = len(best_chains(old.region, old.discs, radio))
    points = positions_to_add(old.region, old.discs, standing, barriers, Spacing(radius, radio, margin), reread)
    given = _tidy(old, points, margin)
    new = read_layout(old.extended(given, nominal), old.region, nominal, model)
    reached = len(best_chains(new.region, new.discs, radio))
    if reached < barriers:
        raise MotewatchError(f"Rounding left {reached} barriers, not {barriers}. Use a --margin above {margin:g}.")
    if output is not None:
        write_layout(new, output)
    if picture is not None:
        from motewatch.report.coverage import draw_audit

        save_figure(draw_audit(auditing.audit(new, radio), new_from=len(old)), picture)
    all_within = bool(old.region.contains(*old.discs[:, :2].T).all())
    return Repair(
        added=len(points),
        barriers_before=standing,
        barriers=reached,
        fewest=not len(points) or (old.region.convex and all_within),
        range=nominal,
        sensors=tuple(map(NewSensor, new.ids[len(old) :], auditing.as_path(given))),
        output=None if output is None else Path(output),
        table=new.table.frame,
    )


def schedule(
    layout: TableLike,
    region: RegionLike,
    *,
    barriers: int,
    range: float | None = None,
    sensing: str | Sensing = "binary",
    radio_range: float | None = None,
    output: PathLike | None = None,
    picture: PathLike | None = None,
) -> Schedule:
    """Shifts that keep `barriers` up for as long as the batteries allow. `output` gets a row a sensor and shift."""
    check_count("barriers", barriers, 1, MAX_SENSORS)
    if output is not None:
        check_table_output(output, layout)
    if picture is not None:
        check_figure_output(picture)
    result = scheduling.schedule(_read(layout, region, range, sensing), barriers, check_radio(radio_range))
    if output is not None:
        rows = [
            (number, shift.start, shift.end, name)
            for number, shift in enumerate(result.shifts, 1)
            for name in shift.awake
        ]
        write_table(pl.DataFrame(rows, schema=["shift", "start", "end", "id"], orient="row"), output)
    if picture is not None:
        from motewatch.report.coverage import draw_schedule

        save_figure(draw_schedule(result), picture)
    return result


def _read(layout: TableLike, region: RegionLike, range: float | None, sensing: str | Sensing) -> Layout:
    return read_layout(layout, parse_region(region), range, parse_spec("sensing", sensing, SENSING))


def _tidy(layout: Layout, points: Floats, margin: float) -> Floats:
    """In the user's coordinates, without digits that the margin makes needless."""
    if not margin:
        return layout.region.as_given(points)
    decimals = 1 - math.floor(math.log10(margin))
    if layout.region.projection is not None:
        return layout.region.as_given(points).round(decimals + 6)  # a degree is about 100 km
    rounded = points.round(decimals)
    return np.where(layout.region.contains(*rounded.T)[:, None], rounded, points)
