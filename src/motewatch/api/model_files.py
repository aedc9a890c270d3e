"""Opening a model file."""

import warnings
import zipfile
from pathlib import Path

import numpy as np

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.model import MAIN, Model, unpack_model
from motewatch.learning.scoring import estimate


def load_model(source: Model | PathLike) -> Model:
    """Open a model file. Nothing in it is ever run."""
    if isinstance(source, Model):
        return source
    try:
        stream = Path(source).open("rb")  # noqa: SIM115
    except OSError as error:
        raise MotewatchError(f"Cannot read {source}: {describe(error)}.") from error
    try:
        with stream, zipfile.ZipFile(stream) as archive, warnings.catch_warnings(action="ignore"):
            model = unpack_model(source, archive)
            _try_out(model)
    except (MotewatchError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to refuse damaged bytes
        raise MotewatchError(f"{source} is damaged, or is not a Motewatch model ({describe(error)[:200]}).") from error
    return model


def _try_out(model: Model) -> None:
    """Use each part once, so that parts which do not fit together are refused now, with the file's name."""
    classes, width = len(model.schema.classes), len(model.schema.names)
    sound = model.kind in (("classifier", "detector") if classes else ("regressor",))
    sound &= model.ranges.low.shape == model.ranges.high.shape == (width,)
    widths = {MAIN: width}
    if model.kind == "detector":
        from motewatch.detection.detector import input_counts

        widths = input_counts(model)
    for name, columns in widths.items():
        predictor = model.predictors[name]
        outputs = predictor.predict(np.ones((2, columns)))
        sound &= outputs.shape == ((2, classes) if classes else (2,)) and not np.isnan(outputs).any()
        sound &= predictor.parameters["model"] in FAMILIES
    if not classes:
        estimate(model, np.ones((1, width)))
    if not sound:
        raise ValueError("its parts do not fit together")
