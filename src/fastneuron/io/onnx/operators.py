"""The standard ONNX operators that compute, on constants and on values that depend on the input."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from ...checks import Array
from ...graph.node import Node
from ...graph.ops import OPS
from ..importing import Unsupported
from .shapes import transpose
from .values import Call, Label, Value, check_whole_row, row_axes

FLAG = np.dtype(bool)
ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Pow": np.power, "Neg": np.negative,
    "Div": lambda a, b: np.trunc(a / b).astype(a.dtype) if a.dtype.kind in "iu" else a / b,
    "Abs": np.abs, "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Reciprocal": np.reciprocal,
    "Tanh": np.tanh, "Sign": np.sign, "Where": np.where, "Greater": np.greater, "Less": np.less,
    "GreaterOrEqual": np.greater_equal, "LessOrEqual": np.less_equal, "Not": np.logical_not,
    "IsNaN": np.isnan, "Max": np.maximum, "Min": np.minimum, "Sum": np.add,
}  # fmt: skip
TESTS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN", "Not")
# The op for each operator that is one, and formulas for the rest.
NAMED = {op.onnx: name for name, op in OPS.items() if op.onnx and op.is_elementwise}
NAMED |= {"Sum": "add"}


def _power(x: Node, exponent: Any) -> Node:
    if isinstance(exponent, Node) or exponent.size > 1 or exponent.item() not in (1, 2, 3, 4):
        raise Unsupported("only the constant powers 1 to 4 are supported")
    return reduce(Node.__mul__, [x] * int(exponent.item()))


def _where(condition: Any, a: Any, b: Any) -> Node:
    fills = isinstance(condition, Node) and condition.op == "is_nan" and condition.operands[0] is b
    return Node("fill", b, a) if fills else Node("where", condition, a, b)


FORMULAS: dict[str, Callable[..., Node]] = {
    "Erfc": lambda z: 1 - z.then("erf"),
    "Less": lambda a, b: Node("greater", b, a),
    "LessOrEqual": lambda a, b: Node("greater_equal", b, a),
    "Neg": lambda z: -z,
    "Not": lambda flag: 1 - flag,
    "PRelu": lambda z, slope: (z < 0).then("where", z * slope, z),
    "Pow": _power,
    "Reciprocal": lambda z: 1 / z,
    "Sign": lambda z: (z > 0) - (z < 0),
    "Where": _where,
}
REDUCTIONS: dict[str, Callable[[Node], Node]] = {
    "ReduceSum": lambda z: z.then("sum"),
    "ReduceMean": lambda z: z.then("sum") / z.width,
    "ReduceMax": lambda z: z.then("max"),
    "ReduceLogSumExp": lambda z: z.then("exp").then("sum").then("log"),
}


def broadcast(operands: list[Any]) -> tuple[Value, list[Any]]:
    """A value of the result's shape, and each operand as a whole row or one number for it."""
    if not all(isinstance(each, Value | np.ndarray) for each in operands):
        raise Unsupported("arithmetic on class labels is not supported")
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    values = [each for each in operands if isinstance(each, Value)]
    x = max(values, key=lambda value: len(value.shape))
    added = len(shape) - len(x.shape)
    if x.transposed:
        result = replace(x, row=shape[:1])
    elif x.batch:
        result = replace(x, batch=(1,) * added + x.batch, row=shape[added + len(x.batch) :])
    else:
        result = replace(x, row=shape)
    layouts = {(v.batch, v.transposed, len(v.row) if v.batch else 0) for v in values}
    if result.shape != shape or len(layouts) > 1:
        raise Unsupported(f"broadcasting to {shape} mixes values of different rows")
    return result, [_spread(each, result) for each in operands]


def _spread(operand: Any, result: Value) -> Any:
    if isinstance(operand, Value):
        if operand.width in (1, result.width):
            return operand.node
        places = np.arange(operand.width).reshape(operand.row)
        return operand.node.select(np.broadcast_to(places, result.row).reshape(-1))
    if operand.size == 1:
        return operand.reshape(1)
    target = (*result.row, 1) if result.transposed else (1,) * len(result.batch) + result.row
    try:
        return np.broadcast_to(operand, target).reshape(-1)
    except ValueError:
        raise Unsupported(f"a constant of shape {operand.shape} differs from row to row") from None


def arithmetic(call: Call, *operands: Any) -> Any:
    name = call.operator
    if len(operands) != 2 and name in ("Max", "Min", "Sum"):
        return reduce(lambda a, b: arithmetic(call, a, b), operands)
    if call.opset < 7 and call.get("axis") is not None:  # the second operand begins at that axis
        if not isinstance(operands[1], np.ndarray) or call.get("axis") < 0:
            raise Unsupported("broadcasting a value along a given axis is not supported")
        after = len(operands[0].shape) - call.get("axis") - operands[1].ndim
        operands = operands[0], operands[1].reshape(operands[1].shape + (1,) * after)
    if all(isinstance(each, np.ndarray) for each in operands) and name in ON_CONSTANTS:
        return np.asarray(ON_CONSTANTS[name](*operands))
    if not any(isinstance(each, Value | Label) for each in operands) or name == "Sqrt":
        raise Unsupported("it is not supported on these operands")
    result, parts = broadcast(list(operands))
    numbers = operands[1:] if name == "Where" else () if name == "Not" else operands
    if name == "Pow":
        numbers = operands[:1]
    if odd := [each.dtype for each in numbers if each.dtype.kind != "f"]:
        raise Unsupported(f"it works on {odd[0]} values. Cast them to float first")
    node = FORMULAS[name](*parts) if name in FORMULAS else Node(NAMED[name], *parts)
    return replace(result, node=node, dtype=FLAG if name in TESTS else numbers[0].dtype)


def named_activation(call: Call, x: Value) -> Value:
    name, alpha = {
        "LeakyRelu": ("leaky_relu", call.get("alpha", 0.01)),
        "Elu": ("elu", call.get("alpha", 1.0)),
        "Gelu": ("gelu_tanh" if call.get("approximate") == "tanh" else "gelu", None),
        "Swish": ("silu", None),
    }[call.operator]
    if call.operator == "Swish" and call.get("alpha", 1.0) != 1:
        return x.becomes(x.real * (x.real * call.get("alpha")).then("sigmoid"))
    return x.becomes(x.real.then(name, parameter=alpha))


def hard_sigmoid(call: Call, x: Value) -> Value:
    slope, middle = call.get("alpha", 0.2), call.get("beta", 0.5)
    if middle != 0.5:
        return x.becomes((x.real * slope + middle).then("clip", 0, 1))
    return x.becomes((x.real * (2 * slope)).then("modified_huber"))


def clip(call: Call, x: Any, low: Any = None, high: Any = None) -> Any:
    for name, bound in (("Max", call.setting("min", low)), ("Min", call.setting("max", high))):
        if bound is not None:
            x = arithmetic(Call(name, {}, call.opset, 1), x, np.asarray(bound, x.dtype).reshape(()))
    return x


def softmax(call: Call, x: Value) -> Value:
    axis = call.get("axis", 1 if call.opset < 13 else -1)
    check_whole_row(x, range(axis % len(x.shape), len(x.shape)) if call.opset < 13 else axis)
    return x.becomes(x.real.then("log_softmax" if call.operator == "LogSoftmax" else "softmax"))


def reduction(call: Call, x: Value, axes: Any = None) -> Value:
    axes = call.setting("axes", axes, [])
    if not len(axes) and call.get("noop_with_empty_axes"):
        return x
    axes = axes if len(axes) else range(len(x.shape))
    check_whole_row(x, axes)
    left = len(x.row) - (0 if call.get("keepdims", 1) else len(row_axes(x, axes)))
    return x.becomes(REDUCTIONS[call.operator](x.real), (1,) * left)


def cast(call: Call, x: Any, like: Any = None) -> Any:
    is_like = call.operator == "CastLike"
    dtype = like.dtype if is_like else helper.tensor_dtype_to_np_dtype(call.attributes["to"])
    if isinstance(x, Label):
        return Label(x.scores, x.classes.astype(dtype))
    if not isinstance(x, Value):
        return x.astype(dtype)
    if dtype == FLAG != x.dtype:
        return replace(x, node=x.node.then("abs") > 0, dtype=dtype)
    is_exact = dtype.kind in "biuf" and np.can_cast(x.dtype, dtype)
    if not is_exact and dtype not in (np.float32, np.float64):
        raise Unsupported(f"rounding {x.dtype} values to {dtype} is not supported")
    return replace(x, dtype=dtype)


def dropout(_call: Call, x: Any, _ratio: Any = None, training: Any = None) -> Any:
    if training is not None and training.any():
        raise Unsupported("it is in training mode. Export the model in evaluation mode")
    return x


def batch_normalization(call: Call, x: Value, *constants: Array) -> Value:
    if call.get("training_mode") or call.outputs > 1:
        raise Unsupported("it is in training mode. Export the model in evaluation mode")
    along_channels = (-1,) + (1,) * (len(x.shape) - 2)
    constants = tuple(each.reshape(along_channels) for each in constants)
    _, (_, times, plus, mean, variance) = broadcast([x, *constants])
    spread = np.sqrt(variance.astype(float) + call.get("epsilon", 1e-5))
    return x.becomes(x.real.standardized(mean, spread).affine(times, plus))


def matmul(_call: Call, a: Any, b: Any) -> Any:
    if isinstance(a, Value) == isinstance(b, Value):
        raise Unsupported("one of its factors must be a constant, and the other not")
    x, weights = (a, b.T) if isinstance(a, Value) else (b, a)
    summed = x.shape[-1] if x is a or len(x.shape) == 1 else x.shape[-2]
    along_rows = len(x.shape) == 1 or (x is a) != x.transposed
    if weights.ndim > 2 or summed != x.width or not along_rows or not x.row:
        raise Unsupported(f"it must sum over all of a row's values, but gets shape {x.shape}")
    return x.becomes(x.real.dense(np.atleast_2d(weights)), (*x.row[:-1], *weights.shape[:-1]))


def gemm(call: Call, a: Any, b: Any, c: Any = None) -> Any:
    a = transpose(call, a) if call.get("transA") else a
    b = transpose(call, b) if call.get("transB") else b
    product = matmul(call, a, b)
    product = product.becomes(product.node * call.get("alpha", 1.0))
    if c is None or not call.get("beta", 1.0):
        return product
    result, (node, plus) = broadcast([product, c])
    return result.becomes(node + plus * np.float64(call.get("beta", 1.0)))


def convolution(call: Call, x: Value, weights: Array, bias: Any = 0.0) -> Value:
    """MATLAB writes a fully connected layer as a kernel that covers the whole input."""
    padded = any(call.get("pads", [])) or call.get("auto_pad", "").startswith("SAME")
    if weights.shape[1:] != x.shape[1:] or padded or max(call.get("dilations", [1])) > 1:
        raise Unsupported("only a kernel that covers its whole input, unpadded, is supported")
    node = x.real.dense(weights.reshape(len(weights), -1), bias)
    return x.becomes(node, (len(weights),) + (1,) * (len(x.row) - 1))


def argmax(call: Call, x: Value) -> Label:
    check_whole_row(x, call.get("axis", 0))
    if call.get("select_last_index"):
        raise Unsupported("select_last_index is not supported")
    return Label(x.node, np.arange(x.width))


def constant(call: Call) -> Array:
    [(name, value)] = call.attributes.items()
    return np.asarray(value, np.float32 if "float" in name else None)


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([*NAMED, *FORMULAS, *ON_CONSTANTS], arithmetic),
    **dict.fromkeys(REDUCTIONS, reduction),
    **dict.fromkeys(("LeakyRelu", "Elu", "Gelu", "Swish"), named_activation),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    **dict.fromkeys(("Cast", "CastLike"), cast),
    "ArgMax": argmax,
    "BatchNormalization": batch_normalization,
    "Clip": clip,
    "Constant": constant,
    "Conv": convolution,
    "Dropout": dropout,
    "Gemm": gemm,
    "HardSigmoid": hard_sigmoid,
    "MatMul": matmul,
}
