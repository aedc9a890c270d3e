"""Every model family: how to fit it, what to search, and what it costs. A new family is one entry here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np

from motewatch.core.seeds import generator
from motewatch.learning.learners import CatBoost, LightGBM, Scikit, TrainingSet, XGBoost
from motewatch.learning.plain import KernelMean, Learner
from motewatch.tuning.space import Choice, Dimension, Integer, Parameters, Real

REGRESSION, CLASSIFICATION = "regression", "classification"
_BOTH = (REGRESSION, CLASSIFICATION)

Fit = Callable[[TrainingSet, Parameters], Learner]


@dataclass(frozen=True)
class Family:
    fit: Fit
    tasks: tuple[str, ...]
    space: Mapping[str, Dimension]
    start: Parameters  # a sound first guess
    # Roughly the seconds of one fit, from its parameters, rows and columns. Only ratios matter.
    cost: Callable[[Parameters, int, int], float] = lambda p, rows, columns: 1e-7 * rows * columns
    trees: bool = False  # blind to the scale of its inputs
    reads_missing: bool = False
    max_rows: int | None = None  # it learns from a sample of a larger table
    fixed: Parameters = field(default_factory=dict)  # transforms that define the family
    needs_positive: bool = False
    automatic: bool = False  # whether `auto` tries it


def _scikit(regressor: str | None, classifier: str | None = None, **settings: Any) -> Fit:
    """Fit the estimator that a path names, with the searched parameters as its own."""

    def fit(data: TrainingSet, parameters: Parameters) -> Learner:
        return Scikit.fit(data, resolve_name(str(classifier if data.classes else regressor))(**settings | parameters))

    return fit


def _ours(function: str) -> Fit:
    """Imported only to fit, since it needs scikit-learn."""
    return lambda data, parameters: resolve_name(f"{_OURS}:{function}")(data, **parameters)


def _adapted(fit: Fit, adapt: Callable[[Parameters, TrainingSet], Parameters]) -> Fit:
    return lambda data, parameters: fit(data, adapt(dict(parameters), data))


def _width_to_gamma(parameters: Parameters, data: TrainingSet) -> Parameters:
    """A kernel's width is searched per input, so that one range suits any number of them."""
    return {"gamma": 1 / (parameters.pop("width") ** 2 * data.inputs.shape[1])} | parameters


def _spread_to_gamma(parameters: Parameters, data: TrainingSet) -> Parameters:
    """A radial basis neuron gives 1/2 at the distance `spread`."""
    return {"gamma": math.log(2) / parameters.pop("spread") ** 2} | parameters


def _hidden_layers(parameters: Parameters, data: TrainingSet) -> Parameters:
    return {"hidden_layer_sizes": (parameters.pop("neurons"),) * parameters.pop("layers", 1)} | parameters


def _fit_svm(data: TrainingSet, parameters: Parameters) -> Learner:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.svm import SVC

    from motewatch.learning.samples import assign_folds, equal_rows, first_rows, folds_from

    machine = SVC(max_iter=_SVM_STEPS, **_width_to_gamma(dict(parameters), data))
    # Equal rows share a fold, or the probabilities would be too sure. But every fold must have each class to learn.
    groups = equal_rows(np.column_stack([data.inputs, data.targets]))
    is_alone = np.bincount(data.targets[first_rows(groups)])[data.targets] == 1
    groups = np.unique(np.where(is_alone, len(groups) + np.arange(len(groups)), groups), return_inverse=True)[1]
    folds = folds_from(assign_folds(data.targets[first_rows(groups)], 3, generator(data.seed))[groups])
    return Scikit.fit(data, CalibratedClassifierCV(machine, cv=folds, ensemble=False))


def _boosting_cost(per_tree: float, per_cell: float) -> Callable[[Parameters, int, int], float]:
    return lambda p, rows, columns: float(p.get("n_estimators", 100) * (per_tree + per_cell * rows * columns))


def _kernel_cost(parameters: Parameters, rows: int, columns: int) -> float:
    return float(2e-8 * rows**2 * (1 + columns / 20) * max(1, parameters.get("C", 1)) ** 0.5)


_OURS = "motewatch.learning.estimators"
_SVM_STEPS = 200_000  # libsvm may otherwise run for hours at a large C
_NETWORK = {"neurons": Integer(2, 30, log=True), "alpha": Real(1e-6, 10, log=True)}
_SPREAD = {"spread": Real(0.05, 20, log=True)}
_FOREST = {"n_estimators": Integer(20, 200, log=True), "min_samples_leaf": Integer(1, 20, log=True)}
_BOOSTING = {
    "n_estimators": Integer(20, 400, log=True),
    "learning_rate": Real(0.02, 1, log=True),
    "max_depth": Integer(1, 6),
    "min_samples_leaf": Integer(1, 20, log=True),
}
_BOOSTING_START = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 3, "min_samples_leaf": 3}

FAMILIES: dict[str, Family] = {
    "catboost": Family(
        CatBoost.fit,
        _BOTH,
        {
            "iterations": Integer(50, 1000, log=True),
            "depth": Integer(1, 7),
            "learning_rate": Real(0.02, 0.5, log=True),
            "l2_leaf_reg": Real(0.1, 10, log=True),
            "random_strength": Real(0, 1),
        },
        {"iterations": 300, "depth": 4, "learning_rate": 0.1, "l2_leaf_reg": 1, "random_strength": 0.2},
        lambda p, rows, columns: p["iterations"] * columns * (4e-7 * 2 ** p.get("depth", 6) + 1e-8 * rows + 1e-5),
        trees=True,
        reads_missing=True,
        automatic=True,
    ),
    "xgboost": Family(
        XGBoost.fit,
        _BOTH,
        {
            "n_estimators": Integer(20, 500, log=True),
            "eta": Real(0.02, 0.6, log=True),
            "max_depth": Integer(1, 8),
            "min_child_weight": Real(0.1, 10, log=True),
            "subsample": Real(0.6, 1),
            "lambda": Real(0.1, 10, log=True),
        },
        {"n_estimators": 150, "eta": 0.1, "max_depth": 4, "min_child_weight": 1, "subsample": 0.9, "lambda": 1},
        _boosting_cost(3e-4, 2e-8),
        trees=True,
        reads_missing=True,
    ),
    "lightgbm": Family(
        LightGBM.fit,
        _BOTH,
        {
            "n_estimators": Integer(20, 600, log=True),
            "learning_rate": Real(0.02, 0.5, log=True),
            "num_leaves": Integer(2, 64, log=True),
            "min_data_in_leaf": Integer(2, 50, log=True),
            "feature_fraction": Real(0.3, 1),
            "lambda_l2": Real(0.01, 10, log=True),
        },
        {"n_estimators": 150, "learning_rate": 0.08, "num_leaves": 12, "min_data_in_leaf": 10, "feature_fraction": 0.9},
        _boosting_cost(1e-4, 2e-8),
        trees=True,
        reads_missing=True,
        automatic=True,
    ),
    "random-forest": Family(
        _scikit("sklearn.ensemble.RandomForestRegressor", "sklearn.ensemble.RandomForestClassifier"),
        _BOTH,
        _FOREST | {"max_features": Real(0.1, 1)},
        {"n_estimators": 60, "min_samples_leaf": 1, "max_features": 0.4},
        _boosting_cost(1.2e-3, 3e-7),
        trees=True,
        max_rows=100_000,
        automatic=True,
    ),
    "decision-tree": Family(
        _scikit("sklearn.tree.DecisionTreeRegressor", "sklearn.tree.DecisionTreeClassifier"),
        _BOTH,
        {
            "max_depth": Integer(1, 30, log=True),
            "min_samples_leaf": Integer(1, 20, log=True),
            "max_features": Real(0.4, 1),
        },
        {"max_depth": 12, "min_samples_leaf": 2, "max_features": 1},
        trees=True,
    ),
    "lt-fs-svr": Family(
        _scikit("sklearn.svm.SVR", kernel="poly", coef0=1, gamma=1, max_iter=_SVM_STEPS),
        (REGRESSION,),
        {
            "scaling": Choice(("z-score", "none", "centre-mean", "min-max")),
            "C": Real(0.01, 100, log=True),
            "epsilon": Real(1e-3, 1, log=True),
            "degree": Integer(2, 5),
        },
        {"scaling": "z-score", "C": 0.1, "epsilon": 0.01, "degree": 3},
        _kernel_cost,
        max_rows=5000,
        fixed={"inputs": "log", "target": "raw"},
        needs_positive=True,
    ),
    "svr": Family(
        _adapted(_scikit("sklearn.svm.SVR", max_iter=_SVM_STEPS), _width_to_gamma),
        (REGRESSION,),
        {"C": Real(0.1, 1000, log=True), "epsilon": Real(1e-3, 0.5, log=True), "width": Real(0.3, 10, log=True)},
        {"C": 3, "epsilon": 0.05, "width": 1.5},
        _kernel_cost,
        max_rows=5000,
        automatic=True,
    ),
    "gaussian-process": Family(
        _scikit(f"{_OURS}.GaussianProcess"),
        (REGRESSION,),
        {
            "kernel": Choice(("rbf", "matern")),
            "scales": Choice(("each", "shared")),
            "outliers": Choice(("discount", "keep")),
        },
        {"kernel": "rbf", "scales": "each", "outliers": "discount"},
        lambda p, rows, columns: 2e-6 * min(rows, 200) ** 2 * min(columns, 12) + 5e-11 * rows**3,
        max_rows=3000,
        automatic=True,
    ),
    "binary-tree": Family(
        _scikit("sklearn.tree.DecisionTreeRegressor"),
        (REGRESSION,),
        {"min_samples_leaf": Integer(1, 50, log=True)},
        {"min_samples_leaf": 3},
        trees=True,
        automatic=True,
    ),
    "bagging": Family(
        # A forest that may split on every input is bagged trees.
        _scikit("sklearn.ensemble.RandomForestRegressor", max_features=1.0),
        (REGRESSION,),
        _FOREST,
        {"n_estimators": 40, "min_samples_leaf": 2},
        _boosting_cost(1.2e-3, 7e-7),
        trees=True,
        max_rows=100_000,
        automatic=True,
    ),
    "lsboost": Family(
        _scikit("sklearn.ensemble.GradientBoostingRegressor"),
        (REGRESSION,),
        _BOOSTING,
        _BOOSTING_START,
        _boosting_cost(5e-4, 4e-7),
        trees=True,
        max_rows=20_000,
        automatic=True,
    ),
    "kernel": Family(
        lambda data, p: KernelMean(data.inputs, data.targets, **p),
        (REGRESSION,),
        {"bandwidth": Real(0.02, 5, log=True)},
        {"bandwidth": 0.4},
        _kernel_cost,
        max_rows=10_000,
        automatic=True,
    ),
    "linear": Family(
        _scikit("sklearn.linear_model.Ridge"),
        (REGRESSION,),
        {"alpha": Real(1e-6, 1e3, log=True)},
        {"alpha": 0.1},
        automatic=True,
    ),
    "feed-forward": Family(
        _adapted(_scikit("sklearn.neural_network.MLPRegressor", activation="tanh", solver="lbfgs"), _hidden_layers),
        (REGRESSION,),
        _NETWORK,
        {"neurons": 10, "alpha": 1e-3},
        lambda p, rows, columns: 0.05 + 5e-6 * rows * p["neurons"],
        max_rows=20_000,
    ),
    "elman": Family(
        _ours("elman_network"),
        (REGRESSION,),
        _NETWORK,
        {"neurons": 10, "alpha": 1e-3},
        lambda p, rows, columns: 0.05 + 2e-5 * rows * p["neurons"],
        max_rows=10_000,
    ),
    "grnn": Family(
        lambda data, p: KernelMean(data.inputs, data.targets, p["spread"] / math.log(4) ** 0.5),
        (REGRESSION,),
        _SPREAD,
        {"spread": 0.5},
        _kernel_cost,
        max_rows=10_000,
    ),
    "radial-basis": Family(
        _adapted(_ours("radial_basis_network"), _spread_to_gamma),
        (REGRESSION,),
        _SPREAD | {"neurons": Integer(5, 150, log=True)},
        {"spread": 2, "neurons": 30},
        _kernel_cost,
        max_rows=3000,
    ),
    "exact-radial-basis": Family(
        _adapted(_scikit("sklearn.kernel_ridge.KernelRidge", kernel="rbf", alpha=1e-9), _spread_to_gamma),
        (REGRESSION,),
        _SPREAD,
        {"spread": 1},
        _kernel_cost,
        max_rows=3000,
    ),
    "gradient-boosting": Family(
        _scikit(None, "sklearn.ensemble.GradientBoostingClassifier"),
        (CLASSIFICATION,),
        _BOOSTING,
        _BOOSTING_START,
        _boosting_cost(1e-3, 1e-6),
        trees=True,
        max_rows=20_000,
    ),
    "svm": Family(
        _fit_svm,
        (CLASSIFICATION,),
        {"C": Real(0.1, 1000, log=True), "width": Real(0.3, 10, log=True)},
        {"C": 3, "width": 1.2},
        lambda p, rows, columns: 0.01 + 3 * _kernel_cost(p, rows, columns),
        max_rows=10_000,
        automatic=True,
    ),
    "logistic": Family(
        _scikit(None, "sklearn.linear_model.LogisticRegression", max_iter=300),
        (CLASSIFICATION,),
        {"C": Real(1e-3, 1e3, log=True)},
        {"C": 1},
        automatic=True,
    ),
    "naive-bayes": Family(
        _scikit(None, "sklearn.naive_bayes.GaussianNB"),
        (CLASSIFICATION,),
        {"var_smoothing": Real(1e-9, 1, log=True)},
        {"var_smoothing": 1e-6},
    ),
    "knn": Family(
        _adapted(
            _scikit(None, "sklearn.neighbors.KNeighborsClassifier", algorithm="brute"),
            lambda p, data: p | {"n_neighbors": min(p["n_neighbors"], len(data.targets))},
        ),
        (CLASSIFICATION,),
        {"n_neighbors": Integer(1, 50, log=True), "weights": Choice(("distance", "uniform"))},
        {"n_neighbors": 7, "weights": "distance"},
        _kernel_cost,
        max_rows=20_000,
        automatic=True,
    ),
    "mlp": Family(
        _adapted(_scikit(None, "sklearn.neural_network.MLPClassifier", learning_rate_init=0.01), _hidden_layers),
        (CLASSIFICATION,),
        {"neurons": Integer(8, 128, log=True), "layers": Integer(1, 2), "alpha": Real(1e-6, 1, log=True)},
        {"neurons": 32, "layers": 1, "alpha": 1e-3},
        lambda p, rows, columns: 0.05 + 5e-6 * rows * p["neurons"],
        max_rows=50_000,
    ),
}
