"""The model file: a zip of one JSON manifest and the arrays that it names.

A model is stored field by field, as its annotations say. A field may be a number, text, a flag, an array, a dataclass,
a union of dataclasses, a tuple or a dict with text keys of these, any of these or None, or JSON (`Any`). A dataclass is
stored with its name, so a field may hold any class that derives from its annotation. A file may lack a field that has
a default.
"""

import dataclasses
import hashlib
import io
import json
import types
import typing
import warnings
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike, check_unpacked
from motewatch.core.results import to_json
from motewatch.learning.model import Model
from motewatch.learning.plain import Plain, require
from motewatch.learning.predictor import Predictor

FORMAT = 2

_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"
_MANIFEST_BYTES = 2**28  # parsed JSON takes several times its size
_ARRAY_TYPES: dict[Any, type] = {Floats: np.float64, Ints: np.int64, Flags: np.bool_}
_TOLERANCE = 1e-3  # of the span of the check rows' answers

Read = Callable[[str], bytes]


def model_bytes(model: Model) -> bytes:
    """The file. It is opened once, so that nothing is ever saved that would be refused later."""
    members: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "kind": model.kind} | _encode(model, members)
    members[_MANIFEST] = json.dumps(manifest).encode()
    members[_CHECKSUMS] = json.dumps(
        {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    ).encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=3)
    read_model("The model to save", stream, lambda _: type(model))
    return stream.getvalue()


def read_model(source: PathLike, stream: IO[bytes], class_of: Callable[[str], type[Model]]) -> Model:
    """`source` names the file in errors, and `class_of` gives the class for a kind of model."""
    try:
        with zipfile.ZipFile(stream) as archive, warnings.catch_warnings(action="ignore"):
            return _unpack(source, archive, class_of)
    except (MotewatchError, MemoryError):
        raise
    except Exception as error:  # damaged bytes fail in many ways
        raise MotewatchError(f"{source} is damaged, or is not a Motewatch model ({describe(error)[:200]}).") from error


def _unpack(source: PathLike, archive: zipfile.ZipFile, class_of: Callable[[str], type[Model]]) -> Model:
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
        """Each member serves once, so that a small file cannot fill the memory."""
        content = archive.read(member)
        if hashlib.sha256(content).hexdigest() != checksums.pop(member):
            raise ValueError(f"{member} was altered")
        return content

    verified(_MANIFEST)
    kind = class_of(manifest["kind"])
    if manifest["format"] == 1:
        from motewatch.learning.format_1 import read_learner

        for entry in manifest["predictors"].values():
            entry["learner"] = read_learner(entry["learner"]["library"], verified(entry["learner"]["member"]))
        manifest = kind.from_format_1(manifest)
    model: Model = _decode(kind, manifest, verified)
    model.check()
    return model


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, Predictor) and not isinstance(value.learner, Plain):
        raise MotewatchError(
            f"This {value.parameters['model']} model cannot be saved: with these settings it has no plain form that "
            "gives the same answers. Change `space` or `model`, or use it from Python without `output`."
        )
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Predictor):
            fields["check_answers"] = value.predict(value.check_rows)
        return {"class": type(value).__name__} | _encode(fields, members)
    if isinstance(value, np.ndarray):
        array = value.astype(value.dtype.newbyteorder("<"))
        members[name := f"{len(members)}.bin"] = array.tobytes()
        return {"member": name, "type": array.dtype.name, "shape": array.shape}
    if isinstance(value, dict):
        return {str(key): _encode(item, members) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_encode(item, members) for item in value]
    return to_json(value)


def _decode(kind: Any, value: Any, read: Read) -> Any:
    """A value of an annotated type."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or dataclasses.is_dataclass(value):  # a migration may have built it already
        return value
    if origin in (types.UnionType, typing.Union):
        options = [each for each in arguments if each is not types.NoneType]
        named = [each for each in options if isinstance(value, dict) and value.get("class") in _derived(each)]
        return None if value is None and options != list(arguments) else _decode((named or options)[0], value, read)
    if origin is tuple:
        return tuple(_decode(arguments[0], item, read) for item in value)
    if origin is dict:
        return {key: _decode(arguments[1], item, read) for key, item in value.items()}
    if kind in (int, float, str, bool):
        return kind(value)
    if isinstance(kind, type):
        return _build(_derived(kind)[value.get("class", kind.__name__)], value, read)
    if isinstance(value, list):  # as format 1 held its arrays
        return np.array(value, _ARRAY_TYPES.get(kind, float))
    stored = np.dtype(value["type"]).newbyteorder("<")
    require(stored.kind in "biuf")
    array = np.frombuffer(read(value["member"]), stored).reshape(value["shape"])
    return array.astype(_ARRAY_TYPES.get(kind, stored.type), casting="safe")


def _build(kind: Any, value: dict[str, Any], read: Read) -> Any:
    hints = typing.get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind) if field.name in value]
    built = kind(**{name: _decode(hints[name], value[name], read) for name in names})
    if isinstance(built, Predictor) and len(built.check_rows):
        found, stored = built.predict(built.check_rows), _decode(Floats, value["check_answers"], read)
        same = np.isclose(found, stored, rtol=1e-12, atol=_TOLERANCE * np.ptp(stored)).reshape(len(found), -1)
        if 1 - same.all(axis=1).mean() > built.learner.plain().tied_share:
            raise ValueError("it no longer gives the answers that it was saved with")
    return built


def _derived(kind: Any) -> dict[str, Any]:
    """A class and all that derive from it, by name. A file can make no others."""
    children: list[Any] = kind.__subclasses__() if isinstance(kind, type) else []
    return {name: each for child in children for name, each in _derived(child).items()} | {kind.__name__: kind}
