"""Numba's decorator, with the options that every hot loop here wants."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL so that threads run side by side."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For a small helper of a hot loop: a real call would count references to each array that it is handed."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
