"""Writing a model as an ONNX graph."""

import json
import math
from typing import Any

import numpy as np

from .. import activations
from ..base import Model
from ..extras import require
from ..files import PathLike, replacing
from ..heads import PROBABILITIES
from ..models import layers_of
from ..rows import Array
from ..steps import Apply, Dense, Prepare

OPSET, IR_VERSION = 18, 8
DIRECT = {
    "sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "exp": "Exp", "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
}  # fmt: skip
# ONNX Runtime has these for float32 alone, so for float64 they are spelt out.
SINGLE_ONLY = {"leaky_relu": "LeakyRelu", "elu": "Elu", "softplus": "Softplus"}


class Graph:
    """Calling it adds a node. Operands are the names of earlier results, or constants."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.onnx, self.dtype = require("onnx", "onnx", "to_onnx"), dtype
        self.real = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, self.dtype)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return f"c{len(self.constants) - 1}"

    def describe(self, name: str, dtype: np.dtype[Any], width: int | None) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        return self.onnx.helper.make_tensor_value_info(
            name, kind, ["rows", width][: 1 + bool(width)]
        )

    def publish(self, name: str, value: str, dtype: np.dtype[Any], width: int | None) -> None:
        self("Reshape", value, np.array([-1, width] if width else [-1]), output=name)
        self.outputs.append(self.describe(name, dtype, width))


def to_onnx(model: Model, path: PathLike) -> None:
    """Write a graph with the input `x` and the output `y`, and a classifier's `label` and
    `probabilities` where it has them."""
    for layer in layers_of(model):
        if callable(layer.activation):
            name = activations.name(layer.activation)
            raise ValueError(
                f"the Python function {name} cannot be exported. Use a named activation"
            )
    g, z, ending = Graph(model.dtype), "x", model._ending
    for step in model._body:
        z = _step(g, step, z)
    y = _activation(g, Apply(str(ending.activation), ending.alpha or 0.0), z)
    g.publish("y", y, model.dtype, ending.head("output").width)
    if ending.task != "regression":
        _label(g, model, z)
        if ending.activation in PROBABILITIES + activations.SOFTMAXES:
            g.publish(
                "probabilities",
                _probabilities(g, model, z, y),
                model.dtype,
                ending.head("predict_proba").width,
            )
    helper = g.onnx.helper
    inputs = [g.describe("x", model.dtype, model.n_inputs)]
    proto = helper.make_model(
        helper.make_graph(g.nodes, "fastneuron", inputs, g.outputs, g.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fastneuron",
    )
    naming = {"features": model.features, "classes": model.classes}
    helper.set_model_props(proto, {"fastneuron": json.dumps(naming, default=str)})
    with replacing(path) as file:
        file.write(proto.SerializeToString())


def _step(g: Graph, step: Any, x: str) -> str:
    if isinstance(step, Dense):
        return g("Gemm", x, step.weights, step.bias, transB=1)
    if not isinstance(step, Prepare):
        return _activation(g, step, x)
    if not np.isnan(step.fill).all():
        x = g("Where", g("IsNaN", x), step.fill, x)
    if np.isfinite([step.low, step.high]).any():
        x = g("Min", g("Max", x, step.low), step.high)
    return g("Sub", x, step.mean)


def _activation(g: Graph, step: Apply, z: str) -> str:
    name, alpha = step
    if name in DIRECT:
        return g(DIRECT[name], z)
    if name in SINGLE_ONLY and g.dtype == np.float32:
        return g("Softplus", z) if name == "softplus" else g(SINGLE_ONLY[name], z, alpha=alpha)
    if name in ("step", "unit_step"):
        fired = g("Cast", g("Greater" if name == "step" else "GreaterOrEqual", z, 0), to=g.real)
        return g("Where", g("IsNaN", z), z, fired)
    if name in ("leaky_relu", "elu"):
        below = z if name == "leaky_relu" else g("Sub", g("Exp", z), 1)
        return g("Where", g("Less", z, 0), g("Mul", below, alpha), z)
    if name == "softplus":
        return g("Add", g("Relu", z), g("Log", g("Add", g("Exp", g("Neg", g("Abs", z))), 1)))
    if name == "modified_huber":
        return g("Clip", g("Add", g("Mul", z, 0.5), 0.5), 0, 1)
    if name == "gelu" and g.dtype == np.float64:
        return _gelu_without_erf(g, z)
    if name == "gelu":
        return g("Mul", g("Mul", z, g("Add", g("Erf", g("Div", z, math.sqrt(2))), 1)), 0.5)
    if name == "gelu_tanh":
        cubic = g("Mul", z, g("Add", g("Mul", g("Mul", z, z), 0.044715), 1))
        return g("Mul", z, g("Sigmoid", g("Mul", cubic, math.sqrt(8 / math.pi))))
    return g("Mul", z, g("Sigmoid", z)) if name == "silu" else z


def _gelu_without_erf(g: Graph, z: str) -> str:
    """relu(z) - a Phi(-a) for a = |z|, where Phi(-a) exp(a**2 / 2) is smooth in a / (a + 4)."""
    last = 9.0  # Phi(-9) is 1e-19

    def smooth(t: float) -> float:
        a = 4 * (t + 0.35) / (0.65 - t)
        return math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2)

    domain = [-0.35, last / (last + 4) - 0.35]
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(smooth), 16, domain)
    total, *coefficients = series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
    a = g("Min", g("Abs", z), last)
    t = g("Sub", g("Div", a, g("Add", a, 4)), 0.35)
    for coefficient in coefficients:
        total = g("Add", g("Mul", t, total), coefficient)
    bell = g("Exp", g("Mul", g("Mul", a, a), -0.5))
    return g("Sub", g("Relu", z), g("Mul", g("Mul", a, total), bell))


def _label(g: Graph, model: Model, z: str) -> None:
    ending = model._ending
    classes: Array = ending.classes
    if classes.dtype.kind in "UO":
        if not all(isinstance(label, str) for label in classes.tolist()):
            raise ValueError("ONNX labels are all numbers or all text. Rename them with replace()")
        classes = classes.astype(object)
    if ending.task == "multilabel" or (ending.task, ending.activation) == ("binary", "unit_step"):
        fires = g("GreaterOrEqual" if ending.activation == "unit_step" else "Greater", z, 0)
        places = g("Cast", fires, to=g.onnx.TensorProto.INT64)
    else:
        last = ending.task == "multiclass" and ending.conventions.ties == "last"
        scores = _both_scores(g, z) if ending.task == "binary" else z
        places = g("ArgMax", scores, axis=1, select_last_index=int(last))
    label = places if ending.labels is None else g("Gather", classes, places)
    g.publish("label", label, classes.dtype, ending.head("predict").width)


def _both_scores(g: Graph, z: str) -> str:
    return g("Concat", g("Neg", z), z, axis=1)


def _probabilities(g: Graph, model: Model, z: str, y: str) -> str:
    task, name = model._ending.task, str(model._ending.activation)
    if task == "binary":
        return _activation(g, Apply(name), _both_scores(g, z))
    if name in activations.SOFTMAXES or task == "multilabel":
        return g("Softmax", z) if name == "log_softmax" else y
    if name == "sigmoid":  # through logarithms, since ONNX Runtime's sigmoid has no small values
        return g("Softmax", g("Neg", _activation(g, Apply("softplus"), g("Neg", z))))
    across = np.array([1])
    all_zero, total = model._ending.conventions.all_zero, g("ReduceSum", y, across)
    if all_zero == "nan":
        return g("Div", y, total)
    is_empty = g("Cast", g("LessOrEqual", total, 0), to=g.real)
    if all_zero == "zero":
        return g("Div", y, g("Add", total, is_empty))
    y = g("Add", y, is_empty)
    return g("Div", y, g("ReduceSum", y, across))
