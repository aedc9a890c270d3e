"""Long work on a saved site. Each job is one public command, run on a copy of the site's file."""

import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from motewatch.api.designs import design
from motewatch.api.layouts import repair
from motewatch.api.random_fields import plan
from motewatch.core.errors import MotewatchError
from motewatch.core.progress import OnProgress, Progress
from motewatch.core.results import PYTHON_ONLY, to_json
from motewatch.coverage.site.gis import read_features
from motewatch.workspace.document import Document, Feature, Value, features_of
from motewatch.workspace.errors import BusyError, MissingError
from motewatch.workspace.folder import SavedSite

LONGEST = 600  # seconds

_AT_ONCE, _REMEMBERED = 2, 50

Outcome = tuple[Any, Document]  # the command's result, and the site after it


class _CancelledError(Exception):
    pass


@contextmanager
def on_disk(site: Document) -> Iterator[tuple[Any, Path]]:
    """The layout and the region, as a command takes them. Errors call the file by the site's name."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "site.geojson")).write_bytes(site.to_bytes())
        try:
            yield (path if site.sensors else {"x": [], "y": [], "range": []}), path
        except MotewatchError as error:
            raise MotewatchError(str(error).replace(str(path), site.settings.name), error.parameter) from None


class Repair(Value):
    """Add the fewest sensors like those that are there."""

    command: Literal["repair"]

    def run(self, site: Document, progress: OnProgress) -> Outcome:
        with on_disk(site) as (layout, region):
            output, reach = region.with_name("new.geojson"), None if site.sensors else site.settings.range
            result = repair(layout, region, barriers=site.settings.barriers, range=reach, output=output)
            return result, _extended(site, output) if result.added else site


class Plan(Value):
    """How many sensors of the site's range must be scattered at random."""

    command: Literal["plan"]

    def run(self, site: Document, progress: OnProgress) -> Outcome:
        with on_disk(site) as (_, region):
            settings = site.settings
            return plan(region, barriers=settings.barriers, range=settings.range, progress=progress), site


class Design(Value):
    """Buy the cheapest sensors from the site's catalogue. Those that are there are free."""

    command: Literal["design"]
    budget: Annotated[float, Field(ge=0, le=1e15)] | None = None

    def run(self, site: Document, progress: OnProgress) -> Outcome:
        with on_disk(site) as (layout, region):
            result = design(
                region=region,
                catalogue=[each.model_dump() for each in site.settings.catalogue],
                barriers=site.settings.barriers,
                layout=layout if site.sensors else None,
                budget=self.budget,
                output=(output := region.with_name("new.geojson")),
                progress=progress,
            )
            after = _extended(site, output)
        ids = [each.properties[after.column("id")] for each in after.sensors[len(site.sensors) :]]
        now = dict(zip((each.id for each in result.sensors), ids, strict=True))
        sensors = tuple(replace(each, id=now[each.id]) for each in result.sensors)
        paths = tuple(tuple(now.get(name, name) for name in path) for path in result.paths)
        notes = tuple(note.replace(str(region), site.settings.name) for note in result.reading.notes)
        return replace(result, sensors=sensors, paths=paths, reading=replace(result.reading, notes=notes)), after


Work = Annotated[Repair | Plan | Design, Field(discriminator="command")]


def _extended(site: Document, written: Path) -> Document:
    """With the sensors that a command wrote after the site's own."""
    features, unwanted = read_features(written, ""), ("role", "units", site.column("id"))
    added = features_of(features.shapes, features.frame.drop(unwanted, strict=False))[len(site.sensors) :]
    filled = ({name: cell for name, cell in each.properties.items() if cell is not None} for each in added)
    return site.numbered([Feature(each.shape, cells) for each, cells in zip(added, filled, strict=True)])


@dataclass
class Job:
    """Work on a saved site.

    Attributes:
        id: What the routes call it.
        command: Which command it is.
        state: One of running, done, failed and cancelled.
        progress: How far it has come.
        result: The command's own JSON, once it is done.
        revision: That of the site to which the result applies.
        error: Why it failed.
    """

    id: str
    command: str
    revision: str
    state: str = "running"
    progress: Progress | None = None
    result: dict[str, Any] | None = None
    error: str | None = None
    thread: threading.Thread = field(init=False, metadata=PYTHON_ONLY)


class Jobs:
    def __init__(self) -> None:
        self._jobs, self._lock = dict[str, Job](), threading.Lock()

    def start(self, site: SavedSite, revision: str, work: Repair | Plan | Design) -> Job:
        """If the site changes meanwhile, the job's result is dropped."""
        view = site.at(revision).view
        if view.problem:
            raise MotewatchError(view.problem)
        job = Job(secrets.token_hex(8), work.command, revision)
        job.thread = threading.Thread(target=self._run, args=(job, site, view.document, work.run), daemon=True)
        with self._lock:
            ended = [name for name, each in self._jobs.items() if not each.thread.is_alive()]
            if len(self._jobs) - len(ended) >= _AT_ONCE:
                raise BusyError("The server is busy with other work. Try again shortly.")
            for name in ended[:-_REMEMBERED]:
                del self._jobs[name]
            self._jobs[job.id] = job
            job.thread.start()
        return job

    def __getitem__(self, name: str) -> Job:
        if (job := self._jobs.get(name)) is None:
            raise MissingError("There is no such job. The server may have been restarted.")
        return job

    def cancel(self, name: str) -> Job:
        with self._lock:
            if (job := self[name]).state == "running":
                job.state = "cancelled"
        return job

    def _run(self, job: Job, site: SavedSite, before: Document, run: Callable[[Document, OnProgress], Outcome]) -> None:
        ends = time.monotonic() + LONGEST

        def listen(progress: Progress) -> None:
            if job.state == "cancelled":
                raise _CancelledError
            if time.monotonic() > ends:
                raise MotewatchError(f"This takes longer than the limit of {LONGEST} s. Use the command line.")
            job.progress = progress

        try:
            result, after = run(before, listen)
            with self._lock:
                if job.state == "running":
                    version = site.change(job.revision, lambda _: after)[1]
                    job.revision = version.revision
                    if job.command == "design":
                        version.view.design = result
                    job.result = {key: each for key, each in to_json(result).items() if not key.startswith("output")}
                    job.state = "done"
        except _CancelledError:
            pass
        except Exception as error:
            job.error, job.state = str(error), "failed"
            if not isinstance(error, MotewatchError):
                raise
