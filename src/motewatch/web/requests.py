"""The bodies that the API accepts."""

from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field

from motewatch.web import limits


def _not_a_path(region: str) -> str:
    if region.strip().lower().endswith("json") or {"/", "\\"} & set(region):
        raise ValueError("the server reads no files; send the GeoJSON itself")
    return region


Text = Annotated[str, Field(max_length=200)]
Cell = Text | Annotated[int, Field(ge=-(2**53), le=2**53)] | float | None
Columns = Annotated[dict[Text, Annotated[list[Cell], Field(max_length=limits.ROWS)]], Field(max_length=limits.COLUMNS)]
Records = Annotated[list[Annotated[dict[Text, Cell], Field(max_length=limits.COLUMNS)]], Field(max_length=limits.ROWS)]
Rows = Annotated[Columns | Records, Field(description="An object of columns, or a list of records.")]
Region = Annotated[
    Annotated[Text, AfterValidator(_not_a_path)] | dict[str, Any],
    Field(description="LxW, disc:R, ring:R1,R2, or a GeoJSON object.", examples=["100x50"]),
]
Metres = Annotated[float, Field(ge=1e-3, le=1e7, examples=[15])]
Sensors = Annotated[int, Field(ge=1, le=limits.SENSORS, examples=[100])]
Barriers = Annotated[int, Field(ge=1, le=limits.BARRIERS, examples=[3])]
Seed = Annotated[int, Field(ge=0, le=2**53)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Ground(Body):
    region: Region


class Scatter(Ground):
    sensors: Sensors
    deployment: Text = "uniform"
    seed: Seed = 0


class _Sensing(Ground):
    sensing: Text = "binary"
    radio_range: Metres | None = None


class _Random(_Sensing):
    deployment: Text = "uniform"
    failure: Annotated[float, Field(ge=0, le=1)] = 0
    seed: Seed = 0


class Simulate(_Random):
    sensors: Sensors
    range: Metres | Text
    trials: Annotated[int, Field(ge=1, le=limits.TRIALS)] = 1000


class Plan(_Random):
    barriers: Barriers
    range: Metres | Text | None = None
    sensors: Sensors | None = None
    confidence: Annotated[float, Field(ge=0.01, le=0.999)] = 0.99


class Audit(_Sensing):
    layout: Annotated[Rows, Field(examples=[{"id": ["a", "b"], "x": [25, 75], "y": [20, 30], "range": [30, 30]}])]
    range: Metres | None = None


class Repair(Audit):
    barriers: Barriers
    margin: Annotated[float, Field(ge=0)] | None = None


class Table(Body):
    rows: Rows


class Predict(Table):
    extrapolate: bool = False


class File(Body):
    name: Annotated[Text, Field(description="Only its ending is used.", examples=["layout.csv"])]
    content: Annotated[Base64Bytes, Field(examples=["aWQseCx5CmEsMSwyCg=="])]


class Upload(File, Ground):
    range: Metres | None = None
