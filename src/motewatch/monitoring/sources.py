"""Where a stream's lines come from."""

import codecs
import queue
import threading
from collections.abc import Iterator
from itertools import chain
from typing import IO, Protocol

from motewatch.core.errors import MotewatchError
from motewatch.monitoring.lines import MAX_JSON_LINE

_READ_BYTES = 2**20
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"PAR1")


class Source(Protocol):
    """Whole lines, from a thread of its own. The inbox is bounded, so a fast sender waits. None marks the end."""

    inbox: "queue.Queue[bytes | Exception | None]"

    def stop_accepting(self) -> None: ...


class StreamSource:
    def __init__(self, stream: IO[bytes]) -> None:
        self.inbox: queue.Queue[bytes | Exception | None] = queue.Queue(64)
        self._stopping = False
        threading.Thread(target=self._read, args=(stream,), daemon=True).start()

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
                    self.inbox.put(lines + newline)
            if rest and not self._stopping:
                self.inbox.put(rest + b"\n")
            self.inbox.put(None)
        except Exception as error:
            self.inbox.put(error)


def _as_utf_8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    from bs4.dammit import EncodingDetector

    first, encoding = EncodingDetector.strip_byte_order_mark(next(chunks, b""))
    if first.startswith(_PACKED):
        raise MotewatchError(
            "The stream is packed, not lines of text. Unpack it with zcat or `unzip -p`, or use `predict`."
        )
    return map(str.encode, codecs.iterdecode(chain([first], chunks), encoding or "utf-8", "replace"))
