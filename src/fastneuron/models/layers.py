"""Neuron, Layer and Network: each builds a graph that is a plain chain, and is a view of it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..checks import Array, model_dtype, parameter_array
from ..graph.conventions import Conventions
from ..graph.graph import Graph, Inputs, Output, preactivation_of
from ..graph.lowering import lowered
from ..graph.node import Weights, input_of
from ..graph.ops import SOFTMAXES, activation_name
from ..graph.scaling import Scaling, short
from .activations import Activation, activated, activation_of, checked_alpha
from .model import Model, Names

Stage = tuple[Weights, Activation, float | None]  # one layer, with its alpha


class Chain(Model):
    """An optional scaling, and then dense layers that each have an activation."""

    def _build(self, stages: list[Stage], scaling: Scaling | None, *naming: Any) -> None:
        graph = chain_of(stages, scaling)
        if scaling is not None:
            lowered(graph.y, graph.inputs.dtype)  # which refuses one that makes a weight infinite
        self._show(graph, *naming)

    def _naming(self) -> dict[str, Any]:
        return super()._naming() | {"scaling": self.scaling}


class Unit(Chain):
    """One weighted sum and its activation: a Neuron or a Layer."""

    weights: Array
    alpha: float | None
    matrix: Array  # the weights shaped (outputs, inputs), even for a neuron
    offsets: Array  # the bias shaped (outputs,), even for a neuron

    @property
    def layers(self) -> tuple["Unit", ...]:
        return (self,)

    def _build_one(
        self, weights: Array, bias: Array, activation: Any, alpha: Any, dtype: Any, *options: Any
    ) -> None:
        if weights.size == 0:
            raise ValueError(f"weights must not be empty, but have shape {weights.shape}")
        alpha = checked_alpha(activation, alpha)
        own = Weights(weights, bias).checked(model_dtype(dtype, [weights.dtype]))
        self._build([(own, activation, alpha)], *options)
        vars(self).update(weights=own.given, alpha=alpha, matrix=own.matrix, offsets=own.bias)

    def _arguments(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("weights", "bias", "activation", "alpha")}
        return own | self._naming()

    def _activation_repr(self) -> list[str]:
        name = activation_name(self.activation)
        shown = [f"activation={name if callable(self.activation) else repr(name)}"]
        return shown + [f"alpha={self.alpha}"] * (self.alpha is not None)


class Neuron(Unit):
    """y = activation(weights · x + bias), one number for each row.

    A scalar weight makes a single-input neuron, which works elementwise on any shape.
    """

    def __init__(
        self,
        weights: ArrayLike,
        bias: float = 0.0,
        activation: Activation = "identity",
        *,
        alpha: float | None = None,
        features: Names = None,
        classes: Names = None,
        scaling: Scaling | None = None,
        dtype: DTypeLike | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        vector, offset = parameter_array(weights, "weights"), parameter_array(bias, "bias")
        if vector.ndim > 1:
            raise ValueError(
                f"a neuron's weights are a number or a vector, not of shape {vector.shape}. "
                "Flatten them, or use Layer for several outputs"
            )
        if offset.size != 1:
            raise ValueError(f"a neuron's bias is one number, not of shape {offset.shape}")
        if isinstance(activation, str) and activation in SOFTMAXES:
            raise ValueError(f"{activation} needs several outputs. Use sigmoid, or a Layer")
        options = scaling, features, classes, conventions
        self._build_one(vector, offset, activation, alpha, dtype, *options)

    @classmethod
    def from_threshold(cls, weights: ArrayLike, threshold: float, **options: Any) -> Self:
        """A step neuron that fires where weights · x is above the threshold."""
        bias = 0.0 - parameter_array(threshold, "threshold").astype(np.float64)
        return cls(weights, bias, "step", **options)  # type: ignore[arg-type]

    @classmethod
    def from_parameters(
        cls, parameters: ArrayLike, activation: Activation = "identity", **options: Any
    ) -> Self:
        """A neuron from the vector (bias, w1, w2, ...) that multiplies (1, x1, x2, ...)."""
        vector = parameter_array(parameters, "parameters")
        if vector.ndim != 1 or len(vector) < 2:
            raise ValueError(
                f"parameters are the bias and then at least one weight, not of shape {vector.shape}"
            )
        return cls(vector[1:], vector[0], activation, **options)

    @property
    def bias(self) -> float:
        return float(self.offsets[0])

    @property
    def threshold(self) -> float:
        """Minus the bias: z is positive where weights · x is above this."""
        return 0.0 - self.bias

    @property
    def parameters(self) -> Array:
        """The bias, then the weights."""
        return np.concatenate([self.offsets, self.matrix[0]])

    def __repr__(self) -> str:
        own = [short(self.weights), f"bias={self.offsets[0]!s}", *self._activation_repr()]
        return f"Neuron({', '.join(own + self._options_repr())})"


class Layer(Unit):
    """Several neurons on the same inputs. `weights` is shaped (outputs, inputs)."""

    def __init__(
        self,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        activation: Activation = "identity",
        *,
        alpha: float | None = None,
        features: Names = None,
        classes: Names = None,
        scaling: Scaling | None = None,
        dtype: DTypeLike | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        matrix = parameter_array(weights, "weights")
        if matrix.ndim != 2:
            raise ValueError(
                f"a layer's weights are shaped (outputs, inputs), not {matrix.shape}. "
                "Use Neuron for a single output"
            )
        offsets = parameter_array(0.0 if bias is None else bias, "bias")
        if offsets.shape not in ((), matrix.shape[:1]):
            raise ValueError(
                f"weights shaped (outputs, inputs) = {matrix.shape} need a bias of shape "
                f"{matrix.shape[:1]}, not {offsets.shape}. Transpose weights stored the other way"
            )
        offsets = np.broadcast_to(offsets, len(matrix))
        options = scaling, features, classes, conventions
        self._build_one(matrix, offsets, activation, alpha, dtype, *options)

    @property
    def bias(self) -> Array:
        return self.offsets

    def __repr__(self) -> str:
        own = [f"{self.n_inputs} -> {self.n_outputs}", *self._activation_repr()]
        return f"Layer({', '.join(own + self._options_repr())})"


class Network(Chain):
    """Layers applied in turn. One that ends in a Neuron gives one number for each row.

    `features` and `scaling` default to the first layer's, and `classes` and `conventions` to the
    last layer's.
    """

    def __init__(
        self,
        layers: Iterable[Unit],
        *,
        features: Names = None,
        classes: Names = None,
        scaling: Scaling | None = None,
        dtype: DTypeLike | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        units = _chained(layers)
        first, last = units[0], units[-1]
        if scaling is not None and first.scaling is not None:
            raise ValueError("both the network and its first layer have a scaling. Keep one")
        chosen = model_dtype(dtype, [unit.dtype for unit in units])
        units = [unit if unit.dtype == chosen else unit.replace(dtype=chosen) for unit in units]
        self._build(
            [(unit.graph.z.parameter, unit.activation, unit.alpha) for unit in units],
            scaling or first.scaling,
            first.features if features is None else features,
            last.graph.classes if classes is None else classes,
            conventions or last.conventions,
        )

    @cached_property
    def layers(self) -> tuple[Unit, ...]:
        return tuple(map(_unit, _stages(self.graph) or ()))

    @cached_property
    def weights(self) -> tuple[Array, ...]:
        """Each layer's weights."""
        return tuple(layer.weights for layer in self.layers)

    @property
    def bias(self) -> tuple[Any, ...]:
        """Each layer's bias."""
        return tuple(layer._arguments()["bias"] for layer in self.layers)

    def _arguments(self) -> dict[str, Any]:
        return {"layers": self.layers} | self._naming()

    def __repr__(self) -> str:
        sizes = (f"{unit.n_outputs} {activation_name(unit.activation)}" for unit in self.layers)
        shape = " -> ".join([str(self.n_inputs), *sizes])
        return f"Network({', '.join([shape, *self._options_repr()])})"


def chain_of(stages: list[Stage], scaling: Scaling | None) -> Graph:
    first, last = stages[0][0], stages[-1][0]
    node = input_of(width := first.matrix.shape[1])
    if scaling is not None:
        if not isinstance(scaling, Scaling):
            raise TypeError(f"scaling must be a fastneuron.Scaling, not {type(scaling).__name__}")
        node = node.then("scaling", parameter=scaling.widened(width))
    for weights, activation, alpha in stages:
        node = activated(node.then("dense", parameter=weights), activation, alpha)
    inputs = Inputs(width, first.bias.dtype.newbyteorder("="), elementwise=first.given.ndim == 0)
    return Graph(inputs, {"y": Output(node, last.given.ndim == 2)})


def layers_of(model: Model) -> tuple[Unit, ...]:
    if not isinstance(model, Unit | Network):
        raise TypeError(f"expected a Neuron, Layer or Network, not {type(model).__name__}")
    return model.layers


def model_of(graph: Graph, network: bool = False, **naming: Any) -> Model:
    """The narrowest view of a graph, in its dtype. With `network`, even one layer makes one."""
    if not (stages := _stages(graph)):
        return Model(graph, **naming)
    last, activation, alpha = stages[-1]
    if not graph.outputs["y"].keeps_axis and last.given.ndim == 2:
        stages[-1] = Weights(last.given[0], last.bias), activation, alpha
    naming["scaling"] = next((n.parameter for n in graph.nodes if n.op == "scaling"), None)
    if not (network or stages[1:]):
        return _unit(stages[0], dtype=graph.inputs.dtype, **naming)
    # The constructor would want a model of each layer first.
    model, dtype = Network.__new__(Network), graph.inputs.dtype
    checked = [(w.checked(dtype), name, checked_alpha(name, alpha)) for w, name, alpha in stages]
    model._build(checked, *map(naming.get, ("scaling", "features", "classes", "conventions")))
    return model


def _unit(stage: Stage, **options: Any) -> Unit:
    weights, activation, alpha = stage
    kind: Any = Layer if weights.given.ndim == 2 else Neuron
    unit: Unit = kind(weights.given, weights.bias, activation, alpha=alpha, **options)
    return unit


def _stages(graph: Graph) -> list[Stage] | None:
    """The layers of a graph that is a plain chain."""
    stages: list[Stage] = []
    y = graph.y
    while (z := preactivation_of(y)).op == "dense":
        stages.append((z.parameter, *activation_of(y)))
        y = z.operands[0]
    return stages[::-1] if (y.operands[0] if y.op == "scaling" else y).op == "input" else None


def _chained(layers: Iterable[Unit]) -> list[Unit]:
    if not isinstance(layers, Iterable):
        raise TypeError(f"Network takes a list of layers, not a {type(layers).__name__}")
    units = list(layers)
    if not units:
        raise ValueError("a network needs at least one layer")
    for place, unit in enumerate(units):
        if not isinstance(unit, Unit):
            raise TypeError(f"layer {place} must be a Layer or a Neuron, not {type(unit).__name__}")
        if place and unit.n_inputs != units[place - 1].n_outputs:
            raise ValueError(
                f"layer {place} takes {unit.n_inputs} inputs, but layer {place - 1} gives "
                f"{units[place - 1].n_outputs} outputs. Weights are shaped (outputs, inputs)"
            )
        if place and unit.scaling is not None:
            raise ValueError(f"layer {place} has a scaling, which only a network's inputs can have")
    return units
