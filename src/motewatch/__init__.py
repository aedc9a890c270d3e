"""Intrusion detection for wireless sensor networks. Each command of the command line is one call here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from motewatch.core.errors import MotewatchError

if TYPE_CHECKING:
    from motewatch.api.layouts import audit, repair, schedule
    from motewatch.api.random_fields import plan, simulate, sweep

__version__ = "0.1.0"
__all__ = ["MotewatchError", "audit", "plan", "repair", "schedule", "simulate", "sweep"]

# Each is imported on first use, so that no command waits for another's libraries.
_HOMES = {
    "api.layouts": ("audit", "repair", "schedule"),
    "api.random_fields": ("plan", "simulate", "sweep"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"motewatch.{module}"), name)
    raise AttributeError(f"module 'motewatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
