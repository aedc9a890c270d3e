"""A trained model and its file: a zip of one JSON manifest and each learner in its library's own form."""

import dataclasses
import hashlib
import io
import json
import types
import typing
import zipfile
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike, check_unpacked
from motewatch.core.results import to_json
from motewatch.learning.fingerprint import DataFingerprint
from motewatch.learning.learners import LEARNERS, Learner
from motewatch.learning.predictor import Predictor
from motewatch.learning.schema import Schema
from motewatch.learning.uncertainty import Interval, Neighbourhood, Ranges

FORMAT = 1
MAIN = "main"

_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"
_MANIFEST_BYTES = 2**28  # parsed JSON takes several times its size


@dataclass(frozen=True)
class Model:
    kind: str  # regressor, classifier or detector
    schema: Schema
    predictors: dict[str, Predictor]
    ranges: Ranges
    data: DataFingerprint
    seed: int
    versions: dict[str, str]
    metrics: dict[str, Any]  # on held-out rows, before the refit on all
    interval: Interval | None = None
    neighbourhood: Neighbourhood | None = None
    notice: str | None = None  # said with every prediction
    details: dict[str, Any] = field(default_factory=dict)  # whatever else its kind needs


def model_bytes(model: Model) -> bytes:
    members: dict[str, bytes] = {}
    predictors = {}
    for name, predictor in model.predictors.items():
        member = f"{name}.{predictor.learner.suffix}"
        members[member] = predictor.learner.to_bytes()
        predictors[name] = vars(predictor) | {"learner": {"library": predictor.learner.library, "member": member}}
    members[_MANIFEST] = json.dumps(to_json({"format": FORMAT} | vars(model) | {"predictors": predictors})).encode()
    members[_CHECKSUMS] = json.dumps(
        {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    ).encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def unpack_model(source: PathLike, archive: zipfile.ZipFile) -> Model:
    check_unpacked(source, sum(member.file_size for member in archive.infolist()))
    if max(archive.getinfo(name).file_size for name in (_MANIFEST, _CHECKSUMS)) > _MANIFEST_BYTES:
        raise MotewatchError(f"{source} has a manifest past the limit of {_MANIFEST_BYTES // 2**20} MiB.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise MotewatchError(
            f"{source} comes from a newer Motewatch (format {manifest['format']}; this one reads {FORMAT}). "
            "Upgrade to open it."
        )
    checksums = json.loads(archive.read(_CHECKSUMS))

    def verified(member: str) -> bytes:
        content = archive.read(member)
        if hashlib.sha256(content).hexdigest() != checksums[member]:
            raise ValueError(f"{member} was altered")
        return content

    verified(_MANIFEST)
    for entry in manifest["predictors"].values():
        entry["learner"] = LEARNERS[entry["learner"]["library"]].from_bytes(verified(entry["learner"]["member"]))
    model: Model = _rebuild(Model, manifest)
    return model


def _rebuild(kind: Any, value: Any) -> Any:
    """A value of an annotated type, from its JSON."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _rebuild(arguments[0], value)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _rebuild(hint, value[name]) for name, hint in hints.items()})  # type: ignore[operator]
    if origin is tuple:
        return tuple(_rebuild(arguments[0], item) for item in value)
    if origin is dict:
        return {key: _rebuild(arguments[1], item) for key, item in value.items()}
    if kind in (Any, Learner):
        return value
    return kind(value) if kind in (int, float, str, bool) else np.array(value, float)
