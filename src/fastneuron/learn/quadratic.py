"""Summarising a likelihood's rows as a quadratic, and checking later that it still holds.

A quadratic is right for a row only while that row's z stays close to where it was. So a row is held
back while the data leaves its z uncertain, as for a rare category or a rare class. A sample of the
others, the witnesses, estimates the error that summarising them has caused.
"""

from typing import NamedTuple

import numpy as np

from ..checks import Array
from .algebra import Cholesky, dot
from .examples import Held, or_ones
from .linear import Solution
from .losses import hessian_weights, mean_of
from .objective import Objective, Quadratic
from .quasi_newton import Point

PINNED = 0.05  # the variance of z below which a row is summarised
DRAWS = 8  # of parameters that the data still allows, from which that variance is estimated
MIN_WITNESSES = 512


class Witnesses(NamedTuple):
    """A priority sample (Duffield, Lund and Thorup), which can be added to batch by batch."""

    rows: Held
    z: Array  # when each was summarised
    size: Array  # a row's chance of being here is its size over `threshold`
    priority: Array
    threshold: float


def summarised(
    objective: Objective, point: Point, earlier: Witnesses | None, most_held: int
) -> tuple[Held | None, Quadratic, Witnesses]:
    examples, parameters = objective.examples, point.parameters
    rng = np.random.default_rng(objective.task.rows_seen)
    loss, gradient = objective.without_penalty(point)
    hessian = objective.hessian(parameters)
    draws = _likely_changes(objective, parameters, hessian, rng)
    variance = np.concatenate([part.max(axis=1) for part in objective.squared_scores(draws)])
    if examples.weights is not None:
        variance[examples.weights == 0] = 0
    loose = np.flatnonzero(variance > PINNED)
    if len(loose) > most_held:
        risk = _risk(objective, parameters, draws)[loose]
        loose = np.sort(loose[np.argpartition(-risk, most_held)[:most_held]])
    held = examples.taken(loose) if len(loose) else None
    if held:
        own = objective.over(held.examples(examples.inputs))
        own_loss, own_gradient = own.without_penalty(own.at(parameters))
        loss, gradient = loss - own_loss, gradient - own_gradient
        hessian -= own.hessian(parameters)
    variance[loose] = 0
    size = or_ones(examples.weights, examples.count) * (1 + variance / (variance.mean() or 1))
    size[loose] = 0
    layer = objective.scaler.original(parameters)
    summary = Quadratic(objective.scaler, layer, loss, gradient, hessian)
    return held, summary, _sampled(objective, parameters, size, earlier, rng)


def _likely_changes(
    objective: Objective, parameters: Array, hessian: Array, rng: np.random.Generator
) -> Array:
    """Changes whose squares add up to how far more rows would move the parameters.

    The penalty is left out of the Hessian, since its hold weakens as rows come.
    """
    draws = np.empty((DRAWS + 1, *hessian.shape[:2]))
    pulls = (objective.penalty * parameters).reshape(draws.shape[1:])
    scale = (_dispersion(objective, parameters) / DRAWS) ** 0.5
    for group, matrix in enumerate(hessian):
        ridge = 1e-10 * matrix.diagonal().max() + 1e-14 * objective.weight
        factor = Cholesky(matrix + ridge * np.eye(len(matrix)))
        noise = rng.normal(0, scale, (DRAWS, len(matrix))) @ factor.lower.T
        draws[:, group] = factor(np.vstack([noise, pulls[group]]))
    changes: Array = draws.reshape(-1, *parameters.shape) * objective.free
    changes -= changes.mean(axis=1, keepdims=True) * (objective.link == "softmax")
    return changes


def _dispersion(objective: Objective, parameters: Array) -> float:
    """What the inverse Hessian is multiplied by, for weights and for counts that vary widely."""
    examples, task = objective.examples, objective.task
    mean_weight = task.moments.weight / task.rows_seen
    if objective.link != "exp" and examples.weights is None:
        return mean_weight
    sample = examples.taken(np.arange(0, examples.count, 1 + examples.count // 4096))
    weights = np.ones((1, 1)) if sample.weights is None else sample.weights[:, None]
    mean = mean_of(objective.link, _scores(objective, sample, parameters))
    slope = hessian_weights(objective.link, mean)
    squares = (sample.targets - mean) ** 2 if objective.link == "exp" else slope
    ratio = (weights**2 * squares).sum() / ((weights * slope).sum() * mean_weight or 1)
    # It widens the changes of z, but not the likelihood region that their effect must stay in.
    return mean_weight * max(float(ratio), 1) ** 2


def _scores(objective: Objective, rows: Held, parameters: Array) -> Array:
    return objective.over(rows.examples(objective.examples.inputs)).passes.blas.scores(parameters)


def _risk(objective: Objective, parameters: Array, draws: Array) -> Array:
    """How much each row's third derivative could move the optimum."""
    risks = []
    scores = objective.passes.blas.scores(parameters)
    first = 0
    for variance in objective.squared_scores(draws):
        z = scores[first : (first := first + len(variance))]
        slope = hessian_weights(objective.link, mean_of(objective.link, z))
        deviation = np.sqrt(variance)
        steepest = slope * np.exp(np.minimum(2 * deviation, 50))
        if objective.link != "exp":
            steepest = np.minimum(steepest, 0.25)
        risks.append((steepest * variance * deviation).sum(axis=1))
    risk: Array = np.concatenate(risks) * or_ones(objective.examples.weights, len(scores))
    return risk


def _sampled(
    objective: Objective,
    parameters: Array,
    size: Array,
    earlier: Witnesses | None,
    rng: np.random.Generator,
) -> Witnesses:
    count, examples = max(MIN_WITNESSES, parameters.size), objective.examples
    priority = size / (1 - rng.random(len(size)))
    threshold = earlier.threshold if earlier else 0.0
    every = np.append(priority, earlier.priority) if earlier else priority
    if len(every) > count:
        threshold = max(threshold, float(np.partition(every, -count - 1)[-count - 1]))
    chosen = np.flatnonzero(priority > threshold)
    rows = examples.taken(chosen)
    z = _scores(objective, rows, parameters) if len(chosen) else np.empty((0, len(parameters)))
    parts = z, size[chosen], priority[chosen]
    if earlier and len(kept := np.flatnonzero(earlier.priority > threshold)):
        old = earlier.rows.examples(examples.inputs)
        old = old.taken(kept).examples(examples.inputs)
        rows = (old.joined(rows) if len(chosen) else old).taken()
        both = zip(earlier[1:4], parts, strict=True)
        parts = tuple(np.concatenate([a[kept], b]) for a, b in both)  # type: ignore[assignment]
    return Witnesses(rows, *parts, threshold)


def still_holds(objective: Objective, solution: Solution, witnesses: Witnesses) -> bool:
    """Whether the summary's error leaves the fit well within the true 99.9% likelihood region."""
    if not len(witnesses.z):
        return True
    passes = objective.over(witnesses.rows.examples(objective.examples.inputs)).passes
    z, link = passes.blas.scores(solution.parameters), objective.link
    mean, old_mean = mean_of(link, z), mean_of(link, witnesses.z)
    slope = hessian_weights(link, old_mean)
    change = z - witnesses.z
    if link == "softmax":
        change, slope = change - (old_mean * change).sum(axis=1, keepdims=True), old_mean
    weights = witnesses.rows.weights
    stands_for = np.maximum(witnesses.threshold / witnesses.size, 1)
    errors = (mean - old_mean - slope * change) * stands_for[:, None]
    errors *= 1 if weights is None else weights[:, None]
    # The difference between two halves of the sample measures what sampling alone adds.
    halves = np.resize([1.0, -1.0], len(z)) * (stands_for > 1)
    total = passes.blas.sums(errors) * objective.free
    noise = passes.blas.sums(errors * halves[:, None]) * objective.free
    deviance = dot(total, solution.solve(total)) - dot(noise, solution.solve(noise))
    freedom = int(objective.free.sum()) * (z.shape[1] - (link == "softmax")) or 1
    # Wilson and Hilferty's approximation to the chi-squared quantile.
    region = freedom * (1 - 2 / (9 * freedom) + 3.09 * (2 / (9 * freedom)) ** 0.5) ** 3
    mean_weight = objective.weight / objective.task.rows_seen
    return bool(deviance <= region / 2 * max(mean_weight, 1))
