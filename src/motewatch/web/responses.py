"""Answers, and their descriptions in the OpenAPI document."""

import json
import operator
from functools import cache, reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin

import orjson
from pydantic import BaseModel, Field, create_model
from starlette.responses import Response

from motewatch.core.options import explanations
from motewatch.core.results import json_fields, to_json

Drawn = dict[str, Any]  # for the page alone
BYTES: Any = {"response_class": Response, "responses": {200: {"content": {"application/octet-stream": {}}}}}


def drawn_response(drawn: Drawn | None) -> Response:
    return Response(orjson.dumps(drawn, default=str), media_type="application/json")


def bytes_response(content: bytes) -> Response:
    return Response(content, media_type="application/octet-stream")


def json_response(result: Any) -> Response:
    if isinstance(result, Response):
        return result
    return Response(json.dumps(to_json(result)), media_type="application/json")


def refusal(status: int, place: tuple[str | int, ...], message: str) -> Response:
    """Every error has the shape of FastAPI's own."""
    detail = [{"loc": place, "msg": message, "type": "refused"}]
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")


@cache
def response_model(result: Any) -> type[BaseModel]:
    """The shape that `to_json` gives a result. It only describes; checking each answer against it would cost time."""
    explained = explanations(result)
    fields: dict[str, Any] = {
        each.name: (_as_json(each.type), Field(description=explained.get(each.name))) for each in json_fields(result)
    }
    return create_model(result.__name__, **fields)


def _as_json(annotation: Any) -> Any:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_as_json, parts))
    if origin is tuple:
        return list[reduce(operator.or_, (_as_json(part) for part in parts if part is not ...))]  # type: ignore[misc]
    if origin is not None:
        return origin[tuple(map(_as_json, parts))]
    if hasattr(annotation, "__dataclass_fields__"):
        return response_model(annotation)
    return float | None if annotation is float else annotation  # NaN is sent as null
