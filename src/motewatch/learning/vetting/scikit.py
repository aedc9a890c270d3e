"""A stored scikit-learn model: only the catalogue's own types, with sound trees and support vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.svm import SVC, SVR
from sklearn.tree._tree import Tree

# The only types that a model file may hold: those that the catalogue's own models are made of.
_TRUSTED_BY_MODULE = {
    "builtins": "dict float int list str tuple bool slice",
    "numpy": "ndarray float64 int64 int32 dtype",
    "numpy.random.mtrand": "RandomState",
    "motewatch.learning.estimators": "ElmanNetwork GaussianProcess KernelRegression RadialBasisNetwork",
    "sklearn._loss._loss": "CyHalfBinomialLoss CyHalfMultinomialLoss CyHalfSquaredError",
    "sklearn._loss.link": "IdentityLink Interval LogitLink MultinomialLogit",
    "sklearn._loss.loss": "HalfBinomialLoss HalfMultinomialLoss HalfSquaredError",
    "sklearn.calibration": "CalibratedClassifierCV _CalibratedClassifier _SigmoidCalibration",
    "sklearn.dummy": "DummyClassifier DummyRegressor",
    "sklearn.ensemble._forest": "RandomForestClassifier RandomForestRegressor",
    "sklearn.ensemble._gb": "GradientBoostingClassifier GradientBoostingRegressor",
    "sklearn.gaussian_process.kernels": "ConstantKernel DotProduct Matern Product RBF Sum",
    "sklearn.kernel_ridge": "KernelRidge",
    "sklearn.linear_model._logistic": "LogisticRegression",
    "sklearn.linear_model._ridge": "Ridge",
    "sklearn.model_selection._split": "StratifiedKFold",
    "sklearn.naive_bayes": "GaussianNB",
    "sklearn.neighbors._classification": "KNeighborsClassifier",
    "sklearn.neural_network._multilayer_perceptron": "MLPClassifier MLPRegressor",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer",
    "sklearn.preprocessing._label": "LabelBinarizer",
    "sklearn.svm._classes": "SVC SVR",
    "sklearn.tree._classes": "DecisionTreeClassifier DecisionTreeRegressor",
    "sklearn.tree._tree": "Tree",
}
TRUSTED = {f"{module}.{name}" for module, names in _TRUSTED_BY_MODULE.items() for name in names.split()}


def vet_schema(node: Any) -> None:
    """Refuse any other type before skops builds anything, even one that it would trust."""
    if isinstance(node, dict) and "__loader__" in node:
        name = f"{node.get('__module__')}.{node.get('__class__')}"
        if name not in TRUSTED or node["__loader__"] in ("FunctionNode", "MethodNode"):
            raise ValueError(f"it holds a {name}, which no Motewatch model is made of")
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        vet_schema(child)


def vet_estimator(estimator: Any) -> Any:
    """Refuse indices and shapes that would make compiled code read outside its arrays."""
    for part in _parts(estimator):
        if isinstance(part, Tree):
            sound = _is_sound_tree(part, estimator.n_features_in_)
        elif isinstance(part, SVC | SVR):
            sound = not hasattr(part, "support_") or _is_sound_machine(part)  # one that was never fitted cannot run
        elif isinstance(part, GradientBoostingClassifier | GradientBoostingRegressor):
            start = part._raw_predict_init(np.zeros((1, part.n_features_in_), np.float32))
            sound = part.estimators_.shape[1] == start.shape[1]
            sound &= all(isinstance(tree.tree_, Tree) for tree in part.estimators_.flat)
        else:
            sound = len(getattr(part, "_y", ())) == len(getattr(part, "_fit_X", ()))
            sound &= bool(np.isin(getattr(part, "_y", ()), range(len(getattr(part, "classes_", ())))).all())
        if not sound:
            raise ValueError(f"its {type(part).__name__} is malformed")
    return estimator


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value:
            yield from _parts(item)
    elif type(value).__module__.startswith("sklearn"):
        yield value
        yield from _parts(list(getattr(value, "__dict__", {}).values()))


def _is_sound_tree(tree: Any, columns: int) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    inner = np.flatnonzero(tree.children_left != -1)
    children = np.array([tree.children_left[inner], tree.children_right[inner]])
    features = tree.feature[inner]
    return bool(
        ((children > inner) & (children < tree.node_count)).all() and ((features >= 0) & (features < columns)).all()
    )


def _is_sound_machine(machine: Any) -> bool:
    vectors, classes = len(machine.support_), len(machine._n_support)
    return bool(
        machine.kernel in ("rbf", "poly")
        and not machine._sparse
        and classes >= 2
        and machine.support_vectors_.shape == (vectors, machine.n_features_in_)
        and machine._dual_coef_.shape == (classes - 1, vectors)
        and machine._intercept_.shape == (classes * (classes - 1) // 2,)
        and len(machine._probA) == len(machine._probB) == 0
        and (machine._n_support >= 0).all()
        and (isinstance(machine, SVR) or machine._n_support.sum() == vectors)
    )
