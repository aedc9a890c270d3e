"""Telling whether rows were among those that a model learned from."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from motewatch.core.arrays import Array

_SKETCH = 1024


@dataclass(frozen=True)
class DataFingerprint:
    """Recognises training rows in any order or file format, without holding them."""

    rows: int
    sha256: str
    sketch: tuple[int, ...]  # the smallest row hashes: a sample that any copy of the rows also yields

    @staticmethod
    def of(values: Array) -> "DataFingerprint":
        hashes = np.sort(_stored_hashes(values))
        return DataFingerprint(
            len(hashes), hashlib.sha256(hashes.tobytes()).hexdigest(), tuple(np.unique(hashes)[:_SKETCH].tolist())
        )

    def matches(self, values: Array) -> bool:
        return DataFingerprint.of(values).sha256 == self.sha256

    def share_seen(self, values: Array) -> float:
        """About what share of these rows were training rows."""
        hashes = _stored_hashes(values)
        sample = hashes[hashes <= self.sketch[-1]] if len(self.sketch) == _SKETCH else hashes
        return float(np.isin(sample, self.sketch).mean()) if len(sample) else 0.0


def row_hashes(values: Array, precision: type[np.floating[Any]]) -> Array:
    """64 bits for each row, the same for rows that are equal at this precision. Missing cells are equal."""
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        cells = np.nan_to_num(column.astype(precision), nan=np.inf) + precision(0)  # adding 0 makes -0 into 0
        hashes = (hashes ^ cells.view(f"u{cells.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _stored_hashes(values: Array) -> Array:
    return (row_hashes(values, np.float32) >> np.uint64(11)).astype(np.int64)  # JSON readers keep 53 bits
