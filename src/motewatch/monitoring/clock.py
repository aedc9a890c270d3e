"""Clock times, as text that sorts in their order."""

import time
from datetime import UTC, datetime

from motewatch.core.errors import MotewatchError


def timestamp(seconds: float | None = None) -> str:
    """ISO 8601 in UTC, to the millisecond; of this moment by default."""
    return _text(datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC))


def read_time(parameter: str, given: str | datetime | None) -> str | None:
    """A time with no zone is this machine's local time."""
    if given is None:
        return None
    try:
        return _text((datetime.fromisoformat(given) if isinstance(given, str) else given).astimezone(UTC))
    except (ValueError, OverflowError):
        raise MotewatchError(
            f"`{parameter}` must be a date or time, such as 2027-01-31 or 2027-01-31T22:00Z; got {given!r}.", parameter
        ) from None


def _text(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
