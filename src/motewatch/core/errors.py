"""The one exception that Motewatch raises on purpose, and the checks that raise it."""

from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Integral, Real
from typing import TypeVar

Entry = TypeVar("Entry")

_EXTRA_MODULES = {"cluster": "distributed", "mqtt": "paho", "onnx": "onnx", "optuna": "optuna", "web": "fastapi"}


class MotewatchError(ValueError):
    """A mistake that the caller can mend; the message names the cause."""


def check_number(name: str, value: float, low: float, high: float) -> float:
    """Return `value` if it lies in [low, high]; NaN does not."""
    if not isinstance(value, Real) or not low <= value <= high:
        raise MotewatchError(f"{name} must be a number from {low:,.10g} to {high:,.10g}; got {_shown(value)}.")
    return float(value)


def check_count(name: str, value: float, low: int, high: int) -> int:
    """Return `value` if it is a whole number in [low, high]."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not low <= value <= high:
        raise MotewatchError(f"{name} must be a whole number from {low:,} to {high:,}; got {_shown(value)}.")
    return int(value)


def choose(name: str, key: str, entries: Mapping[str, Entry]) -> Entry:
    """Look `key` up in a registry, whatever its letter case."""
    try:
        return entries[key.strip().lower().replace("_", "-")]
    except KeyError:
        raise MotewatchError(f"{name} must be one of {', '.join(entries)}; got {key!r}.") from None


def require_extra(extra: str) -> None:
    """Name a missing optional dependency before any work starts."""
    if find_spec(_EXTRA_MODULES[extra]) is None:
        raise MotewatchError(f"This needs the {extra!r} extra. In Motewatch's folder, run: pip install '.[{extra}]'")


def describe(error: BaseException) -> str:
    """A library's complaint, in one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def _shown(value: object) -> str:
    return f"the text {value!r}" if isinstance(value, str) else str(value)
