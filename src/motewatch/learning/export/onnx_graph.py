"""Oblivious trees as ONNX, with plain tensors in and out."""

import json
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, SessionOptions

from motewatch.core.arrays import Floats
from motewatch.learning.export.checking import LEAST_AGREEMENT, Exported, Reference
from motewatch.learning.oblivious import Forest

_OPSET = 17


def onnx_export(reference: Reference) -> Exported:
    """A prediction is float32, or float64 if the target is too large, small or finely spread for that."""
    options = SessionOptions()
    options.intra_op_num_threads = 1
    for kind in (np.float32,) if reference.model.schema.classes else (np.float32, np.float64):
        with np.errstate(over="ignore"):
            content, rows = _graph(reference, np.dtype(kind)), reference.rows.astype(np.float32)
        outputs = InferenceSession(content, options, ["CPUExecutionProvider"]).run(None, {"inputs": rows})
        if (agreement := min(map(reference.agreement, outputs))) >= LEAST_AGREEMENT:
            break
    return Exported((content,), agreement)


def _graph(reference: Reference, kind: np.dtype[Any]) -> bytes:
    """`inputs` is float32, rows by columns. Out come `prediction`; or `label` (a number) and `probabilities`."""
    model, forest, classes = reference.model, reference.forest, reference.model.schema.classes
    nodes, constants = [_ensemble(forest, reference.class_scores() if classes else forest.leaves)], []
    number = helper.np_dtype_to_tensor_dtype(kind)
    outputs: list[tuple[str, int, list[str | int]]]

    def apply(operation: str, source: str, output: str, *operands: object, **attributes: Any) -> str:
        names = [f"{output} {place}" for place in range(len(operands))]
        for name, operand in zip(names, operands, strict=True):
            array = np.array(operand, np.int64 if operation == "Reshape" else kind)
            constants.append(numpy_helper.from_array(array, name))
        nodes.append(helper.make_node(operation, [source, *names], [output], **attributes))
        return output

    if (transform := model.predictor.target_transform) is None:
        apply("ArgMax", apply("Softmax", "sums", "probabilities"), "label", axis=1, keepdims=0)
        outputs = [("label", TensorProto.INT64, ["rows"]), ("probabilities", number, ["rows", len(classes)])]
    else:
        value = apply("Mul", apply("Cast", "sums", "cast", to=number), "scaled", transform.scale)
        value = apply("Add", value, "shifted", transform.shift)
        if transform.kind.startswith("log"):
            value = apply("Sub", apply("Exp", value, "raised"), "undone", transform.offset)
        elif transform.kind == "sqrt":
            value = apply("Pow", apply("Max", value, "root", 0), "undone", 2)
        apply("Reshape", apply("Max", value, "floored", 0) if transform.non_negative else value, "prediction", [-1])
        outputs = [("prediction", number, ["rows"])]

    inputs = [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, ["rows", len(model.schema.names)])]
    graph = helper.make_graph(
        nodes, "motewatch", inputs, [helper.make_tensor_value_info(*each) for each in outputs], constants
    )
    opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", 2)]
    result = helper.make_model(graph, opset_imports=opsets, ir_version=8, doc_string=model.notice or "")
    helper.set_model_props(result, {"inputs": json.dumps(model.schema.names), "classes": json.dumps(classes)})
    return bytes(result.SerializeToString())


def _ensemble(forest: Forest, leaves: Floats) -> NodeProto:
    """Node n's children are 2n + 1 (no) and 2n + 2 (yes). The root asks the last level's question, so that the leaves
    come in their own order."""
    trees, count, outputs = leaves.shape
    nodes = np.arange(2 * count - 1)
    is_split = nodes < count - 1
    levels = np.where(is_split, forest.columns.shape[1] - 1 - np.log2(nodes + 1).astype(int), 0)
    columns, borders = forest.columns[:, levels], forest.borders[:, levels]
    tree_of, leaf_of, output_of = np.indices(leaves.shape)
    by_node = {
        "treeids": np.arange(trees)[:, None],
        "nodeids": nodes,
        "featureids": columns,
        "values": borders,
        "modes": np.where(is_split, "BRANCH_GT", "LEAF"),
        "falsenodeids": is_split * (2 * nodes + 1),
        "truenodeids": is_split * (2 * nodes + 2),
        "missing_value_tracks_true": (forest.missing_high[columns] & np.isfinite(borders)).astype(int),
    }
    by_leaf = {"treeids": tree_of, "nodeids": leaf_of + count - 1, "ids": output_of, "weights": leaves}
    arrays = {f"nodes_{name}": np.broadcast_to(values, columns.shape) for name, values in by_node.items()}
    arrays |= {f"target_{name}": values for name, values in by_leaf.items()}
    lists: dict[str, Any] = {name: values.ravel().tolist() for name, values in arrays.items()}
    return helper.make_node(
        "TreeEnsembleRegressor", ["inputs"], ["sums"], domain="ai.onnx.ml", n_targets=outputs, **lists
    )
