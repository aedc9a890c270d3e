"""Counting, planning and repairing barriers."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response

import motewatch
from motewatch.core.errors import MotewatchError, about
from motewatch.core.progress import OnProgress
from motewatch.core.tables import read_table
from motewatch.coverage.audit import Audit
from motewatch.coverage.design.result import Design
from motewatch.coverage.random.planning import Plan
from motewatch.coverage.random.simulation import Simulation
from motewatch.coverage.repair import Repair
from motewatch.coverage.schedule import Schedule
from motewatch.coverage.site.gis import is_gis, read_features
from motewatch.coverage.site.layout import read_layout
from motewatch.coverage.site.options import LayoutOptions
from motewatch.web import limits, requests
from motewatch.web.responses import response_model
from motewatch.web.state import shared

router = APIRouter(prefix="/api")


@router.post("/simulate", response_model=response_model(Simulation))
async def simulate(request: Request, body: requests.Simulate) -> Response:
    return await shared(request).slow.answer(lambda: motewatch.simulate(**body.given(), progress=_deadline("trials")))


@router.post("/plan", response_model=response_model(Plan))
async def plan(request: Request, body: requests.Plan) -> Response:
    return await shared(request).slow.answer(lambda: motewatch.plan(**body.given(), progress=_deadline("barriers")))


@router.post("/audit", response_model=response_model(Audit))
async def audit(request: Request, body: requests.Audit) -> Response:
    queue = shared(request).slow if body.given().get("failure") else shared(request).quick
    return await queue.answer(lambda: motewatch.audit(**_with_layout(body), progress=_deadline("trials")))


@router.post("/repair", response_model=response_model(Repair))
async def repair(request: Request, body: requests.Repair) -> Response:
    return await shared(request).slow.answer(lambda: _repair(_with_layout(body)))


@router.post("/design", response_model=response_model(Design))
async def design(request: Request, body: requests.Design) -> Response:
    """A first design is always finished, even past `time`; so the deadline is later than that."""
    return await shared(request).slow.answer(
        lambda: motewatch.design(**_with_layout(body), progress=_deadline("spacing", 3 * limits.SECONDS))
    )


@router.post("/schedule", response_model=response_model(Schedule))
async def schedule(request: Request, body: requests.Schedule) -> Response:
    return await shared(request).slow.answer(lambda: motewatch.schedule(**_with_layout(body)))


def _deadline(parameter: str, seconds: int = limits.SECONDS) -> OnProgress:
    ends = time.monotonic() + seconds

    def check(_: object) -> None:
        if time.monotonic() > ends:
            raise MotewatchError(f"This takes longer than the limit of {seconds} s. Use the command line.", parameter)

    return check


def _with_layout(body: requests.Body) -> dict[str, Any]:
    options = body.given()
    if (layout := options.get("layout")) is None:
        return options
    with about("layout"):
        read = (
            read_features(layout, "layout") if is_gis(layout) else read_table(layout, name="layout", allow_empty=True)
        )
        if len(read) > limits.SENSORS:
            raise MotewatchError(f"`layout` has {len(read):,} sensors; the limit here is {limits.SENSORS:,}.")
    return options if is_gis(layout) else options | {"layout": read}


def _repair(options: dict[str, Any]) -> Repair:
    reading: Any = {name: options[name] for name in options.keys() & LayoutOptions.__annotations__.keys()}
    layout = read_layout(options["layout"], options["region"], options.get("range"), reading)
    limits.check_repair(layout, options["barriers"], options.get("range"))
    return motewatch.repair(**options)
