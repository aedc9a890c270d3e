"""Features, and picking among them by their properties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NoReturn

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags
from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table

Patterns = str | Sequence[str]


@dataclass(frozen=True)
class Features(Table):
    """A table of properties, whose `rows` number the features from 1, with a shape for each."""

    shapes: Array  # Shapely's, or None
    layers: Array  # each one's layer, by name
    systems: Array  # the coordinate system that its file states, or None
    assumes_degrees: bool = False  # whether, as in GeoJSON, to state no system suggests longitude and latitude
    saved: Mapping[str, Any] = field(default_factory=dict)  # the settings of a saved site

    def take(self, indices: Array) -> "Features":
        columns = {name: getattr(self, name)[indices] for name in ("frame", "rows", "shapes", "layers", "systems")}
        return replace(self, **columns)

    def value(self, index: int, name: str) -> object:
        column = self.find(name)
        return None if column is None else self.frame[column][int(index)]

    def label(self, index: int) -> str:
        names = (self.value(index, name) for name in ("name", "id"))
        return f"feature {self.rows[index]}" + next((f" ({str(name)[:40]!r})" for name in names if name), "")

    def fail(self, index: int, cause: str) -> NoReturn:
        raise MotewatchError(f"{self.source}, {self.label(index)}: {cause}.")


def matching(table: Table, condition: str, option: str) -> Flags:
    """Which rows meet `PROPERTY=VALUE` or `PROPERTY!=VALUE`. The value may hold * and ?, and its case is ignored."""
    name, equals, pattern = condition.partition("=")
    if not equals:
        raise MotewatchError(f"`{option}` needs a condition such as name=North*; got {condition!r}.", option)
    key = name.removesuffix("!").strip()
    if column := table.find(key):
        cells = table.frame[column].cast(pl.String)
    elif isinstance(table, Features) and key.lower() in ("layer", "feature"):
        cells = pl.Series((table.layers if key.lower() == "layer" else table.rows).tolist()).cast(pl.String)
    else:
        cause = f"{table.source} has no property {key!r}, which `{option}` names. It has: {table.listing()}."
        raise MotewatchError(cause, option)
    wanted = pattern.strip().casefold()
    values = [
        value
        for value in cells.drop_nulls().unique()
        if wanted in (value.casefold(), value.removesuffix(".0")) or fnmatchcase(value.casefold(), wanted)
    ]
    return np.asarray(cells.is_in(values).fill_null(False).to_numpy() != name.endswith("!"))


def picked(table: Table, conditions: Patterns, option: str) -> Array:
    """The rows that meet the conditions. Of several values for one property, any will do."""
    groups: dict[str, Flags] = {}
    for condition in [conditions] if isinstance(conditions, str) else conditions:
        key = condition if "!=" in condition else condition.partition("=")[0]
        groups[key] = matching(table, condition, option) | groups.get(key, False)
    rows = np.flatnonzero(np.all([np.ones(len(table), bool), *groups.values()], axis=0))
    if groups and not len(rows):
        raise MotewatchError(f"Nothing in {table.source} meets `{option}`.", option)
    return rows
