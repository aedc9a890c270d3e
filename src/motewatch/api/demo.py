"""The whole story, on generated data."""

from dataclasses import dataclass
from pathlib import Path

from motewatch.api.layouts import audit
from motewatch.api.networks import traffic
from motewatch.api.planner import scatter
from motewatch.api.prediction import Evaluation, answer_table
from motewatch.api.random_fields import plan, sweep
from motewatch.api.training import TrainResult, train
from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike
from motewatch.core.options import Jobs, ProgressListener, Seed, command
from motewatch.core.outputs import check_output, write_file
from motewatch.core.progress import silent
from motewatch.core.tables import read_table, write_table
from motewatch.coverage.audit import Audit
from motewatch.coverage.random.planning import Plan
from motewatch.report import sections
from motewatch.report.coverage import draw_audit, draw_plan
from motewatch.report.document import Destination, Heading, Picture
from motewatch.studies.data import regenerated_grid

_FIELD, _RANGE, _BARRIERS = (400, 80), 20, 3
_MARKER = ".motewatch-demo"


@dataclass(frozen=True)
class Demo:
    """The result of each step of the demonstration.

    Attributes:
        plan: How many scattered sensors give three barriers.
        audit: The barriers of one such field.
        predictor: A model of the mean number of barriers, trained on a sweep.
        detector: A detector, trained on simulated traffic.
        unseen_network: The detector's scores on networks that it never saw.
        output: The folder that holds the tables and models.
        report: The report.
    """

    plan: Plan
    audit: Audit
    predictor: TrainResult
    detector: TrainResult
    unseen_network: Evaluation
    output: Path
    report: Path


@command
def demo(
    output: PathLike = "motewatch-demo", *, seed: Seed = 0, jobs: Jobs = None, progress: ProgressListener = silent
) -> Demo:
    """Plan a perimeter, audit it, learn a predictor and catch attacks, all on generated data.

    It calls `plan`, `audit`, `sweep`, `train`, `traffic` and `evaluate` in turn, and takes under a minute. The tables
    and models that it leaves are good ones to try the other commands on.

    Args:
        output: The folder for every file. It must be new, empty, or from an earlier demo.

    Returns:
        The result of each step, and where the report is.

    Example:
        >>> motewatch.demo("motewatch-demo").report.name  # doctest: +SKIP
        'report.html'
    """
    folder = check_output(Path(output, _MARKER)).parent
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise MotewatchError(
            f"{folder} already holds other files, which the demo might replace. Name a new folder.", "output"
        )
    write_file(folder / _MARKER, b"`motewatch demo` may replace the files in this folder.\n")

    planned = plan(_FIELD, range=_RANGE, barriers=_BARRIERS, seed=seed, jobs=jobs, progress=progress)
    write_table(scatter(_FIELD, sensors=planned.sensors, seed=seed), folder / "layout.csv")
    audited = audit(folder / "layout.csv", _FIELD, range=_RANGE)

    write_table(regenerated_grid().frame, folder / "formula-grid.csv")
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
