"""The one exception that Motewatch raises on purpose, and the checks that raise it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from numbers import Integral, Real
from typing import TypeVar

Entry = TypeVar("Entry")

_EXTRA_MODULES = {
    "cluster": "distributed",
    "mqtt": "paho",
    "onnx": "onnxruntime",
    "optuna": "optuna",
    "terrain": "rasterio",
    "web": "fastapi",
}


class MotewatchError(ValueError):
    """A mistake that the caller can mend. The message names the cause, and any option by its name in backticks.

    Args:
        message: What is wrong, and how to mend it.
        parameter: The name of the parameter at fault, if there is one. It is kept as the attribute `parameter`.

    Example:
        >>> try:
        ...     motewatch.simulate("100x50", sensors=-1, range=15)
        ... except motewatch.MotewatchError as error:
        ...     print(error.parameter)
        sensors
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


@contextmanager
def about(parameter: str) -> Iterator[None]:
    """Any mistake found inside lies in this parameter, such as a bad row of a table or a setting of a deployment."""
    try:
        yield
    except MotewatchError as error:
        error.parameter = parameter
        raise


def check_number(name: str, value: float, low: float, high: float) -> float:
    """Return `value` if it lies in [low, high]; NaN does not."""
    if not isinstance(value, Real) or not low <= value <= high:
        raise _must_be(name, f"a number from {low:,.10g} to {high:,.10g}; got {_shown(value)}")
    return float(value)


def check_count(name: str, value: float, low: int, high: int) -> int:
    """Return `value` if it is a whole number in [low, high]."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not low <= value <= high:
        raise _must_be(name, f"a whole number from {low:,} to {high:,}; got {_shown(value)}")
    return int(value)


def choose(name: str, key: str, entries: Mapping[str, Entry]) -> Entry:
    """Look `key` up in a registry, whatever its letter case."""
    try:
        return entries[key.strip().lower().replace("_", "-")]
    except KeyError:
        raise _must_be(name, f"one of {', '.join(entries)}; got {key!r}") from None


def require_extra(extra: str) -> None:
    """Name a missing optional dependency before any work starts."""
    if find_spec(_EXTRA_MODULES[extra]) is None:
        raise MotewatchError(f"This needs the {extra!r} extra. In Motewatch's folder, run: pip install '.[{extra}]'")


def describe(error: BaseException) -> str:
    """A library's complaint, in one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def _must_be(name: str, demand: str) -> MotewatchError:
    """`name` is a parameter, perhaps with its unit as in "margin (metres)", or else a phrase."""
    parameter, bracket, unit = name.partition(" (")
    if not parameter.isidentifier():
        return MotewatchError(f"{name} must be {demand}.")
    return MotewatchError(f"`{parameter}`{bracket}{unit} must be {demand}.", parameter)


def _shown(value: object) -> str:
    return f"the text {value!r}" if isinstance(value, str) else str(value)
