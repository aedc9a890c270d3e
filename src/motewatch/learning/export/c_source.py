"""Oblivious trees as C99: integers only, no heap, and no library."""

from importlib.resources import files

from motewatch.core.tables import column_key
from motewatch.learning.export.checking import Exported, Reference
from motewatch.learning.export.fixed_point import FixedPoint
from motewatch.learning.model import TableModel
from motewatch.learning.oblivious import Forest

C_FILES = ("model.h", "model.c", "main.c")

# Room for the functions, a regressor's table of roots and the helpers for 64-bit products, as built for a Cortex-M0.
_CLASSIFIER_BYTES, _REGRESSOR_BYTES = 512, 1536


def flash_bytes(model: TableModel, forest: Forest) -> int:
    classes, inputs, (trees, depth) = model.schema.classes, len(model.schema.names), forest.columns.shape
    leaf_bytes, code = (2 * (len(classes) - 1), _CLASSIFIER_BYTES) if classes else (4, _REGRESSOR_BYTES)
    names = sum(len(name.encode()) + 5 for name in classes)
    return int(trees * (depth * (6 if inputs > 256 else 5) + 2**depth * leaf_bytes) + names + 8 * inputs + code)


def c_export(reference: Reference) -> Exported:
    from jinja2 import Environment, StrictUndefined

    model, fixed = reference.model, FixedPoint.of(reference)
    settings = {name: getattr(fixed, name).tolist() for name in ("decimals", "lows", "highs", "columns", "borders")} | {
        "leaves": fixed.leaves.reshape(len(fixed.leaves), -1).tolist(),
        "target": fixed.target,
        "inputs": model.schema.names,
        "keys": list(map(column_key, model.schema.names)),
        "classes": model.schema.classes,
        "notice": model.notice,
    }
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"c_string": _c_string, "c_list": lambda values: ", ".join(map(str, values))}
    templates = (files(__package__).joinpath(f"{name}.jinja").read_text("utf-8") for name in C_FILES)
    sources = tuple(environment.from_string(template).render(settings).encode() for template in templates)
    return Exported(sources, reference.agreement(fixed.predict(reference.rows)), flash_bytes(model, reference.forest))


def _c_string(text: str) -> str:
    """Every byte but the plainest is escaped, so that the text is safe in a string and in a comment."""
    plain = b" _-=.,:()" + bytes(byte for byte in range(128) if chr(byte).isalnum())
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'
