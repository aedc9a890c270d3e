"""Numba's decorator, with the options that every hot loop here wants."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL so that threads run side by side."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = usual or _cache_folder(Path(inspect.getfile(function)).parent)
    with suppress(RuntimeError):  # no folder can be written, so each run compiles afresh
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = usual
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a small helper of a hot loop: a real call would count references to each array that it is handed."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@cache
def _cache_folder(package: Path) -> str:
    """Numba checks only a function's own file, and would keep stale code after a change to one that it calls."""
    sources = (path.read_bytes() for path in sorted(package.glob("*.py")))
    kernels = b"".join(source for source in sources if b"core.compiled" in source)
    return str(package / "__pycache__" / f"numba-{zlib.crc32(kernels):08x}")
