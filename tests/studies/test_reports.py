import csv
import re
import xml.etree.ElementTree as xml

import numpy as np
import pytest
from sklearn.inspection import partial_dependence

import motewatch
from motewatch import Choice
from motewatch.core.seeds import task_seed
from motewatch.coverage.published import formula_grid
from motewatch.learning.explanation import impurity_importance
from motewatch.learning.metrics import classification_metrics
from motewatch.learning.predictor import fit
from motewatch.learning.samples import Samples
from motewatch.learning.selection import FIT
from motewatch.studies.papers import PAPERS

NAMES = ["<script>", "=1+1", "a_b%$", "$x^$"]


def test_the_detection_papers_table_5_gives_its_table_6():
    confusion = PAPERS["catboost-lyrebird"].tables["Table 5"]
    truth, labels = np.divmod(np.repeat(np.arange(25), np.ravel(list(confusion.values()))), 5)
    metrics = classification_metrics(truth, labels, np.eye(5)[labels], list(confusion))
    assert (metrics.rows, round(100 * metrics.accuracy, 2), round(metrics.kappa, 2)) == (74_932, 99.66, 0.98)
    assert round(metrics.macro_f1, 3) == 0.979


def test_catboosts_impurity_importance_is_a_plain_trees():
    """On a full grid of 0s and 1s, both trees split on the same inputs in the same order."""
    inputs = np.array(np.meshgrid(*[[0.0, 1]] * 3)).reshape(3, -1).T.repeat(10, axis=0)
    samples = Samples(inputs, 9 * inputs[:, 1] + inputs[:, 2] * (1 + 3 * inputs[:, 1]))
    exact = {
        "iterations": 1,
        "depth": 2,
        "learning_rate": 1,
        "l2_leaf_reg": 1e-9,
        "random_strength": 0,
        "bootstrap_type": "No",
    }
    ours = impurity_importance(fit(samples, {"model": "catboost"} | exact, 0))
    assert ours == pytest.approx(
        fit(samples, {"model": "decision-tree"}, 0, plain=False).learner.native.feature_importances_, abs=1e-5
    )


@pytest.mark.parametrize("model", ["xgboost", "lightgbm", "random-forest", "linear"])
def test_every_method_finds_the_input_that_matters(model):
    a, b, c = np.random.default_rng(0).uniform(1, 2, (3, 200))
    table = {"a": a, "b": b, "c": c, "target": 10 * b + a}
    result = motewatch.explain(motewatch.train(table, model=model, budget=1, folds=2, jobs=1).model, table)
    assert set(result.importance) == {"permutation", "lsboost"} | ({"impurity"} if model != "linear" else set())
    assert all(shares["b"] > 0.8 for shares in result.importance.values())
    assert result.together == ()
    assert all(curve.supported.all() for curve in result.insight.curves)
    assert all(surface.supported.mean() > 0.8 for surface in result.insight.surfaces)


def test_dependence_and_sensitivity_match_scikit_learn_and_arithmetic():
    inputs = np.random.default_rng(0).uniform(1, 2, (60, 2))
    table = {"a": inputs[:, 0], "b": inputs[:, 1], "target": inputs[:, 0] ** 2 / inputs[:, 1]}
    space = {"alpha": Choice([1e-9]), "inputs": Choice(["log"]), "target": Choice(["log"])}
    power_law = motewatch.explain(motewatch.train(table, model="linear", space=space, budget=1, jobs=1).model, table)
    assert (power_law.sensitivity["a"][10], power_law.sensitivity["b"][-20]) == pytest.approx((21, 25), abs=1e-3)

    forest = motewatch.train(table, model="random-forest", space={"target": Choice(["raw"])}, budget=1, jobs=1).model
    surface = motewatch.explain(forest, table).insight.surfaces[0]
    samples, seed = Samples(inputs, table["target"]), task_seed(0, FIT)
    native = fit(samples, forest.predictor.parameters, seed, plain=False).learner.native
    reference = partial_dependence(native, inputs, [0, 1], custom_values=dict(enumerate(surface.grids)), method="brute")
    assert surface.values == pytest.approx(reference["average"][0])


def test_inputs_that_move_together_are_named_and_marked(predictor, tmp_path):
    result = motewatch.explain(predictor.model, formula_grid(), tmp_path, figures="pdf")
    assert result.together == (("Number of Sensor nodes", "Sensing Range", "Transmission Range"),)
    assert "cannot be told apart" in result.report.read_text()
    supported = {each.inputs: each.supported.mean() for each in (*result.insight.curves, *result.insight.surfaces)}
    assert supported["Area",] == 1
    assert max(share for inputs, share in supported.items() if inputs != ("Area",)) < 0.5
    assert {path.read_bytes()[:4] for path in (tmp_path / "figures").iterdir()} == {b"%PDF"}


@pytest.mark.needs("chromium")
def test_users_text_stays_text(browser, tmp_path):
    columns = np.random.default_rng(0).uniform(0, 1, (4, 120))
    table = dict(zip(NAMES, columns, strict=True)) | {"label": np.array(NAMES)[(4 * columns[0]).astype(int)]}
    model = motewatch.train(table, model="decision-tree", budget=1, jobs=1, report=tmp_path / "train").model
    motewatch.compare(table, models=["knn", "logistic"], splits=2, budget=1, jobs=1, report=tmp_path / "compare")
    motewatch.explain(model, table, tmp_path / "explain")
    for folder in ("compare", "train", "explain"):
        page, requests = browser.new_page(), []
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        page.goto((tmp_path / folder / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.evaluate(
            "document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)"
        )
        assert page.locator("script").count() == 0
    assert set(NAMES) <= set(page.locator("td").all_text_contents())

    tables = tmp_path / "explain" / "tables"
    assert {row[0] for row in csv.reader((tables / "scores-by-class.csv").open())} >= {"<script>", "'=1+1", "a_b%$"}
    latex = (tables / "importance-in-numbers.tex").read_text()
    assert r"a\_b\%\$ &" in latex
    assert r"\textless{}script\textgreater{} &" in latex
    for figure in (tmp_path / "explain" / "figures").iterdir():
        assert not any(node.tag.endswith("script") for node in xml.parse(figure).iter())


def test_a_detector_is_explained_by_its_context(detector, telemetry, tmp_path):
    result = motewatch.explain(detector.model, telemetry[:1500], tmp_path)
    assert "own past: packets forwarded" in result.importance["impurity"]
    assert (tmp_path / "figures" / "confusion-and-roc.svg").exists()


def test_the_data_hash_covers_the_labels(tmp_path):
    hashes = []
    for last in (1, 1, 2):
        table = {"a": list(range(30)), "target": [*range(29), last]}
        motewatch.train(table, model="linear", budget=1, jobs=1, report=tmp_path)
        hashes += re.findall("[0-9a-f]{64}(?=<)", (tmp_path / "report.html").read_text())
    assert hashes[0] == hashes[1] != hashes[2]
