"""Input past a stated limit is refused by name, by a process that has far too little memory to hold it."""

import gzip
import io
import json
import resource
import subprocess
import sys
import zipfile

import openpyxl
import polars as pl
import pytest

MEMORY = 1_200_000_000
FIELD = "--region 100x50 --range 10"
ROWS = b"1,2\n" * 2**22


def sparse(path):
    with path.open("wb") as stream:
        stream.truncate(3 * 2**30)


def zipped(path):
    """Says that its one member unpacks to 3 GiB."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", "{}")
        archive.filelist[0].file_size = 3 * 2**30


def stray_cell(path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2]):
        book.active.append(row)
    book.active["BXX1000000"] = "oops"
    book.save(path)


def parquet(rows, columns):
    def write(path):
        content = io.BytesIO()
        pl.select(pl.repeat(True, rows).alias(f"c{number}") for number in range(columns)).write_parquet(content)
        path.write_bytes(content.getvalue())

    return write


def corners(path):
    line = {"type": "LineString", "coordinates": [[x, x % 2] for x in range(20_001)]}
    path.write_text(json.dumps({"geometry": line, "properties": {"width": 5, "units": "m"}}))


FILES = {
    "huge.csv": sparse,
    "bomb.csv.gz": lambda path: path.write_bytes(gzip.compress(ROWS) * 130),
    "bomb.zip": zipped,
    "bomb.xlsx": zipped,
    "bomb.mw": zipped,
    "stray.xlsx": stray_cell,
    "long.csv": lambda path: path.write_bytes(b"x,y\n" + ROWS * 5),
    "long.jsonl": lambda path: path.write_bytes(b"{}\n" * 20_000_001),
    "long.parquet": parquet(20_000_001, 2),
    "wide.csv": lambda path: path.write_text(",".join(f"c{number}" for number in range(50_000)) + "\n1\n"),
    "wide.parquet": parquet(1, 2001),
    "ragged.csv": lambda path: path.write_bytes(b"c," * 1500 + b"x\n" + (b"1," * 1500 + b"1\n") * 200 + ROWS),
    "crowded.csv": lambda path: path.write_bytes(b"x,y\n" + b"1,2\n" * 5_000_001),
    "classes.csv": lambda path: path.write_text("x,label\n" + "".join(f"{n},c{n % 101}\n" for n in range(505))),
    "corners.geojson": corners,
}


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        *((f"audit {name} {FIELD}", "2 GiB") for name in ("huge.csv", "bomb.csv.gz", "bomb.zip", "bomb.xlsx")),
        ("export bomb.mw -o out", "2 GiB"),
        *((f"audit long.{suffix} {FIELD}", "20,000,000") for suffix in ("csv", "jsonl", "parquet")),
        *((f"audit wide.{suffix} {FIELD}", "2,000") for suffix in ("csv", "parquet")),
        (f"audit ragged.csv {FIELD}", "400,000,000"),
        (f"audit stray.xlsx {FIELD}", "50,000,000"),
        (f"audit crowded.csv {FIELD}", "5,000,000"),
        ("train classes.csv -o out.mw", "100 classes"),
        ("simulate --region corners.geojson --range 10 --sensors 5", "20,000"),
        (f"simulate {FIELD} --sensors 1000000000", "5,000,000"),
        (f"simulate {FIELD} --sensors 100 --trials 1000000000", "10,000,000"),
        (f"simulate {FIELD} --sensors 1000000 --trials 1000000", "sensors placed"),
        ("plan --region 1000000x1000 --range 1 --barriers 10", "1,000,000"),
        ("sweep -o out.csv --rows 1000000000", "1,000,000"),
        ("sweep -o out.csv --design grid --steps 1000", "1,000,000"),
        ("traffic -o out.csv --nodes 1000000", "20,000"),
        ("traffic -o out.csv --rounds 1000000", "20,000,000"),
    ],
)
def test_a_job_past_a_limit(arguments, limit, tmp_path):
    for name in set(arguments.split()) & set(FILES):
        FILES[name](tmp_path / name)
    done = subprocess.run(
        [sys.executable, "-m", "motewatch", *arguments.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert limit in done.stderr
    assert not list(tmp_path.glob("out*"))
