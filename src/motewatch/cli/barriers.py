"""The commands about barriers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import motewatch
from motewatch.cli import barrier_text as text
from motewatch.cli.display import progress_bar, show
from motewatch.cli.options import AsJson, CacheFile, Cluster, Jobs, NoCache, OutputTable, Seed, cache_choice

_RANGES = "Sensing range: 15, or a mix with shares, as in 10:0.7,20:0.3."
_AXIS = "A number, a span (100:500) or a list (100,200)."

Layout = Annotated[Path, Argument(help="A table of id, x, y and maybe range; or longitude and latitude; or GeoJSON.")]
Region = Annotated[str, Option(help="LxW, disc:R, ring:R1,R2 or a .geojson file.")]
LayoutRange = Annotated[float | None, Option(help="The range of sensors that have none in the layout.")]
Barriers = Annotated[int, Option("--barriers", "-k", help="How many barriers are wanted.")]
Deployment = Annotated[str, Option(help="uniform, gaussian[:sigma_x=,sigma_y=,x=,y=] or lines[:count=,error=].")]
Sensing = Annotated[
    str, Option(help="binary, shadowing[:sigma=,exponent=,detection=] or elfes[:certain=,decay=,power=,detection=].")
]
Failure = Annotated[float, Option(help="The probability that a sensor has failed.")]
RadioRange = Annotated[float | None, Option(help="Neighbours in a chain must also be this close.")]
Trials = Annotated[int, Option(help="Random trials to run.")]
Picture = Annotated[Path | None, Option(help="A .png, .svg or .pdf file to draw.")]


def simulate(
    region: Region,
    sensors: Annotated[int, Option(help="How many sensors are scattered.")],
    range: Annotated[str, Option(help=_RANGES)],
    trials: Trials = 1000,
    deployment: Deployment = "uniform",
    sensing: Sensing = "binary",
    failure: Failure = 0.0,
    radio_range: RadioRange = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Count the barriers of many random deployments."""
    with progress_bar() as progress:
        result = motewatch.simulate(
            region,
            sensors=sensors,
            range=range,
            trials=trials,
            deployment=deployment,
            sensing=sensing,
            failure=failure,
            radio_range=radio_range,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    show(result, as_json, text.simulation)


def plan(
    region: Region,
    barriers: Barriers,
    range: Annotated[str | None, Option(help=_RANGES)] = None,
    sensors: Annotated[int | None, Option(help="Give this, and not --range, to find the range.")] = None,
    confidence: Annotated[float, Option(help="How likely the barriers must be.")] = 0.99,
    deployment: Deployment = "uniform",
    sensing: Sensing = "binary",
    failure: Failure = 0.0,
    radio_range: RadioRange = None,
    trials: Annotated[int | None, Option(help="Random trials to run.  [default: scaled to the confidence]")] = None,
    picture: Picture = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Find the fewest sensors that give enough barriers."""
    with progress_bar() as progress:
        result = motewatch.plan(
            region,
            barriers=barriers,
            range=range,
            sensors=sensors,
            confidence=confidence,
            deployment=deployment,
            sensing=sensing,
            failure=failure,
            radio_range=radio_range,
            trials=trials,
            picture=picture,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    show(result, as_json, text.plan)


def audit(
    layout: Layout,
    region: Region,
    range: LayoutRange = None,
    output: Annotated[
        list[Path] | None,
        Option("--output", "-o", "--picture", help="A .png, .svg, .pdf or .geojson file to write. May be repeated."),
    ] = None,
    sensing: Sensing = "binary",
    radio_range: RadioRange = None,
    failure: Failure = 0.0,
    trials: Trials = 1000,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Prove a layout's barriers and find its weakest crossing."""
    with progress_bar() as progress:
        result = motewatch.audit(
            layout,
            region,
            range=range,
            output=output or (),
            sensing=sensing,
            radio_range=radio_range,
            failure=failure,
            trials=trials,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    show(result, as_json, text.audit)


def repair(
    layout: Layout,
    region: Region,
    barriers: Barriers,
    output: Annotated[Path, Option("--output", "-o", help="The whole new layout: a table or a .geojson file.")],
    range: Annotated[float | None, Option(help="The range of new sensors, and of any that have none.")] = None,
    margin: Annotated[float | None, Option(help="How far new discs overlap.  [default: 0.01]")] = None,
    sensing: Sensing = "binary",
    radio_range: RadioRange = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Add the fewest sensors that give a layout enough barriers."""
    result = motewatch.repair(
        layout,
        region,
        barriers=barriers,
        output=output,
        range=range,
        margin=margin,
        sensing=sensing,
        radio_range=radio_range,
        picture=picture,
    )
    show(result, as_json, text.repair)


def schedule(
    layout: Layout,
    region: Region,
    barriers: Barriers,
    range: LayoutRange = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A table to write: shift, start, end, id.")] = None,
    sensing: Sensing = "binary",
    radio_range: RadioRange = None,
    picture: Picture = None,
    as_json: AsJson = False,
) -> None:
    """Work out who sleeps when, so that batteries last longest."""
    result = motewatch.schedule(
        layout,
        region,
        barriers=barriers,
        range=range,
        output=output,
        sensing=sensing,
        radio_range=radio_range,
        picture=picture,
    )
    show(result, as_json, text.schedule)


def sweep(
    output: OutputTable,
    length: Annotated[str, Option(help=_AXIS)] = "100:500",
    width: Annotated[str, Option(help=_AXIS)] = "50:200",
    range: Annotated[str, Option(help=_AXIS)] = "15:40",
    sensors: Annotated[str, Option(help=_AXIS)] = "100:1000",
    radio_range: Annotated[str | None, Option(help=_AXIS)] = None,
    design: Annotated[str, Option(help="sobol or grid.")] = "sobol",
    rows: Annotated[int, Option(help="Rows of a Sobol design.")] = 256,
    steps: Annotated[int, Option(help="Levels of each span in a grid.")] = 4,
    trials: Trials = 1000,
    deployment: Deployment = "uniform",
    sensing: Sensing = "binary",
    failure: Failure = 0.0,
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    cache: CacheFile = None,
    no_cache: NoCache = False,
    as_json: AsJson = False,
) -> None:
    """Make a training table by exact simulation."""
    with progress_bar() as progress:
        result = motewatch.sweep(
            output,
            length=length,
            width=width,
            range=range,
            sensors=sensors,
            radio_range=radio_range,
            design=design,
            rows=rows,
            steps=steps,
            trials=trials,
            deployment=deployment,
            sensing=sensing,
            failure=failure,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            cache=cache_choice(cache, no_cache),
            progress=progress,
        )
    show(result, as_json, text.sweep)


COMMANDS = (simulate, plan, audit, repair, schedule, sweep)
