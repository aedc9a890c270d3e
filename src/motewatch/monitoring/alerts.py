"""What is said about a report that was judged to be an attack."""

import re
from dataclasses import dataclass
from functools import lru_cache

import orjson
import polars as pl

from motewatch.core.arrays import Floats
from motewatch.detection.detector import CONTEXT, ROW, Verdicts


@dataclass(frozen=True)
class Alert:
    """One report of an attacking node.

    Attributes:
        id: The report's own id, or else its node.
        node: Who sent it.
        round: The round that it is about.
        network: Its network and run, where the stream names them.
        attack: The class that the detector gave it.
        probability: The detector's probability for that class.
        evidence: The features that drove the verdict, strongest first, with their values.
        judged_by: "context", or "row" if the report had to be judged without its round.
        unfamiliar: Whether a measurement is missing, or outside what training saw.
    """

    id: int | str | None
    node: int | str | None
    round: float | None
    network: int | str | None
    attack: str
    probability: float
    evidence: dict[str, float]
    judged_by: str
    unfamiliar: bool

    def as_json(self) -> bytes:
        return orjson.dumps(self)


def make_alerts(
    classes: tuple[str, ...], names: pl.DataFrame, rounds: Floats, verdicts: Verdicts, evidence: list[dict[str, float]]
) -> list[Alert]:
    """All but `classes` have a row for each alert."""
    columns = (
        map(_name, names["id"].to_list()),
        map(_name, names["node"].to_list()),
        map(_number, rounds.tolist()),
        map(_name, names["network"].to_list()),
        [classes[label] for label in verdicts.labels.tolist()],
        [None if each != each else each for each in verdicts.confidence.round(6).tolist()],
        evidence,
        [CONTEXT if flag else ROW for flag in verdicts.in_context.tolist()],
        verdicts.unfamiliar.tolist(),
    )
    return list(map(Alert, *columns))


def _number(number: float) -> float | None:
    return int(number) if number.is_integer() and abs(number) < 2**53 else None if number != number else number


@lru_cache(maxsize=4096)
def _name(text: str | None) -> int | str | None:
    """A plain whole number as one; anything else, such as 007, as the text that it is."""
    number = re.fullmatch(r"(0|[1-9][0-9]{0,14})(\.0)?", text or "")
    return int(number[1]) if number else text
