"""Where a stream's lines come from."""

import codecs
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, Protocol

from motewatch.core.errors import MotewatchError
from motewatch.monitoring.lines import MAX_JSON_LINE, Sender

BATCH_BYTES = 2**22

_READ_BYTES = 2**20
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"PAR1")


@dataclass
class Intake:
    """What a source has for one step.

    Attributes:
        messages: Each is whole lines.
        senders: For each message, the columns that its topic gives; or empty if no topic gives any.
        resumed: Whether this is the start of a stream or connection, which may repeat what was taken in before.
        faults: What has gone wrong with the source, by a word for its cause; None for what is over.
        lost: How many messages are known never to have arrived.
        ended: True, or what went wrong, if nothing will follow.
        receipts: For the source's own use.
    """

    messages: list[bytes] = field(default_factory=list)
    senders: list[Sender] = field(default_factory=list)
    resumed: bool = False
    faults: list[tuple[str, str | None]] = field(default_factory=list)
    lost: int = 0
    ended: bool | Exception = False
    receipts: list[Any] = field(default_factory=list)


class Source(Protocol):
    """Reads in a thread of its own, into a bounded queue."""

    can_wait: bool  # whether the sender simply waits, and loses nothing, when nothing is taken
    listening: bool  # whether a report sent now would arrive
    settings: dict[str, Any]  # what the store must keep for it

    def take(self, seconds: float) -> Intake:
        """What has arrived, or arrives first within this time."""

    def confirm(self, intake: Intake) -> None:
        """It is safely stored."""

    def stop_accepting(self) -> None: ...


class StreamSource:
    can_wait = listening = True

    def __init__(self, stream: IO[bytes]) -> None:
        self.settings: dict[str, Any] = {}
        self._queue: queue.Queue[bytes | Exception | None] = queue.Queue(64)
        self._stopping, self._is_new = False, True
        threading.Thread(target=self._read, args=(stream,), daemon=True).start()

    def take(self, seconds: float) -> Intake:
        intake, size, self._is_new = Intake(resumed=self._is_new), 0, False
        with suppress(queue.Empty):
            while size < BATCH_BYTES and not intake.ended:
                item = self._queue.get(not size, seconds)
                if isinstance(item, bytes):
                    intake.messages.append(item)
                    size += len(item)
                else:
                    intake.ended = item or True
        return intake

    def confirm(self, intake: Intake) -> None:
        pass

    def stop_accepting(self) -> None:
        self._stopping = True

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        # `read1` returns what has arrived, without waiting for a full buffer.
        while not self._stopping and (chunk := getattr(stream, "read1", stream.read)(_READ_BYTES)):
            yield chunk

    def _read(self, stream: IO[bytes]) -> None:
        rest = b""
        try:
            for chunk in _as_utf_8(self._chunks(stream)):
                if b"\n" not in chunk and b"\r" in chunk[:-1]:  # lines that end in a carriage return alone
                    chunk = chunk.replace(b"\r", b"\n")
                lines, newline, rest = (rest + chunk).rpartition(b"\n")
                rest = rest[: 4 * MAX_JSON_LINE + 4]  # an endless line is refused all the same
                if newline:
                    self._queue.put(lines + newline)
            if rest and not self._stopping:
                self._queue.put(rest + b"\n")
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)


def _as_utf_8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    from bs4.dammit import EncodingDetector

    first, encoding = EncodingDetector.strip_byte_order_mark(next(chunks, b""))
    if first.startswith(_PACKED):
        raise MotewatchError(
            "The stream is packed, not lines of text. Unpack it with zcat or `unzip -p`, or use `predict`."
        )
    return map(str.encode, codecs.iterdecode(chain([first], chunks), encoding or "utf-8", "replace"))
