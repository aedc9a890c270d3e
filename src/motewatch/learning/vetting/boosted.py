"""Stored CatBoost, LightGBM and XGBoost models."""

import io
import re
import struct
from typing import Any

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.learning.cbm import Trees

_DEEPEST = 16
_BORDERS_A_BUCKET = 254
_UBJSON_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_LIGHTGBM_NODES = ("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child")
_XGBOOST_NODES = ("left_children", "right_children", "parents", "split_indices", "split_conditions", "split_type")


def vet_catboost(content: bytes) -> None:
    trees = Trees.read(content)
    counts = np.array([len(borders) for borders in trees.borders], int)
    _require(trees.only_numbers and trees.positions == [(place, place) for place in range(len(counts))])
    _require(trees.outputs > 0 and len(trees.bias) in (0, trees.outputs) and len(trees.sizes) > 0)
    _require(np.array_equal(trees.starts, np.cumsum(trees.sizes) - trees.sizes) and trees.sizes.min() >= 0)
    _require(len(trees.splits) == trees.sizes.sum() and len(trees.buckets) in (0, len(trees.splits)))
    _require(_within(trees.splits, counts.sum()) and _within(trees.buckets, (-(-counts // _BORDERS_A_BUCKET)).sum()))
    _require(len(trees.leaves) == trees.outputs * len(trees.weights))
    if not len(trees.steps):
        _require(trees.sizes.max() <= _DEEPEST and len(trees.weights) == (2**trees.sizes).sum())
        return
    ends = np.repeat(trees.starts + trees.sizes, trees.sizes)
    _require(len(trees.leaf_places) == len(ends) and (np.arange(len(ends)) + trees.steps.max(axis=1) < ends).all())
    _require(_within(trees.leaf_places[trees.steps.min(axis=1) == 0], len(trees.leaves) - trees.outputs + 1))


def vetted_lightgbm(text: str) -> str:
    """Without its list of sizes, by which LightGBM would read in threads that end the process at any fault."""
    body = re.sub(r"\ntree_sizes=.*", "", text).partition("\nend of trees")[0]
    _require(re.fullmatch(r"tree\n(\w+=[ -~]*\n|average_output\n|\n)*", body))
    header, *trees = (dict(re.findall(r"(\w+)=(.*)", part)) for part in body.split("\nTree="))
    columns, classes = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    _require(classes == int(header["num_tree_per_iteration"]) and trees and len(trees) % classes == 0)
    _require(all(int(count) == classes for count in re.findall(r"num_class:(\S*)", header["objective"])))
    for tree in trees:
        leaves = int(tree["num_leaves"])
        _require(tree["num_cat"] == "0" and len(tree["leaf_value"].split()) == leaves > 0)
        _require(all(len(tree[name].split()) == leaves - 1 for name in _LIGHTGBM_NODES))
        children = np.array([_whole(tree["left_child"]), _whole(tree["right_child"])])
        _require(_within(children + leaves, 2 * leaves - 1) and ((children < 0) | (children > range(leaves - 1))).all())
        _require(_within(_whole(tree["split_feature"]), columns) and not (_whole(tree["decision_type"]) & 1).any())
        if tree["is_linear"] != "0":
            terms, used = _whole(tree["num_features"]), _whole(tree["leaf_features"])
            _require(len(terms) == len(tree["leaf_const"].split()) == leaves and _within(terms, columns + 1))
            _require(terms.sum() == len(used) == len(tree["leaf_coeff"].split()) and _within(used, columns))
    return f"{body}\nend of trees\n"


def vet_xgboost(content: bytes) -> None:
    learner = _ubjson(io.BytesIO(content))["learner"]
    settings, booster = learner["learner_model_param"], learner["gradient_booster"]
    columns, outputs = int(settings["num_feature"]), max(1, int(settings["num_class"]))
    model = booster.get("gbtree", booster)["model"]
    trees, rounds = model["trees"], np.array(model["iteration_indptr"])
    _require(settings["num_target"] == "1" and _within(np.array(model["tree_info"]), outputs))
    _require(rounds[0] == 0 and rounds[-1] == len(trees) == len(model["tree_info"]) and (np.diff(rounds) > 0).all())
    _require(len(booster.get("weight_drop", trees)) == len(trees) == int(model["gbtree_model_param"]["num_trees"]))
    for number, tree in enumerate(trees):
        nodes = int(tree["tree_param"]["num_nodes"])
        _require(tree["id"] == number and tree["tree_param"]["size_leaf_vector"] in ("0", "1"))
        _require(nodes > 0 and all(len(tree[name]) == nodes for name in _XGBOOST_NODES))
        _require(not any(tree["split_type"]) and not len(tree["categories_nodes"]))
        inner = np.flatnonzero(np.array(tree["left_children"]) != -1)
        left, right, parents, used = (np.array(tree[name], int) for name in _XGBOOST_NODES[:4])
        _require((left[inner] > inner).all() and (right[inner] == left[inner] + 1).all())
        _require(_within(right[inner], nodes) and _within(parents[1:], nodes) and _within(used[inner], columns))


def _ubjson(stream: io.BytesIO, kind: bytes = b"") -> Any:
    """The part of the format that XGBoost writes."""
    kind = kind or stream.read(1)
    if kind == b"{":
        members = {}
        while (mark := stream.read(1)) != b"}":
            name = stream.read(_ubjson(stream, mark)).decode()
            _require(name not in members)
            members[name] = _ubjson(stream)
        return members
    if kind == b"[":
        if stream.read(1) == b"#":
            return [_ubjson(stream) for _ in range(_ubjson(stream))]
        code, _, count = _UBJSON_NUMBERS[stream.read(1)], stream.read(1), _ubjson(stream)
        _require(0 <= count < 2**31)
        return np.frombuffer(stream.read(count * struct.calcsize(code)), code, count)
    if kind == b"S":
        return stream.read(_ubjson(stream)).decode()
    return struct.unpack(_UBJSON_NUMBERS[kind], stream.read(struct.calcsize(_UBJSON_NUMBERS[kind])))[0]


def _whole(numbers: str) -> Ints:
    return np.array(numbers.split(), int)


def _within(indices: Ints, length: int) -> bool:
    return bool(((indices >= 0) & (indices < length)).all())


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("its trees are malformed")
