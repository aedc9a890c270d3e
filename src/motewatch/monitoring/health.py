"""Whether a monitor is doing its job, and if not, since when."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from motewatch.monitoring.clock import timestamp

_STALL_SECONDS = 30


@dataclass(frozen=True)
class Problem:
    """Something that keeps a monitor from hearing reports, or from passing on what it finds.

    Attributes:
        part: broker, input, store, monitor, or the name of a sink.
        since: When it began, in UTC.
        cause: What is wrong, in a sentence.
    """

    part: str
    since: str
    cause: str


@dataclass(frozen=True)
class Health:
    """How a monitor is at this moment.

    Attributes:
        state: starting, listening, finished, or stopped if it ended with an error.
        since: When it entered that state, in UTC.
        last_report: When it last took in a report.
        problems: What is wrong now, the oldest first.
    """

    state: str
    since: str
    last_report: str | None
    problems: tuple[Problem, ...]

    def for_anyone(self) -> dict[str, object]:
        """What /health answers. It needs no token, so it names no cause: that might name a host or a file."""
        problems = [{"part": problem.part, "since": problem.since} for problem in self.problems]
        return {"status": "failing" if problems else "ok", "problems": problems}


class Status:
    """Each part of a monitor says here how it is. Any thread may."""

    def __init__(self, on_event: Callable[[str], None]) -> None:
        self.say = on_event
        self.last_report: str | None = None
        self.stepped_at = time.time()
        self._problems: dict[str, Problem] = {}
        self.enter("starting")

    def enter(self, state: str) -> None:
        self._state = state, timestamp()

    def fail(self, part: str, cause: str, *, quietly: bool = False) -> None:
        known = self._problems.get(part)
        self._problems[part] = Problem(part, known.since if known else timestamp(), cause)
        if not quietly and (known is None or known.cause != cause):
            self.say(cause)

    def recover(self, part: str, news: str | None = None) -> None:
        if self._problems.pop(part, None) and news:
            self.say(news)

    def health(self) -> Health:
        (state, since), problems = self._state, self._problems.copy()
        if state == "listening" and time.time() - self.stepped_at > _STALL_SECONDS:
            problems["monitor"] = Problem("monitor", timestamp(self.stepped_at), "The monitor has stalled")
        return Health(state, since, self.last_report, tuple(problems.values()))
