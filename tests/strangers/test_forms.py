"""Files as people save them, through every call that reads one. Each must give the clean file's result."""

import io
import re
import zipfile
from dataclasses import replace
from functools import partial

import openpyxl
import polars as pl
import pytest

import motewatch
from motewatch import MotewatchError
from motewatch.core.results import to_json
from motewatch.core.tables import read_table
from motewatch.coverage.published import formula_grid
from motewatch.detection.labels import attack_key
from motewatch.studies.data import barrier_data, telemetry_data
from motewatch.workspace.document import Document
from motewatch.workspace.opening import Reading, open_layout

UNITS = {"x": "m", "y": "m", "range": "m", "Area": "m2", "Sensing Range": "m", "Dist_To_CH": "m", "Expaned Energy": "J"}
SPELLINGS = {"Grayhole": "Greyhole", "TDMA": "Scheduling", "Normal": "normal", "Blackhole": "BLACK HOLE"}


def text(rows, separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in rows)


def renamed(rows, change):
    return [list(map(change, rows[0])), *rows[1:]]


def cells(rows, change):
    return [rows[0], *(list(map(change, row)) for row in rows[1:])]


def with_commas(rows):
    return cells(rows, lambda cell: cell.replace(".", ","))


def with_units(rows):
    return renamed(rows, lambda name: f"{name} ({UNITS[name]})" if name in UNITS else name)


def indexed(rows):
    return [[str(number - 1) if number else "", *row] for number, row in enumerate(rows)]


def annotated(rows):
    return [[*row, f"checked {number}" if number else "Notes"] for number, row in enumerate(rows)]


def untidy(rows):
    """Most of the forms at once."""
    rows = with_commas(renamed(with_units([row[::-1] for row in annotated(rows)]), str.upper))
    return ("Site survey\r\n\r\n" + text(indexed(rows), ";", "\r\n") + "\r\n").encode("utf-16")


def zipped(rows):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", text(rows))
    return content.getvalue()


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["Site survey"], [], *cells(rows, lambda cell: float(cell) if re.fullmatch(r"[\d.]+", cell) else cell)]:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


FORMS = {
    "semicolons and decimal commas.csv": lambda rows: text(with_commas(rows), ";").encode(),
    "quoted decimal commas.csv": lambda rows: text(cells(with_commas(rows), '"{}"'.format)).encode(),
    "tabs.tsv": lambda rows: text(rows, "\t").encode(),
    "byte-order mark.csv": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16.txt": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "CRLF.csv": lambda rows: text(rows, ending="\r\n").encode(),
    "upper case.csv": lambda rows: text(renamed(rows, str.upper)).encode(),
    "spacing.csv": lambda rows: text(renamed(rows, lambda name: name.lower().replace(" ", "_")), ", ").encode(),
    "units.csv": lambda rows: text(with_units(rows)).encode(),
    "reordered.csv": lambda rows: text([row[::-1] for row in rows]).encode(),
    "extra column.csv": lambda rows: text(annotated(rows)).encode(),
    "index.csv": lambda rows: text(indexed(rows)).encode(),
    "empty rows.csv": lambda rows: text([[], *rows[:5], [], [""] * len(rows[0]), *rows[5:], [], []]).encode(),
    "title.csv": lambda rows: text([["Site survey", " March"], [], *rows]).encode(),
    "class names.csv": lambda rows: text(cells(rows, lambda cell: SPELLINGS.get(cell, cell))).encode(),
    "all at once.csv": untidy,
    "one CSV.zip": zipped,
    "workbook.xlsx": workbook,
}
FIELD = {"region": "200x60"}
QUICK = {"budget": 1, "jobs": 1, "cache": False}


def alerts(model, path):
    raised = []
    with path.open("rb") as stream:
        tally = motewatch.watch(model, stream, on_alerts=raised.extend)
    return tally.reports, [replace(alert, time="", incident=0) for alert in raised]


def scores(metrics):
    return metrics.confusion if hasattr(metrics, "confusion") else metrics.rmse


def explained(model, path):
    return motewatch.explain(model, path).insight.importance["permutation"].tolist()


def studied(data):
    return data.samples.inputs.tolist(), data.samples.targets.tolist(), list(map(attack_key, data.schema.classes))


# Each takes the model for its kind of table, and a path.
CALLS = {
    "layout": {
        "audit": lambda _, path: motewatch.audit(path, **FIELD).paths,
        "repair": lambda _, path: motewatch.repair(path, **FIELD, barriers=9).sensors,
        "schedule": lambda _, path: motewatch.schedule(path, **FIELD, barriers=1).shifts,
        "upload": lambda _, path: [
            (each.shape, each.properties[site.column("range")])
            for site in [open_layout(Document(), path, Reading())[0]]
            for each in site.sensors
        ],
    },
    "settings": {
        "train": lambda _, path: scores(motewatch.train(path, model="decision-tree", **QUICK).metrics),
        "predict": lambda model, path: motewatch.predict(model, path).table["prediction"].to_list(),
        "evaluate": lambda model, path: scores(motewatch.evaluate(model, path).metrics),
        "explain": explained,
        "compare": lambda _, path: motewatch.compare(path, models=["linear"], splits=2, **QUICK).standings[0].scores,
        "reproduce": lambda _, path: studied(barrier_data("", read_table(path))),
    },
    "reports": {
        "train": lambda _, path: scores(motewatch.train(path, model="decision-tree", **QUICK).metrics),
        "predict": lambda model, path: motewatch.predict(model, path).table["prediction", "probability"].rows(),
        "evaluate": lambda model, path: scores(motewatch.evaluate(model, path).metrics),
        "reproduce": lambda _, path: studied(telemetry_data("", read_table(path), False, 0)),
        "watch": alerts,
    },
}


@pytest.fixture(scope="module")
def samples(detector):
    layout = motewatch.scatter("200x60", sensors=60).with_columns(range=pl.col("id") % 3 + 18.5)
    settings = pl.DataFrame(formula_grid())[::3].with_columns(pl.col("Area") + 0.5)
    reports = motewatch.traffic(runs=6, rounds=3, nodes=40, attackers=0.5, intensity=1, seed=2).table
    models = None, motewatch.train(settings, model="linear", **QUICK).model, detector.model
    tables = ([line.split(",") for line in frame.write_csv().splitlines()] for frame in (layout, settings, reports))
    return dict(zip(CALLS, zip(models, tables, strict=True), strict=True))


@pytest.fixture(scope="module", params=[(kind, name) for kind in CALLS for name in CALLS[kind]], ids="-".join)
def reader(request, samples, tmp_path_factory):
    kind, name = request.param
    model, rows = samples[kind]
    clean = tmp_path_factory.mktemp("clean") / "clean.csv"
    clean.write_text(text(rows))
    call = partial(CALLS[kind][name], model)
    return name, call, rows, call(clean)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(reader, form, tmp_path):
    name, call, rows, expected = reader
    (tmp_path / form).write_bytes(FORMS[form](rows))
    if name == "watch" and form.endswith((".zip", ".xlsx")):
        with pytest.raises(MotewatchError, match="packed"):
            call(tmp_path / form)
    else:
        assert call(tmp_path / form) == expected


def test_an_untidy_file_from_the_command_line(command, samples, detector, tmp_path):
    (tmp_path / "reports.csv").write_bytes(untidy(samples["reports"][1]))
    (tmp_path / "clean.csv").write_text(text(samples["reports"][1]))
    explanations = [command("explain", detector.output, name, "--json").stdout for name in ("reports.csv", "clean.csv")]
    assert explanations[0] == explanations[1]


@pytest.mark.parametrize("spell", [float, str, lambda edge: [edge]])
def test_edges_as_a_gis_writes_them(spell):
    shape = {"type": "Polygon", "coordinates": [[(0, 0), (120, 0), (120, 50), (0, 50), (0, 0)]]}
    plain, spelled = (
        motewatch.simulate(
            {"geometry": shape, "properties": {"entry": way(0), "exit": way(2), "units": "m"}}, sensors=40, range=15
        )
        for way in (int, spell)
    )
    assert spelled == plain


def test_a_class_is_matched_in_any_spelling_or_named_as_unknown(detector, telemetry):
    def scored(first):
        return motewatch.evaluate(detector.model, telemetry.with_columns(labels.clone().scatter(0, first)))

    labels = telemetry["Attack type"]
    clean = scored("Normal")
    assert to_json(scored("normal.")) == to_json(scored("\uff2eormal")) == to_json(clean)  # NaN equals nothing
    assert clean.warning is None
    assert "the model has no class 'Sybil'" in scored("Sybil").warning
