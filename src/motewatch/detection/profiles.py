"""The kinds of network that a detector can be trained for. A new one is a `Profile`, and an entry here."""

from collections.abc import Mapping, Sequence

import numpy as np

from motewatch.core.errors import MotewatchError
from motewatch.core.tables import Table
from motewatch.detection.general.profile import General
from motewatch.detection.labels import attack_key, is_honest_name
from motewatch.detection.leach.profile import Leach
from motewatch.detection.profile import Profile, Settings
from motewatch.learning.inputs import unfit_columns
from motewatch.learning.schema import read_classes

PROFILES: dict[str, type[Profile]] = {Leach.name: Leach, General.name: General}


def find_profile(table: Table, ignore: Sequence[str] = (), asked: Settings | None = None) -> Profile | None:
    """The first that knows this table. The general one comes last."""
    kinds = sorted(PROFILES.values(), key=lambda kind: kind is General)
    return next(filter(None, (each.for_table(table, ignore, asked) for each in kinds)), None)


def find_reports(
    table: Table, target: str | None, unwanted: Mapping[str, str], keep: Sequence[str], asked: Settings | None
) -> tuple[Profile, dict[str, str]] | None:
    """The profile to train with, and why some columns are left out; None unless the table is a network's reports.

    Unless a detector is `asked` for, a table of no known protocol must show that it is one by a class for the honest.
    """
    left_out = {name: why for name, why in unwanted.items() if name not in keep}
    profile = find_profile(table, [*left_out, *filter(None, [target])], asked)
    if not isinstance(profile, General):
        return None if profile is None else (profile, left_out)
    labels, classes = read_classes(table, target, (), attack_key) if target else (np.zeros(len(table), int), ())
    if asked is None and (set(keep) & set(profile.settings.times) or not any(map(is_honest_name, classes))):
        return None
    # A measurement that happens to count up is a counter, and is judged by its rate.
    doubtful = [name for name in profile.measurements if name not in profile.settings.counters]
    left_out = unfit_columns(table, doubtful, labels, True, left_out, keep)
    measurements = [name for name in profile.measurements if name not in left_out]
    if not measurements:
        causes = "".join(f" {name!r} is {why}." for name, why in left_out.items() if name in table.columns)
        raise MotewatchError(f"{table.source} has no measurement to learn from.{causes} `keep` makes one an input.")
    return General(measurements, profile.settings), left_out
