"""From a capture of IEEE 802.15.4 frames to counters for each node and window. Wireshark's tshark dissects it."""

import ipaddress
import shutil
import subprocess
import tempfile
from pathlib import Path

import polars as pl

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.tables import MAX_ROWS

_FIELDS = {
    "time": "frame.time_epoch",
    "bytes": "frame.len",
    "kind": "wpan.frame_type",
    "intact": "wpan.fcs_ok",
    "secured": "wpan.security",
    "number": "wpan.seq_no",
    "node": "wpan.src64",
    "node16": "wpan.src16",
    "to": "wpan.dst64",
    "to16": "wpan.dst16",
    "origin": "ipv6.src",
    "destination": "ipv6.dst",
    "icmp": "icmpv6.type",
    "code": "icmpv6.code",
    "rank": "icmpv6.rpl.dio.rank",
    "version": "icmpv6.rpl.dio.version",
}
_NUMBERS = ("bytes", "icmp", "code", "rank", "version")

_RPL, _NEIGHBOUR_DISCOVERY = 155, (133, 134, 135, 136, 137)  # types of ICMPv6
_RPL_MESSAGES = ("dis", "dio", "dao", "dao_ack")  # by code; a secured one adds 128
_RETRY_NANOSECONDS = 10**10  # any later, and an equal sequence number may have come round again

c = pl.col


def read_frames(path: Path) -> pl.DataFrame:
    """A row for each frame, in order of time. `node` is empty unless it is an intact frame that names its sender."""
    program = shutil.which("tshark")
    if program is None:
        raise MotewatchError("Reading a capture needs Wireshark's tshark. On Debian or Ubuntu: apt install tshark")
    if not path.is_file():
        raise MotewatchError(f"Cannot read {path}: {'it is not a file' if path.exists() else 'no such file'}.")
    # -n looks up no names, and -r opens no interface. An absolute path cannot be taken for an option or a pipe.
    line = [program, "-n", "-r", str(path.absolute()), "-T", "fields", "-E", "occurrence=l"]
    line += [word for name in _FIELDS.values() for word in ("-e", name)]
    with tempfile.TemporaryFile() as printed:
        try:
            done = subprocess.run(line, stdin=subprocess.DEVNULL, stdout=printed, stderr=subprocess.PIPE, check=False)
        except OSError as error:
            raise MotewatchError(f"Cannot run {program}: {describe(error)}.") from error
        if done.returncode:
            complaint = done.stderr.decode(errors="replace").partition("tshark: ")[2]
            raise MotewatchError(f"tshark cannot read {path}: {' '.join(complaint.split()) or 'it stopped early.'}")
        printed.seek(0)
        schema = {name: pl.Int64 if name in _NUMBERS else pl.String for name in _FIELDS}
        frames = pl.read_csv(printed, separator="\t", has_header=False, schema=schema, raise_if_empty=False)
    if frames["time"].null_count():  # tshark also opens some kinds of text
        raise MotewatchError(f"{path} is not a capture, or does not say when its frames were captured.")
    # A node has one name, its long address, wherever the capture ties its short one to that.
    known = frames.select("node16", "node").drop_nulls().unique("node16", keep="last", maintain_order=True)
    return (
        frames.with_columns(
            (c("time").cast(pl.Decimal(38, 9)) * 10**9).cast(pl.Int64),
            c("intact").is_in(["0", "False"]).not_().fill_null(True),
            c("secured").is_in(["1", "True"]),
            *(pl.coalesce(name, c(f"{name}16").replace(known["node16"], known["node"])) for name in ("node", "to")),
        )
        .with_columns(pl.when("intact").then("node"))
        .sort("time", maintain_order=True)
    )


def count_frames(frames: pl.DataFrame, window: float) -> pl.DataFrame:
    """A row for each node in each window from its first frame on, by time and then node."""
    start, step = frames["time"][0], round(window * 1e9)
    frames = frames.with_columns(window=(c("time") - start) // step)
    end, link = frames["window"][-1] + 1, ("node", "to")
    is_same = (c("number") == c("number").shift()) & (c("bytes") == c("bytes").shift())
    frames = frames.drop_nulls("node").with_columns(
        new=(is_same & (c("time").diff() < _RETRY_NANOSECONDS)).over(link).fill_null(False).not_(),
        from_itself=_is_own("origin", "node"),
        to_itself=_is_own("destination", "to"),
    )
    nodes = frames.group_by("node").agg(c("window").min())
    if (rows := end * len(nodes) - nodes["window"].sum()) > MAX_ROWS:
        raise MotewatchError(
            f"{len(nodes):,} nodes over {end:,} windows would make {rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "Choose a longer `window`.",
            "window",
        )

    is_data = c("new") & c("origin").is_not_null() & ~c("icmp").fill_null(0).is_in([_RPL, *_NEIGHBOUR_DISCOVERY])
    is_rpl = {name: (c("icmp") == _RPL) & (c("code") % 128 == code) for code, name in enumerate(_RPL_MESSAGES)}
    sent = frames.group_by("window", "node").agg(
        c("bytes").sum(),
        *(flags.sum().alias(f"{name}_frames") for name, flags in is_rpl.items()),
        *((flags & c("new")).sum().alias(f"{name}_messages") for name, flags in is_rpl.items()),
        c("rank").min(),
        c("version").drop_nulls().last(),
        frames=pl.len(),
        retries=(~c("new")).sum(),
        data_sent=(is_data & c("from_itself")).sum(),
        data_forwarded=(is_data & ~c("from_itself")).sum(),
    )
    received = frames.group_by("window", node="to").agg(
        frames_received=pl.len(), data_received=is_data.sum(), data_to_forward=(is_data & ~c("to_itself")).sum()
    )
    table = nodes.with_columns(pl.int_ranges("window", end)).explode("window").sort("window", "node")
    for counts in (sent, received):
        table = table.join(counts, ["window", "node"], "left", maintain_order="left")
    return table.select(
        pl.from_epoch(start + c("window") * step, "ns").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ").alias("time"),
        "node",
        c("frames", "bytes", "retries", "frames_received").fill_null(0).cast(pl.Int64),
        c(r"^\w+_messages$", r"^\w+_frames$").fill_null(0).cast(pl.Int64),
        c("rank", "version").forward_fill().over("node"),
        c("data_sent", "data_received", "data_to_forward", "data_forwarded").fill_null(0).cast(pl.Int64),
    )


def _is_own(address: str, node: str) -> pl.Expr:
    """Whether an IPv6 address is the one that 6LoWPAN derives from the node's long or short address (RFC 6282)."""

    def flags(rows: pl.Series) -> pl.Series:
        frame = rows.struct.unnest()
        own = frame.drop_nulls(address).unique()
        own = own.with_columns(own=pl.Series([_derives(*row) for row in own.iter_rows()], dtype=pl.Boolean))
        return frame.join(own, frame.columns, "left", nulls_equal=True, maintain_order="left")["own"]

    return pl.struct(address, node, f"{node}16").map_batches(flags, pl.Boolean)


def _derives(address: str, long: str | None, short: str | None) -> bool:
    identifier = int(ipaddress.IPv6Address(address)) % 2**64
    return (long is not None and identifier == int(long.replace(":", ""), 16) ^ 2 << 56) or (
        short is not None and identifier == 0xFFFE000000 | int(short, 16)
    )
