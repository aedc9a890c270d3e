"""The one reader and writer of tables."""

from motewatch.core.tables._names import column_key
from motewatch.core.tables._read import TableLike, read_table, table_from_cells
from motewatch.core.tables._table import Table
from motewatch.core.tables._write import check_table_output, write_table

__all__ = [
    "Table",
    "TableLike",
    "check_table_output",
    "column_key",
    "read_table",
    "table_from_cells",
    "write_table",
]
