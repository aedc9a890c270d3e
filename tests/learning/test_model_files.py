import hashlib
import io
import json
import random
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mangling import EFFORT, edited, mangled
from sklearn.base import clone
from sklearn.ensemble import AdaBoostRegressor, ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Lasso

import motewatch
from motewatch import MotewatchError
from motewatch.coverage.published import formula_grid
from motewatch.learning.catalogue import FAMILIES, REGRESSION, Family
from motewatch.learning.learners import Scikit
from motewatch.learning.model_file import model_bytes

STORED = Path(__file__).parents[1] / "stored"
MODELS = sorted(path.name for path in STORED.glob("*.mw"))


def repacked(path, change, *, reseal=True):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members |= change(members)
    if reseal:
        members["checksums.json"] = json.dumps(
            {name: hashlib.sha256(part).hexdigest() for name, part in members.items()}
        )
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in members.items():
            archive.writestr(name, part)
    return path


def current(name, folder):
    """A stored file, saved again in today's format."""
    (folder / name).write_bytes(model_bytes(motewatch.load_model(STORED / name)))
    return folder / name


def saved(tmp_path, model):
    a, b, c = np.random.default_rng(0).uniform(1, 5, (3, 40))
    table = {"a": a, "b": b, "c": c, "target": a * b}
    return motewatch.train(table, tmp_path / "model.mw", model=model, budget=1, folds=2, jobs=1)


def test_damaged_and_newer_files(tmp_path):
    path = saved(tmp_path, "catboost").output
    whole = path.read_bytes()
    for broken in (b"", whole[: len(whole) // 2], whole[:200] + b"x" + whole[201:], b"a,b\n1,2\n"):
        path.write_bytes(broken)
        with pytest.raises(MotewatchError, match=r"model\.mw is damaged"):
            motewatch.load_model(path)

    def edit(old, new):
        path.write_bytes(whole)
        return lambda members: {"manifest.json": members["manifest.json"].replace(old, new)}

    with pytest.raises(MotewatchError, match=r"manifest\.json was altered"):
        motewatch.load_model(repacked(path, edit(b'"seed": 0', b'"seed": 1'), reseal=False))
    with pytest.raises(MotewatchError, match="newer Motewatch"):
        motewatch.load_model(repacked(path, edit(b'"format": 2', b'"format": 3')))


def with_array(path, field, change):
    """The file, resealed with one of its learner's arrays changed."""

    def changed(members):
        entry = json.loads(members["manifest.json"])["predictor"]["learner"][field]
        return {entry["member"]: change(np.frombuffer(members[entry["member"]], entry["type"])).tobytes()}

    return repacked(path, changed)


def test_a_model_file_may_hold_only_models(tmp_path):
    path = saved(tmp_path, "linear").output
    repacked(path, lambda parts: {"manifest.json": parts["manifest.json"].replace(b'"Network"', b'"Scikit"')})
    with pytest.raises(MotewatchError, match="is damaged"):
        motewatch.load_model(path)


@pytest.mark.parametrize(
    ("model", "field", "step"),
    [
        ("decision-tree", "children", 1),
        ("decision-tree", "children", -1),
        ("lightgbm", "first_outputs", 1),
        ("xgboost", "roots", -1),
        ("xgboost", "columns", 3),
        ("catboost", "columns", 3),
    ],
)
def test_indices_that_point_outside_their_arrays_are_refused(tmp_path, model, field, step):
    with pytest.raises(MotewatchError, match="do not fit together"):
        motewatch.load_model(with_array(saved(tmp_path, model).output, field, lambda indices: indices + step))


@pytest.mark.parametrize(("model", "field"), [("catboost", "leaves"), ("xgboost", "values"), ("svr", "weights")])
def test_a_model_that_answers_otherwise_than_when_saved_is_refused(tmp_path, model, field):
    with pytest.raises(MotewatchError, match="no longer gives the answers"):
        motewatch.load_model(with_array(saved(tmp_path, model).output, field, lambda values: 1.02 * values))


def test_the_check_rows_are_no_training_rows():
    inputs = np.random.default_rng(0).uniform(1, 5, (3, 200))
    table = dict(zip("abc", inputs, strict=True)) | {"target": inputs.sum(axis=0) > 9}
    rows = motewatch.train(table, model="logistic", budget=1, folds=2, jobs=1).model.predictor.check_rows
    assert rows.shape == (16, 3)
    assert not set(map(tuple, rows)) & set(map(tuple, inputs.T))


@pytest.mark.parametrize(
    ("estimator", "saves"),
    [
        (Lasso(0.01), True),
        (ExtraTreesRegressor(5), True),
        (AdaBoostRegressor(n_estimators=5), False),  # it looks like a forest, but takes a weighted median
        (HistGradientBoostingRegressor(max_iter=3), False),
    ],
)
def test_a_new_family_saves_and_reopens_or_is_never_saved(estimator, saves, tmp_path, monkeypatch):
    family = Family(lambda data, _: Scikit.fit(data, clone(estimator)), (REGRESSION,), {}, {})
    with monkeypatch.context() as patch:
        patch.setitem(FAMILIES, "new", family)
        if not saves:
            with pytest.raises(MotewatchError, match="This new model cannot be saved"):
                saved(tmp_path, "new")
            assert not list(tmp_path.iterdir())
            return
        result = saved(tmp_path, "new")
    row = {"a": [3], "b": [3], "c": [3]}
    assert motewatch.predict(result.output, row).table.equals(motewatch.predict(result.model, row).table)


def test_the_manifest_says_how_the_model_was_made(tmp_path):
    result = saved(tmp_path, "catboost")
    with zipfile.ZipFile(io.BytesIO(result.output.read_bytes())) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "bin"}
        manifest = json.loads(archive.read("manifest.json"))
    assert [each["name"] for each in manifest["schema"]["inputs"]] == ["a", "b", "c"]
    assert manifest["predictor"]["parameters"] == result.search.parameters
    assert (manifest["metrics"]["rmse"], manifest["data"]["rows"]) == (result.metrics.rmse, 40)
    assert "catboost" in manifest["versions"]


def use(path):
    """All that a user might do next."""
    model = motewatch.load_model(path)
    if "detector" not in path.name:
        rows = {name: values[:3] for name, values in formula_grid().items()}
    else:
        rows = STORED / "reports.csv"
        with rows.open("rb") as stream:
            motewatch.watch(model, stream, on_alerts=list)
    answers = motewatch.predict(model, rows, jobs=1).table["prediction"].to_list()
    with suppress(MotewatchError):  # most families cannot be exported
        motewatch.export(model, path.parent / "exported")
    motewatch.evaluate(model, rows, jobs=1)
    return answers


@pytest.mark.parametrize("name", MODELS)
def test_an_altered_file_is_refused_or_predicts_the_same(name, tmp_path):
    path, rng = Path(shutil.copy(STORED / name, tmp_path)), random.Random(0)
    whole, expected = path.read_bytes(), use(path)
    for _ in range(60 * EFFORT):
        path.write_bytes(mangled(whole, rng))
        try:
            assert use(path) == expected
        except MotewatchError as error:
            assert name in str(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["format-1-catboost.mw", "format-1-svr.mw", "format-1-detector.mw"])
@pytest.mark.parametrize("format", [1, 2])
def test_a_resealed_manifest_is_refused_or_usable(name, format, tmp_path):
    rng, refused, tries = random.Random(0), 0, 40 * EFFORT
    whole, path = (STORED / name if format == 1 else current(name, tmp_path)).read_bytes(), tmp_path / name
    for _ in range(tries):
        path.write_bytes(whole)
        repacked(
            path, lambda parts: {"manifest.json": json.dumps(edited(json.loads(parts["manifest.json"]), rng)).encode()}
        )
        try:
            use(path)
        except MotewatchError:
            refused += 1
    assert 0 < refused < tries


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", ["catboost", "lightgbm", "xgboost", "random-forest"])
@pytest.mark.parametrize("format", [1, 2])
def test_resealed_trees_never_crash(family, format, tmp_path):
    rng, refused, tries, file = random.Random(0), 0, 60 * EFFORT, f"format-1-{family}.mw"
    whole, path = (STORED / file if format == 1 else current(file, tmp_path)).read_bytes(), tmp_path / file

    def damage(parts):
        name = rng.choice([name for name in parts if parts[name] and not name.endswith(".json")])
        at = rng.randrange(len(parts[name]))
        byte = rng.choice(b"0123456789-" if family == "lightgbm" else range(256))
        return {name: rng.choice([mangled(parts[name], rng), parts[name][:at] + bytes([byte]) + parts[name][at + 1 :]])}

    for _ in range(tries):
        path.write_bytes(whole)
        try:
            use(repacked(path, damage))
        except MotewatchError:
            refused += 1
    assert 0 < refused < tries
