"""A CatBoost model as ONNX, with plain tensors in and out."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, checker, helper, load_from_string, numpy_helper

from motewatch.learning.learners import CatBoost
from motewatch.learning.model import TableModel

_OPSET = 17


def onnx_bytes(model: TableModel) -> bytes:
    """`inputs` is float32, rows by columns. Out come `prediction`; or `label` (a number) and `probabilities`."""
    predictor, classes = model.predictor, model.schema.classes
    assert isinstance(predictor.learner, CatBoost)
    native = load_from_string(predictor.learner.saved_as("onnx"))
    trees = native.graph.node[0]  # what follows it wraps the probabilities in a list of maps
    trees.input[0] = "inputs"
    nodes, constants = [trees], []
    outputs: list[tuple[str, int, list[str | int]]]

    def apply(operation: str, source: str, output: str, *operands: object, **attributes: Any) -> str:
        names = [f"{output} {place}" for place in range(len(operands))]
        for name, operand in zip(names, operands, strict=True):
            array = np.array(operand, np.int64 if operation == "Reshape" else np.float32)
            constants.append(numpy_helper.from_array(array, name))
        nodes.append(helper.make_node(operation, [source, *names], [output], **attributes))
        return output

    if (transform := predictor.target_transform) is None:
        trees.output[:] = ["unused label", "probabilities"]
        apply("ArgMax", "probabilities", "label", axis=1, keepdims=0)
        outputs = [("label", TensorProto.INT64, ["rows"]), ("probabilities", TensorProto.FLOAT, ["rows", len(classes)])]
    else:
        value = apply("Add", apply("Mul", trees.output[0], "scaled", transform.scale), "shifted", transform.shift)
        if transform.kind.startswith("log"):
            value = apply("Sub", apply("Exp", value, "raised"), "undone", transform.offset)
        elif transform.kind == "sqrt":
            value = apply("Pow", apply("Relu", value, "root"), "undone", 2)
        apply("Reshape", apply("Relu", value, "floored") if transform.non_negative else value, "prediction", [-1])
        outputs = [("prediction", TensorProto.FLOAT, ["rows"])]

    inputs = [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, ["rows", len(model.schema.names)])]
    graph = helper.make_graph(
        nodes, "motewatch", inputs, [helper.make_tensor_value_info(*each) for each in outputs], constants
    )
    opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", 2)]
    result: ModelProto = helper.make_model(graph, opset_imports=opsets, ir_version=8, doc_string=model.notice or "")
    helper.set_model_props(result, {"inputs": json.dumps(model.schema.names), "classes": json.dumps(classes)})
    checker.check_model(result)
    return bytes(result.SerializeToString())
