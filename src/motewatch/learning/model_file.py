"""The model file: a zip of one JSON manifest and the arrays that it names.

A model is stored field by field, as its annotations say. A field may be a number, text, a flag, an array, a dataclass,
a tuple or a dict with text keys of these, any of these or None, or JSON (`Any`). A dataclass is stored with its name,
so a field may hold any class that derives from its annotation. A file may lack a field that has a default.
"""

import dataclasses
import hashlib
import io
import json
import types
import typing
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from motewatch.core.errors import MotewatchError
from motewatch.core.files import PathLike, check_unpacked
from motewatch.core.results import to_json
from motewatch.learning.learners import LEARNERS, Learner
from motewatch.learning.model import Model

FORMAT = 2

_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"
_MANIFEST_BYTES = 2**28  # parsed JSON takes several times its size

Read = Callable[[str], bytes]


def model_bytes(model: Model) -> bytes:
    members: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "kind": model.kind} | _encode(model, members)
    members[_MANIFEST] = json.dumps(manifest).encode()
    members[_CHECKSUMS] = json.dumps(
        {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    ).encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def unpack_model(source: PathLike, archive: zipfile.ZipFile, class_of: Callable[[str], type[Model]]) -> Model:
    """`class_of` gives the class for a kind of model."""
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
        manifest = kind.from_format_1(manifest)
    model: Model = _decode(kind, manifest, verified)
    model.check()
    return model


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, Learner):
        members[name := f"{len(members)}.{value.suffix}"] = value.to_bytes()
        return {"library": value.library, "member": name}
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name), members) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__} | fields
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
    if kind is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _decode(arguments[0], value, read)
    if origin is tuple:
        return tuple(_decode(arguments[0], item, read) for item in value)
    if origin is dict:
        return {key: _decode(arguments[1], item, read) for key, item in value.items()}
    if kind in (int, float, str, bool):
        return kind(value)
    if kind is Learner:
        return LEARNERS[value["library"]].from_bytes(read(value["member"]))
    if dataclasses.is_dataclass(kind):
        chosen = {each.__name__: each for each in _derived(kind)}[value["class"]] if "class" in value else kind
        hints = typing.get_type_hints(chosen)
        names = [field.name for field in dataclasses.fields(chosen) if field.name in value]
        return chosen(**{name: _decode(hints[name], value[name], read) for name in names})  # type: ignore[operator]
    if isinstance(value, list):
        return np.array(value, float)
    return np.frombuffer(bytearray(read(value["member"])), np.dtype(value["type"])).reshape(value["shape"])


def _derived(kind: Any) -> Iterator[Any]:
    yield kind
    for child in kind.__subclasses__():
        yield from _derived(child)
