"""The activations that a model may name."""

import math
import numbers
from collections.abc import Callable
from typing import Any

from .rows import Array

Function = Callable[[Array], Any]
Activation = str | Function

# Each name, with its default alpha where it takes one.
ACTIVATIONS: dict[str, float | None] = {
    "identity": None,
    "step": None,
    "unit_step": None,
    "sigmoid": None,
    "tanh": None,
    "relu": None,
    "leaky_relu": 0.01,
    "elu": 1.0,
    "softplus": None,
    "silu": None,
    "gelu": None,
    "gelu_tanh": None,
    "exp": None,
    "modified_huber": None,
    "softmax": None,
    "log_softmax": None,
}
SOFTMAXES = ("softmax", "log_softmax")


def checked_alpha(activation: Activation, alpha: float | None) -> float | None:
    """Check an activation, and return the alpha that it runs with."""
    known = f"Use a function on arrays, or one of: {', '.join(ACTIVATIONS)}"
    if not isinstance(activation, str) and not callable(activation):
        raise TypeError(f"an activation is a name or a function, not {activation!r}. {known}")
    if isinstance(activation, str) and activation not in ACTIVATIONS:
        raise ValueError(f"unknown activation {activation!r}. {known}")
    default = ACTIVATIONS[activation] if isinstance(activation, str) else None
    if alpha is None:
        return default
    if default is None:
        raise ValueError(f"only leaky_relu and elu take alpha; leave it out for {name(activation)}")
    if not isinstance(alpha, numbers.Real) or not math.isfinite(alpha):
        raise ValueError(f"alpha must be a finite number, not {alpha!r}")
    return float(alpha)


def name(activation: Activation) -> str:
    if isinstance(activation, str):
        return activation
    return getattr(activation, "__name__", type(activation).__name__)
