"""Bringing a user's files into a site, in any order. Each is read by the reader that the commands use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import shapely
from pydantic import Field, TypeAdapter, ValidationError

from motewatch.core.errors import MotewatchError, about
from motewatch.core.tables import Table, column_key, read_table
from motewatch.coverage.design.catalogue import read_catalogue
from motewatch.coverage.site.columns import Columns
from motewatch.coverage.site.coordinates import (
    LOCAL,
    NAME_THE_SYSTEM,
    Coordinates,
    System,
    could_be_degrees,
    degrees,
    is_degrees,
    parse_system,
    reprojected,
    same_system,
)
from motewatch.coverage.site.gis import Features, is_gis, read_features
from motewatch.coverage.site.layout import row_ids
from motewatch.coverage.site.model import ROLES
from motewatch.coverage.site.site_file import stated_roles, system_of, with_roles
from motewatch.coverage.site.survey import Survey, read_survey
from motewatch.workspace.document import (
    Catalogue,
    Document,
    Feature,
    Metres,
    SensorType,
    Text,
    Value,
    features_of,
    highest_number,
    shapes_of,
    stand_in,
)

Conditions = Annotated[tuple[Text, ...], Field(max_length=50)]
Opened = tuple[Document, list[str]]  # with what was assumed

_POSITIONS = ("x", "y", "longitude", "latitude", "wkt")


class Reading(Value):
    """How to read a file. These are the options of `audit`; `where` also stands for its `layout_where`."""

    crs: Annotated[str, Field(max_length=5000)] | None = None
    where: Conditions = ()
    role: Conditions = ()
    column: Conditions = ()
    width: Metres | None = None
    fov: Annotated[float, Field(ge=0.01, le=360)] | None = None

    @property
    def system(self) -> System | None:
        with about("crs"):
            return None if self.crs is None else parse_system(self.crs)


def open_ground(site: Document, path: Path, how: Reading) -> Opened:
    """A new fence replaces the old one with all its features; any other file, those of the roles that it holds."""
    features, roles, notes = with_roles(read_features(path, "the site"), how.where, how.role, whole=False)
    used = np.flatnonzero(np.isin(roles, ROLES))
    if not len(used):
        raise MotewatchError(f"{path} holds only sensors. Open it as a layout.")
    has_sensors, features, roles = "sensor" in roles, features.take(used), roles[used]
    systems = [system_of(features, index, how.system) for index in range(len(features))]
    if any(system is None for system in systems):
        raise MotewatchError(f"{path} states no system for its coordinates. {NAME_THE_SYSTEM}", "crs")
    replaced = ROLES if "boundary" in roles and site.with_role("boundary") else set(roles)
    site = site.changed(ground=tuple(each for each in site.ground if each.role not in replaced))
    Coordinates.about(systems[0], shapely.get_coordinates(features.shapes[0]), str(path))
    site = site if site.ground else in_system(site, systems[0])
    shapes = features.shapes.copy()
    for layer in dict.fromkeys(features.layers):
        members = np.flatnonzero(features.layers == layer)
        shapes[members] = _moved(shapes[members], systems[members[0]], site.system, path)
    frame = features.frame.drop(filter(None, map(features.find, ("role", "units"))))
    ground = []
    for feature, role in zip(features_of(shapes, frame), roles, strict=True):
        width = {features.find("width (m)") or "width": how.width} if how.width and role == "boundary" else {}
        cells = {name: cell for name, cell in feature.properties.items() if cell is not None}
        ground.append(Feature(feature.shape, cells | width | {"role": role}))
    site = site.changed(ground=(*site.ground, *ground))
    if has_sensors and not site.sensors:
        site, more = open_layout(site, path, how.model_copy(update={"where": ("role=sensor*",)}))
        notes += more
    elif has_sensors:
        notes.append("The file's sensors were passed over. To use them instead, open it as a layout too.")
    return site, notes


def open_layout(site: Document, path: Path, how: Reading) -> Opened:
    """In place of the site's sensors. Every column is kept."""
    site, survey = _surveyed(site.changed(sensors=()), path, how)
    table, notes = replace(survey.table, frame=survey.properties()), list(survey.notes)
    frame = _plainly_named(table, how.column)
    if how.fov is not None:
        columns = Columns(replace(table, frame=frame), ())
        if (heading := columns.first("heading")) is None:
            raise MotewatchError(f"`fov` is for sensors with a heading, and {path} has none.", "fov")
        name = columns.first("fov") or "fov"
        own = pl.col(name) if name in frame.columns else pl.lit(None)
        frame = frame.with_columns(own.fill_null(pl.when(pl.col(heading).is_not_null()).then(how.fov)).alias(name))
    frame, ids = _with_ids(replace(table, frame=frame), survey)
    sensors = features_of(_places(survey, site), frame)
    columns = Columns(replace(table, frame=frame), ())
    name = columns.only("range") or "range"
    lacking = shapely.get_dimensions(shapes_of(sensors)) == 0
    lacking &= columns.table.parse(name)[1] if name in frame.columns else True
    for index in np.flatnonzero(lacking):
        sensors[index] = replace(sensors[index], follows_range=True).having(**{name: site.settings.range})
    if lacking.any():
        notes.append(f"{lacking.sum():,} of the sensors have no range of their own, so they take the site's.")
    site = site.changed(sensors=tuple(sensors), last_number=max(site.settings.last_number, highest_number(ids)))
    return site, notes


def open_mounts(site: Document, path: Path, how: Reading) -> Opened:
    site = site.changed(ground=tuple(each for each in site.ground if each.role != "mount"))
    if is_gis(path):
        return open_ground(site, path, how.model_copy(update={"role": how.role or ("mount:feature=*",)}))
    site, survey = _surveyed(site, path, how)
    frame = _with_ids(replace(survey.table, frame=survey.properties()), survey)[0]
    frame = frame.rename({Columns(replace(survey.table, frame=frame), ()).candidates("id")[0]: "id"})
    mounts = features_of(_places(survey, site), frame)
    placed = (each.having(role="mount") for each in mounts if each.shape is not None)
    return site.changed(ground=(*site.ground, *placed)), list(survey.notes)


def open_catalogue(site: Document, path: Path, how: Reading) -> Opened:
    read = read_catalogue(path)
    numbers = {name: getattr(read, name) for name in SensorType.model_fields if name != "type"}
    rows = pl.DataFrame({"type": read.names} | numbers).fill_nan(None).to_dicts()
    try:
        return site.changed(catalogue=TypeAdapter(Catalogue).validate_python(rows)), list(read.notes)
    except ValidationError as error:
        raise MotewatchError(f"{path}: {error.errors()[0]['msg']}.") from None


def in_system(site: Document, system: System) -> Document:
    """A site without ground takes a new file's system. Sensors that stated none are taken to be in it."""
    if same_system(site.system, system):
        return site
    shapes = shapes_of(site.sensors)
    points = shapely.get_coordinates(shapes)
    if site.system is LOCAL and not site.settings.background:
        if is_degrees(system) and not could_be_degrees(points):
            raise MotewatchError(
                "This file is in longitude and latitude, and the site's sensors are not. Open it as a new site, and "
                "then open the layout again with its `crs`."
            )
    elif len(points) or site.settings.background:
        shapes = _moved(shapes, site.system, system, "The site")
    sensors = (replace(sensor, shape=shape) for sensor, shape in zip(site.sensors, shapes, strict=True))
    return site.changed(system=system, sensors=tuple(sensors))


def _places(survey: Survey, site: Document) -> Any:
    shapes = np.where(np.isnan(survey.points[:, 0]), np.array(None), survey.geometry())
    return _moved(shapes, survey.coordinates.system, site.system, survey.table.source)


def _moved(shapes: Any, source: System, target: System, name: object) -> Any:
    if (source is LOCAL) != (target is LOCAL):
        raise MotewatchError(
            f"{name} cannot be joined: one of the file and the site is in plain metres, and the other has a place on "
            f"the earth. Open the file as a new site, or name its system with `crs`."
        )
    moved = reprojected(shapes, source, target)
    if not np.isfinite(shapely.get_coordinates(moved)).all():
        raise MotewatchError(f"{name} lies outside the site's coordinate system.")
    return moved


def _surveyed(site: Document, path: Path, how: Reading) -> tuple[Document, Survey]:
    """An empty site takes the file's system."""
    options: Any = {"crs": how.crs, "column": how.column, "layout_where": how.where}
    features = read_features(path, "the layout") if is_gis(path) else None
    is_empty = not (site.ground or site.sensors or site.settings.background or site.settings.centre)
    if is_empty:
        site = site.changed(system=_likely_system(features or read_table(path, allow_empty=True), how))
        if features is not None and site.system is LOCAL:
            options["crs"] = LOCAL
    ground = stand_in(site.coordinates)
    if features is not None and "boundary" in stated_roles(features):  # one file holds both
        ground = replace(ground, source=path.resolve())
    return site, read_survey(path, ground, options)


def _likely_system(table: Table, how: Reading) -> System:
    if isinstance(table, Features):
        system, points = system_of(table, 0, how.system), shapely.get_coordinates(table.shapes)
        if table.systems[0] is not None or how.system is not None:
            return system
        fits = could_be_degrees(points) and len(points) and np.ptp(points, axis=0).max() < 4
        return system if system is not None and fits else LOCAL
    return how.system or (degrees() if Columns(table, how.column).candidates("longitude") else LOCAL)


def _plainly_named(table: Table, settings: Sequence[str]) -> pl.DataFrame:
    """With names that need no `column` option, and that leave `role` and `units` to the saved file."""
    plain, names = Columns(table, ()), dict[str, str]()
    named = Columns(table, [each for each in settings if each.partition("=")[0].strip() not in _POSITIONS]).named
    for meaning in named:
        names |= {other: f"unused{column_key(other)}" for other in plain.candidates(meaning)}
    names |= {column: meaning for meaning, column in named.items() if column}
    frame = table.frame
    for reserved, instead in (("role", "node type"), ("units", "surveyed units")):
        if (column := table.find(reserved)) and column not in names:
            if frame[column].cast(pl.String).str.contains("(?i)^(sensors?|m)$").all():
                frame = frame.drop(column)
            else:
                names[column] = instead
    if len({names.get(name, name) for name in frame.columns}) < frame.width:
        raise MotewatchError(f"{table.source}: two columns would get one name. Rename one of {', '.join(names)}.")
    return frame.rename(names)


def _with_ids(table: Table, survey: Survey) -> tuple[pl.DataFrame, list[str]]:
    """The ids that `audit` gives, written down so that they stay when a sensor is removed."""
    columns = Columns(table, ())
    ids = row_ids(columns, survey)
    name = columns.used.get("id", "id")
    frame = pl.DataFrame({name: ids}).hstack(table.frame.drop(name, strict=False))
    return frame, ids.to_list()
