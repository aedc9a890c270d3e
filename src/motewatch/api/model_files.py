"""Opening a model file."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike
from motewatch.core.options import Option, command
from motewatch.learning.model import Model
from motewatch.learning.model_file import read_model

ModelSource = Annotated[Model | PathLike, Option("A model file from `train`; in Python, also a model itself.")]

# Each is imported only when a file needs it.
_KINDS = {
    "regressor": "motewatch.learning.model:Regressor",
    "classifier": "motewatch.learning.model:Classifier",
    "detector": "motewatch.detection.detector:Detector",
}


@command
def load_model(source: ModelSource) -> Model:
    """Open a model file once, for many calls.

    A file holds only numbers and text, so nothing in it is ever run, and it needs no particular version of the library
    that trained it. It also holds a few rows with their answers; the model must give those answers again, or the file
    is refused. Files of earlier formats open too.

    Args:
        source: A model file from `train`. A model that is already open is returned as it is.

    Returns:
        The model, for `predict`, `evaluate`, `explain`, `export`, `watch` or `serve`.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> _ = motewatch.train(load_diabetes(as_frame=True).frame, "model.mw", model="linear", budget=1, jobs=1)
        >>> motewatch.load_model("model.mw").kind
        'regressor'
    """
    if isinstance(source, Model):
        return source
    try:
        with Path(source).open("rb") as stream:
            return read_model(source, stream, lambda kind: resolve_name(_KINDS[kind]))
    except OSError as error:
        raise MotewatchError(f"Cannot read {source}: {describe(error)}.") from error
