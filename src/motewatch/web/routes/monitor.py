"""What the page's monitor shows and starts."""

from typing import Any

from fastapi import APIRouter, Request, Response

from motewatch.core.tables import read_table
from motewatch.monitoring.monitor import Snapshot
from motewatch.web import requests
from motewatch.web.responses import json_response, response_model
from motewatch.web.state import shared
from motewatch.web.uploads import uploaded

router = APIRouter(prefix="/api/monitor")


@router.get("", response_model=response_model(Snapshot))
async def snapshot(request: Request) -> Response:
    return json_response(shared(request).monitor.snapshot())


@router.get("/node", response_model=dict[str, list[dict[str, Any]]])
async def history(request: Request, node: str | None = None, network: str | None = None) -> Response:
    return json_response({"history": shared(request).monitor.history(network, node)})


@router.post("/example", response_model=dict[str, int])
async def example(request: Request) -> Response:
    shared(request).monitor.replay_example()
    return json_response({})


@router.post("/replay", response_model=dict[str, int])
async def replay(request: Request, body: requests.File) -> Response:
    def start() -> dict[str, int]:
        with uploaded(body) as path:
            table = read_table(path)
            shared(request).monitor.replay(body.name, table)
        return {"rows": len(table)}

    return await shared(request).slow.answer(start)
