"""Tables from radio captures."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from motewatch.core.errors import MotewatchError, about, check_number
from motewatch.core.files import PathLike
from motewatch.core.options import command
from motewatch.core.results import PYTHON_ONLY
from motewatch.core.tables import check_table_output, write_table
from motewatch.detection.captures import count_frames, read_frames


@dataclass(frozen=True)
class Counters:
    """What each node of a capture did in each window of time.

    Attributes:
        rows: How many rows the table has.
        nodes: How many nodes sent a frame.
        windows: How many windows there are. The last may be cut short by the end of the capture.
        window: The seconds in one.
        frames: How many frames the table counts.
        left_out: How many it does not, by cause: `damaged` (a wrong checksum), `no sender` (acknowledgements, mostly)
            and `not 802.15.4`.
        encrypted: How many of the counted frames were encrypted, and showed no IPv6 packet.
        output: The file that was written, if any.
        table: A row for each node and window.
    """

    rows: int
    nodes: int
    windows: int
    window: float
    frames: int
    left_out: dict[str, int]
    encrypted: int
    output: Path | None
    table: pl.DataFrame = field(repr=False, compare=False, metadata=PYTHON_ONLY)


@command
def counters(capture: PathLike, output: PathLike | None = None, *, window: float = 10.0) -> Counters:
    """Count what each node did in each window of an IEEE 802.15.4 capture, as a table that a detector can learn from.

    Wireshark's tshark, which must be installed, dissects the frames. The table has each node's frames and retries,
    its messages of the RPL routing protocol (RFC 6550) by type, its rank and version, and the IPv6 data that it sent,
    received and forwarded. Only the file is read: nothing is captured, and no name is looked up.

    Args:
        capture: A pcap or pcapng file, with or without .gz.
        output: The table to write.
        window: The seconds that each row covers. Use the same for training and for watching.

    Returns:
        The table, and which frames it leaves out.

    Example:
        >>> header = "d4c3b2a1 02000400 00000000 00000000 ffff0000 e6000000"
        >>> frame = "00000000 00000000 0a000000 0a000000  4188 07 cdab ffff 0200 00"
        >>> with open("radio.pcap", "wb") as file:
        ...     _ = file.write(bytes.fromhex(header + 3 * frame))
        >>> motewatch.counters("radio.pcap").table["node", "frames", "retries"].rows()
        [('0x0002', 3, 2)]
    """
    if output is not None:
        check_table_output(output, capture)
    window = check_number("window (seconds)", window, 0.01, 1e6)
    with about("capture"):
        frames = read_frames(Path(capture))
        counted, foreign = frames.drop_nulls("node"), frames["kind"].null_count()
        if counted.is_empty():
            raise MotewatchError(
                f"None of the {len(frames):,} frames in {capture} is an intact IEEE 802.15.4 frame with a sender."
            )
    table = count_frames(frames, window)
    if output is not None:
        write_table(table, output)
    damaged = len(frames.filter(pl.col("kind").is_not_null(), intact=False))
    causes = {"damaged": damaged, "no sender": len(frames) - len(counted) - damaged - foreign, "not 802.15.4": foreign}
    return Counters(
        rows=len(table),
        nodes=table["node"].n_unique(),
        windows=table["time"].n_unique(),
        window=window,
        frames=len(counted),
        left_out={cause: count for cause, count in causes.items() if count},
        encrypted=len(counted.filter("secured", pl.col("origin").is_null())),
        output=None if output is None else Path(output),
        table=table,
    )
