"""The kinds of network that a detector can be trained for. A new one is a `Profile`, and an entry here."""

from collections.abc import Sequence

from motewatch.core.tables import Table
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import Profile

PROFILES: dict[str, type[Profile]] = {Leach.name: Leach}


def find_profile(table: Table, ignore: Sequence[str] = ()) -> Profile | None:
    """The first that knows this table."""
    return next(filter(None, (each.for_table(table, ignore) for each in PROFILES.values())), None)
