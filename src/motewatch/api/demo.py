"""The whole story, on generated data."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from motewatch.api.layouts import audit
from motewatch.api.networks import traffic
from motewatch.api.planner import scatter
from motewatch.api.prediction import Evaluation, answer_table
from motewatch.api.random_fields import plan, sweep
from motewatch.api.training import TrainResult, train
from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output, write_file
from motewatch.core.progress import OnProgress, silent
from motewatch.core.tables import read_table, write_table
from motewatch.coverage.audit import Audit
from motewatch.coverage.published import formula_grid
from motewatch.coverage.random.planning import Plan
from motewatch.report import sections
from motewatch.report.coverage import draw_audit, draw_plan
from motewatch.report.document import Destination, Heading, Picture

_FIELD, _RANGE, _BARRIERS = (400, 80), 20, 3
_MARK = ".motewatch-demo"


@dataclass(frozen=True)
class Demo:
    plan: Plan
    audit: Audit
    predictor: TrainResult
    detector: TrainResult
    unseen_network: Evaluation
    output: Path
    report: Path


def demo(
    output: PathLike = "motewatch-demo", *, seed: int = 0, jobs: int | None = None, progress: OnProgress = silent
) -> Demo:
    """Plan a perimeter, audit it, learn a predictor and catch attacks. Every file goes into the folder `output`."""
    folder = check_output(Path(output, _MARK)).parent
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise MotewatchError(f"{folder} already holds other files, which the demo might replace. Name a new folder.")
    write_file(folder / _MARK, b"`motewatch demo` may replace the files in this folder.\n")

    planned = plan(_FIELD, range=_RANGE, barriers=_BARRIERS, seed=seed, jobs=jobs, progress=progress)
    write_table(scatter(_FIELD, sensors=planned.sensors, seed=seed), folder / "layout.csv")
    audited = audit(folder / "layout.csv", _FIELD, range=_RANGE)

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
    unseen, answers = answer_table(detector.model, read_table(folder / "new-traffic.csv"), None, 1)

    answer = [
        f"{planned.sensors} scattered sensors give {_BARRIERS} barriers on a {planned.region} m field, "
        f"with probability {planned.probability:.3f}.",
        f"One such field has exactly {audited.barriers}.",
        f"A predictor of the mean count has {sections.headline(predictor.metrics)} that it never saw.",
        f"A detector has {sections.headline(unseen.metrics)} from networks that it never saw.",
    ]
    blocks = [
        Heading("Plan a perimeter"),
        Picture("The plan", draw_plan(planned), f"Each sensor sees {_RANGE} m."),
        Heading("Audit it"),
        Picture("The proof", draw_audit(audited), "As many chains as there are sensors that see the weakest crossing."),
        Heading("Learn a predictor"),
        *sections.performance(predictor.metrics, predictor.answers, "barriers", "Predictor: "),
        Heading("Catch an attack"),
        *sections.performance(unseen.metrics, answers, "", "Detector: "),
    ]
    hashes = (f"{name}: {read_table(folder / name).sha256()}" for name in ("sweep.csv", "traffic.csv"))
    made = sections.provenance(seed, "; ".join(hashes))
    report = Destination.check(folder).write("Motewatch, on generated data", answer, blocks, made)
    return Demo(planned, audited, predictor, detector, unseen, folder, report)
