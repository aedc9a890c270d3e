"""The columns of a node's report, and a table of reports as numbers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats
from motewatch.core.tables import Table

# Each measurement's name in WSN-DS, then any others that it goes by.
SPELLINGS = (
    ("Is_CH", "is head"),
    ("Dist_To_CH", "distance to CH"),
    ("ADV_S",),
    ("ADV_R",),
    ("JOIN_S",),
    ("JOIN_R",),
    ("SCH_S",),
    ("SCH_R",),
    ("Rank",),
    ("DATA_S",),
    ("DATA_R",),
    ("Data_Sent_To_BS",),
    ("dist_CH_To_BS",),
    ("send_code",),
    ("Expaned Energy", "Consumed Energy", "Expended Energy", "Expanded Energy", "Energy"),
)
MEASUREMENTS = tuple(names[0] for names in SPELLINGS)

# The columns of `Reports.values`: the measurements, then who sent the report and when, then its place in the input.
IS_CH, DIST_TO_CH, ADV_S, ADV_R, JOIN_S, JOIN_R, SCH_S, SCH_R, RANK, DATA_S, DATA_R, TO_BS, DIST_TO_BS = range(13)
SEND_CODE, ENERGY, NODE, HEAD, ROUND, NETWORK, TICKET = range(13, 20)

ID_NAMES = ("id",)
NODE_NAMES = ("node", "node id")
ROUND_NAMES = ("round",)
HEAD_NAMES = ("head", "cluster head", "who CH")
NETWORK_NAMES = ("network", "network id", "run", "run id")
LABEL = "Attack type"

PACKED_NODES = 1000  # WSN-DS writes a node as round x 1000 + node
_ENOUGH_MEASUREMENTS = 10


@dataclass(frozen=True)
class Reports:
    values: Floats  # NaN where a cell is missing
    names: pl.DataFrame  # id, node and network, as they were written


def present_measurements(table: Table) -> tuple[str, ...]:
    return tuple(names[0] for names in SPELLINGS if table.find(*names) is not None)


def is_telemetry(table: Table) -> bool:
    present = present_measurements(table)
    return MEASUREMENTS[IS_CH] in present and len(present) >= _ENOUGH_MEASUREMENTS


def measurement_columns(table: Table, wanted: Sequence[str]) -> dict[int, str]:
    return {place: table.require(*names) for place, names in enumerate(SPELLINGS) if names[0] in wanted}


def read_reports(table: Table, wanted: Sequence[str], first_ticket: int = 0) -> Reports:
    """Reports with the `wanted` measurements. Without a node and a round, a report can only be judged alone."""
    values = np.full((len(table), TICKET + 1), np.nan)
    for place, column in measurement_columns(table, wanted).items():
        values[:, place] = table.numbers(column, allow_missing=True)
    values[:, TICKET] = first_ticket + np.arange(len(table))

    id_column, node, round_, head = (table.find(*names) for names in (ID_NAMES, NODE_NAMES, ROUND_NAMES, HEAD_NAMES))
    node = node or (id_column if round_ else None)
    nothing = pl.Series(dtype=pl.String).clear(len(table))
    node_names = nothing if node is None else table.frame[node]
    if head is not None:
        values[:, HEAD] = _identities(table, head)
    if node is not None:
        values[:, NODE] = _identities(table, node)
        if round_ is not None:
            values[:, ROUND] = table.numbers(round_, allow_missing=True)
    elif id_column is not None:
        packed = table.parse(id_column)[0]
        packed = np.where((packed >= 0) & (packed < 2**53), packed, np.nan)
        values[:, ROUND], values[:, NODE] = np.divmod(packed, PACKED_NODES)
        values[:, HEAD] %= PACKED_NODES
        node_names = pl.Series(values[:, NODE], nan_to_null=True).cast(pl.Int64)

    networks = sorted({table.find(name) for name in NETWORK_NAMES} - {None}, key=str)
    network_names = nothing
    values[:, NETWORK] = 0
    if networks:
        network_names = table.frame.select(pl.concat_str(networks, separator="/")).to_series()
        values[:, NETWORK] = _hashed(network_names)
    names = {
        "id": node_names if id_column is None else table.frame[id_column],
        "node": node_names,
        "network": network_names,
    }
    return Reports(values, pl.DataFrame({name: cells.cast(pl.String) for name, cells in names.items()}))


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
