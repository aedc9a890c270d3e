"""Files that a client sends."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from motewatch.core.errors import MotewatchError
from motewatch.web.requests import File

_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".geojson", ".json")


@contextmanager
def uploaded(file: File) -> Iterator[Path]:
    """A scratch file. Of the client's name, only a known ending is used; errors give that name back."""
    ending = next((ending for ending in _ENDINGS if file.name.lower().endswith(ending)), None)
    if ending is None:
        raise MotewatchError(f"`name` must end in one of {', '.join(_ENDINGS)}; got {file.name!r}.", "name")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"file{ending}")
        path.write_bytes(file.content)
        try:
            yield path
        except MotewatchError as error:
            parameter = error.parameter if error.parameter in type(file).model_fields else "content"
            raise MotewatchError(str(error).replace(str(path), file.name), parameter) from None
