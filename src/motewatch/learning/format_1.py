"""The migration from format 1, which held each learner as CatBoost, LightGBM, XGBoost or skops wrote it.

Those files are read here as data, without the libraries, so their versions do not matter and nothing is run.
"""

import io
import json
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from motewatch.core.arrays import Array
from motewatch.core.files import check_unpacked
from motewatch.learning.conversion import from_catboost, from_lightgbm, from_scikit, from_xgboost
from motewatch.learning.plain import Constant, KernelMachine, KernelMean, Plain, RecurrentNetwork, require

_UBJSON_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}


def read_learner(library: str, content: bytes) -> Plain:
    readers: dict[str, Callable[[], Plain]] = {
        "catboost": lambda: from_catboost(_catboost_dump(content)),
        "lightgbm": lambda: from_lightgbm(content.decode()),
        "xgboost": lambda: from_xgboost(_ubjson(io.BytesIO(content))),
        "scikit-learn": lambda: _scikit(content),
    }
    return readers[library]()


def _scikit(content: bytes) -> Plain:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked("The model", sum(member.file_size for member in archive.infolist()))
        arrays = {name: archive.read(name) for name in archive.namelist()}
    schema = json.loads(arrays["schema.json"])
    fitted = _skops(schema, arrays)
    match schema["__class__"]:
        case "DummyClassifier":  # of the only class that it saw
            return Constant(1.0)
        case "DummyRegressor":
            return Constant(float(fitted.constant_.item()))
        case "KernelRegression":
            return KernelMean(fitted.rows_, fitted.targets_, fitted.bandwidth)
        case "RadialBasisNetwork":
            return KernelMachine("rbf", fitted.rows_, fitted.weights_, fitted.bias_, np.full(1, fitted.gamma))
        case "ElmanNetwork":
            return RecurrentNetwork(fitted.weights_, fitted.neurons)
        case "KNeighborsClassifier":
            return from_scikit(fitted, fitted._fit_X, fitted._y)
    return from_scikit(fitted, np.empty(0), np.empty(0))


def _skops(node: dict[str, Any], arrays: dict[str, bytes]) -> Any:
    """An object becomes a bare namespace of its attributes, under the names that scikit-learn documents."""
    content: Any = node.get("content")
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(content)
        case "NdArrayNode" if node["type"] == "numpy":
            stream = io.BytesIO(arrays[node["file"]])
            np.lib.format.read_magic(stream)
            shape, by_column, kind = np.lib.format.read_array_header_1_0(stream)
            return np.frombuffer(stream.getbuffer(), kind, offset=stream.tell()).reshape(
                shape, order="F" if by_column else "C"
            )[()]
        case "NdArrayNode" | "ListNode" | "TupleNode":
            return [_skops(item, arrays) for item in content]
        case "DictNode":
            return {name: _skops(item, arrays) for name, item in content.items()}
        case "TreeNode":
            state = _skops(content, arrays)
            nodes = {name: state["nodes"][name] for name in state["nodes"].dtype.names}
            children = {"children_left": nodes["left_child"], "children_right": nodes["right_child"]}
            return SimpleNamespace(**nodes, **children, value=state["values"])
        case "ObjectNode":
            state = (content and _skops(content, arrays)) or {}
            return SimpleNamespace(**state, n_support_=state.get("_n_support"))
    return None  # such as a random state, which no prediction needs


def _ubjson(stream: io.BytesIO, kind: bytes = b"") -> Any:
    """The part of Universal Binary JSON that XGBoost writes."""
    kind = kind or stream.read(1)
    if kind == b"{":
        members = {}
        while (mark := stream.read(1)) != b"}":
            name = stream.read(_ubjson(stream, mark)).decode()
            members[name] = _ubjson(stream)
        return members
    if kind == b"[":
        if stream.read(1) == b"#":
            return [_ubjson(stream) for _ in range(_ubjson(stream))]
        code, _, count = _UBJSON_NUMBERS[stream.read(1)], stream.read(1), _ubjson(stream)
        require(0 <= count < 2**31)
        return np.frombuffer(stream.read(count * struct.calcsize(code)), code, count)
    if kind == b"S":
        size = _ubjson(stream)
        require(size >= 0)
        return stream.read(size).decode()
    return struct.unpack(_UBJSON_NUMBERS[kind], stream.read(struct.calcsize(_UBJSON_NUMBERS[kind])))[0]


def _catboost_dump(content: bytes) -> dict[str, Any]:
    """What CatBoost would write as JSON, from its binary file. The numbers of the fields are those of its schema."""
    root = _Record(content, 0).at(8)  # after a mark and a length
    trees = root.record(1)
    outputs, inputs = trees.number(0, "i"), trees.records(5)
    questions = [
        {"float_feature_index": column, "border": border}
        for column, each in enumerate(inputs)
        for border in each.array(3, "f4").tolist()
    ]
    splits = [questions[place] for place in trees.array(1, "i4").tolist()]
    sizes, starts = trees.array(2, "i4").tolist(), trees.array(3, "i4").tolist()
    values, weights, bias = trees.array(8, "f8").reshape(-1, outputs), trees.array(9, "f8"), trees.array(16, "f8")
    notes = {note.array(0, "u1").tobytes().decode(): note.array(1, "u1").tobytes() for note in root.records(2)}
    dump = {
        "model_info": notes | {"params": json.loads(notes["params"])},
        "features_info": {
            "float_features": [{"nan_value_treatment": "AsTrue" * (each.number(5, "b") == 2)} for each in inputs]
        },
        "scale_and_bias": (trees.number(14, "d", 1), bias if len(bias) else np.zeros_like(values[0])),
    }
    # Only in trees that are not oblivious: from each node, the steps to its children (0 for none) and its leaf's place.
    steps, places = dict(enumerate(trees.array(10, "u4").view("<u2").reshape(-1, 2).tolist())), trees.array(11, "i4")

    def subtree(node: int) -> dict[str, Any]:
        leaf, (left, right) = {"value": values[places[node] // outputs]}, steps.pop(node)  # no node serves twice
        sides = {side: subtree(node + step) if step else leaf for side, step in (("left", left), ("right", right))}
        return {"split": splits[node]} | sides if left or right else leaf

    if steps:
        return dump | {"trees": list(map(subtree, starts))}
    require(0 <= min(sizes) <= max(sizes) < 32 and sum(2**size for size in sizes) == len(values))
    ends = np.cumsum(np.left_shift(1, sizes))[:-1]
    oblivious = [
        {"splits": splits[start : start + size], "leaf_values": leaves, "leaf_weights": rows}
        for start, size, leaves, rows in zip(
            starts, sizes, np.split(values, ends), np.split(weights, ends), strict=True
        )
    ]
    return dump | {"oblivious_trees": oblivious}


@dataclass(frozen=True)
class _Record:
    """A table in a FlatBuffer. Every read is checked against the length of the file."""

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
