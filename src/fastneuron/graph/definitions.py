"""The mathematics of the longer ops, in plain Python and double precision."""

import math
from typing import Any

Row = list[float]
GELU_RATE, GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


def exp(z: float) -> float:
    try:
        return math.exp(z)
    except OverflowError:
        return math.inf


def log(z: float) -> float:
    return math.log(z) if z > 0 else -math.inf if z == 0 else math.nan


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def sigmoid(z: float) -> float:
    return 1 / (1 + exp(-z)) if z >= 0 else exp(z) / (1 + exp(z))


def softplus(z: float) -> float:
    return max(z, 0.0) + math.log1p(exp(-abs(z)))


def normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


def tanh_gate(z: float) -> float:
    return sigmoid(GELU_RATE * z * (1 + GELU_CUBIC * z * z))


def gated(z: float, gate: float) -> float:
    return z * gate if gate else 0.0


def gelu_slope(z: float) -> float:
    return normal_cdf(z) + z * exp(-z * z / 2) / math.sqrt(2 * math.pi)


def gelu_tanh_slope(z: float) -> float:
    return tanh_gate(z) * (1 + z * tanh_gate(-z) * GELU_RATE * (1 + 3 * GELU_CUBIC * z * z))


def log_softmax(row: Row) -> Row:
    top = max(row) if max(row) > -math.inf else math.nan  # no class is possible
    gaps = [0.0 if z == top else z - top for z in row]
    log_total = math.log1p(math.fsum([-1.0, *map(exp, gaps)]))
    return [gap - log_total for gap in gaps]


def total(terms: Row) -> float:
    try:
        return math.fsum(terms)
    except (OverflowError, ValueError):  # fsum refuses what IEEE addition makes inf or NaN
        return sum(terms)


def products(row: Row, weights: Any) -> Row:
    return [w * x for each in weights.matrix.tolist() for w, x in zip(each, row, strict=True)]


def dense(row: Row, weights: Any) -> Row:
    terms, width = products(row, weights), len(row)
    biases = enumerate(weights.bias.tolist())
    return [total([bias, *terms[j * width : (j + 1) * width]]) for j, bias in biases]
