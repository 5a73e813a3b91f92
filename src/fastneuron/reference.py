"""The definition of every step in plain Python: the fallback, and what the tests compare against.

Each step is computed in double precision and rounded once to the model's dtype.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .errors import undecided
from .rows import Array, Piece, dense
from .steps import Dense, Prepare, Shares, Step


def exp(z: float) -> float:
    try:
        return math.exp(z)
    except OverflowError:
        return math.inf


def sigmoid(z: float) -> float:
    return 1 / (1 + exp(-z)) if z >= 0 else exp(z) / (1 + exp(z))


def softplus(z: float) -> float:
    return max(z, 0.0) + math.log1p(exp(-abs(z)))


def gate(z: float, share: float) -> float:
    return z * share if share else 0.0


ELEMENTWISE: dict[str, Callable[[float, float], float]] = {
    "identity": lambda z, _: z,
    "step": lambda z, threshold: float(z > threshold),
    "unit_step": lambda z, _: float(z >= 0),
    "sigmoid": lambda z, _: sigmoid(z),
    "tanh": lambda z, _: math.tanh(z),
    "relu": lambda z, _: max(z, 0.0),
    "leaky_relu": lambda z, alpha: z if z >= 0 else alpha * z,
    "elu": lambda z, alpha: z if z >= 0 else alpha * math.expm1(z),
    "softplus": lambda z, _: softplus(z),
    "silu": lambda z, _: gate(z, sigmoid(z)),
    "gelu": lambda z, _: gate(z, math.erfc(-z / math.sqrt(2)) / 2),
    "gelu_tanh": lambda z, _: gate(z, sigmoid(math.sqrt(8 / math.pi) * z * (1 + 0.044715 * z * z))),
    "exp": lambda z, _: exp(z),
    "modified_huber": lambda z, _: min(max((z + 1) / 2, 0.0), 1.0),
    "log_sigmoid": lambda z, _: -softplus(-z),
    "square": lambda z, _: z * z,
}


def log_softmax(row: list[float]) -> list[float]:
    top = max(row)
    gaps = [0.0 if z == top else z - top for z in row]
    log_total = math.log1p(math.fsum([-1.0, *map(exp, gaps)]))
    return [gap - log_total for gap in gaps]


ROWWISE: dict[str, Callable[[list[float]], list[float]]] = {
    "softmax": lambda row: [exp(z) for z in log_softmax(row)],
    "log_softmax": log_softmax,
    "mirror": lambda row: [-row[0], row[0]],
    "argmax": lambda row: [row.index(max(row))],
}


def weighted_sum(weights: list[float], row: list[float], bias: float) -> float:
    terms = [bias, *(w * x for w, x in zip(weights, row, strict=True))]
    try:
        return math.fsum(terms)
    except (OverflowError, ValueError):  # fsum refuses what IEEE addition makes inf or NaN
        return sum(terms)


def apply(step: Step, row: list[float]) -> list[float]:
    if isinstance(step, Dense):
        neurons = zip(step.weights.tolist(), step.bias.tolist(), strict=True)
        return [weighted_sum(weights, row, bias) for weights, bias in neurons]
    if isinstance(step, Shares):
        return [
            w * x for weights in step.weights.tolist() for w, x in zip(weights, row, strict=True)
        ]
    if isinstance(step, Prepare):
        inputs = zip(row, *(values.tolist() for values in step), strict=True)
        return [min(max(x if x == x else fill, lo), hi) - mean for x, fill, lo, hi, mean in inputs]
    if step.name in ELEMENTWISE:
        return [z if math.isnan(z) else ELEMENTWISE[step.name](z, step.alpha) for z in row]
    if any(map(math.isnan, row)):
        return [math.nan] * step.outputs(len(row))
    return ROWWISE[step.name](row)


class Program:
    def __init__(self, steps: Sequence[Step], dtype: np.dtype[Any], labels: Array | None) -> None:
        self.steps, self.dtype, self.labels = steps, dtype, labels

    def run(self, piece: Piece, out: Array) -> None:
        for i in range(len(piece)):
            row = dense(piece[i : i + 1], self.dtype)[0]
            for step in self.steps:
                with np.errstate(over="ignore"):
                    row = np.array(apply(step, row.tolist()), self.dtype)
            if self.labels is not None and np.isnan(row).any():
                raise undecided()
            out[i] = row if self.labels is None else self.labels[row.astype(int)]
