"""The routes. Each is one call of the library, answered with the command line's JSON."""

import json
import math
import re
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import motewatch
from motewatch.api import planner
from motewatch.core.errors import MotewatchError
from motewatch.core.progress import OnProgress
from motewatch.core.results import to_json
from motewatch.core.tables import Table, read_table, table_bytes
from motewatch.core.workers import job_count
from motewatch.coverage.site.model import read_site
from motewatch.learning.model import Model
from motewatch.monitoring.monitor import Monitor
from motewatch.web import limits, requests
from motewatch.web.guard import Guard, refusal

_INLINE_ROWS = 4  # handing so few to a thread would cost more than answering them
_UPLOADS = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".geojson", ".json")


def create_app(
    models: Mapping[str, Model], monitor: Monitor, token: str | None = None, beyond_loopback: bool = False
) -> FastAPI:
    """`models` holds at most a "detector" and a "predictor"."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        monitor.close()

    app = FastAPI(title="Motewatch", version=motewatch.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, token=token, beyond_loopback=beyond_loopback)
    app.add_exception_handler(RequestValidationError, _invalid)  # type: ignore[arg-type]
    app.add_exception_handler(HTTPException, _refused)  # type: ignore[arg-type]
    app.add_exception_handler(MotewatchError, _mistake)
    # Two lines, so that a drag never waits behind a long simulation.
    slow, quick = _Line(max(1, job_count(None) - 1)), _Line(job_count(None))

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok", "version": motewatch.__version__})

    @app.post("/api/simulate")
    async def simulate(body: requests.Simulate) -> Response:
        return await slow.answer(lambda: motewatch.simulate(**dict(body), progress=_deadline("trials")))

    @app.post("/api/plan")
    async def plan(body: requests.Plan) -> Response:
        return await slow.answer(lambda: motewatch.plan(**dict(body), progress=_deadline("barriers")))

    @app.post("/api/audit")
    async def audit(body: requests.Audit) -> Response:
        return await quick.answer(lambda: motewatch.audit(_layout(body), **_options(body)))

    @app.post("/api/repair")
    async def repair(body: requests.Repair) -> Response:
        return await slow.answer(partial(_repair, body))

    async def use(kind: str, rows: Any, extrapolate: bool) -> Response:
        if kind not in models:
            return refusal(409, ("body", "rows"), f"This server has no {kind}. Start it with --model.")

        def answer() -> Response:
            table = read_table(rows, name="rows")
            result = motewatch.predict(models[kind], table, extrapolate=extrapolate, jobs=1)
            # Polars writes the rows itself, several times faster than by way of Python objects.
            predictions = orjson.Fragment(result.table[:, len(table.columns) :].write_json())
            return Response(orjson.dumps(to_json(result) | {"predictions": predictions}), media_type="application/json")

        return answer() if isinstance(rows, list) and len(rows) <= _INLINE_ROWS else await quick.respond(answer)

    @app.post("/api/predict")
    async def predict(body: requests.Predict) -> Response:
        return await use("predictor", body.rows, body.extrapolate)

    @app.post("/api/detect")
    async def detect(body: requests.Table) -> Response:
        """Each request is judged by itself, as a file is. Send whole rounds, oldest first."""
        return await use("detector", body.rows, False)

    @app.post("/api/region")
    async def region(body: requests.Ground) -> Response:
        return await quick.answer(lambda: planner.ground(body.region))

    @app.post("/api/scatter")
    async def scatter(body: requests.Scatter) -> Response:
        return await quick.answer(lambda: planner.scatter(**dict(body)).to_dict(as_series=False))

    @app.post("/api/layout")
    async def layout(body: requests.Upload) -> Response:
        """A layout file, checked, with plain column names and a range for every sensor."""

        def answer() -> Any:
            with _uploaded(body.name, body.content) as path:
                return planner.open_layout(path, body.region, range=body.range).to_dict(as_series=False)

        return await quick.answer(answer)

    @app.post("/api/layout/csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def download(body: requests.Table) -> Response:
        frame = read_table(body.rows, name="rows", allow_empty=True).frame
        return Response(table_bytes(frame, Path("layout.csv")), media_type="text/csv")

    @app.get("/api/monitor")
    async def snapshot() -> Response:
        return _json(monitor.snapshot())

    @app.get("/api/monitor/node")
    async def history(node: str | None = None, network: str | None = None) -> Response:
        return _json({"history": monitor.history(network, node)})

    @app.post("/api/monitor/example")
    async def example() -> Response:
        monitor.replay_example()
        return _json({})

    @app.post("/api/monitor/replay")
    async def replay(body: requests.File) -> Response:
        def start() -> dict[str, int]:
            with _uploaded(body.name, body.content) as path:
                table = read_table(path)
                monitor.replay(body.name, table)
            return {"rows": len(table)}

        return await slow.answer(start)

    app.mount("/page", StaticFiles(packages=[("motewatch.web", "page")]))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return Response((Path(__file__).parent / "page" / "index.html").read_bytes(), media_type="text/html")

    return app


class _Line:
    """Work done on a few threads, with a bounded wait."""

    def __init__(self, threads: int) -> None:
        self._limiter = anyio.CapacityLimiter(threads)

    async def answer(self, work: Callable[[], Any]) -> Response:
        return await self.respond(lambda: _json(work()))

    async def respond(self, work: Callable[[], Response]) -> Response:
        if self._limiter.statistics().tasks_waiting >= limits.WAITING:
            return refusal(429, ("body",), "The server is busy. Try again shortly.")
        return await anyio.to_thread.run_sync(work, limiter=self._limiter)


def _json(result: Any) -> Response:
    return Response(json.dumps(to_json(result)), media_type="application/json")


def _deadline(field: str) -> OnProgress:
    ends = time.monotonic() + limits.SECONDS

    def check(_: object) -> None:
        if time.monotonic() > ends:
            raise MotewatchError(
                f"{field}: this takes longer than the limit of {limits.SECONDS} s. Use the command line."
            )

    return check


def _layout(body: requests.Audit) -> Table:
    table = read_table(body.layout, name="layout", allow_empty=True)
    if len(table) > limits.SENSORS:
        raise MotewatchError(f"layout has {len(table):,} sensors; the limit here is {limits.SENSORS:,}.")
    return table


def _options(body: requests.Audit) -> dict[str, Any]:
    return {name: value for name, value in body if name != "layout"}


def _repair(body: requests.Repair) -> Any:
    table, ground = _layout(body), read_site(body.region, {}).region
    ranges = planner.open_layout(table, body.region, range=body.range)["range"].to_list()
    reach = min(body.range or min(ranges, default=math.inf), body.radio_range or math.inf)
    if (
        body.barriers * (len(table) + (1 if ground.convex else 3 * body.barriers) * ground.diameter / reach)
        > limits.REPAIR_WORK
    ):
        raise MotewatchError("barriers: so many in this field is past the server's limit. Use the command line.")
    return motewatch.repair(table, **_options(body))


@contextmanager
def _uploaded(name: str, content: bytes) -> Iterator[Path]:
    """A scratch file. Of the client's name, only a known ending is used; errors give that name back."""
    ending = next((ending for ending in _UPLOADS if name.lower().endswith(ending)), None)
    if ending is None:
        raise MotewatchError(f"name must end in one of {', '.join(_UPLOADS)}; got {name!r}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"file{ending}")
        path.write_bytes(content)
        try:
            yield path
        except MotewatchError as error:
            raise MotewatchError(str(error).replace(str(path), name)) from None


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    # A value that fits no member of a union fails once for each; the deepest failure is the telling one.
    problem = max(error.errors()[:50], key=lambda each: (each["type"] == "value_error", len(each["loc"])))
    return refusal(422, tuple(problem["loc"][:2]), f"{problem['loc'][:2][-1]}: {problem['msg']}")


async def _refused(_: Request, error: HTTPException) -> Response:
    response = refusal(error.status_code, ("body",), error.detail)
    response.headers.update(error.headers or {})
    return response


async def _mistake(_: Request, error: Exception) -> Response:
    """The library's messages name the option at fault, so the first one named is the field."""
    fields = (
        "layout|rows|region|ring|disc|radio range|range|sensors|barriers|deployment|sensing|failure|margin|trials|name"
    )
    named = re.search(rf"\b({fields})\b", str(error))
    field = {"ring": "region", "disc": "region"}.get(named[1], named[1].replace(" ", "_")) if named else None
    return refusal(422, ("body",) if field is None else ("body", field), str(error))
