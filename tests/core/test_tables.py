import gzip
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest

from motewatch import MotewatchError
from motewatch.core.outputs import write_files
from motewatch.core.tables import read_table, write_table

CLEAN = "Id,Area,Sensing Range\nnörd,5000.5,15\nb,12345,16.25\nc,7,17\n"
NUMBERS = [[5000.5, 15], [12345, 16.25], [7, 17]]

FORMS = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "thousands points": "Id;Area;Sensing Range\nnörd;5.000,5;15\nb;12.345;16,25\nc;7;17\n".encode(),
    "thousands commas": 'Id,Area,Sensing Range\nnörd,"5,000.5",15\nb,"12,345",16.25\nc,7,17\n'.encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("Area", "Area (m²)").encode("cp1252"),
    "case and spacing": CLEAN.replace("Id,Area,Sensing Range", " ID , AREA,sensing_range [m]").encode(),
    "title and empty rows": ("Survey, north fence\n\n" + CLEAN.replace("\nb", "\n\n,,\nb") + "\n\n").encode(),
    "padded title": ("Survey,,\n,,\n" + CLEAN).encode(),
    "separator hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "index column": ",Id,Area,Sensing Range\n0,nörd,5000.5,15\n1,b,12345,16.25\n2,c,7,17\n".encode(),
    "two files joined": CLEAN.replace("\nc,", "\nId,Area,Sensing Range\nc,").encode(),
    "units row": CLEAN.replace("\nnörd", "\n,m2,m\nnörd").encode(),
    "total row": (CLEAN + "Total,17352.5,48.25\n").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
}


def assert_clean(table):
    assert len(table.columns) == 3
    assert table.text(table.require("id")).to_list() == ["nörd", "b", "c"]
    assert table.matrix([table.require("area"), table.require("SensingRange")]).tolist() == NUMBERS


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    (tmp_path / "table.csv").write_bytes(FORMS[form])
    assert_clean(read_table(tmp_path / "table.csv"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx", ".jsonl", ".JSONL.gz"])
def test_every_format_round_trips(tmp_path, suffix):
    (tmp_path / "in.csv").write_text(CLEAN)
    write_table(read_table(tmp_path / "in.csv").frame, tmp_path / f"out{suffix}")
    assert_clean(read_table(tmp_path / f"out{suffix}"))


def test_a_zip_and_tables_in_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("folder/table.csv", CLEAN)
    frame = pl.read_csv(CLEAN.encode())
    for source in (tmp_path / "table.zip", frame, frame.to_dicts(), pd.DataFrame(frame.to_dict(as_series=False))):
        assert_clean(read_table(source))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"x,y\n", "no rows"),
        ("a.csv", b"1,2\n3,4\n", "row 1: the data has no header"),
        ("a.csv", b"x,x\n1,2\n", "2 columns are called 'x'"),
        ("a.csv", b"x,y\n1,2\n\n3,4\n5,oops\n", "row 5: 'oops' in 'y' is not a number"),
        ("a.csv", b"x,y\n1,2\n3\n4,5\n", "row 3: 'y' is empty"),
        ("a.csv", b"x,y\n1,2\n3,4,5\n6,7\n", "row 3: cell 3 has no header"),
        ("a.csv", b"x\ty\n1,234\t2\n5\t6\n", "row 2: the comma in '1,234' could mark decimals or thousands"),
        ("a.csv", bytes(range(256)), "not plain text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
        ("a.jsonl", b'{"x": 1, "y": 2}\n{"x": \n', "row 2: the line is not one valid JSON object"),
        ("a.parquet", b"PAR1 and then nothing", "Cannot read"),
        ("a.xlsx", b"x,y\n1,2\n", "as a workbook"),
    ],
)
def test_bad_files_name_the_place_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MotewatchError, match=cause) as caught:
        read_table(tmp_path / name).matrix(["x", "y"])
    assert name in str(caught.value)


def test_text_stays_text_in_spreadsheets(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", "@x", "-3", "007"], "n": [1, 2, 3, 4]})
    for name in ("out.csv", "out.xlsx"):
        write_table(frame, tmp_path / name)
        assert read_table(tmp_path / name).frame["=name"].to_list() == frame["=name"].to_list()
    assert (tmp_path / "out.csv").read_text().split() == ["'=name,n", "'=1+1,1", "'@x,2", "-3,3", "007,4"]
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]} == {"s"}


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(MotewatchError, match=r"Cannot write .*inner"):
        write_files({tmp_path / "out.csv": b"later", tmp_path / "out.csv" / "inner": b"later"})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_four_row_header_of_the_public_workbook(public_data):
    table = read_table(public_data / "ff-ann-id.xlsx")
    cells = list(openpyxl.load_workbook(public_data / "ff-ann-id.xlsx", data_only=True).active.values)[9:]
    assert table.matrix(table.columns).ravel() == pytest.approx([cell for row in cells for cell in row[:6]])
    assert "Gaussian" in table.columns[4]
