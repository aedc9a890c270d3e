"""Opening a model file."""

import warnings
import zipfile
from pathlib import Path
from pkgutil import resolve_name

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike
from motewatch.learning.model import Model
from motewatch.learning.model_file import unpack_model

# Each is imported only when a file needs it.
_KINDS = {
    "regressor": "motewatch.learning.model:Regressor",
    "classifier": "motewatch.learning.model:Classifier",
    "detector": "motewatch.detection.detector:Detector",
}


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
            model = unpack_model(source, archive, lambda kind: resolve_name(_KINDS[kind]))
    except (MotewatchError, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to refuse damaged bytes
        raise MotewatchError(f"{source} is damaged, or is not a Motewatch model ({describe(error)[:200]}).") from error
    return model
