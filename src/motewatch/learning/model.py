"""A trained model and its file: a zip of one JSON manifest and each learner in its library's own form."""

import dataclasses
import hashlib
import io
import json
import types
import typing
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from motewatch.core.arrays import Array
from motewatch.core.errors import MotewatchError
from motewatch.core.files import MAX_BYTES, PathLike, atomic_write, describe
from motewatch.core.results import to_json
from motewatch.learning.learners import LEARNERS, Learner
from motewatch.learning.predictor import Predictor
from motewatch.learning.schema import Schema
from motewatch.learning.trust import Interval, Neighbourhood, Ranges

FORMAT = 1
MAIN = "main"

_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"
_SKETCH = 1024


@dataclass(frozen=True)
class DataMark:
    """Recognises training rows in any order or file format, without holding them."""

    rows: int
    sha256: str
    sketch: tuple[int, ...]  # the smallest row hashes: a sample that any copy of the rows also yields

    @staticmethod
    def of(values: Array) -> "DataMark":
        hashes = np.sort(_row_hashes(values))
        return DataMark(
            len(hashes), hashlib.sha256(hashes.tobytes()).hexdigest(), tuple(np.unique(hashes)[:_SKETCH].tolist())
        )

    def matches(self, values: Array) -> bool:
        return DataMark.of(values).sha256 == self.sha256

    def share_seen(self, values: Array) -> float:
        """About what share of these rows were training rows."""
        hashes = _row_hashes(values)
        sample = hashes[hashes <= self.sketch[-1]] if len(self.sketch) == _SKETCH else hashes
        return float(np.isin(sample, self.sketch).mean()) if len(sample) else 0.0


def _row_hashes(values: Array) -> Array:
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        bits = (np.nan_to_num(column.astype(np.float32), nan=np.inf) + np.float32(0)).view(np.uint32)
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return (hashes >> np.uint64(11)).astype(np.int64)  # JSON readers keep 53 bits


@dataclass(frozen=True)
class Model:
    kind: str  # regressor, classifier or detector
    schema: Schema
    predictors: dict[str, Predictor]
    ranges: Ranges
    data: DataMark
    seed: int
    versions: dict[str, str]
    metrics: dict[str, Any]  # on held-out rows, before the refit on all
    interval: Interval | None = None
    neighbourhood: Neighbourhood | None = None
    notice: str | None = None  # said with every prediction
    details: dict[str, Any] = field(default_factory=dict)  # whatever else its kind needs


def save_model(model: Model, path: PathLike) -> None:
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
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_model(source: Model | PathLike) -> Model:
    """Open a model file. Nothing in it is ever run."""
    if isinstance(source, Model):
        return source
    try:
        content = Path(source).read_bytes()
    except OSError as error:
        raise MotewatchError(f"Cannot read {source}: {describe(error)}.") from error
    try:
        return _unpack(source, zipfile.ZipFile(io.BytesIO(content)))
    except MotewatchError:
        raise
    except Exception as error:  # each library has its own ways to refuse damaged bytes
        raise MotewatchError(f"{source} is damaged, or is not a Motewatch model ({describe(error)[:200]}).") from error


def _unpack(source: PathLike, archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise MotewatchError(f"{source} unpacks to more than the limit of {MAX_BYTES // 2**30} GiB.")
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
    # One prediction now, so that parts which do not fit together are refused here, by name.
    if model.kind != "detector":
        row = np.zeros((1, len(model.schema.names)))
        model.ranges.outside(row)
        model.predictors[MAIN].predict(row)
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
