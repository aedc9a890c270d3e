"""The whole story, on generated data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.layouts import audit
from motewatch.api.networks import traffic
from motewatch.api.prediction import Evaluation, evaluate
from motewatch.api.random_fields import plan, sweep
from motewatch.api.training import Training, train
from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike, check_output, write_text
from motewatch.core.progress import OnProgress, silent
from motewatch.core.seeds import generator
from motewatch.core.tables import write_table
from motewatch.coverage.audit import Audit
from motewatch.coverage.planning import Plan
from motewatch.coverage.published import formula_grid

_FIELD, _RANGE, _BARRIERS = (400, 80), 20, 3
_MARK = ".motewatch-demo"


@dataclass(frozen=True)
class Demo:
    plan: Plan
    audit: Audit
    predictor: Training
    detector: Training
    unseen_network: Evaluation
    output: Path


def demo(
    output: PathLike = "motewatch-demo", *, seed: int = 0, jobs: int | None = None, progress: OnProgress = silent
) -> Demo:
    """Plan a perimeter, audit it, learn a predictor and catch attacks. Every file goes into the folder `output`."""
    folder = check_output(Path(output, _MARK)).parent
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise MotewatchError(f"{folder} already holds other files, which the demo might replace. Name a new folder.")
    write_text(folder / _MARK, "`motewatch demo` may replace the files in this folder.\n")

    planned = plan(
        _FIELD, range=_RANGE, barriers=_BARRIERS, picture=folder / "plan.png", seed=seed, jobs=jobs, progress=progress
    )
    x, y = generator(seed).uniform(0, _FIELD, (planned.sensors, 2)).round(2).T
    write_table(pl.DataFrame({"id": np.arange(planned.sensors) + 1, "x": x, "y": y}), folder / "layout.csv")
    audited = audit(folder / "layout.csv", _FIELD, range=_RANGE, output=folder / "audit.png")

    write_table(pl.DataFrame(formula_grid()), folder / "formula-grid.csv")
    sweep(
        folder / "sweep.csv",
        sensors="100:400",
        rows=128,
        trials=200,
        seed=seed,
        jobs=jobs,
        cache=False,
        progress=progress,
    )
    predictor = train(
        folder / "sweep.csv", folder / "barriers.mw", budget=24, seed=seed, jobs=jobs, cache=False, progress=progress
    )

    traffic(folder / "traffic.csv", rounds=12, runs=18, seed=seed)
    traffic(folder / "new-traffic.csv", rounds=12, runs=6, seed=seed + 1)
    detector = train(
        folder / "traffic.csv", folder / "detector.mw", budget=4, seed=seed, jobs=jobs, cache=False, progress=progress
    )
    return Demo(
        planned, audited, predictor, detector, evaluate(detector.model, folder / "new-traffic.csv", jobs=jobs), folder
    )
