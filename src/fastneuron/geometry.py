"""A neuron as a hyperplane, in the units of its own inputs.

Any scaling's mean and scale are taken into account, so the results are in the units of x. Its
`fill`, `low` and `high` are applied to x first, so they agree with the neuron's own decision.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import activations
from .checks import real_array
from .derived import Formula, derived
from .inputs import is_sparse, library_of
from .models import Neuron, Unit
from .rows import Array
from .scaling import Scaling
from .steps import Apply, Dense, Step

__all__ = ["Hyperplane", "cosine", "distance", "hyperplane", "preactivation_for", "projection"]
DOUBLE = np.dtype(np.float64)


class Hyperplane(NamedTuple):
    """The points where normal · x + offset = 0. The normal points to where z is positive."""

    normal: Array
    offset: float


def hyperplane(neuron: Neuron) -> Hyperplane:
    """Where z = 0."""
    normal, length = _direction(_checked(neuron))
    mean = neuron.scaling.mean if neuron.scaling else np.zeros_like(normal)
    return Hyperplane(normal, float(neuron.bias / length - normal @ mean))


def distance(neuron: Neuron, x: Any) -> Any:
    """Each row's distance from the hyperplane, with the sign of z."""
    return derived(_checked(neuron), _distance)(x)


def projection(neuron: Neuron, x: Any) -> Any:
    """How far each row runs along the weights: normal · x."""
    return derived(_checked(neuron), _projection)(x)


def cosine(neuron: Neuron, x: Any) -> Any:
    """The cosine of the angle between each row and the weights. A row of zeros gives NaN."""
    if library_of(x, ("dask",)):
        from .lazy import score_lazily

        return score_lazily(partial(cosine, neuron), _checked(neuron)._inputs, x)
    along = derived(_checked(neuron), _double_projection)(x)
    if is_sparse(x) and neuron.scaling is None:
        rows = x.astype(np.float64)
        squares = np.reshape(np.asarray(rows.multiply(rows).sum(axis=-1)), np.shape(along))
    else:
        squares = derived(neuron, _squared_length)(x)
    # Squares of float32 values always fit in float64. Those of float64 values may not.
    extreme = (squares < 1e-300) & (along != 0) | (squares == np.inf) & np.isfinite(along)
    if np.any(extreme):
        raise ValueError("a row is too long or too short to square in float64. Rescale x")
    with np.errstate(invalid="ignore", divide="ignore"):
        result = np.clip(along / np.sqrt(squares), -1, 1).astype(neuron.dtype)
    return result if np.ndim(result) else float(result)


# Each inverse, with the open interval of outputs that come from exactly one finite z.
INVERSES: dict[str, tuple[Callable[[Array, float], Any], float, float]] = {
    "identity": (lambda y, _: y, -np.inf, np.inf),
    "sigmoid": (
        lambda y, _: np.where(y < 0.25, np.log(y / (1 - y)), 2 * np.arctanh(2 * y - 1)),
        0,
        1,
    ),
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
    name = activations.name(activation)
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


def _direction(neuron: Unit) -> tuple[Array, float]:
    """The weights on x itself, as a unit vector and a length."""
    weights = neuron.matrix[0].astype(np.float64) / (neuron.scaling.scale if neuron.scaling else 1)
    largest = np.abs(weights).max()
    if not largest:
        raise ValueError("the neuron's weights are all zero, so it has no direction or hyperplane")
    length = np.linalg.norm(weights / largest)
    return weights / largest / length, float(largest * length)


def _weighted(neuron: Unit, dense: Dense, centred: bool) -> list[Step]:
    if (scaling := neuron.scaling) is None:
        return [dense]
    limits = {"fill": scaling.fill, "low": scaling.low, "high": scaling.high}
    return Scaling(scaling.mean * centred, **limits).steps(dense)


def _along_normal(neuron: Unit, dtype: np.dtype[Any], from_plane: bool) -> Formula:
    normal, length = _direction(neuron)
    offset = np.array([float(neuron.offsets[0]) / length if from_plane else 0], dtype)
    return Formula(
        [*_weighted(neuron, Dense(normal[None].astype(dtype), offset), from_plane)], dtype
    )


def _distance(neuron: Unit) -> Formula:
    return _along_normal(neuron, neuron.dtype, from_plane=True)


def _projection(neuron: Unit) -> Formula:
    return _along_normal(neuron, neuron.dtype, from_plane=False)


def _double_projection(neuron: Unit) -> Formula:
    return _along_normal(neuron, DOUBLE, from_plane=False)


def _squared_length(neuron: Unit) -> Formula:
    *limits, total = _weighted(neuron, Dense(np.ones((1, neuron.n_inputs)), np.zeros(1)), False)
    return Formula([*limits, Apply("square"), total], DOUBLE)
