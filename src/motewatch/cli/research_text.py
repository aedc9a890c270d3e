"""The results that come with a report, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from motewatch.cli.display import columns

if TYPE_CHECKING:
    from motewatch.api.research import Explanation, Reproduction

_MOST_INPUTS = 12


def explanation(result: Explanation) -> Iterator[str]:
    methods = result.importance
    rows = [
        (name, *(shares[name] for shares in methods.values())) for name in list(methods["permutation"])[:_MOST_INPUTS]
    ]
    yield from columns(("importance", *methods), rows)
    yield from result.notes
    yield f"The report is {result.report}" if result.report else "For the pictures, add -o FOLDER"


def reproduction(result: Reproduction) -> Iterator[str]:
    yield from result.answer
    yield f"The report is {result.report}"
