"""A model for a mote or a gateway."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from motewatch.api.model_files import load_model
from motewatch.core.errors import MotewatchError, check_count, choose, require_extra
from motewatch.core.files import PathLike
from motewatch.core.outputs import check_output, write_files
from motewatch.learning.learners import CatBoost
from motewatch.learning.model import Model, TableModel
from motewatch.learning.model_file import model_bytes
from motewatch.learning.oblivious import Forest

DETECTOR_BYTES = 32_768

_FILES = {"c": ("model.h", "model.c", "main.c"), "onnx": ("model.onnx",)}
_TWIN = "exported.mw"


@dataclass(frozen=True)
class Export:
    to: str
    files: tuple[Path, ...]
    inputs: tuple[str, ...]  # in the order that the model takes them
    classes: tuple[str, ...]
    trees: int
    flash_bytes: int | None  # for C: the tables, and an allowance for the code
    metrics: dict[str, Any]  # this very model's, on held-out rows
    notice: str | None


def export(model: Model | PathLike, output: PathLike, *, to: str = "c", max_bytes: int | None = None) -> Export:
    """Write C99 or ONNX into the folder `output`. A detector gives a row-only model, and its twin for `predict`."""
    names = choose("to", to, _FILES)
    is_c = names is _FILES["c"]
    if not is_c:
        require_extra("onnx")
    if max_bytes is not None and not is_c:
        raise MotewatchError("--max-bytes is for --to c.")
    limit = None if max_bytes is None else check_count("max-bytes", max_bytes, 1, 2**31)
    whole = load_model(model)
    is_detector = not isinstance(whole, TableModel)
    paths = tuple(check_output(Path(output, name), model) for name in (*names, *[_TWIN] * is_detector))
    trained = _largest(whole.exportable(), (limit or DETECTOR_BYTES) if is_c and is_detector else None)
    predictor = trained.predictor
    if not isinstance(predictor.learner, CatBoost):
        family = predictor.parameters["model"]
        raise MotewatchError(f"A {family} model cannot be exported; only catboost can. Train with --model catboost.")

    size = None
    if is_c:
        from motewatch.learning.export.c_source import c_source

        if (forest := Forest.of(predictor.learner)) is None:
            raise MotewatchError("Only CatBoost's default, symmetric trees can be exported as C.")
        source = c_source(trained, forest)
        contents, size = [source.files[name].encode() for name in names], source.flash_bytes
        if size > (limit or size):
            raise MotewatchError(f"This model needs {size:,} bytes, more than --max-bytes. Train a smaller one.")
    else:
        from motewatch.learning.export.onnx_graph import onnx_bytes

        contents = [onnx_bytes(trained)]
    write_files(dict(zip(paths, [*contents, model_bytes(trained)] if is_detector else contents, strict=True)))
    schema, trees = trained.schema, predictor.learner.native.tree_count_
    return Export(
        "c" if is_c else "onnx",
        paths,
        tuple(schema.names),
        schema.classes,
        trees,
        size,
        trained.metrics,
        trained.notice,
    )


def _largest(models: list[TableModel], limit: int | None) -> TableModel:
    from motewatch.learning.export.c_source import flash_bytes

    for model in reversed(models):
        forest = Forest.of(model.predictor.learner)
        if limit is None or forest is None or (size := flash_bytes(model, forest, len(forest.columns))) <= limit:
            return model
    raise MotewatchError(f"Even one tree needs {size:,} bytes. Raise --max-bytes.")
