"""Neuron, Layer and Network."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import activations
from .activations import SOFTMAXES, Activation, Function, checked_alpha
from .base import Model
from .checks import finite, model_dtype, parameter_array
from .conventions import Conventions
from .heads import Ending, activation_step
from .rows import Array
from .scaling import Scaling, short
from .steps import Dense, Step

Names = Sequence[Any] | Array | None


class Unit(Model):
    """One weighted sum and its activation: a Neuron or a Layer."""

    weights: Array
    activation: Activation
    alpha: float | None
    _dense: Dense

    @property
    def layers(self) -> tuple["Unit", ...]:
        return (self,)

    @property
    def matrix(self) -> Array:
        """The weights shaped (outputs, inputs), even for a neuron."""
        return self._dense.weights

    @property
    def offsets(self) -> Array:
        """The bias shaped (outputs,), even for a neuron."""
        return self._dense.bias

    def _build(
        self,
        weights: Array,
        bias: Array,
        activation: Activation,
        alpha: float | None,
        dtype: DTypeLike | None,
        *naming: Any,
    ) -> None:
        if weights.size == 0:
            raise ValueError(f"weights must not be empty, but have shape {weights.shape}")
        alpha = checked_alpha(activation, alpha)
        chosen = model_dtype(dtype, [weights.dtype])
        weights, bias = finite(weights, chosen, "weights"), finite(bias, chosen, "bias")
        dense = Dense(weights.reshape(bias.size, -1), bias.reshape(-1))
        vars(self).update(weights=weights, activation=activation, alpha=alpha, _dense=dense)
        ending = Ending(activation, alpha, bias.size, weights.ndim == 2, None, chosen)
        self._assemble(dense, [], ending, weights.ndim == 0, *naming)

    def _arguments(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("weights", "bias", "activation", "alpha")}
        return own | super()._arguments()

    def _activation_repr(self) -> list[str]:
        name = activations.name(self.activation)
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
        self._build(
            vector, offset, activation, alpha, dtype, features, classes, scaling, conventions
        )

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
        return float(self._dense.bias[0])

    @property
    def threshold(self) -> float:
        """Minus the bias: z is positive where weights · x is above this."""
        return 0.0 - self.bias

    @property
    def parameters(self) -> Array:
        """The bias, then the weights."""
        return np.concatenate([self._dense.bias, self._dense.weights[0]])

    def __repr__(self) -> str:
        own = [short(self.weights), f"bias={self._dense.bias[0]!s}", *self._activation_repr()]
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
        self._build(
            matrix, offsets, activation, alpha, dtype, features, classes, scaling, conventions
        )

    @property
    def bias(self) -> Array:
        return self._dense.bias

    def __repr__(self) -> str:
        own = [f"{self.n_inputs} -> {self.n_outputs}", *self._activation_repr()]
        return f"Layer({', '.join(own + self._options_repr())})"


class Network(Model):
    """Layers applied in turn. One that ends in a Neuron gives one number for each row.

    `features` and `scaling` default to the first layer's, and `classes` and `conventions` to the
    last layer's.
    """

    layers: tuple[Unit, ...]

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
        naming = (
            first.features if features is None else features,
            last._ending.labels if classes is None else classes,
            scaling or first.scaling,
            conventions or last.conventions,
        )
        chosen = model_dtype(dtype, [unit.dtype for unit in units])
        units = [_bare(unit, chosen) for unit in units]
        rest: list[Step | Function] = []
        for before, after in pairwise(units):
            rest += [activation_step(before.activation, before.alpha), after._dense]
        vars(self)["layers"] = tuple(units)
        self._assemble(units[0]._dense, rest, units[-1]._ending, first._inputs.elementwise, *naming)

    @property
    def weights(self) -> tuple[Array, ...]:
        """Each layer's weights."""
        return tuple(layer.weights for layer in self.layers)

    @property
    def bias(self) -> tuple[Any, ...]:
        """Each layer's bias."""
        return tuple(layer._arguments()["bias"] for layer in self.layers)

    @property
    def activation(self) -> Activation:
        """The last layer's activation."""
        return self.layers[-1].activation

    def _arguments(self) -> dict[str, Any]:
        return {"layers": self.layers} | super()._arguments()

    def __repr__(self) -> str:
        sizes = (f"{unit.n_outputs} {activations.name(unit.activation)}" for unit in self.layers)
        shape = " -> ".join([str(self.n_inputs), *sizes])
        return f"Network({', '.join([shape, *self._options_repr()])})"


def layers_of(model: Model) -> tuple[Unit, ...]:
    if not isinstance(model, Unit | Network):
        raise TypeError(f"expected a Neuron, Layer or Network, not {type(model).__name__}")
    return model.layers


def stack(layers: Sequence[Unit], **options: Any) -> Model:
    """A network of the layers, or the layer itself if there is only one."""
    model: Model = Network(layers, **options) if layers[1:] else layers[0].replace(**options)
    return model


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


def _bare(unit: Unit, dtype: np.dtype[Any]) -> Unit:
    """The layer in the network's dtype, without what now belongs to the network."""
    options = dict.fromkeys(("features", "classes", "scaling", "conventions"))
    if unit.dtype == dtype and all(getattr(unit, name) is None for name in options):
        return unit
    bare: Unit = unit.replace(dtype=dtype, **options)
    return bare
