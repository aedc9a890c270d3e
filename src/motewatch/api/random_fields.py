"""Questions about fields that are yet to be scattered."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from motewatch.core.errors import MotewatchError, check_count, check_number, choose
from motewatch.core.files import PathLike
from motewatch.core.progress import OnProgress, silent
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.workers import workers
from motewatch.coverage.random import simulation
from motewatch.coverage.random.deployments import Deployment
from motewatch.coverage.random.scenario import Scenario
from motewatch.coverage.random.simulation import Simulation
from motewatch.coverage.random.trials import check_trials
from motewatch.coverage.site.regions import MAX_SENSORS, RegionLike
from motewatch.coverage.site.sensing import RangeLike, Sensing

if TYPE_CHECKING:
    import polars as pl

    from motewatch.coverage.random.planning import Plan
    from motewatch.coverage.random.sweep import AxisLike


@dataclass(frozen=True)
class Sweep:
    rows: int
    resumed: int  # rows that the cache already held
    trials: int
    output: Path | None
    table: "pl.DataFrame" = field(repr=False, compare=False, metadata=PYTHON_ONLY)


def simulate(
    region: RegionLike,
    *,
    sensors: int,
    range: RangeLike,
    deployment: str | Deployment = "uniform",
    sensing: str | Sensing = "binary",
    failure: float = 0.0,
    radio_range: float | None = None,
    trials: int = 1000,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: OnProgress = silent,
) -> Simulation:
    """The distribution of the number of barriers over random deployments."""
    scenario = Scenario.parse(region, sensors, range, deployment, sensing, failure, radio_range)
    trials = check_trials(trials, scenario.sensors)
    with workers(jobs, cluster) as executor:
        return simulation.simulate(scenario, trials, seed, executor, progress)


def plan(
    region: RegionLike,
    *,
    barriers: int,
    range: RangeLike | None = None,
    sensors: int | None = None,
    confidence: float = 0.99,
    deployment: str | Deployment = "uniform",
    sensing: str | Sensing = "binary",
    failure: float = 0.0,
    radio_range: float | None = None,
    trials: int | None = None,
    picture: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: OnProgress = silent,
) -> "Plan":
    """The fewest sensors of a given range, or the shortest range for given sensors. `picture` gets the curve."""
    from motewatch.coverage.random import planning
    from motewatch.report.figures import check_figure_output, save_figure

    if (range is None) == (sensors is None):
        raise MotewatchError("Give either --range, to find the sensors, or --sensors, to find the range.")
    check_count("barriers", barriers, 1, MAX_SENSORS)
    check_number("confidence (a probability)", confidence, 0.01, planning.MAX_CONFIDENCE)
    scenario = Scenario.parse(
        region,
        1 if sensors is None else sensors,
        1 if range is None else range,
        deployment,
        sensing,
        failure,
        radio_range,
    )
    trials = check_trials(planning.trials_for(confidence) if trials is None else trials, scenario.sensors)
    if picture is not None:
        check_figure_output(picture)
    with workers(jobs) as executor:
        solve_for = "sensors" if sensors is None else "range"
        result = planning.plan(scenario, solve_for, barriers, confidence, trials, seed, executor, progress)
    if picture is not None:
        from motewatch.report.coverage import draw_plan

        save_figure(draw_plan(result), picture)
    return result


def sweep(
    output: PathLike | None = None,
    *,
    length: "AxisLike" = "100:500",
    width: "AxisLike" = "50:200",
    range: "AxisLike" = "15:40",
    sensors: "AxisLike" = "100:1000",
    radio_range: "AxisLike | None" = None,
    design: str = "sobol",
    rows: int = 256,
    steps: int = 4,
    deployment: str | Deployment = "uniform",
    sensing: str | Sensing = "binary",
    failure: float = 0.0,
    trials: int = 1000,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: PathLike | bool = True,
    progress: OnProgress = silent,
) -> Sweep:
    """A table of mean barrier counts for rectangles. A Sobol design has `rows` rows; a grid, `steps` levels a span."""
    import polars as pl

    from motewatch.core.cache import open_cache
    from motewatch.core.tables import check_table_output, write_table
    from motewatch.coverage.random import sweep as sweeping

    if output is not None:
        check_table_output(output)
    given = {"length": length, "width": width, "sensing_range": range, "radio_range": radio_range, "sensors": sensors}
    axes = {name: sweeping.Axis.parse(name, axis) for name, axis in given.items() if axis is not None}

    def scenario(row: dict[str, float]) -> Scenario:
        shape, count = (row["length"], row["width"]), round(row["sensors"])
        return Scenario.parse(shape, count, row["sensing_range"], deployment, sensing, failure, row.get("radio_range"))

    for end in (min, max):
        check_trials(trials, scenario({name: end(axis.values) for name, axis in axes.items()}).sensors)
    designs = {
        "sobol": lambda: sweeping.sobol_design(axes, rows, seed),
        "grid": lambda: sweeping.grid_design(axes, steps),
    }
    settings = choose("design", design, designs)()
    with open_cache(cache) as store, workers(jobs, cluster) as executor:
        outcomes, resumed = sweeping.sweep(list(map(scenario, settings)), trials, seed, executor, store, progress)
    table = pl.DataFrame(settings).with_columns(barriers=outcomes[:, 0], standard_error=outcomes[:, 1])
    if output is not None:
        write_table(table, output)
    return Sweep(table.height, resumed, trials, None if output is None else Path(output), table)
