"""The size and spread of each input, and standardising by them."""

from typing import Any, NamedTuple

import numpy as np

from ..rows import Array


class Spread(NamedTuple):
    """Of one batch's inputs, about a value that each really has."""

    centre: Array
    total: Array
    squares: Array
    typical: Array  # distance of those values that differ from it, as a geometric mean
    reach: Array  # the largest distance


class Moments(NamedTuple):
    """Of each input, over rows of this total weight."""

    weight: float
    mean: Array
    variance: Array
    reach: Array  # about how far the values go from the mean

    def pooled(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        reach = np.maximum(np.maximum(self.reach, other.reach), abs(gap))
        return Moments(weight, self.mean + share * gap, variance, reach)

    def frame(self, centred: Any, resolution: Array | float = 0.0) -> "Frame":
        """A centred input that varies by no more than its `resolution` counts as constant."""
        spread = np.sqrt(self.variance)
        varying = np.where(spread > resolution * np.abs(self.mean), spread, 0)
        return Frame(self.mean * centred, np.where(centred, varying, np.hypot(spread, self.mean)))


class Frame(NamedTuple):
    """Standardised inputs, (x - centre) / scale. A scale of 0 makes its input 0.

    A layer is shaped (outputs, inputs + 1) here, with the bias last.
    """

    centre: Array
    scale: Array

    @property
    def gain(self) -> Array:
        gain: Array = 1 / np.where(self.scale, self.scale, np.inf)
        return gain

    def standardised(self, layer: Array) -> Array:
        weights = layer[:, :-1]
        return np.column_stack([weights * self.scale, layer[:, -1] + weights @ self.centre])

    def without_zeros(self) -> "Frame":
        """For solvers that must keep a constant input's weight, since it may vary later."""
        return Frame(self.centre, np.where(self.scale, self.scale, np.maximum(abs(self.centre), 1)))

    def original(self, layer: Array) -> Array:
        weights = layer[:, :-1] * self.gain
        return np.column_stack([weights, layer[:, -1] - weights @ self.centre])

    def from_frame(self, other: "Frame", rows: Array) -> Array:
        """Rows of (inputs, 1) standardised in the other frame, as they are in this one."""
        inputs = rows[..., :-1] * other.scale + rows[..., -1:] * (other.centre - self.centre)
        return np.concatenate([inputs * self.gain, rows[..., -1:]], axis=-1)
