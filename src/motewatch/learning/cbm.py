"""The arrays in CatBoost's own file, which is a FlatBuffer. Every read is checked against the file's length."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints

_HEADER = 8  # a mark and a length


@dataclass(frozen=True)
class _Record:
    content: bytes
    start: int

    def number(self, field: int, code: str, default: float = 0) -> Any:
        place = self._place(field)
        return self._read(code, place) if place else default

    def array(self, field: int, kind: str) -> Array:
        if not (place := self._place(field)):
            return np.empty(0, kind)
        start = self._follow(place)
        return np.frombuffer(self.content, f"<{kind}", self._read("I", start), start + 4)

    def record(self, field: int) -> "_Record":
        return self.at(self._place(field))

    def records(self, field: int) -> list["_Record"]:
        count = len(self.array(field, "u4"))
        return [self.at(self._follow(self._place(field)) + 4 + 4 * index) for index in range(count)]

    def at(self, place: int) -> "_Record":
        return _Record(self.content, self._follow(place))

    def _follow(self, place: int) -> int:
        return int(place + self._read("I", place))

    def _place(self, field: int) -> int:
        directory = self.start - self._read("i", self.start)
        offset = self._read("H", directory + 4 + 2 * field) if 4 + 2 * field < self._read("H", directory) else 0
        return int(offset and self.start + offset)

    def _read(self, code: str, place: int) -> Any:
        return struct.unpack_from(f"<{code}", self.content, place if place >= 0 else len(self.content))[0]


@dataclass(frozen=True)
class Trees:
    outputs: int
    splits: Ints  # for each level of each tree, its place among all inputs' borders
    sizes: Ints
    starts: Ints
    positions: list[tuple[int, int]]  # each input's place among the numeric ones, and among all
    borders: list[Array]
    leaves: Floats
    weights: Floats
    scale: float
    bias: Floats
    buckets: Ints  # for each split, the byte of a quantised row that it reads
    steps: Ints  # only in trees that are not oblivious: from each node to its two children,
    leaf_places: Ints  # and to its leaf
    only_numbers: bool  # no categories, texts or embeddings
    notes: list[str]

    @staticmethod
    def read(content: bytes) -> "Trees":
        root = _Record(content, 0).at(_HEADER)
        trees = root.record(1)
        inputs = trees.records(5)
        return Trees(
            outputs=trees.number(0, "i"),
            splits=trees.array(1, "i4").astype(int),
            sizes=trees.array(2, "i4").astype(int),
            starts=trees.array(3, "i4").astype(int),
            positions=[(each.number(1, "i", -1), each.number(2, "i", -1)) for each in inputs],
            borders=[each.array(3, "f4") for each in inputs],
            leaves=trees.array(8, "f8"),
            weights=trees.array(9, "f8"),
            scale=trees.number(14, "d", 1),
            bias=trees.array(16, "f8"),
            buckets=trees.array(17, "u4").astype(int) & 0xFFFF,
            steps=trees.array(10, "u4").view("<u2").reshape(-1, 2).astype(int),
            leaf_places=trees.array(11, "i4").astype(int),
            only_numbers=not any(len(trees.array(field, "u4")) for field in (4, 6, 7, 12, 13, 18))
            and not len(root.array(3, "u4")),
            notes=[note.array(part, "u1").tobytes().decode() for note in root.records(2) for part in (0, 1)],
        )
