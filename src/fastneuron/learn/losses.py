"""Each link's loss, and its first two derivatives with respect to z."""

import numpy as np

from ..checks import Array


def loss_and_slopes(
    link: str, z: Array, targets: Array, weights: Array
) -> tuple[Array, float, float]:
    """The loss's slope for each z, its sum, and the count of misclassified rows."""
    weights = weights[:, None]
    z = np.where(weights > 0, z, 0)
    if link == "softmax":
        targets = targets == np.arange(z.shape[1])
    if link == "identity":
        slopes = z - targets
        terms = slopes**2 / 2
    else:
        log_y = _log_output(link, z)
        y = np.exp(log_y)
        slopes, terms = y - targets, -log_y * targets
        if link != "softmax":
            terms += y if link == "exp" else (1 - targets) * np.logaddexp(0, z)
    wrong = ((np.abs(slopes) >= 0.5) & (weights > 0)).any(axis=1)
    return weights * slopes, float(np.sum(weights * terms)), float(wrong.sum())


def mean_of(link: str, z: Array) -> Array:
    """A likelihood's outputs."""
    mean: Array = np.exp(_log_output(link, z))
    return mean


def hessian_weights(link: str, mean: Array, pair: tuple[int, int] | None = None) -> Array:
    """Each row's second derivative for a pair of outputs, or else for each output alone."""
    first, second = (mean, mean) if pair is None else (mean[:, pair[0]], mean[:, pair[1]])
    if link in ("identity", "exp"):
        return np.ones_like(first) if link == "identity" else first
    weights: Array = first * ((pair is None or pair[0] == pair[1]) - second)
    return weights


def weighted_hessian(link: str, z: Array, pair: tuple[int, int], weights: Array) -> Array:
    """The same from z, times each row's own weight. One of 0 may have any z."""
    z = np.where((weights[:, None] > 0) & (link != "identity"), z, 0)
    products: Array = weights * hessian_weights(link, mean_of(link, z), pair)
    return products


def _log_output(link: str, z: Array) -> Array:
    if link == "softmax":
        z = z - z.max(axis=1, keepdims=True)
        z -= np.log(np.exp(z).sum(axis=1, keepdims=True))
    return -np.logaddexp(0, -z) if link == "sigmoid" else z
