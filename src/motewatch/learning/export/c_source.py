"""A CatBoost model as C99: integers only, no heap, and no library."""

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from motewatch.core.arrays import Array, Floats
from motewatch.core.tables import column_key
from motewatch.learning.learners import CatBoost
from motewatch.learning.model import TableModel
from motewatch.learning.oblivious import Forest

_INT32, _INT16 = 2**31 - 1, 2**15 - 1
_MOST_DECIMALS = 6
_FRACTION_BITS = 24
# Room for the functions and the compiler's helpers for 64-bit products, as built for a Cortex-M0.
_CODE_BYTES = {True: 512, False: 1536}


@dataclass(frozen=True)
class CSource:
    files: dict[str, str]
    flash_bytes: int  # the tables, and an allowance for the code


def flash_bytes(model: TableModel, forest: Forest, trees: int) -> int:
    classes = model.schema.classes
    depth, leaves = int(forest.columns.shape[1]), int(forest.leaves.shape[1])
    leaf_bytes = 2 * (len(classes) - 1) if classes else 4
    names = sum(len(name.encode()) + 5 for name in classes) + 8 * len(model.schema.names)
    return (
        trees * (depth * (6 if len(model.schema.names) > 256 else 5) + leaves * leaf_bytes)
        + names
        + _CODE_BYTES[bool(classes)]
    )


def c_source(model: TableModel, forest: Forest) -> CSource:
    predictor, names = model.predictor, model.schema.names
    assert isinstance(predictor.learner, CatBoost)
    largest = np.maximum(np.abs(model.ranges.low), np.abs(model.ranges.high))
    decimals = np.minimum(_MOST_DECIMALS, np.floor(np.log10(_INT32 / 2 / np.maximum(largest, 1e-9)))).astype(int)
    # The model compares in float32, so an input passes a border only once it would round to the next float.
    with np.errstate(invalid="ignore"):
        borders = (forest.borders.astype(float) + np.nextafter(forest.borders, np.float32(np.inf))) / 2
    settings: dict[str, Any] = {
        "inputs": [
            {"name": name, "key": column_key(name), "decimals": int(places)}
            for name, places in zip(names, decimals, strict=True)
        ],
        "lows": _fixed(np.ceil(model.ranges.low * 10.0**decimals)),
        "highs": _fixed(np.floor(model.ranges.high * 10.0**decimals)),
        "columns": forest.columns.tolist(),
        "borders": _fixed(np.floor(borders * 10.0 ** decimals[forest.columns])),
        "classes": model.schema.classes,
        "notice": model.notice,
    }
    settings |= _classifier(model, forest) if model.schema.classes else _regressor(model, forest)
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"c_string": _c_string, "c_list": lambda values: ", ".join(map(str, values))}
    templates = {
        name: files(__package__).joinpath(f"{name}.jinja").read_text("utf-8")
        for name in ("model.h", "model.c", "main.c")
    }
    sources = {name: environment.from_string(template).render(settings) for name, template in templates.items()}
    return CSource(sources, flash_bytes(model, forest, len(forest.columns)))


def _classifier(model: TableModel, forest: Forest) -> dict[str, Any]:
    """Only differences between scores matter, so the first class's are left out."""
    scores = forest.class_scores()
    margins = scores[:, :, 1:] - scores[:, :, :1]
    scale = _INT16 / max(float(np.abs(margins).max()), 1e-9)
    return {"leaves": _fixed(np.rint(margins * scale).reshape(len(margins), -1))}


def _regressor(model: TableModel, forest: Forest) -> dict[str, Any]:
    """The leaves hold the target's transform in fixed point; for a logarithm, to base 2."""
    transform = model.predictor.target_transform
    assert transform is not None
    kind = transform.kind.partition("-")[0]
    leaves = forest.leaves[:, :, 0] * transform.scale
    leaves[0] += transform.shift
    leaves /= math.log(2) if kind == "log" else 1
    reach = max(float(np.abs(leaves).max(axis=1).sum()), 1e-6)
    bits = min(_FRACTION_BITS, math.floor(math.log2(_INT32 / reach)))
    return {
        "leaves": _fixed(np.rint(leaves * 2.0**bits)),
        "kind": kind,
        "bits": bits,
        "offset": round(transform.offset * 2**_FRACTION_BITS),
        "non_negative": transform.non_negative,
        "roots": [round(2 ** (30 + 0.5**place)) for place in range(1, bits + 1)],
    }


def _fixed(values: Floats | Array) -> Any:
    return np.clip(values, -_INT32, _INT32).astype(np.int64).tolist()


def _c_string(text: str) -> str:
    """Every byte but the plainest is escaped, so that the text is safe in a string and in a comment."""
    plain = b" _-=.,:()" + bytes(byte for byte in range(128) if chr(byte).isalnum())
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'
