"""The bodies that the API accepts. Their defaults and help come from the functions that they call."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field, create_model

import motewatch
from motewatch.api import planner
from motewatch.core.options import explanations
from motewatch.coverage.site.regions import parse_region
from motewatch.web import limits


def _not_a_path(region: str) -> str:
    if parse_region(region) is None:
        raise ValueError("give LxW, disc:R or ring:R1,R2, or the GeoJSON itself; the server reads no files")
    return region


Text = Annotated[str, Field(max_length=200)]
Cell = Text | Annotated[int, Field(ge=-(2**53), le=2**53)] | float | None
Columns = Annotated[dict[Text, Annotated[list[Cell], Field(max_length=limits.ROWS)]], Field(max_length=limits.COLUMNS)]
Records = Annotated[list[Annotated[dict[Text, Cell], Field(max_length=limits.COLUMNS)]], Field(max_length=limits.ROWS)]
_ROWS = "An object of columns, or a list of records."
Rows = Annotated[Columns | Records, Field(description=_ROWS)]
Region = Annotated[
    Annotated[Text, AfterValidator(_not_a_path)] | dict[str, Any],
    Field(examples=["100x50"]),
]
Metres = Annotated[float, Field(ge=1e-3, le=1e7, examples=[15])]
Share = Annotated[float, Field(ge=0, le=1)]

# The only parameters that a client may set, with the server's own limits. None of them names a file or an address.
_ALLOWED: dict[str, Any] = {
    "region": Region,
    "layout": Annotated[Rows, Field(examples=[{"id": ["a", "b"], "x": [25, 75], "y": [20, 30], "range": [30, 30]}])],
    "sensors": Annotated[int, Field(ge=1, le=limits.SENSORS, examples=[100])],
    "barriers": Annotated[int, Field(ge=1, le=limits.BARRIERS, examples=[3])],
    "trials": Annotated[int, Field(ge=1, le=limits.TRIALS)],
    "confidence": Annotated[float, Field(ge=0.01, le=limits.CONFIDENCE)],
    "seed": Annotated[int, Field(ge=0, le=2**53)],
    "range": Metres,
    "radio_range": Metres,
    "margin": Annotated[float, Field(ge=0)],
    "failure": Share,
    "deployment": Text,
    "sensing": Text,
    "extrapolate": bool,
}
# The functions' own help for these speaks of files.
_HELP = {"region": "LxW, disc:R, ring:R1,R2, or a GeoJSON object.", "layout": _ROWS}


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}


def _options_of(function: Callable[..., Any], **own: Any) -> Any:
    """A body with each allowed parameter of `function`. `own` gives some of them another type."""
    types, explained, fields = _ALLOWED | own, explanations(function), dict[str, Any]()
    for name, parameter in inspect.signature(function).parameters.items():
        if name in types:
            default = ... if parameter.default is parameter.empty else parameter.default
            help = _HELP.get(name, explained.get(name))
            fields[name] = (types[name] | None if default is None else types[name], Field(default, description=help))
    return create_model(function.__name__, __base__=Body, **fields)


class Table(Body):
    rows: Rows


class File(Body):
    name: Annotated[Text, Field(description="Only its ending is used.", examples=["layout.csv"])]
    content: Annotated[Base64Bytes, Field(examples=["aWQseCx5CmEsMSwyCg=="])]


class Upload(File):
    region: Region
    range: Metres | None = None


class Simulate(_options_of(motewatch.simulate, range=Metres | Text), Body): ...  # type: ignore[misc]


class Plan(_options_of(motewatch.plan, range=Metres | Text), Body): ...  # type: ignore[misc]


class Audit(_options_of(motewatch.audit), Body): ...  # type: ignore[misc]


class Repair(_options_of(motewatch.repair), Body): ...  # type: ignore[misc]


class Ground(_options_of(planner.ground), Body): ...  # type: ignore[misc]


class Scatter(_options_of(motewatch.scatter), Body): ...  # type: ignore[misc]


class Predict(_options_of(motewatch.predict), Table): ...  # type: ignore[misc]
