"""Reading whole files within a limit, and writing them all or not at all."""

import gzip
import logging
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from motewatch.core.errors import MotewatchError

PathLike = str | os.PathLike[str]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # its warning becomes our error

MAX_BYTES = 2**31
_UNPACK_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError)


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name ends in .gz or .zip."""
    try:
        with _open_unpacked(path) as stream:
            chunks: list[bytes] = []
            size = 0
            while chunk := stream.read(2**24):
                size += len(chunk)
                if size > MAX_BYTES:
                    raise MotewatchError(f"{path} holds more than the limit of {MAX_BYTES // 2**30} GiB. Split it.")
                chunks.append(chunk)
            return b"".join(chunks)
    except _UNPACK_ERRORS as error:
        raise MotewatchError(f"Cannot read {path}: {describe(error)}.") from error


def read_text(path: Path) -> str:
    """The file's text, in any of the encodings that spreadsheets write."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text or (text and decoded.contains_replacement_characters):
        raise MotewatchError(
            f"{path} is not plain text. Save it as UTF-8, or give it the file ending of its real format."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def describe(error: Exception) -> str:
    """A library's complaint, in one line."""
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).splitlines()[0].rstrip(".")


def check_output(path: PathLike, *inputs: object) -> Path:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    target = Path(path)
    if target.is_dir():
        raise MotewatchError(f"{target} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():
        raise MotewatchError(f"{target} is not an ordinary file. Name a file to write.")
    for source in inputs:
        both_exist = isinstance(source, str | os.PathLike) and target.exists() and os.path.exists(source)  # noqa: PTH110
        if both_exist and target.samefile(source):  # type: ignore[arg-type]
            raise MotewatchError(f"{target} is also an input. Write to another file, so that it is not lost.")
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise MotewatchError(f"Cannot write {target}: {folder} is not a writable folder.")
    return target


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream whose content appears at `path` only once it is complete."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MotewatchError(f"Cannot write {path}: {describe(error)}.") from error


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())


def _open_unpacked(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path.suffix.lower() == ".gz":
        return gzip.open(path)
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise MotewatchError(f"{path} holds {len(names)} files. Unpack it and name the one to read.")
        return archive.open(names[0])
