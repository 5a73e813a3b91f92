"""The table of ops. One row says all that the rest of the library knows about an op."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from . import definitions as d
from . import spellings as s

Width = Callable[[list[int], Any], int]  # from the operands' widths and the parameter


def broadcast(widths: list[int], _parameter: Any) -> int:
    if len({*widths} - {1}) > 1:
        raise ValueError(f"operands of {widths} values do not broadcast")
    return max(widths)


def _fitting(widths: list[int], needed: int, result: int) -> int:
    if widths[0] != needed:
        raise ValueError(f"parameters for {needed} inputs do not fit {widths[0]} inputs")
    return result


def _selected(widths: list[int], places: Any) -> int:
    if places.ndim != 1 or not len(places) or not 0 <= places.min() <= places.max() < widths[0]:
        raise ValueError(f"the places to select must be a list from 0 to {widths[0] - 1}")
    return len(places)


def _one(_widths: list[int], _parameter: Any) -> int:
    return 1


class Op(NamedTuple):
    # In plain Python, of the operands and then any parameter: of one value of each operand if the
    # op is elementwise, and otherwise of their rows. None where no back end meets the op.
    define: Callable[..., Any] | None
    # The engine's routine. "activation" and "broadcast" run the kernels' NAME_of. An op with
    # none is rewritten before it would run, or else refused.
    kernel: str | None = "activation"
    onnx: str | None = None  # the operator, whose attributes follow from the parameter
    spellings: tuple[Callable[..., Any], ...] = ()
    slope: Callable[..., float] | None = None  # with the kernels' NAME_slope, fit can learn it
    operands: int = 1
    width: Width = broadcast
    parameter: str | None = None  # its kind: see node.py
    alpha: float | None = None  # the default, where that is its parameter
    is_elementwise: bool = True
    is_activation: bool = False  # a layer may name it
    sees_nan: bool = False  # otherwise a NaN operand gives NaN, without a call of `define`


def activation(define: Any, onnx: str | None, spellings: Any = (), **rest: Any) -> Op:
    kind = "alpha" if "alpha" in rest else None
    return Op(define, "activation", onnx, spellings, parameter=kind, is_activation=True, **rest)


def arithmetic(define: Any, onnx: str | None, operands: int = 2, **rest: Any) -> Op:
    return Op(define, "broadcast", onnx, operands=operands, **rest)


def rowwise(define: Any, kernel: str | None, onnx: str | None, **rest: Any) -> Op:
    return Op(define, kernel, onnx, is_elementwise=False, **rest)


# fmt: off
OPS: dict[str, Op] = {
    "input": rowwise(None, None, None, operands=0, parameter="width", width=lambda _, n: n),
    "constant": rowwise(None, None, None, operands=0, parameter="values",
                        width=lambda _, values: len(values)),
    "scaling": rowwise(None, None, None, parameter="scaling",
                       width=lambda x, scaling: _fitting(x, len(scaling.mean), x[0])),
    "dense": rowwise(d.dense, "dense", "Gemm", parameter="weights", sees_nan=True,
                     width=lambda x, w: _fitting(x, w.matrix.shape[1], len(w.bias))),
    "products": rowwise(d.products, "products", None, parameter="weights", sees_nan=True,
                        width=lambda x, w: _fitting(x, w.matrix.shape[1], w.matrix.size)),

    "identity": arithmetic(lambda z: z, "Identity", 1, slope=lambda _: 1.0, is_activation=True),
    "step": activation(lambda z: float(z > 0), None, s.STEP),
    "unit_step": activation(lambda z: float(z >= 0), None, s.UNIT_STEP),
    "sigmoid": activation(d.sigmoid, "Sigmoid", s.SIGMOID,
                          slope=lambda z: d.sigmoid(z) * d.sigmoid(-z)),
    "tanh": activation(math.tanh, "Tanh", slope=lambda z: 1 - math.tanh(z) ** 2),
    "relu": activation(lambda z: max(z, 0.0), "Relu", s.RELU, slope=lambda z: float(z > 0)),
    "leaky_relu": activation(lambda z, a: z if z >= 0 else a * z, "LeakyRelu", s.LEAKY_RELU,
                             alpha=0.01, slope=lambda z, a: 1.0 if z > 0 else a),
    "elu": activation(lambda z, a: z if z >= 0 else a * math.expm1(z), "Elu", s.ELU,
                      alpha=1.0, slope=lambda z, a: 1.0 if z > 0 else a * math.exp(z)),
    "softplus": activation(d.softplus, "Softplus", s.SOFTPLUS, slope=d.sigmoid),
    "silu": activation(lambda z: d.gated(z, d.sigmoid(z)), None, s.SILU,
                       slope=lambda z: d.sigmoid(z) * (1 + z * d.sigmoid(-z))),
    "gelu": activation(lambda z: d.gated(z, d.normal_cdf(z)), None, s.GELU, slope=d.gelu_slope),
    "gelu_tanh": activation(lambda z: d.gated(z, d.tanh_gate(z)), None, s.GELU_TANH,
                            slope=d.gelu_tanh_slope),
    "exp": activation(d.exp, "Exp"),
    "modified_huber": activation(lambda z: min(max((z + 1) / 2, 0.0), 1.0), None, s.MODIFIED_HUBER),
    "softmax": rowwise(lambda z: [*map(d.exp, d.log_softmax(z))], "softmax", "Softmax",
                       spellings=s.SOFTMAX, is_activation=True),
    "log_softmax": rowwise(d.log_softmax, "log_softmax", "LogSoftmax",
                           spellings=s.LOG_SOFTMAX, is_activation=True),
    "function": Op(None, None, parameter="function"),  # a user's, which runs between two programs
    "log_sigmoid": Op(lambda z: -d.softplus(-z), spellings=s.LOG_SIGMOID),
    "square": Op(lambda z: z * z, spellings=(lambda z: z * z,)),

    "add": arithmetic(operator.add, "Add"),
    "subtract": arithmetic(operator.sub, "Sub"),
    "multiply": arithmetic(operator.mul, "Mul"),
    "divide": arithmetic(d.divide, "Div"),
    "abs": arithmetic(abs, "Abs", 1),
    "maximum": arithmetic(max, "Max"),
    "minimum": arithmetic(min, "Min"),
    "clip": arithmetic(lambda z, low, high: min(max(z, low), high), None, 3,
                       spellings=(s.clipped,)),
    "greater": arithmetic(lambda a, b: float(a > b), "Greater"),
    "greater_equal": arithmetic(lambda a, b: float(a >= b), "GreaterOrEqual"),
    "where": arithmetic(lambda c, a, b: c if c != c else a if c else b, "Where", 3, sees_nan=True),
    "is_nan": arithmetic(lambda z: float(z != z), "IsNaN", 1, sees_nan=True),
    "fill": arithmetic(lambda z, instead: z if z == z else instead, None, sees_nan=True,
                       spellings=(lambda z, a: z.then("is_nan").then("where", a, z),)),

    "select": rowwise(lambda z, places: [z[k] for k in places], "select", "Gather",
                      parameter="places", width=_selected, sees_nan=True),
    "concat": rowwise(operator.add, "concat", "Concat", operands=2, width=lambda x, _: sum(x),
                      sees_nan=True),
    "sum": rowwise(lambda z: [d.total(z)], "sum", "ReduceSum", width=_one),
    "mirror": rowwise(lambda z: [-z[0], z[0]], "mirror", None, width=lambda x, _: _fitting(x, 1, 2),
                      spellings=(lambda z: (-z).then("concat", z),)),
    "argmax": rowwise(lambda z: [z.index(max(z))], "argmax", "ArgMax", width=_one),
    "last_argmax": rowwise(lambda z: [len(z) - 1 - z[::-1].index(max(z))], "last_argmax", "ArgMax",
                           width=_one),

    # These are known only as parts of an activation that is spelt out.
    "log": Op(d.log, None, "Log"),
    "erf": Op(math.erf, None, "Erf"),
    "max": rowwise(lambda z: [max(z)], None, "ReduceMax", width=_one),
}
# fmt: on

# Each name, with its default alpha where it takes one.
ACTIVATIONS = {name: op.alpha for name, op in OPS.items() if op.is_activation}
SOFTMAXES = ("softmax", "log_softmax")


def activation_name(activation: Any) -> str:
    """Of an op, or of a Python function in its place."""
    if isinstance(activation, str):
        return activation
    return getattr(activation, "__name__", type(activation).__name__)
