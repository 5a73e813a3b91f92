"""What each standard ONNX operator does to constants and to values that depend on the input."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from ..rows import Array
from .flow import Flow, Unsupported, concatenate
from .onnx_values import Label, Value


class Node(NamedTuple):
    operator: str
    attributes: dict[str, Any]
    opset: int
    outputs: int

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def setting(self, name: str, given: Any, default: Any = None) -> Any:
        """An option that is an attribute in old opsets and an input in new ones."""
        if isinstance(given, Value):
            raise Unsupported(f"its {name} must be a constant")
        return self.get(name, default) if given is None else given


def _softplus(z: Array) -> Any:
    return np.logaddexp(0, z)


FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power,
    "Neg": np.negative, "Abs": np.abs, "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log,
    "Reciprocal": lambda z: 1 / z, "Tanh": np.tanh, "Sign": np.sign, "Where": np.where,
    "Erf": np.vectorize(math.erf, otypes=[float]), "Erfc": np.vectorize(math.erfc, otypes=[float]),
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less, "IsNaN": np.isnan,
    "LessOrEqual": np.less_equal, "Not": np.logical_not, "Softplus": _softplus,
    "Max": lambda *each: reduce(np.maximum, each), "Min": lambda *each: reduce(np.minimum, each),
    "Sum": lambda *each: reduce(np.add, each), "Relu": lambda z: np.maximum(z, 0),
    "Sigmoid": lambda z: np.exp(-_softplus(-z)), "PRelu": lambda z, a: np.where(z < 0, a * z, z),
}  # fmt: skip
ACTIVATIONS = {
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Exp": "exp",
    "Softplus": "softplus",
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ReduceLogSumExp": np.logaddexp.reduce,
}


def per_column(constant: Any, x: Value) -> Array:
    """A constant that broadcasts against x, as one number or one for each of a row's values."""
    constant = np.asarray(constant)
    if constant.size == 1:
        return np.reshape(constant, ())
    target = (*x.row, 1) if x.transposed else (1,) * len(x.batch) + x.row
    try:
        return np.broadcast_to(constant, (1,) * (constant.ndim - len(target)) + target).reshape(-1)
    except ValueError:
        raise Unsupported(
            f"a constant of shape {constant.shape} is not the same for each row"
        ) from None


def formula(
    node: Node,
    function: Callable[..., Any],
    operands: list[Any],
    extend: Callable[[Flow], Flow] | None = None,
) -> Any:
    values = [each for each in operands if isinstance(each, Value)]
    if any(isinstance(each, Label) for each in operands):
        raise Unsupported("arithmetic on class labels is not supported")
    if not values:
        return np.asarray(function(*operands))
    x = max(values, key=lambda value: value.width)
    if np.broadcast_shapes(*(value.shape for value in values)) != x.shape:
        raise Unsupported("it mixes values of different rows")
    operands = [each if isinstance(each, Value) else per_column(each, x) for each in operands]
    flow = extend(x.flow) if extend and x.flow and not x.normalised else None
    return Value(x.batch, x.row, flow, function, operands, node.operator, extend, x.transposed)


def arithmetic(node: Node, *operands: Any) -> Any:
    name, function = node.operator, FORMULAS[node.operator]
    values = [each for each in operands if isinstance(each, Value)]
    if node.opset < 7 and node.get("axis") not in (None, 1, -1):
        raise Unsupported("broadcasting along a given axis is not supported")
    if not values and name == "Div" and operands[0].dtype.kind == "i":
        return np.asarray(np.trunc(operands[0] / operands[1]), operands[0].dtype)
    if name == "Where" and values and _fills_nan(*operands):
        x = operands[2]
        return x.becomes(x.plain_flow().fill(per_column(operands[1], x)))
    extend: Callable[[Flow], Flow] | None = None
    if name in ACTIVATIONS:
        extend = partial(Flow.activate, name=ACTIVATIONS[name])
    elif len(values) == 1 and len(operands) <= 2:
        extend = _with_constant(name, values[0], operands)
    return formula(node, function, list(operands), extend)


def _fills_nan(condition: Any, fill: Any, x: Any) -> bool:
    tested = (
        isinstance(condition, Value) and condition.operator == "IsNaN" and condition.operands[0]
    )
    return tested is x and isinstance(fill, np.ndarray)


def _with_constant(name: str, x: Value, operands: tuple[Any, ...]) -> Callable[[Flow], Flow] | None:
    if len(operands) == 1:
        return partial(Flow.affine, times=-1) if name == "Neg" else None
    first = operands[0] is x
    constant = per_column(operands[1 if first else 0], x).astype(float)
    if name in ("Max", "Min") and x.flow and not x.flow.sums:
        low, high = (constant, np.inf) if name == "Max" else (-np.inf, constant)
        return partial(Flow.clip, low=low, high=high)
    rescalings = {
        "Add": (1, constant),
        "Sum": (1, constant),
        "Mul": (constant, 0),
        "Sub": (1, -constant) if first else (-1, constant),
        "Div": (1 / constant, 0) if first else None,
    }
    rescaling = rescalings.get(name)
    return None if rescaling is None else lambda flow: flow.affine(*rescaling)


def named_activation(node: Node, x: Value) -> Value:
    name, alpha = {
        "LeakyRelu": ("leaky_relu", node.get("alpha", 0.01)),
        "Elu": ("elu", node.get("alpha", 1.0)),
        "Gelu": ("gelu_tanh" if node.get("approximate") == "tanh" else "gelu", None),
        "Swish": ("silu", None),
    }[node.operator]
    if node.operator == "Swish" and node.get("alpha", 1.0) != 1:
        raise Unsupported("only alpha=1 is supported")
    return x.becomes(x.plain_flow().activate(name, alpha))


def hard_sigmoid(node: Node, x: Value) -> Value:
    slope, middle = node.get("alpha", 0.2), node.get("beta", 0.5)
    return x.becomes(x.plain_flow().affine(2 * slope, 2 * middle - 1).activate("modified_huber"))


def clip(node: Node, x: Any, low: Any = None, high: Any = None) -> Any:
    low, high = node.setting("min", low, -np.inf), node.setting("max", high, np.inf)
    on_inputs = isinstance(x, Value) and x.flow and not x.flow.sums
    return formula(
        node, np.clip, [x, low, high], partial(Flow.clip, low=low, high=high) if on_inputs else None
    )


def row_axes(x: Value, axes: Any) -> list[int]:
    """The axes as places in x.row."""
    first = 0 if x.transposed else len(x.batch)
    places = [int(axis) % len(x.shape) - first for axis in np.ravel(axes)]
    if not all(0 <= place < len(x.row) for place in places):
        raise Unsupported("it works across rows, and each row must be scored by itself")
    return places


def check_whole_row(x: Value, axes: Any) -> None:
    if math.prod(x.row[place] for place in row_axes(x, axes)) != x.width:
        raise Unsupported("it must work on all of a row's values together")


def softmax(node: Node, x: Value) -> Value:
    axis = node.get("axis", 1 if node.opset < 13 else -1) % len(x.shape)
    check_whole_row(x, range(axis, len(x.shape)) if node.opset < 13 else axis)
    log = node.operator == "LogSoftmax"

    def function(z: Array) -> Any:
        logs = z - z.max(1, keepdims=True)
        logs = logs - np.log(np.exp(logs).sum(1, keepdims=True))
        return logs if log else np.exp(logs)

    extend = partial(Flow.activate, name="log_softmax" if log else "softmax")
    result: Value = formula(node, function, [x], extend)
    return result


def reduction(node: Node, x: Value, axes: Any = None) -> Value:
    axes = node.setting("axes", axes, range(len(x.shape)))
    check_whole_row(x, axes)
    result: Value = formula(node, partial(REDUCTIONS[node.operator], axis=1, keepdims=True), [x])
    result.row = (1,) * (len(x.row) - (0 if node.get("keepdims", 1) else len(axes)))
    return result


def cast(node: Node, x: Any, like: Any = None) -> Any:
    if node.operator == "CastLike":
        dtype = like.dtype if isinstance(like, np.ndarray) else np.dtype(float)
    else:
        dtype = helper.tensor_dtype_to_np_dtype(node.attributes["to"])
    if isinstance(x, Label):
        return Label(x.flow, None if x.classes is None else x.classes.astype(dtype))
    if isinstance(x, Value) and dtype.kind == "f" and x.flow:
        return x
    exact = np.dtype(float) if isinstance(x, Value) and dtype.kind == "f" else dtype
    return formula(node, lambda values: values.astype(exact), [x])


def dropout(_node: Node, x: Any, _ratio: Any = None, training: Any = None) -> Any:
    if training is not None and training.any():
        raise Unsupported("it is in training mode. Export the model in evaluation mode")
    return x


def batch_normalization(node: Node, x: Value, *constants: Array) -> Value:
    if node.get("training_mode") or node.outputs > 1:
        raise Unsupported("it is in training mode. Export the model in evaluation mode")
    along_channels = (-1,) + (1,) * (len(x.shape) - 2)
    times, plus, mean, variance = (
        per_column(each.reshape(along_channels), x) for each in constants
    )
    spread = np.sqrt(variance.astype(float) + node.get("epsilon", 1e-5))
    return x.becomes(x.plain_flow().standardize(mean, spread).affine(times, plus))


def matmul(_node: Node, a: Any, b: Any) -> Any:
    if isinstance(a, Value) == isinstance(b, Value):
        raise Unsupported("one of its factors must be a constant, and the other not")
    x, weights = (a, b.T) if isinstance(a, Value) else (b, a)
    summed = x.shape[-1] if x is a or len(x.shape) == 1 else x.shape[-2]
    along_rows = len(x.shape) == 1 or (x is a) != x.transposed
    if weights.ndim > 2 or summed != x.width or not along_rows or not x.row:
        raise Unsupported(f"it must sum over all of a row's values, but gets shape {x.shape}")
    flow = x.plain_flow().dense(np.atleast_2d(weights))
    result: Value = x.becomes(flow, (*x.row[:-1], *weights.shape[:-1]))
    return result


def gemm(node: Node, a: Any, b: Any, c: Any = None) -> Any:
    a, b = (
        transpose(node, m) if node.get(flag) else m for m, flag in ((a, "transA"), (b, "transB"))
    )
    product = matmul(node, a, b)
    if isinstance(c, Value):
        raise Unsupported("a skip connection is not supported")
    plus = 0 if c is None else per_column(c, product).astype(float) * node.get("beta", 1.0)
    return product.becomes(product.flow.affine(node.get("alpha", 1.0), plus))


def convolution(node: Node, x: Value, weights: Array, bias: Any = 0.0) -> Value:
    """MATLAB writes a fully connected layer as a kernel that covers the whole input."""
    padded = any(node.get("pads", [])) or node.get("auto_pad", "").startswith("SAME")
    if weights.shape[1:] != x.shape[1:] or padded or max(node.get("dilations", [1])) > 1:
        raise Unsupported("only a kernel that covers its whole input, unpadded, is supported")
    flow = x.plain_flow().dense(weights.reshape(len(weights), -1), bias)
    return x.becomes(flow, (len(weights),) + (1,) * (len(x.row) - 1))


def argmax(node: Node, x: Value) -> Label:
    check_whole_row(x, node.get("axis", 0))
    if node.get("select_last_index"):
        raise Unsupported("select_last_index is not supported")
    return Label(x.resolve(), np.arange(x.width))


def concat(node: Node, *parts: Any) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, node.attributes["axis"])
    for part in parts:
        if not isinstance(part, Value):
            raise Unsupported("joining constants to a row is not supported")
        check_whole_row(part, node.attributes["axis"])
    flow = concatenate([part.plain_flow() for part in parts])
    [axis] = row_axes(parts[0], node.attributes["axis"])
    return parts[0].becomes(
        flow, tuple(flow.width if k == axis else 1 for k in range(len(parts[0].row)))
    )


def picked(x: Any, axis: int, pick: Callable[[Array, int], Array]) -> Any:
    """Some of a tensor's values along an axis, which `pick` takes from any array."""
    if isinstance(x, np.ndarray):
        return np.asarray(pick(x, axis))
    places = np.asarray(pick(np.arange(x.width).reshape(x.row), *row_axes(x, axis)))
    return x.becomes(x.plain_flow().select(places.reshape(-1)), places.shape)


def gather(node: Node, x: Any, places: Any) -> Any:
    if isinstance(places, Label):
        return Label(places.flow, x.reshape(-1)[places.classes])
    return picked(x, node.get("axis", 0), lambda array, axis: array.take(places, axis))


def _sliced(span: slice, array: Array, axis: int) -> Array:
    return array[(slice(None),) * (axis % array.ndim) + (span,)]


def slice_(
    node: Node, x: Any, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
) -> Any:
    starts, ends = node.setting("starts", starts), node.setting("ends", ends)
    axes = node.setting("axes", axes, range(len(starts)))
    for axis, *span in zip(
        axes, starts, ends, node.setting("steps", steps, [1] * len(starts)), strict=True
    ):
        whole = range(x.shape[axis])
        if whole[slice(*span)] != whole:
            x = picked(x, axis, partial(_sliced, slice(*span)))
    return x


def split(node: Node, x: Any, sizes: Any = None) -> tuple[Any, ...]:
    axis = node.get("axis", 0)
    sizes = node.setting("split", sizes, [-(-x.shape[axis] // node.outputs)] * node.outputs)
    spans = (slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True))
    return tuple(picked(x, axis, partial(_sliced, span)) for span in spans)


def transpose(node: Node, x: Any) -> Any:
    order = list(node.get("perm", reversed(range(len(x.shape)))))
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    if order == [1, 0] and len(x.batch) == 1:
        return x.relaid(transposed=not x.transposed)
    within_rows = row_axes(x, order[len(x.batch) :])
    return picked(x, -1, lambda places, _: places.transpose(within_rows))


def reshaping(node: Node, x: Any, given: Any = None) -> Any:
    if isinstance(x, Label):
        return x
    shape = _new_shape(node, np.broadcast_to(0, x.shape), given)
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    rows = math.prod(x.batch)
    cuts = [cut for cut in range(len(shape) + 1) if math.prod(shape[:cut]) == rows]
    if not cuts or (x.transposed and rows > 1):
        raise Unsupported(f"the shape {shape} mixes values of different rows")
    cut = 1 if 1 in cuts and len(shape) > (x.width > 1) else cuts[0]
    return x.relaid(batch=shape[:cut], row=shape[cut:], transposed=False)


def _new_shape(node: Node, x: Array, given: Any) -> tuple[int, ...]:
    if node.operator == "Flatten":
        axis = node.get("axis", 1)
        return math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    if node.operator == "Reshape":
        sizes = [int(size) for size in node.setting("shape", given)]
        copied = not node.get("allowzero")
        return x.reshape(
            [x.shape[k] if n == 0 and copied else n for k, n in enumerate(sizes)]
        ).shape
    axes = node.setting("axes", given)
    axes = None if axes is None else tuple(np.ravel(axes).tolist())
    return (
        np.squeeze(x, axes) if node.operator == "Squeeze" else np.expand_dims(x, axes or ())
    ).shape


def constant(node: Node) -> Array:
    [(name, value)] = node.attributes.items()
    return np.asarray(value, np.float32 if "float" in name else None)


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(FORMULAS, arithmetic),
    **dict.fromkeys(REDUCTIONS, reduction),
    **dict.fromkeys(("LeakyRelu", "Elu", "Gelu", "Swish"), named_activation),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), reshaping),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    **dict.fromkeys(("Cast", "CastLike"), cast),
    "ArgMax": argmax,
    "BatchNormalization": batch_normalization,
    "Clip": clip,
    "Concat": concat,
    "Constant": constant,
    "Conv": convolution,
    "Dropout": dropout,
    "Gather": gather,
    "Gemm": gemm,
    "HardSigmoid": hard_sigmoid,
    "Identity": lambda _node, x: x,
    "MatMul": matmul,
    "Shape": lambda node, x: np.array(x.shape[node.get("start") : node.get("end")], np.int64),
    "Slice": slice_,
    "Split": split,
    "Transpose": transpose,
}
