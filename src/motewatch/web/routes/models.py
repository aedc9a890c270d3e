"""Using the server's models, and making a table for a detector from a capture."""

from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import Field

import motewatch
from motewatch.api.captures import Counters
from motewatch.api.prediction import Prediction
from motewatch.core.errors import about
from motewatch.core.results import to_json
from motewatch.core.tables import read_table
from motewatch.web import limits, requests
from motewatch.web.responses import refusal, response_model
from motewatch.web.state import State, shared
from motewatch.web.uploads import uploaded

_INLINE_ROWS = 4  # handing so few to a thread would cost more than answering them

router = APIRouter(prefix="/api")


class Predictions(response_model(Prediction)):  # type: ignore[misc]
    predictions: list[dict[str, Any]] = Field(description="For each row, the columns that `predict` adds.")


@router.post("/predict", response_model=Predictions)
async def predict(request: Request, body: requests.Predict) -> Response:
    return await _use(shared(request), "predictor", **body.given())


@router.post("/detect", response_model=Predictions)
async def detect(request: Request, body: requests.Table) -> Response:
    """Each request is judged by itself, as a file is. Send whole rounds, oldest first."""
    return await _use(shared(request), "detector", body.rows)


class Counted(response_model(Counters)):  # type: ignore[misc]
    table: list[dict[str, Any]] = Field(description="A row for each node and window.")


@router.post("/counters", response_model=Counted)
async def counters(request: Request, body: requests.Counters) -> Response:
    def answer() -> dict[str, Any]:
        options = body.given()
        with uploaded(options.pop("capture")) as path:
            result = motewatch.counters(path, **options)
        limits.check_rows(result.rows)
        return dict(to_json(result), table=result.table.to_dicts())

    return await shared(request).slow.answer(answer)


async def _use(state: State, role: str, rows: Any, **options: Any) -> Response:
    if role not in state.models:
        return refusal(409, ("body", "rows"), f"This server was started without a {role}.")

    def answer() -> Response:
        with about("rows"):
            table = read_table(rows, name="rows")
            result = motewatch.predict(state.models[role], table, jobs=1, **options)
        # Polars writes the rows itself, several times faster than by way of Python objects.
        predictions = orjson.Fragment(result.table[:, len(table.columns) :].write_json())
        return Response(orjson.dumps(to_json(result) | {"predictions": predictions}), media_type="application/json")

    return answer() if isinstance(rows, list) and len(rows) <= _INLINE_ROWS else await state.quick.answer(answer)
