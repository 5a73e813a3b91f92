"""What an ONNX tensor can stand for while a graph is read: a function of the input row."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..activations import ACTIVATIONS, SOFTMAXES
from ..heads import PROBABILITIES
from ..models import Neuron
from ..rows import Array
from .flow import Flow, Unsupported

# The most nodes in one activation that is spelt out.
LONGEST_FORMULA = 64


@dataclass(eq=False)
class Value:
    """A tensor that depends on the input.

    One that is not (yet) a Flow is a formula of earlier values, such as the middle of a GELU.
    """

    batch: tuple[int, ...]
    row: tuple[int, ...]
    flow: Flow | None = None
    formula: Callable[..., Array] | None = None  # on arrays shaped (rows, width)
    operands: list[Any] = field(default_factory=list)
    operator: str = ""
    # Gives the Flow from that of the one operand that is a Value, where the formula is that simple.
    extend: Callable[[Flow], Flow] | None = None
    transposed: bool = False  # a matrix with a column for each row
    normalised: bool = False  # the flow's values, divided by their sum

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.row, *self.batch) if self.transposed else (*self.batch, *self.row)

    @property
    def width(self) -> int:
        return math.prod(self.row)

    def becomes(self, flow: Flow, row: tuple[int, ...] | None = None) -> "Value":
        return Value(self.batch, self.row if row is None else row, flow, transposed=self.transposed)

    def relaid(self, **layout: Any) -> "Value":
        """The same numbers in another shape."""
        return replace(self, formula=lambda same: same, operands=[self], extend=None, **layout)

    def plain_flow(self) -> Flow:
        flow = self.resolve()
        if self.normalised:
            raise Unsupported(
                "normalised probabilities are supported only as a classifier's output"
            )
        return flow

    def resolve(self) -> Flow:
        if self.flow is None:
            self.flow = self._recognise()
        return self.flow

    def _ancestors(self) -> list["Value"]:
        found = [self]
        for value in found:
            fresh = (
                each for each in value.operands if isinstance(each, Value) and each not in found
            )
            if len(found) < LONGEST_FORMULA:
                found += dict.fromkeys(fresh)
        return found[1:]

    def _evaluate(self, known: dict["Value", Array], allowed: list["Value"]) -> Array:
        if self not in known:
            if self.formula is None or self not in allowed:
                raise LookupError
            known[self] = self.formula(
                *(
                    each._evaluate(known, allowed) if isinstance(each, Value) else each
                    for each in self.operands
                )
            )
        return known[self]

    def _normalises(self, origin: "Value", positive: Array, ancestors: list["Value"]) -> bool:
        y = self._evaluate({origin: positive}, [self, *ancestors])
        return np.allclose(y, positive / positive.sum(1, keepdims=True), 1e-6, 0)

    def _recognise(self) -> Flow:
        """Run the formula on test points, and find the activation that gives the same at all."""
        ancestors = self._ancestors()
        for origin in reversed(ancestors):
            if origin.flow is None or origin.normalised or origin.width != self.width:
                continue
            z, link = _test_points(self.width), origin.flow.link
            shares = link in (*PROBABILITIES, "softmax")
            try:
                y = np.asarray(self._evaluate({origin: z}, [self, *ancestors]), float)
            except LookupError:
                continue
            if shares and self._normalises(origin, abs(z[2:]), ancestors):
                self.normalised = link != "softmax" and not origin.flow.mirrored
                return origin.flow
            for name, alpha, normalised, expected in _candidates(z, y):
                if rescaling := _rescaling(expected, y, z, normalised):
                    flow = origin.flow.activate(name, alpha)
                    self.normalised = normalised and not flow.mirrored
                    return flow.affine(*rescaling)
        if self.extend and ancestors[0].flow is None:
            return self.extend(ancestors[0].plain_flow())
        unknown = [
            each.operator for each in [self, *ancestors] if each.flow is None or each is self
        ]
        raise Unsupported(
            f"the nodes {', '.join(filter(None, reversed(unknown)))} do not add up to an "
            "activation that fastneuron has; a skip connection or a gate is not supported either"
        )


@dataclass
class Label:
    """A class for each row: the place of the flow's largest value, or a 0 or 1 for each value."""

    flow: Flow
    classes: Array | None


@dataclass
class Zipped:
    """ZipMap's result: scores, each with the name of its class."""

    scores: Value
    classes: Array


def _test_points(width: int) -> Array:
    """Dense around 0 and spread over every magnitude, in rows that each keep to one scale."""
    rng = np.random.default_rng(0)
    scales = np.r_[np.repeat([0.3, 1, 3, 10], max(3, 128 // width)), 10.0 ** np.arange(-6, 31, 2)]
    points = rng.normal(size=(len(scales), width)) * scales[:, None]
    return np.vstack([np.full(width, -1.0), np.zeros(width), points, -points])


def _candidates(z: Array, y: Array) -> Iterator[tuple[str, float | None, bool, Array]]:
    at_minus_one = y[0, 0]
    alphas = {"leaky_relu": -at_minus_one, "elu": at_minus_one / math.expm1(-1)}
    for name in ("identity", "silu", "gelu", "gelu_tanh", *ACTIVATIONS):
        alpha = alphas.get(name)
        if name in SOFTMAXES:
            gaps = z - z.max(1, keepdims=True)
            logs = gaps - np.log(np.exp(gaps).sum(1, keepdims=True))
            yield name, None, False, np.exp(logs) if name == "softmax" else logs
        elif alpha is None or math.isfinite(alpha):
            values = Neuron(1.0, 0, name, alpha=alpha)(z)
            yield name, alpha, False, values
            if name in PROBABILITIES:
                values = np.where(values.any(1, keepdims=True), values, 1)
                yield name, None, True, values / values.sum(1, keepdims=True)


def _rescaling(expected: Array, y: Array, z: Array, exact: bool) -> tuple[Any, Any] | None:
    """(times, plus) where y is expected * times + plus, to the digits of float32 constants.

    They may differ by column: TensorFlow moves a batch norm's factors inside an activation.
    """
    moderate = abs(z).max(1) < 60
    if y.shape != z.shape or not np.isfinite(y[moderate]).all():
        return None
    compared = np.isfinite(y) & np.isfinite(expected)  # a spelt-out formula may overflow
    if exact:  # sigmoids that underflow are rounded differently by each spelling
        compared &= moderate[:, None]
    if np.allclose(expected[compared], y[compared], 1e-6, 1e-6):
        return 1.0, 0.0
    rise = expected[moderate] - expected[1]  # from z = 0
    times = (rise * (y[moderate] - y[1])).sum(0) / (rise * rise).sum(0)
    plus = y[1] - times * expected[1]
    close = np.isclose(expected * times + plus, y, 1e-6, 1e-6 * abs(times))
    if exact or not close[compared].all():
        return None
    round_times = np.where(np.isclose(times, times.round(2), 3e-7, 0), times.round(2), times)
    return round_times, np.where(abs(plus) < 1e-7 * abs(times), 0, plus)
