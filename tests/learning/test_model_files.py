import hashlib
import io
import json
import os
import random
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import skops.io
from mangling import EFFORT, edited, mangled
from sklearn.preprocessing import FunctionTransformer

import motewatch
from motewatch import MotewatchError
from motewatch.coverage.published import formula_grid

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


def test_a_model_file_may_hold_only_the_catalogues_types(tmp_path):
    path = saved(tmp_path, "linear").output
    with pytest.raises(MotewatchError, match="which no Motewatch model is made of"):
        motewatch.load_model(repacked(path, lambda _: {"main.skops": skops.io.dumps(FunctionTransformer(os.getcwd))}))


@pytest.mark.parametrize("model", ["decision-tree", "svr"])
def test_indices_that_point_outside_their_arrays_are_refused(tmp_path, model):
    result = saved(tmp_path, model)
    native = result.model.predictor.learner.native
    if model == "svr":
        native._dual_coef_ = native._dual_coef_[:, :1]
    else:
        native.tree_.children_left[0] = 10**6
    with pytest.raises(MotewatchError, match="is malformed"):
        motewatch.load_model(repacked(result.output, lambda _: {"main.skops": skops.io.dumps(native)}))


def test_the_manifest_says_how_the_model_was_made(tmp_path):
    result = saved(tmp_path, "catboost")
    with zipfile.ZipFile(io.BytesIO(result.output.read_bytes())) as archive:
        assert sorted(archive.namelist()) == ["checksums.json", "main.cbm", "manifest.json"]
        manifest = json.loads(archive.read("manifest.json"))
    assert [each["name"] for each in manifest["schema"]["inputs"]] == ["a", "b", "c"]
    assert manifest["predictors"]["main"]["parameters"] == result.search.parameters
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
def test_a_resealed_manifest_is_refused_or_usable(name, tmp_path):
    rng, refused, tries = random.Random(0), 0, 60 * EFFORT
    for _ in range(tries):
        path = Path(shutil.copy(STORED / name, tmp_path))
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
def test_resealed_trees_never_crash_their_library(family, tmp_path):
    rng, refused, tries = random.Random(0), 0, 100 * EFFORT

    def damage(parts):
        name = next(name for name in parts if name.startswith("main"))
        at = rng.randrange(len(parts[name]))
        byte = rng.choice(b"0123456789-" if family == "lightgbm" else range(256))
        return {name: rng.choice([mangled(parts[name], rng), parts[name][:at] + bytes([byte]) + parts[name][at + 1 :]])}

    for _ in range(tries):
        try:
            use(repacked(Path(shutil.copy(STORED / f"format-1-{family}.mw", tmp_path)), damage))
        except MotewatchError:
            refused += 1
    assert 0 < refused < tries


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("catboost", {"grow_policy": "Lossguide", "iterations": 20}),
        ("catboost", {"grow_policy": "Depthwise", "iterations": 20}),
        ("catboost", {"border_count": 1000, "iterations": 300}),
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"min_data_in_leaf": 10_000}),
        ("lightgbm", {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
        ("xgboost", {"booster": "dart", "n_estimators": 10}),
        ("xgboost", {"tree_method": "exact", "gamma": 0.5, "num_parallel_tree": 2}),
    ],
)
def test_trees_from_a_users_own_space_open_too(family, settings, classes, tmp_path):
    a, b = np.random.default_rng(0).uniform(1, 5, (2, 600))
    table = {"a": a, "b": b, "target": np.digitize(a + b, [5, 7][: classes - 1]) if classes else a * b}
    space = {name: motewatch.Choice([value]) for name, value in settings.items()}
    result = motewatch.train(table, tmp_path / "model.mw", model=family, space=space, budget=1, folds=2, jobs=1)
    assert motewatch.predict(result.output, table).table.equals(motewatch.predict(result.model, table).table)
