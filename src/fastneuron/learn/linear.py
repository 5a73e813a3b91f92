"""Least squares and maximum likelihood for one layer.

Both run L-BFGS. It starts from the Hessian whenever building that is cheaper than the passes it
would save, so on narrow data this is Newton's method, and for least squares one solve and its
refinement.
"""

import math
from functools import partial

import numpy as np

from ..rows import Array
from .algebra import dot
from .curvature import SMALL
from .objective import Objective
from .quasi_newton import Descent
from .task import Outcome, Task

MOST_PASSES = 3000
# These are falls in the mean loss that the next step promises.
NEAR = 1e-3  # the Hessian changes little from here on
FLAT = 1e-13  # a long step that promises so little is heading for infinity
DONE = 1e-16
ENOUGH = 1e-12  # for a likelihood over so many rows that this is far below the sampling error

SEPARABLE = (
    "the classes are perfectly separable, so the likelihood has no maximum. This model gets every "
    "row right, but the size of its weights means nothing. Pass l2 > 0, such as l2=1"
)
UNBOUNDED = (
    "some rows are perfectly separable from the rest (by a rare category or an extreme outlier, or "
    "since an outcome never occurs), so a weight grows without end. Pass a larger l2, such as l2=1"
)
STALLED = "rounding hides the way to the optimum. Pass a larger l2, or drop extreme rows"
SHIFTED = (
    "this batch's classes come in very different shares from the earlier ones', and the summary of "
    "those holds only near their own optimum. Shuffle the rows before cutting them into batches"
)


def learn(task: Task) -> Outcome:
    objective = Objective(task)
    parameters, trouble = _minimise(objective)
    summary = objective.summary(parameters)
    return Outcome(
        [summary.layer], trouble or (SHIFTED if _has_shifted(objective) else None), summary
    )


def _begin(objective: Objective) -> Descent:
    task, curvature = objective.task, objective.curvature
    diagonal = objective.balanced(curvature.diagonal(objective.level()))
    thin = task.examples.count // max(8000, 500 * curvature.side)
    if task.start:
        given = objective.frame.standardised(task.first_layer()) * objective.free
        given -= given.mean(axis=0) * (objective.link == "softmax")
        points = [objective.at(objective.resting), objective.at(given)]
        return objective.descent(min(points, key=lambda point: point.loss), diagonal)
    samples = objective.link != "identity" and not task.examples.is_sparse
    if thin < 4 or curvature.side > SMALL or not samples:
        return objective.descent(objective.at(objective.resting), diagonal)
    # Most of the way is found on a sample, held back by a ridge in case that is separable.
    ridge = 4 * thin * objective.level().mean() / task.examples.count
    on_sample = partial(objective.at, thin=thin, ridge=ridge)
    rough = Descent(on_sample, on_sample(objective.resting), diagonal)
    resting_loss = rough.point.loss
    for _ in range(12):
        rough = Descent(
            on_sample, rough.point, objective.factor(rough.point.parameters, thin, ridge)
        )
        step = rough.direction()
        near = -dot(rough.point.gradient, step) < NEAR * objective.level().sum()
        if not rough.advance(step, 0) or near:
            break
    point = objective.at(rough.point.parameters)
    if point.loss < resting_loss:
        return objective.descent(point, rough.solve)
    curvature.latest = None  # the sample has missed something, such as an outlier
    return objective.descent(objective.at(objective.resting), diagonal)


def _minimise(objective: Objective) -> tuple[Array, str | None]:
    task, squares, descent = objective.task, objective.link == "identity", _begin(objective)
    if not (np.isfinite(descent.point.loss) and np.isfinite(descent.point.gradient).all()):
        raise ValueError("y or sample_weight has values too large to square. Rescale them")
    unit = objective.weight * (task.target_mean.sum() or 1 if objective.link == "exp" else 1)
    may_separate = task.targets.certain and not task.l2 and not objective.past
    eager = objective.curvature.side <= SMALL and objective.passes_for_hessian() < 50
    eager |= objective.curvature.needed
    factored = objective.curvature.latest is not None
    costly = not squares and objective.pass_nanoseconds() > 2.5e6
    first_loss = descent.point.loss
    promises: list[float] = []  # since the last Hessian
    for _ in range(task.epochs or MOST_PASSES):
        point = descent.point
        task.progress.record(point.loss / objective.weight, task.epochs)
        if may_separate and not point.errors:
            return point.parameters, SEPARABLE
        # A fit that is nearly exact is judged against what is left of its loss.
        unit = max(abs(point.loss), 1e-8 * abs(first_loss)) if squares else unit
        # z cannot be computed more closely than this.
        blur = (4e-16 * np.abs(point.parameters).sum()) ** 2
        blur *= objective.weight if squares else unit
        goal = (ENOUGH if costly else DONE) * unit + blur
        # One Hessian sets off, and another finishes once it has stopped changing.
        due = not factored or (
            not squares and promises and promises[-1] < NEAR * unit < promises[0] / 10
        )
        if (eager and due) or (not (squares and factored) and _is_slow(promises, goal, objective)):
            descent = objective.descent(point, objective.factor(point.parameters))
            factored, promises = True, []
        step = descent.direction()
        promises.append(-dot(point.gradient, step))
        if not squares and promises[-1] < max(FLAT * unit, goal) and _is_long(step, objective):
            return point.parameters, UNBOUNDED
        if promises[-1] <= goal:
            return point.parameters + step, None
        if squares and objective.curvature.condition < 1e4:  # 12 digits need no refining
            task.progress.record(max(point.loss - promises[-1] / 2, 0) / objective.weight)
            return point.parameters + step, None
        if not descent.advance(step, 1e-12 * (abs(point.loss) + unit) + math.sqrt(blur * unit)):
            return point.parameters, STALLED
    task.progress.record(descent.point.loss / objective.weight)
    return descent.point.parameters, (
        f"the optimum was not reached in {len(task.progress.losses) - 1} passes. "
        "Raise epochs, or pass a larger l2 if some columns are nearly collinear"
    )


def _is_slow(promises: list[float], goal: float, objective: Objective) -> bool:
    """Whether, at the recent rate, finishing would take longer than a new Hessian."""
    cost = objective.passes_for_hessian()
    # A likelihood's first steps are slow whatever is known, since its Hessian is still changing.
    if len(promises) < max(3, cost / (12 if objective.link == "identity" else 3)):
        return False
    recent = len(promises) // 2
    rate = math.log(min(promises[:-recent]) / min(promises)) / recent
    return math.log(min(promises) / (goal or 1e-300)) > rate * (cost + 3)


def _is_long(step: Array, objective: Objective) -> bool:
    """Whether the step changes some row's z by a large amount."""
    if objective.task.l2:  # which leaves only the bias free to grow
        never = np.isin(objective.target_mean, (0, 1) if objective.link == "sigmoid" else 0).any()
        return bool(never and np.abs(step[:, -1]).max() > 0.2)
    if np.abs(step).max() < 1e-4:
        return False
    change, weights = np.abs(objective.passes.scores(step)), objective.task.examples.weights
    return bool((change if weights is None else change[weights > 0]).max() > 0.2)


def _has_shifted(objective: Objective) -> bool:
    """Whether some class's share differs from its earlier one, by much and beyond chance."""
    task, past = objective.task, objective.past
    if not (past and task.targets.certain):
        return False
    gap = np.abs(task.target_mean - past.target_mean).max()
    return bool(gap > 0.3 and gap**2 * min(task.examples.count, past.rows) > 8)
