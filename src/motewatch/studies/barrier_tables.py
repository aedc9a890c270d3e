"""Tables of barrier counts, as the papers publish them and as `sweep` writes them."""

import re

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table, column_key
from motewatch.coverage.published import NOTICE, resemble_published_labels
from motewatch.learning.inputs import is_measured
from motewatch.learning.samples import Samples
from motewatch.learning.schema import Schema

_BARRIERS = re.compile(r"barrier|^k$")


def is_barrier_count(column: str) -> bool:
    return _BARRIERS.search(column_key(column, keep_unit=True)) is not None


def barrier_column(table: Table) -> str | None:
    counts = list(filter(is_barrier_count, table.columns))
    if len(counts) > 1:
        raise MotewatchError(
            f"{table.source} has several barrier columns: {', '.join(map(repr, counts))}. "
            "Name one with `target`; a distinctive word is enough.",
            "target",
        )
    return counts[0] if counts else None


def not_settings(table: Table, target: str) -> dict[str, str]:
    """The columns beside a barrier count that are no setting of the field, and what each is."""
    return {
        column: "another count of barriers" if is_barrier_count(column) else "text, in a table of barrier counts"
        for column in table.columns
        if column != target and (is_barrier_count(column) or not is_measured(table, column))
    }


def label_notice(table: Table, schema: Schema, samples: Samples) -> str | None:
    """A warning where the counts are the papers' estimate. It changes no prediction."""
    area = next((name for name in table.columns if name.lower().lstrip().startswith("area")), None)
    reach = table.find("sensing range", "range")
    count = table.find("number of sensor nodes", "number of sensors", "sensors", "nodes")
    length = table.find("length")
    columns = dict(zip(schema.names, samples.inputs.T, strict=True))
    if not {length or area, reach, count} <= columns.keys():
        return None
    size, reaches, counts = (columns[str(name)] for name in (length or area, reach, count))
    return NOTICE if resemble_published_labels(size, length is None, reaches, counts, samples.targets) else None
