"""What is being learned, as one vector in the layout that the kernels update."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..checks import DOUBLE, Array
from ..runtime.aligned import STRIP_BYTES, aligned_zeros
from .examples import Examples
from .moments import Scaler

MARGIN = 0.01  # a perceptron's row must be right by this much, so that rounding cannot undo it


class ModelSpec(NamedTuple):
    """What `fit` was asked for."""

    sizes: tuple[int, ...]
    link: str
    has_bias: bool = True
    hidden: str = "identity"
    alpha: float = 0.0
    dtype: np.dtype[Any] = DOUBLE


@dataclass
class Adam:
    mean: Array
    square: Array
    steps: int
    decay: float  # the penalty's gradient for a weight of 1
    batch_rows: int


class Parameters:
    """Each layer's rows of weights and then its bias, every one padded to whole strips."""

    def __init__(self, spec: ModelSpec) -> None:
        self.shapes = [(outputs, inputs) for inputs, outputs in pairwise(spec.sizes)]
        self.dtype = spec.dtype
        self.size = sum(o * self.padded(i) + self.padded(o) for o, i in self.shapes)
        self.vector = self.zeros()
        self._own = self.views(self.vector)

    def padded(self, count: int) -> int:
        return count + -count % (STRIP_BYTES // self.dtype.itemsize)

    def zeros(self) -> Array:
        return aligned_zeros((self.size,), self.dtype)

    def views(self, vector: Array | None = None) -> list[tuple[Array, Array]]:
        """Each layer's weights and bias, within this or another vector."""
        if vector is None:
            return self._own
        rest, views = vector, []
        for outputs, inputs in self.shapes:
            size = outputs * self.padded(inputs)
            weights = rest[:size].reshape(outputs, -1)[:, :inputs]
            views.append((weights, rest[size : size + outputs]))
            rest = rest[size + self.padded(outputs) :]
        return views

    def layers(self, vector: Array | None = None) -> list[Array]:
        """Copies shaped (outputs, inputs + 1), with the bias last."""
        return [np.concatenate([w, b[:, None]], axis=1) for w, b in self.views(vector)]

    def load(self, *layers: Array) -> None:
        for (weights, bias), layer in zip(self.views(), layers, strict=True):
            weights[:], bias[:] = layer[:, :-1], layer[:, -1]


@dataclass
class Problem:
    """What every kind of pass reads."""

    examples: Examples
    scaler: Scaler
    spec: ModelSpec
    parameters: Parameters
