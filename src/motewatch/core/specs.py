"""Choices with settings, written as `name:key=value,key=value`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from motewatch.core.errors import MotewatchError, about, choose

Choice = TypeVar("Choice")


def parse_spec(option: str, spec: str | Choice, entries: Mapping[str, type[Choice]]) -> Choice:
    """Build the dataclass that `spec` names. An object that is already built passes through."""
    if not isinstance(spec, str):
        return spec
    name, _, settings = spec.partition(":")
    with about(option):
        built: Choice = _build(f"`{option}` {name}", choose(option, name, entries), settings)
    return built


def _build(name: str, entry: Any, settings: str) -> Any:
    known = [field.name for field in dataclasses.fields(entry)]
    values = {}
    for setting in filter(str.strip, settings.split(",")):
        key, _, value = setting.partition("=")
        key = key.strip().lower().replace("-", "_")
        if key not in known:
            raise MotewatchError(f"{name} takes {', '.join(known) or 'no settings'}; got {setting!r}.")
        try:
            values[key] = float(value)
        except ValueError:
            raise MotewatchError(f"{name}: {key} must be a number; got {value!r}.") from None
    return entry(**values)
