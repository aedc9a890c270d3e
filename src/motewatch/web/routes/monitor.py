"""What the page's monitor shows and starts."""

import threading
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import read_table
from motewatch.monitoring.monitor import Feed, Monitor
from motewatch.monitoring.store import Filter
from motewatch.web import requests
from motewatch.web.responses import json_response
from motewatch.web.state import shared
from motewatch.web.uploads import uploaded

router = APIRouter(prefix="/api/monitor")


def _shown(request: Request) -> Feed | None:
    monitor = shared(request).monitor
    if not (monitor.live or monitor.replaying) and monitor.has_example:
        monitor.replaying = monitor.replay_example()
    return monitor.live or monitor.replaying


def _show(request: Request, start: Callable[[Monitor], Feed]) -> None:
    monitor = shared(request).monitor
    if monitor.live:
        raise MotewatchError("This server follows a broker, and a replay would hide that. Start another.")
    before, monitor.replaying = monitor.replaying, start(monitor)
    if before is not None:
        threading.Timer(1, before.close).start()  # a request may still be reading it


@router.get("", response_model=dict[str, Any])
async def snapshot(request: Request) -> Response:
    if (feed := _shown(request)) is None:
        raise MotewatchError("There is nothing to show yet. Replay a file.")
    health, tally = feed.health(), feed.tally
    return json_response(
        {
            "source": feed.source,
            "state": health.problems[0].cause if health.problems else health.state,
            "example_detector": shared(request).monitor.is_example,
            "roles": feed.roles,
            "headings": feed.headings,
            "reports": tally.reports,
            "alert_count": tally.alerts,
            "bad_lines": tally.bad_lines,
            "nodes": [vars(node) | {"alert": node.state == "hostile"} for node in feed.nodes()[:2000]],
            "alerts": feed.store.alerts(Filter(), 100),
        }
    )


@router.get("/node", response_model=dict[str, list[dict[str, Any]]])
async def history(request: Request, node: str | None = None, network: str | None = None) -> Response:
    return json_response({"history": feed.history(network, node) if (feed := _shown(request)) else []})


@router.post("/example", response_model=dict[str, int])
async def example(request: Request) -> Response:
    _show(request, Monitor.replay_example)
    return json_response({})


@router.post("/replay", response_model=dict[str, int])
async def replay(request: Request, body: requests.File) -> Response:
    def start() -> dict[str, int]:
        with uploaded(body) as path:
            table = read_table(path)
            _show(request, lambda monitor: monitor.replay(body.name, table))
        return {"rows": len(table)}

    return await shared(request).slow.answer(start)
