"""What a detector must know about one kind of network.

A *report* is what one node says of one *round*: the stretch of time in which each node reports once. A *run* is one
network's rounds from its start. Rounds, training, thresholds, evidence and monitoring are the same for every profile.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.tables import Table

Spellings = tuple[str, ...]  # the names that one column goes by, the usual one first

ID_NAMES, NODE_NAMES, ROUND_NAMES = ("id",), ("node", "node id"), ("round",)
NETWORK_NAMES = (("network", "network id"), ("run", "run id"))  # either or both

# The last columns of `Reports.values`: who sent the report and when, and its place in the input.
NODE, ROUND, NETWORK, POSITION = -4, -3, -2, -1


@dataclass(frozen=True)
class Reports:
    values: Floats  # the profile's `columns`, `links` and `counts`, then the four above; NaN where a cell is missing
    names: pl.DataFrame  # id, node and network, as they were written


@dataclass(frozen=True)
class Check:
    """A claim set against what others say. It holds without training, and for every detector of its profile.

    Attributes:
        feature: The feature that is above 0 where a claim is contradicted.
        contradiction: What to say, if the evidence cannot tell who lies. Without it, the report's node is accused.
    """

    feature: str
    contradiction: str = ""


@dataclass(frozen=True)
class Features:
    """What a detector's models look at. No feature may depend on a later round, a label, an id or the clock.

    Attributes:
        row_names: The features of a report that is judged alone.
        names: The features of a report in its context. A model file stores both lists, and finds its inputs by them.
        of_rows: Gives a float32 column for each of `row_names`, from reports in any order.
        of_rounds: Gives a float32 column for each of `names`. It takes consecutive rounds of one run, each with one
            report a node, sorted by node; the row at which each starts, and the last ends; the memories of the run's
            nodes; each report's row among them; and the run's own memory. It updates those memories in place, round
            by round. All that it keeps from round to round must be in them.
        memory: How many numbers one memory holds. Each begins as zeros.
        are_whole: For each of such rounds, whether enough of it has arrived for its context to be believed.
        checks: Those of `names` that catch a lie.
    """

    row_names: tuple[str, ...]
    names: tuple[str, ...]
    of_rows: Callable[[Floats], Array]
    of_rounds: Callable[[Floats, Ints, Floats, Ints, Floats], Array]
    memory: int
    are_whole: Callable[[Floats, Ints], Flags] = lambda reports, starts: np.ones(len(starts) - 1, bool)
    checks: tuple[Check, ...] = ()


class Profile(ABC):
    """One kind of network, as one detector sees it. It never changes, and keeps nothing from call to call.

    Attributes:
        name: Its key in `PROFILES`, which model files store.
        columns: Every measurement that it knows.
        links: Columns in which a report names another node. They are read as the node's own name is.
        counts: Columns that someone other than the node fills in, for the checks. They are read wherever given.
        flags: The measurements that must be 0 or 1.
        roles: What to call a node that is not a suspect, and one that is.
        headings: The measurements that the monitor page shows, with a heading for each.
        window: A round takes the reports up to this much later than its first. At 0, their times must be equal.
        measurements: Those of `columns` that this detector was trained with. It reads the others as missing.
    """

    name: ClassVar[str]
    columns: Sequence[Spellings]
    links: Sequence[Spellings] = ()
    counts: Sequence[Spellings] = ()
    flags: Sequence[str] = ()
    roles: tuple[str, str] = ("node", "node")
    headings: Mapping[str, str]
    window: float = 0.0

    def __init__(self, measurements: Sequence[str]) -> None:
        self.measurements = tuple(measurements)

    @classmethod
    @abstractmethod
    def for_table(cls, table: Table, ignore: Sequence[str]) -> Self | None:
        """The profile to train on this table with, less the columns in `ignore`; None for another kind of table."""

    @property
    @abstractmethod
    def features(self) -> Features: ...

    def suspects(self, values: Floats) -> Flags:
        """The reports that could well be an attacker's. False alarms are counted among the honest ones of these."""
        return np.ones(len(values), bool)

    @property
    def width(self) -> int:
        """Of `Reports.values`."""
        return len(self.columns) + len(self.links) + len(self.counts) - NODE

    @property
    def fields(self) -> tuple[Spellings, ...]:
        """Every column that `read` looks for."""
        return (*self.columns, *self.links, *self.counts, ID_NAMES, NODE_NAMES, ROUND_NAMES, *NETWORK_NAMES)

    def measured(self, values: Floats) -> Floats:
        """A column for each of `measurements`."""
        known = [names[0] for names in self.columns]
        return values[:, [known.index(name) for name in self.measurements]]

    def read(self, table: Table, first_position: int = 0) -> Reports:
        """Each row as a report, whatever the other rows hold. One without a node and a round is judged alone."""
        values = np.full((len(table), self.width), np.nan)
        for place, names in enumerate(self.columns):
            if names[0] in self.measurements:
                values[:, place] = table.numbers(table.require(*names), allow_missing=True)
        for place, names in enumerate(self.links, len(self.columns)):
            if link := table.find(*names):
                values[:, place] = _identities(table, link)
        for place, names in enumerate(self.counts, len(self.columns) + len(self.links)):
            if count := table.find(*names):
                values[:, place] = table.numbers(count, allow_missing=True)
        values[:, NETWORK], values[:, POSITION] = 0, first_position + np.arange(len(table))

        nodes = self.locate(table, values)
        networks = pl.Series(dtype=pl.String).clear(len(table))
        if parts := sorted({table.find(name) for names in NETWORK_NAMES for name in names} - {None}, key=str):
            networks = table.frame.select(pl.concat_str(parts, separator="/")).to_series()
            values[:, NETWORK] = _hashed(networks)
        id_column = table.find(*ID_NAMES)
        labels = {"id": nodes if id_column is None else table.frame[id_column], "node": nodes, "network": networks}
        return Reports(values, pl.DataFrame({name: cells.cast(pl.String) for name, cells in labels.items()}))

    def locate(self, table: Table, values: Floats) -> pl.Series:
        """Fill in each report's NODE and ROUND, where the table gives them. Returns the nodes' names."""
        round_column = table.find(*ROUND_NAMES)
        node_column = table.find(*NODE_NAMES) or (round_column and table.find(*ID_NAMES))
        if not node_column:
            return pl.Series(dtype=pl.String).clear(len(table))
        values[:, NODE] = _identities(table, node_column)
        if round_column:
            values[:, ROUND] = table.numbers(round_column, allow_missing=True)
        return table.frame[node_column]


def _identities(table: Table, column: str) -> Floats:
    """Numbers that are equal where the names are; they are never used as quantities."""
    numbers, missing = table.parse(column)
    is_text = ~(np.abs(numbers) < 2**53) & ~missing
    return np.where(is_text, _hashed(table.frame[column].cast(pl.String)), numbers) if is_text.any() else numbers


def _hashed(names: pl.Series) -> Floats:
    def number(name: str) -> float:
        return -float(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest()))

    known = {name: number(name) for name in names.drop_nulls().unique()}
    return names.replace_strict(known, default=None, return_dtype=pl.Float64).to_numpy()
