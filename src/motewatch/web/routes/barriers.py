"""Counting, planning and repairing barriers."""

import math
import time
from typing import Any

from fastapi import APIRouter, Request, Response

import motewatch
from motewatch.api import planner
from motewatch.api.layouts import Repair
from motewatch.core.errors import MotewatchError, about
from motewatch.core.progress import OnProgress
from motewatch.core.tables import read_table
from motewatch.coverage.audit import Audit
from motewatch.coverage.random.planning import Plan
from motewatch.coverage.random.simulation import Simulation
from motewatch.coverage.site.reading import read_site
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


def _deadline(parameter: str) -> OnProgress:
    ends = time.monotonic() + limits.SECONDS

    def check(_: object) -> None:
        if time.monotonic() > ends:
            raise MotewatchError(
                f"This takes longer than the limit of {limits.SECONDS} s. Use the command line.", parameter
            )

    return check


def _with_layout(body: requests.Body) -> dict[str, Any]:
    options = body.given()
    with about("layout"):
        table = read_table(options["layout"], name="layout", allow_empty=True)
        if len(table) > limits.SENSORS:
            raise MotewatchError(f"`layout` has {len(table):,} sensors; the limit here is {limits.SENSORS:,}.")
    return options | {"layout": table}


def _repair(options: dict[str, Any]) -> Repair:
    table, ground, barriers = options["layout"], read_site(options["region"], {}).region, options["barriers"]
    ranges = planner.open_layout(table, options["region"], range=options.get("range"))["range"].to_list()
    reach = min(options.get("range") or min(ranges, default=math.inf), options.get("radio_range") or math.inf)
    if barriers * (len(table) + (1 if ground.convex else 3 * barriers) * ground.diameter / reach) > limits.REPAIR_WORK:
        raise MotewatchError(
            "So many barriers in this field is past the server's limit. Use the command line.", "barriers"
        )
    return motewatch.repair(**options)
