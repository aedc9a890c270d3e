"""Numba's decorator, with the options that every hot loop here wants."""

import inspect
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from motewatch\.([\w.]+) import", re.MULTILINE)


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL so that threads run side by side."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = usual or _cache_folder(Path(inspect.getfile(function)))
    with suppress(RuntimeError):  # no folder can be written, so each run compiles afresh
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = usual
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a small helper of a hot loop: a real call would count references to each array that it is handed."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@cache
def _cache_folder(file: Path) -> str:
    """A folder named after a file of kernels and all that they import, from whichever package.

    Numba checks only a function's own file, and would keep stale code after a change to one that it calls.
    """
    files, checksum = [file], 0
    for path in files:  # the list grows as imports are found
        source = path.read_bytes()
        checksum = zlib.crc32(source, checksum)
        if b"core.compiled" in source:
            imported = (_PACKAGE / f"{name.decode().replace('.', '/')}.py" for name in _IMPORT.findall(source))
            files += [other for other in imported if other not in files and other.exists()]
    return str(file.parent / "__pycache__" / f"numba-{checksum:08x}")
