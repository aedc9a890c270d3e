"""Write a small file of every family in the format of the Motewatch that runs this, and what each predicts.

Run it once for each new format, as `python tests/stored/families.py format-N-families.zip`.
"""

import json
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import motewatch
from motewatch.learning.catalogue import FAMILIES

SMALL = {"iterations": 12, "n_estimators": 6, "depth": 3, "max_depth": 3, "neurons": 5, "min_data_in_leaf": 3}
# Settings from a user's own space that change what is stored.
UNUSUAL = {
    "catboost": [{"grow_policy": "Lossguide"}, {"grow_policy": "Depthwise"}, {"nan_mode": "Max"}],
    "lightgbm": [
        {"linear_tree": True},
        {"min_data_in_leaf": 10_000},
        {"zero_as_missing": True},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.8},
    ],
    "xgboost": [{"booster": "dart", "rate_drop": 0.3}, {"tree_method": "exact", "gamma": 0.5, "num_parallel_tree": 2}],
    "svr": [{"kernel": "poly", "gamma": "scale"}],
    "gaussian-process": [{"kernel": "matern"}],
    "lsboost": [{"loss": "squared_error", "init": "zero"}],
    "knn": [{"weights": "uniform", "p": 1}],
    "mlp": [{"layers": 2, "activation": "logistic"}],
}
DETECTORS = ("catboost", "lightgbm", "xgboost", "random-forest", "logistic")


def table(classes, rows=48, seed=0):
    a, b, c = np.random.default_rng(seed).uniform(1, 5, (3, rows)).round(2)
    if not classes:
        return {"a": a, "b": b, "c": c, "target": a * b}
    labels = np.array(["low", "middle", "high"])[np.digitize(a + b, [5, 7][: classes - 1])]
    return {"a": np.where(c < 1.6, np.nan, a), "b": np.where(c > 4.5, 0, b), "c": c, "target": labels}


def readings(seed):
    """Of four nodes, with a running total and a measurement that wanders. The last reports are strange."""
    random, (time, node) = np.random.default_rng(seed), np.indices((120, 4)).reshape(2, -1)
    sent = random.poisson(9 + 30 * seed * (time > 99)).reshape(120, 4).cumsum(axis=0).ravel()
    return {"time": time, "node": node, "sent": sent, "heat": (time / 9 + random.normal(0, 0.1, 480)).round(2)}


def cases():
    """The name of each file, its family, its classes (None for a detector) and its settings."""
    for name, family in FAMILIES.items():
        usual = {key: SMALL.get(key, value) for key, value in family.start.items()}
        for classes in (0, 2, 3):
            if ("classification" if classes else "regression") in family.tasks:
                for number, settings in enumerate([{}, *UNUSUAL.get(name, [])]):
                    yield f"{name}-{classes}-{number}.mw", name, classes, usual | settings
        if name in DETECTORS:
            yield f"{name}-detector.mw", name, None, usual


def answers(path):
    """Of a model file, on rows that it has not seen."""
    classes = path.stem.removesuffix(path.stem[-2:])[-1]
    known = {"detector": Path(__file__).with_name("reports.csv"), "anomaly": readings(1)}
    rows = known.get(path.stem.split("-")[-1]) or table(int(classes), 12, seed=1)
    found = motewatch.predict(path, rows, extrapolate=True, jobs=1).table
    found = found.gather_every(len(found) // 12)
    return {
        name: found[name].to_list()
        for name in ("prediction", "prediction_high", "probability", "score")
        if name in found
    }


def write(archive, folder):
    reports = motewatch.traffic(runs=6, rounds=4, nodes=40).table
    reports = reports.filter(reports["Attack type"].is_in(["Normal", "Flooding"]))
    expected = {}
    for file, family, classes, settings in cases():
        space = {key: motewatch.Choice([value]) for key, value in settings.items()}
        rows = reports if classes is None else table(classes)
        motewatch.train(rows, folder / file, model=family, space=space, budget=1, jobs=1, cache=False)
        archive.write(folder / file, file)
        expected[file] = answers(folder / file)
    archive.write(motewatch.train(readings(0), folder / "anomaly.mw", task="anomaly", jobs=1).output, "anomaly.mw")
    expected["anomaly.mw"] = answers(folder / "anomaly.mw")
    archive.writestr("answers.json", json.dumps(expected))


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as stored, TemporaryDirectory() as scratch:
        write(stored, Path(scratch))
