"""What the page's planner needs besides the commands."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response

from motewatch.api import planner
from motewatch.core.errors import about
from motewatch.core.tables import read_table, table_bytes
from motewatch.web import requests
from motewatch.web.responses import response_model
from motewatch.web.state import shared
from motewatch.web.uploads import uploaded

Columns = dict[str, list[Any]]

router = APIRouter(prefix="/api")


@router.post("/region", response_model=response_model(planner.Ground))
async def region(request: Request, body: requests.Ground) -> Response:
    return await shared(request).quick.answer(lambda: planner.ground(**body.given()))


@router.post("/scatter", response_model=Columns)
async def scatter(request: Request, body: requests.Scatter) -> Response:
    return await shared(request).quick.answer(lambda: planner.scatter(**body.given()).to_dict(as_series=False))


@router.post("/layout", response_model=Columns)
async def layout(request: Request, body: requests.Upload) -> Response:
    """A layout file, checked, with plain column names and a range for every sensor."""

    def answer() -> Columns:
        with uploaded(body) as path:
            return planner.open_layout(path, body.region, range=body.range).to_dict(as_series=False)

    return await shared(request).quick.answer(answer)


@router.post("/layout/csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def download(body: requests.Table) -> Response:
    with about("rows"):
        frame = read_table(body.rows, name="rows", allow_empty=True).frame
    return Response(table_bytes(frame, Path("layout.csv")), media_type="text/csv")
