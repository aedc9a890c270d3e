"""From each library's public form of a fitted model to plain arrays."""

import re
from functools import partial
from typing import Any

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.learning.oblivious import DEEPEST, Forest
from motewatch.learning.plain import (
    KernelMachine,
    NaiveBayes,
    Neighbours,
    Network,
    Plain,
    SupportVectorClassifier,
    probability_link,
    require,
)
from motewatch.learning.trees import Tree, Trees

# The link that each objective implies, where it is not the identity.
_LIGHTGBM_LINKS = {"multiclass": "softmax"} | dict.fromkeys(("poisson", "gamma", "tweedie"), "exp")
_LIGHTGBM_LINKS |= dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "logistic")
_XGBOOST_LINKS = {"multi:softprob": "softmax"} | dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp")


def from_catboost(dump: dict[str, Any]) -> Plain:
    """From what `save_model` writes as JSON."""
    features, (scale, bias), notes = dump["features_info"]["float_features"], dump["scale_and_bias"], dump["model_info"]
    missing_high = np.array([feature["nan_value_treatment"] == "AsTrue" for feature in features])
    link = probability_link(len(bias)) if "class_params" in notes else "identity"
    if notes["params"]["loss_function"]["type"] == "MultiClassOneVsAll":
        link = "logistic"
    if "trees" in dump:  # grown by another policy than the default
        trees = [_catboost_tree(root, missing_high, scale, len(bias)) for root in dump["trees"]]
        return Trees.join(trees, len(features), bias, link)

    count, depth = (
        len(dump["oblivious_trees"]),
        max(1, *(len(tree["splits"] or ()) for tree in dump["oblivious_trees"])),
    )
    require(depth <= DEEPEST)
    columns = np.zeros((count, depth), np.int64)
    borders = np.full((count, depth), np.inf, np.float32)  # a level that a tree lacks always answers no
    leaves, weights = np.zeros((count, 2**depth, len(bias))), np.zeros((count, 2**depth))
    for number, tree in enumerate(dump["oblivious_trees"]):
        for level, split in enumerate(splits := tree["splits"] or ()):
            columns[number, level], borders[number, level] = split["float_feature_index"], split["border"]
        leaves[number, : 2 ** len(splits)] = scale * np.reshape(tree["leaf_values"], (-1, len(bias)))
        weights[number, : 2 ** len(splits)] = tree["leaf_weights"]
    leaves[0] += bias
    return Forest(columns, borders, leaves, weights, missing_high, link)


def _catboost_tree(root: dict[str, Any], missing_high: Array, scale: float, outputs: int) -> Tree:
    nodes, rows = [root], []
    for node in nodes:  # the list grows as children are found
        if split := node.get("split"):
            column = split["float_feature_index"]
            rows.append((len(nodes), len(nodes) + 1, column, split["border"], missing_high[column], np.zeros(outputs)))
            nodes += [node["left"], node["right"]]
        else:
            rows.append((-1, -1, 0, 0, False, scale * np.reshape(node["value"], outputs)))
    left, right, columns, borders, missing_right, values = map(np.array, zip(*rows, strict=True))
    return Tree(left, right, columns, borders.astype(np.float32), missing_right, values, np.zeros(len(rows)))


def from_lightgbm(text: str) -> Plain:
    """From what `model_to_string` gives."""
    body = text.partition("\nend of trees")[0]
    header, *trees = (dict(re.findall(r"(\w+)=(.*)", part)) for part in body.split("\nTree="))
    inputs, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    require(inputs == len(header["feature_names"].split()) and outputs <= len(trees))
    objective, *options = header["objective"].split()
    scale = float(dict(re.findall(r"(\w+):(\S+)", header["objective"])).get("sigmoid", 1))
    scale *= outputs / len(trees) if "\naverage_output" in body else 1
    return Trees.join(
        [_lightgbm_tree(tree, inputs, scale, number % outputs) for number, tree in enumerate(trees)],
        inputs,
        np.zeros(outputs),
        "signed-square" if "sqrt" in options else _LIGHTGBM_LINKS.get(objective, "identity"),
        single_precision=False,
        zero_is_missing=any(int(kind) >> 2 == 1 for tree in trees for kind in tree["decision_type"].split()),
    )


def _lightgbm_tree(tree: dict[str, str], inputs: int, scale: float, output: int) -> Tree:
    """LightGBM numbers its leaves apart, as -1, -2 and so on. Here they follow the splits."""

    def numbers(name: str, kind: type = float) -> Array:
        return np.array(tree[name].split(), kind)

    def padded(of_splits: Array) -> Array:
        return np.append(of_splits, np.full(len(leaves), -1))

    require(tree["num_cat"] == "0")
    leaves, thresholds, kinds = scale * numbers("leaf_value"), numbers("threshold"), numbers("decision_type", int)
    left, right = (numbers(name, int) for name in ("left_child", "right_child"))
    # A kind's second bit sends missing inputs left. Without any higher bit, they count as zero.
    missing_right = np.where(kinds >> 2, kinds & 2 == 0, thresholds < 0)
    values = np.append(np.zeros(len(left)), leaves)
    linear = np.empty((0, 0))
    if tree["is_linear"] != "0":
        linear = np.zeros((len(values), inputs + 1))
        counts, used = numbers("num_features", int), numbers("leaf_features", int)
        require(counts.sum() == len(used))
        linear[np.arange(len(left), len(values)).repeat(counts), used] = scale * numbers("leaf_coeff")
        linear[len(left) :, -1] = scale * numbers("leaf_const")
    return Tree(
        left=padded(np.where(left < 0, len(left) + ~left, left)),
        right=padded(np.where(right < 0, len(left) + ~right, right)),
        columns=padded(numbers("split_feature", int)),
        thresholds=padded(thresholds),
        missing_right=padded(missing_right),
        values=values,
        gains=padded(numbers("split_gain")),
        output=output,
        linear=linear,
    )


def from_xgboost(dump: dict[str, Any]) -> Plain:
    """From XGBoost's JSON model."""
    settings, booster = dump["learner"]["learner_model_param"], dump["learner"]["gradient_booster"]
    model, trees = booster.get("gbtree", booster)["model"], []
    weights = booster.get("weight_drop", model.get("weight_drop", np.ones(len(model["trees"]))))
    for tree, output, weight in zip(model["trees"], model["tree_info"], weights, strict=True):
        require(not any(tree["split_type"]) and int(tree["tree_param"]["size_leaf_vector"]) <= 1)
        conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
        below = np.nextafter(conditions, np.float32(-np.inf))  # an input that equals the condition goes right
        children, missing_right = (tree["left_children"], tree["right_children"]), np.logical_not(tree["default_left"])
        values = weight * conditions.astype(float)
        trees.append(Tree(*children, tree["split_indices"], below, missing_right, values, tree["loss_changes"], output))
    link = _XGBOOST_LINKS.get(dump["learner"]["objective"]["name"], "identity")
    base = np.array(settings["base_score"].strip("[]").split(","), float)  # one for all outputs, before version 3.1
    require((outputs := max(1, int(settings["num_class"]))) <= len(trees))
    bias = np.broadcast_to(np.log(base) if link == "exp" else base, outputs)
    return Trees.join(trees, int(settings["num_feature"]), bias, link)


def from_scikit(estimator: Any, inputs: Array, targets: Array) -> Plain:
    """From the fitted attributes that scikit-learn documents, so any estimator that has them will do.

    Only nearest neighbours need the `inputs` and `targets` that they were fitted to.
    """
    has, is_classifier = partial(hasattr, estimator), hasattr(estimator, "classes_")
    if has("init_"):
        return _gradient_boosting(estimator)
    if has("tree_") or has("estimators_"):
        members = getattr(estimator, "estimators_", [estimator])
        trees = [_scikit_tree(member.tree_, 1 / len(members), equal_say=True) for member in members]
        return Trees.join(trees, estimator.n_features_in_, np.zeros(trees[0].values.shape[1]), "identity")
    if has("calibrated_classifiers_"):
        return _support_vector_classifier(*estimator.calibrated_classifiers_)
    if has("support_vectors_"):
        return _machine(estimator, estimator.support_vectors_, estimator.dual_coef_[0], estimator.intercept_[0])
    if has("X_fit_"):
        return _machine(estimator, estimator.X_fit_, estimator.dual_coef_, 0)
    if has("kernel_"):
        return _gaussian_process(estimator.kernel_, estimator.rows_, estimator.weights_)
    if has("coefs_"):
        activations = (*[estimator.activation] * (len(estimator.coefs_) - 1), estimator.out_activation_)
        return Network(tuple(estimator.coefs_), tuple(estimator.intercepts_), activations)
    if has("theta_"):
        return NaiveBayes(estimator.theta_, estimator.var_, estimator.class_prior_)
    if has("n_neighbors") and is_classifier:
        return Neighbours(inputs, targets, estimator.n_neighbors, estimator.weights, estimator.metric, estimator.p)
    weights = np.atleast_2d(estimator.coef_).T
    link = probability_link(weights.shape[1]) if is_classifier else "identity"
    return Network((weights,), (np.atleast_1d(estimator.intercept_),), (link,))


def _scikit_tree(tree: Any, scale: float, output: int = 0, *, equal_say: bool = False) -> Tree:
    """With `equal_say` its gains sum to 1, as a forest's importances have it."""
    left, right, impurity = tree.children_left, tree.children_right, tree.impurity * tree.weighted_n_node_samples
    gains = (impurity - impurity[left] - impurity[right]) * (left >= 0)
    gains /= (gains.sum() or 1) if equal_say else tree.weighted_n_node_samples[0]
    values = scale * tree.value[:, 0] * (left < 0)[:, None]
    return Tree(left, right, tree.feature, tree.threshold, tree.missing_go_to_left == 0, values, gains, output)


def _gradient_boosting(estimator: Any) -> Plain:
    stages, start = estimator.estimators_, estimator.init_
    bias = np.ravel(getattr(start, "constant_", np.zeros(len(stages[0]))))
    if hasattr(start, "class_prior_"):
        logs = np.log(start.class_prior_)
        bias = np.diff(logs) if len(logs) == 2 else logs
    trees = [
        _scikit_tree(member.tree_, estimator.learning_rate, output)
        for stage in stages
        for output, member in enumerate(stage)
    ]
    link = probability_link(len(bias)) if hasattr(estimator, "classes_") else "identity"
    return Trees.join(trees, estimator.n_features_in_, bias, link)


def _machine(estimator: Any, rows: Floats, weights: Floats, bias: float) -> KernelMachine:
    if estimator.kernel == "linear":
        return KernelMachine("poly", rows, weights, float(bias), np.ones(1))
    # Only the estimator knows what a word such as "scale" came to.
    gamma = estimator._gamma if isinstance(estimator.gamma, str) else estimator.gamma or 1 / rows.shape[1]
    degree, offset = int(estimator.degree), float(estimator.coef0)
    return KernelMachine(estimator.kernel, rows, weights, float(bias), np.full(1, float(gamma)), degree, offset)


def _support_vector_classifier(calibrated: Any) -> Plain:
    machine = calibrated.estimator
    ends = np.cumsum(machine.n_support_)[:-1].tolist()
    parts = zip(np.split(machine.support_vectors_, ends), np.split(machine.dual_coef_.T, ends), strict=True)
    return SupportVectorClassifier(
        tuple(_machine(machine, rows, weights, 0) for rows, weights in parts),
        machine.intercept_,
        -np.array([(sigmoid.a_, sigmoid.b_) for sigmoid in calibrated.calibrators]),
    )


def _gaussian_process(kernel: Any, rows: Floats, weights: Floats) -> Plain:
    """The kernel is signal x shape + trend x (1 + the inputs' product), as `GaussianProcess` builds it."""
    signal, shape, trend = kernel.k1.k1.constant_value, kernel.k1.k2, kernel.k2.k1.constant_value
    name, factor = ("matern", 5) if hasattr(shape, "nu") else ("rbf", 0.5)
    gamma = factor / np.atleast_1d(shape.length_scale) ** 2
    return KernelMachine(name, rows, signal * weights, trend * weights.sum(), gamma, trend=trend * weights @ rows)
