"""A few made-up rows that give least squares the same objective as any number of real ones."""

import numpy as np

from ..checks import Array
from .algebra import singular_directions
from .examples import Held
from .objective import Objective
from .quasi_newton import Point

# An eigenvalue of a Gram matrix that is this fraction of the largest has kept 9 digits.
SOUND = 1e-7


def condensed(objective: Objective, point: Point) -> Held:
    """`point` may be anywhere, but the nearer the optimum, the more digits the rows keep."""
    scaler, free, weight = objective.scaler, objective.free, objective.examples.total_weight
    lengths, directions = _directions(objective)
    loss, gradient = objective.without_penalty(point)
    # One row for each direction, and one of zeros for the residual that no weights can remove.
    rows = np.zeros((len(lengths) + 1, len(free)))
    rows[:-1, free] = lengths[:, None] * directions
    residuals = np.zeros((len(rows), len(gradient)))
    residuals[:-1] = directions @ gradient[:, free].T / lengths[:, None]
    residuals[-1, 0] = np.sqrt(max(2 * loss - np.square(residuals).sum(), 0))
    table = np.hstack([rows, rows @ point.parameters.T - residuals]) * (len(rows) / weight) ** 0.5
    if free[-1]:  # a reflection changes no sum of products, and can make the bias's column all 1
        ones = table[:, len(free) - 1]
        normal = ones - 1
        table -= np.outer(normal, normal @ table * (2 / (normal @ normal)))
    x = table[:, : len(free) - 1] * scaler.scale + scaler.centre
    return Held(x, table[:, len(free) :].copy(), np.full(len(x), weight / len(x)))


def _directions(objective: Objective) -> tuple[Array, Array]:
    """The rows' singular values and right singular vectors, over the free parameters."""
    passes, free, gram = objective.passes, objective.free, objective.curvature.exact_gram
    gram = (passes.curvature(None) if gram is None else gram)[np.ix_(free, free)]
    if not free.any():
        return np.empty(0), gram

    def widened(basis: Array) -> Array:
        whole = np.zeros((len(free), basis.shape[1]))
        whole[free] = basis
        return whole

    values, vectors = np.linalg.eigh(gram)
    sound = values > SOUND * values[-1]
    if not sound.all():
        # Exactly collinear columns, such as a one-hot set, are common and need no second Gram.
        doubtful = objective.squared_scores(widened(vectors[:, ~sound]).T[:, None])
        if max(part.max() for part in doubtful) * objective.weight > 1e-26 * values[-1]:
            noise, gram_in = objective.curvature.noise[free], passes.blas.curvature_in
            return singular_directions(gram, lambda basis: gram_in(widened(basis), None), noise)
    return np.sqrt(values[sound]), vectors[:, sound].T
