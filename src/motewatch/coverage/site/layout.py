"""A surveyed field: its table, and its sensors in the region's own metres."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import MotewatchError, about
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output
from motewatch.core.tables import Table, TableLike, check_table_output, read_table, write_table
from motewatch.coverage.site.geography import GEOJSON_SUFFIXES, Coordinates, Feature, read_features, write_features
from motewatch.coverage.site.model import Site
from motewatch.coverage.site.regions import MAX_LENGTH, MAX_SENSORS, MIN_LENGTH, Region, check_length

_ID = ("id", "sensor id", "node id", "sensor", "node", "name")
_RANGE = ("range (m)", "sensing range (m)", "radius (m)", "sensing radius (m)", "r (m)")
_METRES = (("x (m)", "easting (m)"), ("y (m)", "northing (m)"))
_DEGREES = (("longitude", "lon", "lng", "long"), ("latitude", "lat"))


@dataclass(frozen=True)
class Layout:
    site: Site
    table: Table
    id_column: str
    axes: tuple[str, str]
    range_column: str | None
    ids: pl.Series
    discs: Floats  # rows (x, y, radius), in metres, after the sensing model
    nominal: Floats  # each sensor's range before it

    @property
    def region(self) -> Region:
        return self.site.region

    @property
    def coordinates(self) -> Coordinates:
        return self.site.coordinates

    def __len__(self) -> int:
        return len(self.discs)

    def names(self, sensors: Ints) -> tuple[str, ...]:
        return tuple(self.ids.gather(sensors))

    def extended(self, points: Floats, nominal: float) -> pl.DataFrame:
        """The table with a row for each new point, which is in the user's coordinates."""
        frame = self.table.frame
        numbers = self.ids.cast(pl.Int64, strict=False)
        if len(self) and not numbers.has_nulls():
            prefix, highest = "", max(numbers)
        else:
            earlier = self.ids.str.extract(r"^new-(\d{1,15})$").cast(pl.Int64).drop_nulls()
            prefix, highest = "new-", max(earlier, default=0)
        added = {self.id_column: [f"{prefix}{highest + 1 + place}" for place in range(len(points))]}
        added |= {axis: list(map(repr, values)) for axis, values in zip(self.axes, points.T.tolist(), strict=True)}
        if self.range_column is not None:
            added[self.range_column] = [f"{nominal:.15g}"] * len(points)
        frame = frame.cast(dict.fromkeys(added, pl.String))
        return pl.concat([frame, pl.DataFrame(added, schema=dict.fromkeys(added, pl.String))], how="diagonal")


@about("layout")
def read_layout(source: TableLike, site: Site, range: float | None) -> Layout:
    """`range` serves every sensor that has none of its own."""
    table = _read_points(Path(source), site) if _is_geojson(source) else read_table(source, allow_empty=True)
    if len(table) > MAX_SENSORS:
        raise MotewatchError(f"{table.source} has {len(table):,} sensors; the limit is {MAX_SENSORS:,}.")
    id_column = table.find(*_ID)
    if id_column is None:
        id_column = "id"
        table = Table(table.source, table.frame.with_row_index("id", offset=1), table.rows)
    ids = table.text(id_column)
    repeated = ~ids.is_first_distinct().to_numpy()
    if repeated.any():
        name = ids[int(repeated.argmax())]
        table.refuse_rows(repeated, f"duplicate id {name!r}, first used in row {table.rows[ids.index_of(name)]}")

    range_column = table.find(*_RANGE)
    nominal = _ranges(table, range_column, range)
    axes = _axes(table, site)
    given = table.matrix(axes)
    discs = np.column_stack([_in_metres(table, site, given), site.sensing.radius(nominal)])
    _refuse_misplaced(table, site, given, discs)
    return Layout(site, table, id_column, axes, range_column, ids, discs, nominal)


def check_layout_output(path: PathLike, *inputs: object) -> None:
    (check_output if _is_geojson(path) else check_table_output)(path, *inputs)


def write_layout(layout: Layout, path: PathLike) -> None:
    if not _is_geojson(path):
        write_table(layout.table.frame, path)
        return
    points = layout.table.matrix(layout.axes)
    properties = layout.table.frame.drop(layout.axes)
    if layout.range_column is not None:
        properties = properties.with_columns(pl.Series(layout.range_column, layout.nominal))
    rows = zip(points, properties.iter_rows(named=True), strict=True)
    write_features(path, (Feature("Point", point[None], row) for point, row in rows))


def _is_geojson(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in GEOJSON_SUFFIXES


def _read_points(path: Path, site: Site) -> Table:
    sensors = [feature for feature in read_features(path) if feature.kind == "Point"]
    if not sensors:
        raise MotewatchError(f"{path} holds no Point features.")
    axes = site.coordinates.axes
    records = [sensor.properties | dict(zip(axes, sensor.points[0].tolist(), strict=True)) for sensor in sensors]
    table = Table(str(path), pl.DataFrame(records, strict=False, infer_schema_length=None), np.arange(len(sensors)) + 1)
    points = table.matrix(axes)
    if site.coordinates.local and len(points) > 1 and np.ptp(points, axis=0).max() < site.region.diameter / 5000:
        raise MotewatchError(f"{path} seems to hold longitude and latitude, so the region must be GeoJSON too.")
    return table


def _ranges(table: Table, column: str | None, default: float | None) -> Floats:
    if default is not None:
        check_length("range", default)
    if column is None:
        if default is None:
            raise MotewatchError(f"{table.source} has no `range` column, so give the sensing range as `range`.")
        return np.full(len(table), float(default))
    ranges = table.numbers(column, allow_missing=default is not None)
    ranges = np.where(np.isnan(ranges), default or 0.0, ranges)
    wrong = (ranges < MIN_LENGTH) | (ranges > MAX_LENGTH)
    table.refuse_rows(wrong, f"{column!r} must be from {MIN_LENGTH:g} to {MAX_LENGTH:,.0f} metres")
    return ranges


def _axes(table: Table, site: Site) -> tuple[str, str]:
    wanted, other = (_METRES, _DEGREES) if site.coordinates.local else (_DEGREES, _METRES)
    if table.find(*wanted[0]) is None and table.find(*other[0]) is not None:
        raise MotewatchError(
            f"{table.source} holds longitude and latitude, so the region must be a GeoJSON file in them too."
            if site.coordinates.local
            else f"{table.source} has x and y, but {site.region} is in longitude and latitude. Rename the columns "
            'to lon and lat, or, if all is in metres, give the region the property "units": "m".'
        )
    return table.require(*wanted[0]), table.require(*wanted[1])


def _in_metres(table: Table, site: Site, given: Floats) -> Floats:
    table.refuse_rows((np.abs(given) > 1e9).any(axis=1), "the position is absurdly far away")
    if not site.coordinates.local:
        cause = "longitude must be within 180 and latitude within 90 degrees. They may be swapped"
        table.refuse_rows((np.abs(given) > (180, 90)).any(axis=1), cause)
    return site.coordinates.to_metres(given)


def _refuse_misplaced(table: Table, site: Site, given: Floats, discs: Floats) -> None:
    import shapely

    sample = slice(None, None, len(discs) // 20_000 + 1)
    x, y, r = discs[sample].T.copy()
    outside = ~site.region.contains(x, y)
    if 3 * outside.sum() <= len(x):
        return
    polygon = site.region.outline()[0]
    shapely.prepare(polygon)
    blind = ~shapely.dwithin(polygon, shapely.points(x, y), r)
    fits_swapped = site.region.contains(*site.coordinates.to_metres(given[sample, ::-1]).T).mean()
    if blind.mean() > 0.5 or (fits_swapped == 1 and len(x) >= 10):
        pair = "x and y" if site.coordinates.local else "longitude and latitude"
        hint = (
            f"{pair} seem to be swapped" if fits_swapped > 0.5 else f"{pair} may be swapped, or offset from its origin"
        )
        raise MotewatchError(f"{table.source}: {outside.mean():.0%} of the sensors lie outside {site.region}; {hint}.")
