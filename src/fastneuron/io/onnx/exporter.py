"""Writing a model's graph as ONNX, op by op as the table spells each."""

import json
from typing import Any

import numpy as np

from ...extras import require
from ...graph.graph import Output
from ...graph.heads import has_probabilities, head
from ...graph.lowering import lowered
from ...graph.node import Node, input_of, ordered
from ...graph.ops import OPS
from ...models.model import Model
from ..files import PathLike, graph_without_code, replacing

OPSET, IR_VERSION = 18, 8
SINGLE_ONLY = ("LeakyRelu", "Elu", "Softplus", "Erf")  # ONNX Runtime has no float64 for these
BOOLEAN = ("Greater", "GreaterOrEqual", "IsNaN")


def to_onnx(model: Model, path: PathLike) -> None:
    """Write a graph with the input `x` and the output `y`, and a classifier's `label` and
    `probabilities` where it has them."""
    graph = graph_without_code(model, "an ONNX file")
    y = lowered(graph.z, model.dtype)
    graph = graph.with_y(y if graph.y is graph.z else graph.y.on([y]))
    outputs = {"y": head(graph, "output")}
    if graph.task != "regression":
        outputs["label"] = head(graph, "predict")
    if has_probabilities(graph):
        outputs["probabilities"] = head(graph, "predict_proba")
    writer = Writer(model.dtype, next(node for node in graph.nodes if node.op == "input"))
    described = [writer.publish(name, output) for name, output in outputs.items()]
    helper, inputs = writer.onnx.helper, [writer.describe("x", model.dtype, model.n_inputs)]
    proto = helper.make_model(
        helper.make_graph(writer.nodes, "fastneuron", inputs, described, writer.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fastneuron",
    )
    conventions = model.conventions and model.conventions._asdict()
    naming = {"features": model.features, "classes": model.classes, "conventions": conventions}
    helper.set_model_props(proto, {"fastneuron": json.dumps(naming, default=str)})
    with replacing(path) as file:
        file.write(proto.SerializeToString())


class Writer:
    """Every tensor is shaped (rows, width)."""

    def __init__(self, dtype: np.dtype[Any], x: Node) -> None:
        self.onnx, self.dtype = require("onnx", "onnx", "to_onnx"), dtype
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names = {x: "x"}
        self.flags: dict[str, str] = {}  # the boolean tensor behind each of 0s and 1s

    def add(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """Operands are the names of earlier results, or arrays."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: Any) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return f"c{len(self.constants) - 1}"

    def cast(self, name: str, dtype: Any) -> str:
        return self.add("Cast", name, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def describe(self, name: str, dtype: np.dtype[Any], width: int | None) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        shape = ["rows", width] if width else ["rows"]
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)

    def publish(self, name: str, output: Output) -> Any:
        if (labels := output.labels) is None:
            values, dtype = self.write(output.node), self.dtype
        else:
            if labels.dtype.kind in "UO":
                if not all(isinstance(label, str) for label in labels.tolist()):
                    raise ValueError(
                        "ONNX labels are all numbers or all text. Rename them with replace()"
                    )
                labels = labels.astype(object)
            places = self.cast(self.write(output.node.then("fill", 0)), np.int64)
            values, dtype = self.add("Gather", labels, places), labels.dtype
        shape = [-1, output.axis] if output.axis else [-1]
        self.add("Reshape", values, np.array(shape), output=name)
        return self.describe(name, dtype, output.axis)

    def write(self, last: Node) -> str:
        for node in ordered(last):
            if node not in self.names:
                self.names[node] = self._write_one(node)
        return self.names[last]

    def _write_one(self, node: Node) -> str:
        if node.op == "constant":
            with np.errstate(over="ignore"):
                return self._constant(node.parameter.astype(self.dtype))
        operator, operands = OPS[node.op].onnx, [self.names[each] for each in node.operands]
        if operator is None or (self.dtype == np.float64 and operator in SINGLE_ONLY):
            return self._spell_out(node)
        if operator == "Where":
            operands[0] = self.flags.get(operands[0]) or self.cast(operands[0], bool)
        inputs, attributes = _settings(node)
        result = self.add(operator, *operands, *inputs, **attributes)
        if operator in BOOLEAN:
            self.flags[real := self.cast(result, self.dtype)] = result
            return real
        return self.cast(result, self.dtype) if operator == "ArgMax" else result

    def _spell_out(self, node: Node) -> str:
        # Stand-ins for the operands keep the walk to the spelling's own nodes.
        operands = [old if old.op == "constant" else input_of(old.width) for old in node.operands]
        self.names.update(zip(operands, [self.names[old] for old in node.operands], strict=True))
        parameters = [] if node.parameter is None else [node.parameter]
        spelt = (spelling(*operands, *parameters) for spelling in OPS[node.op].spellings)
        is_double = self.dtype == np.float64
        usable = (y for y in spelt if not (is_double and any(n.op == "erf" for n in ordered(y))))
        return self.write(next(usable))


def _settings(node: Node) -> tuple[list[Any], dict[str, Any]]:
    """The operator's further inputs, and its attributes."""
    op = OPS[node.op]
    if op.parameter == "weights":
        return [node.parameter.matrix, node.parameter.bias], {"transB": 1}
    if op.parameter == "alpha":
        return [], {"alpha": float(node.parameter)}
    if op.parameter == "places":
        return [node.parameter.astype(np.int64)], {"axis": 1}
    if op.onnx == "ReduceSum":
        return [np.array([1], np.int64)], {}
    if op.onnx == "ArgMax":
        return [], {"axis": 1, "select_last_index": int(node.op == "last_argmax")}
    return [], {} if op.is_elementwise else {"axis": 1}
