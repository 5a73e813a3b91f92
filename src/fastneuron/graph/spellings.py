"""Ops written out in simpler ones, as other libraries write them.

Each takes a node, and returns nodes built on it. Importing recognises these, and exporting uses
the first that ONNX Runtime can run.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from .definitions import GELU_CUBIC, GELU_RATE, normal_cdf

LAST_TAIL = 9.0  # Phi(-9) is 1e-19


def keeping_nan(z: Any, y: Any) -> Any:
    return z.then("is_nan").then("where", z, y)


def clipped(z: Any, low: Any, high: Any) -> Any:
    return z.then("maximum", low).then("minimum", high)


def by_sign(below: Any) -> tuple[Any, ...]:
    """The ways to choose z above 0 and `below(z, alpha)` under it."""
    return (
        lambda z, alpha: (z < 0).then("where", below(z, alpha), z),
        lambda z, alpha: (z <= 0).then("where", below(z, alpha), z),
        lambda z, alpha: (z > 0).then("where", z, below(z, alpha)),
        lambda z, alpha: (z >= 0).then("where", z, below(z, alpha)),
        lambda z, alpha: z.then("relu") + below(z.then("minimum", 0), alpha),
        lambda z, alpha: z.then("relu") + below(-(-z).then("relu"), alpha),
    )


def larger_of_two(z: Any, alpha: float) -> Any:
    return z.then("maximum", z * alpha)


def softplus_up_to(z: Any, threshold: float) -> Any:
    """PyTorch's."""
    return (z > threshold).then("where", z, z.then("softplus"))


def gelu_tanh_argument(z: Any) -> Any:
    return z * (z * z * GELU_CUBIC + 1) * GELU_RATE


@cache
def _tail_coefficients() -> Any:
    def smooth(t: float) -> float:
        a = 4 * (t + 0.35) / (0.65 - t)
        return normal_cdf(-a) * math.exp(a * a / 2)

    domain = [-0.35, LAST_TAIL / (LAST_TAIL + 4) - 0.35]
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(smooth), 16, domain)
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def gelu_without_erf(z: Any) -> Any:
    """relu(z) - a Phi(-a) for a = |z|, where Phi(-a) exp(a**2 / 2) is smooth in a / (a + 4)."""
    total, *coefficients = _tail_coefficients()
    a = z.then("abs").then("minimum", LAST_TAIL)
    t = a / (a + 4) - 0.35
    for coefficient in coefficients:
        total = t * total + coefficient
    return z.then("relu") - a * total * (a * a * -0.5).then("exp")


def normalised(y: Any) -> Any:
    return y / y.then("sum")


def normalised_or_zero(y: Any) -> Any:
    total = y.then("abs").then("sum")
    return (total > 0).then("where", y / total, y)


def below_top(z: Any) -> Any:
    return z - z.then("max")


def less_log_total(z: Any) -> Any:
    return z - z.then("exp").then("sum").then("log")


RELU = (lambda z: z.then("maximum", 0), lambda z: (z > 0).then("where", z, 0))
STEP = (lambda z: keeping_nan(z, z > 0), lambda z: z > 0)
UNIT_STEP = (lambda z: keeping_nan(z, z >= 0), lambda z: z >= 0)
SIGMOID = (lambda z: 1 / ((-z).then("exp") + 1),)
LEAKY_RELU = (*by_sign(lambda z, alpha: z * alpha), larger_of_two)
ELU = by_sign(lambda z, alpha: (z.then("exp") - 1) * alpha)
SOFTPLUS = (
    lambda z: z.then("relu") + ((-z.then("abs")).then("exp") + 1).then("log"),
    lambda z: (z.then("exp") + 1).then("log"),
    softplus_up_to,
)
SILU = (lambda z: z * z.then("sigmoid"), lambda z: z / ((-z).then("exp") + 1))
GELU = (
    lambda z: z * ((z / math.sqrt(2)).then("erf") + 1) * 0.5,
    lambda z: z * (1 - (z / -math.sqrt(2)).then("erf")) * 0.5,
    gelu_without_erf,
)
GELU_TANH = (
    lambda z: z * gelu_tanh_argument(z).then("sigmoid"),
    lambda z: z * ((gelu_tanh_argument(z) / 2).then("tanh") + 1) * 0.5,
)
MODIFIED_HUBER = (lambda z: clipped(z * 0.5 + 0.5, 0, 1), lambda z: (clipped(z, -1, 1) + 1) / 2)
LOG_SIGMOID = (lambda z: -(-z).then("softplus"), lambda z: z.then("sigmoid").then("log"))
SOFTMAX = (lambda z: normalised(below_top(z).then("exp")), lambda z: normalised(z.then("exp")))
LOG_SOFTMAX = (
    lambda z: z.then("softmax").then("log"),
    lambda z: less_log_total(below_top(z)),
    less_log_total,
)
