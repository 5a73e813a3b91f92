"""Builds a model from the operations that another library applies to a row, one after another."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..activations import SOFTMAXES
from ..base import Model
from ..files import MOST_LAYERS, check_limit
from ..heads import PROBABILITIES
from ..models import Layer, Neuron, Unit, stack
from ..rows import Array
from ..scaling import NEUTRAL, Scaling

# An activation or a scaling with no weighted sum of its own needs an identity matrix.
WIDEST_IDENTITY = 4096


class Unsupported(ValueError):
    """The source does something that no fastneuron model does."""


class Sum(NamedTuple):
    weights: Array
    bias: Array
    activation: str = "identity"
    alpha: float | None = None


@dataclass(frozen=True, eq=False)
class Flow:
    """Some values as a function of the input row: the input stage, the sums, then a rescaling."""

    inputs: int
    source: Array  # the input behind each value that enters the first sum
    stage: dict[str, Array]  # Scaling's fields for each of those
    sums: tuple[Sum, ...] = ()
    times: Any = 1.0
    plus: Any = 0.0

    @classmethod
    def start(cls, inputs: int) -> "Flow":
        stage = {name: np.broadcast_to(value, inputs) for name, value in NEUTRAL.items()}
        return cls(inputs, np.arange(inputs), stage)

    @property
    def width(self) -> int:
        return len(self.sums[-1].bias) if self.sums else len(self.source)

    @property
    def rescaled(self) -> bool:
        return bool(np.any(self.times != 1) or np.any(self.plus != 0))

    @property
    def link(self) -> str | None:
        """The activation that gives these values, if nothing has followed it."""
        return self.sums[-1].activation if self.sums and not self.rescaled else None

    @property
    def mirrored(self) -> bool:
        """Whether the last sum is (-z, z), which is how exporters write a binary classifier."""
        weights, bias, *_ = self.sums[-1]
        return len(bias) == 2 and not bias.sum() and not weights.sum(0).any()

    def _in_input_units(self, values: Any, what: str) -> Array:
        if self.sums:
            raise Unsupported(f"{what} is supported only on the inputs, before any weighted sum")
        scaled: Array = np.asarray(values, float) * self.stage["scale"] + self.stage["mean"]
        return scaled

    def _staged(self, **changes: Array) -> "Flow":
        return replace(self, stage=self.stage | changes)

    def fill(self, values: Any) -> "Flow":
        fill, earlier = self._in_input_units(values, "filling missing values"), self.stage["fill"]
        if (np.isnan(earlier) & ((fill < self.stage["low"]) | (fill > self.stage["high"]))).any():
            raise Unsupported("filling with a value outside an earlier clip is not supported")
        return self._staged(fill=np.where(np.isnan(earlier), fill, earlier))

    def clip(self, low: Any, high: Any) -> "Flow":
        low = np.minimum(low, high)
        ends = np.sort([self._in_input_units(end, "clipping") for end in (low, high)], axis=0)
        return self._staged(**{name: np.clip(self.stage[name], *ends) for name in ("low", "high")})

    def affine(self, times: Any = 1.0, plus: Any = 0.0) -> "Flow":
        times, plus = np.asarray(times, float), np.asarray(plus, float)
        if not self.sums and times.all():
            scale = self.stage["scale"] / times
            return self._staged(scale=scale, mean=self.stage["mean"] - plus * scale)
        flow = self if self.sums else self._identity()
        flow = replace(flow, times=flow.times * times, plus=flow.plus * times + plus)
        last = flow.sums[-1]
        if last.activation in PROBABILITIES and np.all(flow.times == -1) and np.all(flow.plus == 1):
            # 1 - sigmoid(z) is sigmoid(-z), which keeps its digits.
            return flow._with_last(last._replace(weights=-last.weights, bias=-last.bias))
        return flow

    def standardize(self, mean: Any, scale: Any) -> "Flow":
        return self.affine(plus=-np.asarray(mean, float)).affine(1 / np.asarray(scale, float))

    def _with_last(self, last: Sum) -> "Flow":
        return replace(self, sums=(*self.sums[:-1], last), times=1.0, plus=0.0)

    def _identity(self) -> "Flow":
        check_limit(self.width, WIDEST_IDENTITY, "values in a step without weights")
        return self.dense(np.eye(self.width, dtype=np.float32))

    def dense(self, weights: Array, bias: Any = 0.0) -> "Flow":
        if weights.shape[1:] != (self.width,):
            raise Unsupported(f"weights of shape {weights.shape} do not fit {self.width} inputs")
        bias, sums = np.zeros(len(weights)) + bias, self.sums
        if self.rescaled:
            bias = bias + weights @ np.broadcast_to(self.plus, self.width)
            weights = weights * self.times
        if sums and sums[-1].activation == "identity":
            inner = sums[-1]
            if len(weights) * inner.weights.shape[1] <= weights.size + inner.weights.size:
                weights, bias = weights.astype(float) @ inner.weights, bias + weights @ inner.bias
                sums = sums[:-1]
        check_limit(len(sums) + 1, MOST_LAYERS, "layers")
        return replace(self, sums=(*sums, Sum(weights, bias)), times=1.0, plus=0.0)

    def settled(self) -> "Flow":
        """The same values as the output of a last sum, with no rescaling left over."""
        if not self.sums or (self.rescaled and self.sums[-1].activation != "identity"):
            return self._identity()
        if not self.rescaled:
            return self
        weights, bias, *_ = self.sums[-1]
        if np.any(self.times != 1):
            weights = weights * np.reshape(self.times, (-1, 1))
        return self._with_last(Sum(weights, bias * self.times + self.plus))

    def activate(self, name: str, alpha: float | None = None) -> "Flow":
        if name == "identity":
            return self
        flow = self.settled()
        flow = flow if flow.sums[-1].activation == "identity" else flow._identity()
        return flow._with_last(flow.sums[-1]._replace(activation=name, alpha=alpha))

    def select(self, places: Array) -> "Flow":
        if np.array_equal(places, np.arange(self.width)):
            return self
        if not self.sums:
            stage = {name: values[places] for name, values in self.stage.items()}
            return replace(self, source=self.source[places], stage=stage)
        flow = self.settled()
        if flow.link == "softmax" and flow.width == 2 and len(places) == 1:
            weights, bias = (np.diff(np.asarray(each, float), axis=0) for each in flow.sums[-1][:2])
            sign = 1 if places[0] % 2 else -1
            return flow._with_last(Sum(sign * weights, sign * bias, "sigmoid"))
        last = (flow._identity() if flow.sums[-1].activation in SOFTMAXES else flow).sums[-1]
        picked = last._replace(weights=last.weights[places], bias=last.bias[places])
        kept = flow.sums if flow.sums[-1].activation in SOFTMAXES else flow.sums[:-1]
        return replace(flow, sums=(*kept, picked))

    def shares_all_but_last_sum(self, other: "Flow") -> bool:
        same_stage = self.stage is other.stage and self.source is other.source
        pairs = zip(self.sums[:-1], other.sums[:-1], strict=False)
        return same_stage and len(self.sums) == len(other.sums) and all(a is b for a, b in pairs)

    def finish(self, dtype: Any, neuron: bool = False, **naming: Any) -> Model:
        """The model. With `neuron`, a single output has no axis of its own."""
        first, *rest = self.settled().sums
        if len(np.unique(self.source)) < len(self.source):
            raise Unsupported("using an input twice before the first weighted sum is not supported")
        stage = {name: np.full(self.inputs, value) for name, value in NEUTRAL.items()}
        for name in ("fill", "low", "high"):  # an unused input must not spread NaN or infinity
            stage[name][:] = 0
        for name, values in self.stage.items():
            stage[name][self.source] = values
        if not np.array_equal(self.source, np.arange(self.inputs)):
            weights = np.zeros((len(first.bias), self.inputs), first.weights.dtype)
            weights[:, self.source] = first.weights
            first = first._replace(weights=weights)
        layers: list[Unit] = [
            Layer(weights, bias, activation, alpha=alpha, dtype=dtype)
            for weights, bias, activation, alpha in (first, *rest)
        ]
        last = layers[-1]
        picked = len(layers) > 1 and layers[-2].activation in SOFTMAXES and last.n_outputs == 1
        if picked and naming.get("classes") is not None:
            raise Unsupported(
                "one column of a softmax cannot decide between classes. Leave them out"
            )
        if neuron and last.n_outputs == 1:
            layers[-1] = Neuron(last.matrix[0], last.offsets[0], last.activation, alpha=last.alpha)
        scaling = Scaling(**stage)
        return stack(layers, scaling=scaling if scaling.in_use() else None, **naming)


def concatenate(flows: list[Flow]) -> Flow:
    if not any(flow.sums for flow in flows):
        stage = {name: np.concatenate([flow.stage[name] for flow in flows]) for name in NEUTRAL}
        return Flow(flows[0].inputs, np.concatenate([flow.source for flow in flows]), stage)
    first, *others = flows = [flow.settled() for flow in flows]
    last = first.sums[-1]
    if others and last.activation in SOFTMAXES:
        raise Unsupported("joining the results of several softmaxes is not supported")
    if not all(first.shares_all_but_last_sum(f) and f.sums[-1][2:] == last[2:] for f in others):
        raise Unsupported("joining branches that differ before their last sum is not supported")
    weights, bias = (np.concatenate([flow.sums[-1][k] for flow in flows]) for k in (0, 1))
    return first._with_last(last._replace(weights=weights, bias=bias))
