"""A layer's activation: a name from the table of ops, or a Python function."""

import math
import numbers
from collections.abc import Callable
from typing import Any

from ..checks import Array
from ..graph.graph import is_activation
from ..graph.node import Node
from ..graph.ops import ACTIVATIONS, activation_name

Activation = str | Callable[[Array], Any]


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
        name = activation_name(activation)
        raise ValueError(f"{name} takes no alpha; only leaky_relu and elu do")
    if not isinstance(alpha, numbers.Real) or not math.isfinite(alpha):
        raise ValueError(f"alpha must be a finite number, not {alpha!r}")
    return float(alpha)


def activated(z: Node, activation: Activation, alpha: float | None) -> Node:
    if callable(activation):
        return z.then("function", parameter=activation)
    return z.then(activation, parameter=alpha)


def activation_of(y: Node) -> tuple[Activation, float | None]:
    """The reverse of `activated`."""
    if y.op == "function":
        return y.parameter, None
    return (y.op, y.parameter) if is_activation(y) else ("identity", None)
