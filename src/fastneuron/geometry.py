"""A neuron as a hyperplane, in the units of its own inputs.

Any scaling's mean and scale are taken into account, so the results are in the units of x. Its
`fill`, `low` and `high` are applied to x first, so they agree with the neuron's own decision.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .checks import DOUBLE, Array, real_array
from .graph.graph import Graph, Output
from .graph.node import Node, Weights
from .graph.ops import activation_name
from .graph.scaling import Scaling
from .inputs import is_sparse, library_of
from .models.layers import Neuron

__all__ = ["Hyperplane", "cosine", "distance", "hyperplane", "preactivation_for", "projection"]


class Hyperplane(NamedTuple):
    """The points where normal · x + offset = 0. The normal points to where z is positive."""

    normal: Array
    offset: float


def hyperplane(neuron: Neuron) -> Hyperplane:
    """Where z = 0."""
    normal, length = _direction(_checked(neuron).graph)
    mean = neuron.scaling.mean if neuron.scaling else np.zeros_like(normal)
    return Hyperplane(normal, float(neuron.bias / length - normal @ mean))


def distance(neuron: Neuron, x: Any) -> Any:
    """Each row's distance from the hyperplane, with the sign of z."""
    return _checked(neuron).derived(_distance)(x)


def projection(neuron: Neuron, x: Any) -> Any:
    """How far each row runs along the weights: normal · x."""
    return _checked(neuron).derived(_projection)(x)


def cosine(neuron: Neuron, x: Any) -> Any:
    """The cosine of the angle between each row and the weights. A row of zeros gives NaN."""
    if library_of(x, ("dask",)):
        from .runtime.lazy import score_lazily

        return score_lazily(partial(cosine, neuron), _checked(neuron).graph.inputs, x)
    along = _checked(neuron).derived(_double_projection)(x)
    if is_sparse(x) and neuron.scaling is None:
        rows = x.astype(np.float64)
        squares = np.reshape(np.asarray(rows.multiply(rows).sum(axis=-1)), np.shape(along))
    else:
        squares = neuron.derived(_squared_length)(x)
    # Squares of float32 values always fit in float64. Those of float64 values may not.
    extreme = (squares < 1e-300) & (along != 0) | (squares == np.inf) & np.isfinite(along)
    if np.any(extreme):
        raise ValueError("a row is too long or too short to square in float64. Rescale x")
    with np.errstate(invalid="ignore", divide="ignore"):
        result = np.clip(along / np.sqrt(squares), -1, 1).astype(neuron.dtype)
    return result if np.ndim(result) else float(result)


def _logit(y: Array, _alpha: float) -> Any:
    return np.where(y < 0.25, np.log(y / (1 - y)), 2 * np.arctanh(2 * y - 1))


# Each inverse, with the open interval of outputs that come from exactly one finite z.
INVERSES: dict[str, tuple[Callable[[Array, float], Any], float, float]] = {
    "identity": (lambda y, _: y, -np.inf, np.inf),
    "sigmoid": (_logit, 0, 1),
    "tanh": (lambda y, _: np.arctanh(y), -1, 1),
    "relu": (lambda y, _: y, 0, np.inf),
    "leaky_relu": (lambda y, alpha: np.where(y < 0, y / alpha, y), -np.inf, np.inf),
    "elu": (lambda y, alpha: np.where(y < 0, np.log1p(y / alpha), y), -1, np.inf),
    "softplus": (lambda y, _: y + np.log(-np.expm1(-y)), 0, np.inf),
    "exp": (lambda y, _: np.log(y), 0, np.inf),
    "modified_huber": (lambda y, _: 2 * y - 1, 0, 1),
}


def preactivation_for(neuron: Neuron, y: Any) -> Any:
    """The z at which the neuron gives y, so 0 for a sigmoid's 0.5."""
    activation, alpha = _checked(neuron).activation, neuron.alpha
    name = activation_name(activation)
    if callable(activation) or name not in INVERSES or (alpha is not None and alpha <= 0):
        raise ValueError(
            f"{name}{'' if alpha is None else f' with alpha={alpha}'} has no inverse that "
            f"fastneuron knows. These have one: {', '.join(INVERSES)}"
        )
    inverse, low, high = INVERSES[name]
    low, wanted = low * (alpha or 1), real_array(y, "y").astype(np.float64)
    outside = (wanted <= low) | (wanted >= high)
    if outside.any():
        raise ValueError(
            f"{wanted[outside][0]} is out of range: {name} has a single z only for outputs "
            f"above {low:g} and below {high:g}"
        )
    with np.errstate(all="ignore"):
        z = inverse(wanted, alpha or 1)
    return z if wanted.ndim else float(z)


def _checked(neuron: Neuron) -> Neuron:
    if not isinstance(neuron, Neuron):
        raise TypeError(
            f"geometry is for a Neuron, not a {type(neuron).__name__}. "
            "For one of a layer's, use Neuron(layer.weights[k], layer.bias[k])"
        )
    return neuron


def _direction(graph: Graph) -> tuple[Array, float]:
    """The weights on x itself, as a unit vector and a length."""
    [x], weights = graph.z.operands, graph.z.parameter.matrix[0].astype(np.float64)
    weights = weights / x.parameter.scale if x.op == "scaling" else weights
    largest = np.abs(weights).max()
    if not largest:
        raise ValueError("the neuron's weights are all zero, so it has no direction or hyperplane")
    length = np.linalg.norm(weights / largest)
    return weights / largest / length, float(largest * length)


def _unscaled(graph: Graph, centred: bool) -> Node:
    """The neuron's inputs within their limits, in their own units."""
    [x] = graph.z.operands
    if x.op != "scaling":
        return x
    scaling = Scaling(**vars(x.parameter) | {"mean": x.parameter.mean * centred, "scale": 1})
    return x.operands[0].then("scaling", parameter=scaling)


def _summed(graph: Graph, x: Node, weights: Weights, dtype: np.dtype[Any]) -> Graph:
    output = Output(x.then("dense", parameter=weights), keeps_axis=False)
    return Graph(graph.inputs._replace(dtype=dtype), {"y": output})


def _along_normal(graph: Graph, from_plane: bool, dtype: Any = None) -> Graph:
    normal, length = _direction(graph)
    offset = np.array(float(graph.z.parameter.bias[0]) / length if from_plane else 0)
    dtype = graph.inputs.dtype if dtype is None else dtype
    return _summed(graph, _unscaled(graph, from_plane), Weights(normal, offset), dtype)


_distance = partial(_along_normal, from_plane=True)
_projection = partial(_along_normal, from_plane=False)
_double_projection = partial(_along_normal, from_plane=False, dtype=DOUBLE)


def _squared_length(graph: Graph) -> Graph:
    ones = Weights(np.ones(graph.inputs.width), np.zeros(1))
    return _summed(graph, _unscaled(graph, False).then("square"), ones, DOUBLE)
