"""The size and spread of each input, and standardising by them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array


class Spread(NamedTuple):
    """Of one batch's inputs, about a value that each really has."""

    centre: Array
    total: Array
    squares: Array
    typical: Array  # distance of those values that differ from it, as a geometric mean
    reach: Array  # the largest distance


def binary_exponents(sizes: Array) -> Array:
    exponents: Array = np.frexp(sizes)[1] - (sizes > 0)
    return exponents


class Moments(NamedTuple):
    """Of each input, over rows of this total weight."""

    weight: float
    mean: Array
    variance: Array
    reach: Array  # about how far the values go from the mean

    def pooled(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        fraction, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - fraction) * (self.variance + fraction * gap**2) + fraction * other.variance
        reach = np.maximum(np.maximum(self.reach, other.reach), abs(gap))
        return Moments(weight, self.mean + fraction * gap, variance, reach)

    def scaler(self, centred: Any, resolution: Array | float = 0.0) -> "Scaler":
        """A centred input that varies by no more than its `resolution` counts as constant."""
        spread = np.sqrt(self.variance)
        varying = np.where(spread > resolution * np.abs(self.mean), spread, 0)
        return Scaler(self.mean * centred, np.where(centred, varying, np.hypot(spread, self.mean)))


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardised inputs, (x - centre) / scale. A scale of 0 makes its input 0.

    A layer is shaped (outputs, inputs + 1) here, with the bias last.
    """

    centre: Array
    scale: Array

    @cached_property
    def gain(self) -> Array:
        gain: Array = 1 / np.where(self.scale, self.scale, np.inf)
        return gain

    def rows(self, x: Array, out: Array | None = None) -> Array:
        """The rows as (inputs, 1)."""
        rows = np.empty((len(x), x.shape[1] + 1)) if out is None else out
        np.multiply(x - self.centre, self.gain, out=rows[:, :-1], casting="same_kind")
        rows[:, -1] = 1
        return rows

    def standardised(self, layer: Array) -> Array:
        weights = layer[:, :-1]
        return np.column_stack([weights * self.scale, layer[:, -1] + weights @ self.centre])

    def without_zeros(self) -> "Scaler":
        """For solvers that must keep a constant input's weight, since it may vary later."""
        stand_in = np.maximum(abs(self.centre), 1)
        return Scaler(self.centre, np.where(self.scale, self.scale, stand_in))

    def original(self, layer: Array) -> Array:
        weights = layer[:, :-1] * self.gain
        return np.column_stack([weights, layer[:, -1] - weights @ self.centre])

    def converted(self, other: "Scaler", rows: Array) -> Array:
        """Rows of (inputs, 1) standardised by the other scaler, as this one would have them."""
        inputs = rows[..., :-1] * other.scale + rows[..., -1:] * (other.centre - self.centre)
        return np.concatenate([inputs * self.gain, rows[..., -1:]], axis=-1)
