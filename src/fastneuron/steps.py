"""What a back end runs: a model's arithmetic as a flat list of steps."""

from typing import NamedTuple

import numpy as np

from .rows import Array


class Dense:
    """z = weights @ x + bias, with weights shaped (outputs, inputs)."""

    def __init__(self, weights: Array, bias: Array) -> None:
        self.weights, self.bias = weights, bias


class Prepare(NamedTuple):
    """For each input: NaN becomes `fill`, then it is clipped, then `mean` is subtracted."""

    fill: Array
    low: Array
    high: Array
    mean: Array

    @classmethod
    def centring(cls, mean: Array) -> "Prepare":
        fill, low, high = (np.full_like(mean, value) for value in (np.nan, -np.inf, np.inf))
        return cls(fill, low, high, mean)

    @property
    def width(self) -> int:
        return len(self.mean)


class Shares(NamedTuple):
    """The products of a Dense, not added up: each output's in turn."""

    weights: Array


class Apply(NamedTuple):
    """A named activation, or one of a few that users do not name.

    `log_sigmoid` and `square` are what they say, `mirror` turns (z) into (-z, z), and `argmax`
    gives the place of the first largest value. For `step`, alpha is the threshold.
    """

    name: str
    alpha: float = 0.0

    def outputs(self, inputs: int) -> int:
        return {"mirror": 2, "argmax": 1}.get(self.name, inputs)


Step = Dense | Prepare | Shares | Apply
