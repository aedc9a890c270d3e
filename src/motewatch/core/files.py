"""Reading whole files, within a limit."""

import gzip
import logging
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from motewatch.core.errors import MotewatchError, describe

PathLike = str | os.PathLike[str]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # its warning becomes our error

MAX_BYTES = 2**31
_CHUNK = 2**24
_HELD_UNMEASURED = 2**27
UNPACK_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name ends in .gz or .zip."""
    try:
        with _open_unpacked(path) as stream:
            chunks: list[bytes] = []
            size = 0
            while chunk := stream.read(_CHUNK):
                check_unpacked(path, size := size + len(chunk))
                # A large file is measured first, so that one past the limit is refused without being held.
                if size < _HELD_UNMEASURED or not path.is_file():
                    chunks.append(chunk)
            if size < _HELD_UNMEASURED or not path.is_file():
                return b"".join(chunks)
            chunks.clear()
            stream.seek(0)
            return stream.read(size)
    except MotewatchError:
        raise
    except UNPACK_ERRORS as error:
        raise MotewatchError(f"Cannot read {path}: {describe(error)}.") from error


def read_text(path: Path) -> str:
    """The file's text, in any of the encodings that spreadsheets write."""
    from bs4.dammit import UnicodeDammit

    content = read_bytes(path)
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text or (text and decoded.contains_replacement_characters):
        raise MotewatchError(f"{path} is not plain text. {_advice(content)}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _advice(content: bytes) -> str:
    import puremagic

    with suppress(puremagic.PureError):
        for guess in puremagic.magic_string(content)[:1]:
            return (
                f"It looks like another kind of file ({guess.name}). If that is a form that Motewatch reads, give the "
                "file its usual ending; if not, unpack it or export a table from it."
            )
    return "Save it as UTF-8, or give it the file ending of its real format."


def check_unpacked(source: object, size: int) -> None:
    if size > MAX_BYTES:
        raise MotewatchError(f"{source} holds more than the limit of {MAX_BYTES // 2**30} GiB.")


def _open_unpacked(path: Path) -> IO[bytes] | gzip.GzipFile:
    check_unpacked(path, path.stat().st_size)
    if path.suffix.lower() == ".gz":
        return gzip.open(path)
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX") and each.file_size]
        if len(members) != 1:
            raise MotewatchError(f"{path} holds {len(members)} files. Unpack it and name the one to read.")
        check_unpacked(path, members[0].file_size)
        return archive.open(members[0])
