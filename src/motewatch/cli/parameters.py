"""A public function's parameters, as the arguments and options of a command."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from types import UnionType
from typing import Any, Union, get_args, get_origin

import click

from motewatch.core.options import explanations

_SHORT = {"output": ["-o"], "barriers": ["-k"], "jobs": ["-j"]}
_NAMED = ("region", "output")  # Python takes these by position, and the command line by name


def parameters_of(function: Callable[..., Any], settings: Mapping[str, Mapping[str, Any]]) -> Iterator[click.Parameter]:
    """Those that text can express. `settings` holds, by parameter, `positional`, `flags` or keywords for Click."""
    explained = explanations(function)
    for name, parameter in inspect.signature(function).parameters.items():
        kinds, repeats = _kinds(parameter.annotation)
        kind = next((kind for kind in (str, float, int, bool) if kind in kinds), None)
        if kind is None or name.startswith("on_"):
            continue
        required, help = parameter.default is Parameter.empty, explained.get(name, "")
        if required and parameter.kind is not Parameter.KEYWORD_ONLY and name not in _NAMED:
            yield click.Argument([name], help=help, **settings.get(name, {}))
            continue
        if settings.get(name, {}).get("positional"):
            yield click.Argument([name], required=False, help=help)
            continue
        flag = f"--{name.replace('_', '-')}"
        keywords: dict[str, Any] = {"type": kind, "multiple": repeats, "required": required}
        if kind is bool:
            keywords = {"is_flag": True}
        elif parameter.default is True:  # a value, or none at all
            keywords = {"type": click.UNPROCESSED}
            yield click.Option([f"--no-{flag[2:]}", name], flag_value=False, help=f"Do without {flag}.", **keywords)
        elif not required and (shown := _shown(parameter.default)):
            help += f"  [default: {shown}]"
        keywords |= settings.get(name, {})
        yield click.Option([*keywords.pop("flags", [flag]), *_SHORT.get(name, ()), name], help=help, **keywords)


def split_names(_: object, __: object, lists: Sequence[str]) -> list[str]:
    """`a,b:x=1,y=2` is two names: a comma before a setting does not end one."""
    return [name.strip() for names in lists for name in re.split(r",(?![^,:]*=)", names) if name.strip()]


def with_flags(text: str, command: click.Command) -> str:
    """The library names an option in backticks; here it is a flag."""
    flags = {each.name: each.opts[0] for each in command.params if isinstance(each, click.Option)}
    return re.sub(r"`(\w+)`", lambda named: flags.get(named[1], named[0]), text)


def _kinds(annotation: Any) -> tuple[set[Any], bool]:
    """The types that a value or its items may have, and whether it may be a sequence of text."""
    if isinstance(annotation, str) or annotation is Any:
        return {str}, False
    if get_origin(annotation) in (Union, UnionType):
        kinds, repeats = zip(*map(_kinds, get_args(annotation)), strict=True)
        return set().union(*kinds), any(repeats)
    if get_origin(annotation) is Sequence:
        items, _ = _kinds(get_args(annotation)[0])
        return items, str in items
    return {annotation}, False


def _shown(default: Any) -> str:
    return ",".join(map(str, default)) if isinstance(default, tuple) else "" if default is None else str(default)
