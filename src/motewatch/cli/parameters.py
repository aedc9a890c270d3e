"""A public function's parameters, as the arguments and options of a command."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from types import UnionType
from typing import Any, Union, get_args, get_origin

import click

from motewatch.core.options import explanations

_SHORT = {"output": "-o", "barriers": "-k", "jobs": "-j"}
_NAMED = ("region", "output")  # Python takes these by position, and the command line by name
_TYPES = {str: click.STRING, os.PathLike: click.Path(), float: click.FLOAT, int: click.INT, bool: click.BOOL}


def parameters_of(function: Callable[..., Any], settings: Mapping[str, Mapping[str, Any]]) -> Iterator[click.Parameter]:
    """Those that text can express. `settings` holds, by parameter, other `flags` and further keywords for Click."""
    explained = explanations(function)
    for name, parameter in inspect.signature(function).parameters.items():
        kinds, items = _kinds(parameter.annotation)
        kind = next((kind for kind in _TYPES if kind in (items or kinds)), None)
        if kind is None or name.startswith("on_"):
            continue
        required = parameter.default is Parameter.empty
        if required and parameter.kind is not Parameter.KEYWORD_ONLY and name not in _NAMED:
            yield _Argument(name, explained.get(name, ""))
            continue
        flag, own = f"--{name.replace('_', '-')}", dict(settings.get(name, {}))
        flags = [*own.pop("flags", [flag]), *[_SHORT.get(name)] * (name in _SHORT)]
        shown = f"  [default: {_shown(parameter.default)}]" if not required and _shown(parameter.default) else ""
        usual = {"is_flag": True} if kind is bool else {"type": _TYPES[kind], "multiple": bool(items)}
        yield click.Option([*flags, name], help=explained.get(name, "") + shown, **usual | {"required": required} | own)
        if kind is not bool and parameter.default is True:
            yield click.Option([f"--no-{flag[2:]}", name], flag_value=False, type=bool, help=f"Do without {flag}.")


def split_names(_: object, __: object, lists: Sequence[str]) -> list[str]:
    """`a,b:x=1,y=2` is two names: a comma before a setting does not end one."""
    return [name.strip() for names in lists for name in re.split(r",(?![^,:]*=)", names) if name.strip()]


def with_flags(text: str, command: click.Command) -> str:
    """The library names an option in backticks; here it is a flag."""
    flags = {each.name: each.opts[0] for each in reversed(command.params) if isinstance(each, click.Option)}
    return re.sub(r"`(\w+)`", lambda named: flags.get(named[1], named[0]), text)


class _Argument(click.Argument):
    """Click's own has no help."""

    def __init__(self, name: str, help: str) -> None:
        super().__init__([name])
        self.help = help

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return self.human_readable_name, self.help or ""


def _kinds(annotation: Any) -> tuple[set[Any], set[Any]]:
    """The types that a value may have, and those of its items if it may be a sequence of text."""
    if isinstance(annotation, str) or annotation is Any:
        return {str}, set()
    if get_origin(annotation) in (Union, UnionType):
        kinds, items = zip(*map(_kinds, get_args(annotation)), strict=True)
        return set().union(*kinds), set().union(*items)
    if get_origin(annotation) is Sequence:
        items = _kinds(get_args(annotation)[0])[0]
        return items, items & {str, os.PathLike}
    return {get_origin(annotation) or annotation}, set()


def _shown(default: Any) -> str:
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return "" if isinstance(default, bool | None) else str(default)
