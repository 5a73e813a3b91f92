"""Least squares and maximum likelihood for one layer.

Both run L-BFGS. It starts from the Hessian whenever building that is cheaper than the passes it
would save, so on narrow data this is Newton's method, and for least squares one solve and its
refinement.
"""

import math
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..checks import Array
from . import extremes
from .algebra import Solve, dot
from .curvature import SMALL
from .objective import Objective
from .quasi_newton import Descent, Point

MAX_PASSES = 3000
# These are falls in the mean loss that the next step promises.
NEAR = 1e-3  # the Hessian changes little from here on
FLAT = 1e-13  # a long step that promises so little is heading for infinity
DONE = 1e-16
ENOUGH = 1e-12  # for a likelihood over so many rows that this is far below the sampling error
NEGLIGIBLE = 1e-3  # in the summed loss, beside the error of any summary

SEPARABLE = (
    "the classes are perfectly separable, so the likelihood has no maximum. This model gets every "
    "row right, but the size of its weights means nothing. Pass l2 > 0, such as l2=1"
)
UNBOUNDED = (
    "some rows are perfectly separable from the rest (by a rare category, or "
    "since an outcome never occurs), so a weight grows without end. Pass a larger l2, such as l2=1"
)
STALLED = "rounding hides the way to the optimum. Pass a larger l2, or drop extreme rows"


class Solution(NamedTuple):
    parameters: Array
    trouble: str | None
    point: Point  # the last that was evaluated
    solve: Solve  # by about the Hessian there
    ran_out: bool  # of epochs


def minimise(objective: Objective, warm: bool = False) -> Solution:
    """With `warm`, from the weights of the model that is continued."""
    parameters, trouble, descent = _descend(objective, warm)
    if warm and trouble == STALLED:  # they may saturate rows that they get wrong
        objective.task.progress.losses.clear()
        parameters, trouble, descent = _descend(objective, False)
    ran_out = trouble not in (None, SEPARABLE, UNBOUNDED, STALLED)
    was_cut_short = ran_out and objective.task.epochs
    if objective.link != "identity" and trouble != SEPARABLE and not was_cut_short:
        _refuse_swamped_columns(objective, descent.point)
    return Solution(parameters, trouble, descent.point, descent.solve, ran_out)


def _refuse_swamped_columns(objective: Objective, point: Point) -> None:
    """A few huge cells can flatten the loss along their column, far from its optimum."""
    task, examples = objective.task, objective.examples
    own = task if examples is task.examples else task.on(examples)
    columns, spread = extremes.wide_ranging(own, extremes.LINEAR_GAP), own.spread
    for column, output, sign in product(columns, range(len(point.parameters)), (1, -1)):
        nudge = np.zeros_like(point.parameters)
        nudge[output, column] = sign * 1e-3 / spread.typical[column]
        nudge[output, -1] = -nudge[output, column] * spread.centre[column] * objective.free[-1]
        nudged = objective.at(point.parameters + objective.scaler.standardised(nudge))
        if nudged.loss < point.loss - 1e-8 * objective.weight:
            extremes.refuse_furthest(examples, column, task.examples.count)


def _begin(objective: Objective, warm: bool) -> Descent:
    task, curvature = objective.task, objective.curvature
    curvature.latest = None
    diagonal = objective.balanced(curvature.diagonal(objective.level()))
    thin = objective.examples.count // max(8000, 500 * curvature.side)
    if warm:
        given = objective.scaler.standardised(task.first_layer()) * objective.free
        given -= given.mean(axis=0) * (objective.link == "softmax")
        points = [objective.at(objective.resting), objective.at(given)]
        return objective.descent(min(points, key=lambda point: point.loss), diagonal)
    samples = objective.link != "identity" and not (objective.examples.is_sparse or objective.past)
    if thin < 4 or curvature.side > SMALL or not samples:
        return objective.descent(objective.at(objective.resting), diagonal)
    # Most of the way is found on a sample, held back by a ridge in case that is separable.
    ridge = 4 * thin * objective.level().mean() / objective.examples.count
    on_sample = partial(objective.at, thin=thin, ridge=ridge)
    rough = Descent(on_sample, on_sample(objective.resting), diagonal)
    resting_loss = rough.point.loss
    for _ in range(12):
        solve = objective.factor(rough.point.parameters, thin, ridge)
        rough = Descent(on_sample, rough.point, solve)
        step = rough.direction()
        near = -dot(rough.point.gradient, step) < NEAR * objective.level().sum()
        if not rough.advance(step, 0) or near:
            break
    point = objective.at(rough.point.parameters)
    if point.loss < resting_loss:
        return objective.descent(point, rough.solve)
    curvature.latest = None  # the sample has missed something, such as an outlier
    return objective.descent(objective.at(objective.resting), diagonal)


def _descend(objective: Objective, warm: bool) -> tuple[Array, str | None, Descent]:
    task, squares, descent = objective.task, objective.link == "identity", _begin(objective, warm)
    if not (np.isfinite(descent.point.loss) and np.isfinite(descent.point.gradient).all()):
        raise ValueError("y or sample_weight has values too large to square. Rescale them")
    unit = objective.weight * (task.pooled_target_mean.sum() or 1 if objective.link == "exp" else 1)
    may_separate = task.targets.certain and not task.l2 and not objective.past
    eager = objective.curvature.side <= SMALL and objective.passes_for_hessian() < 50
    eager |= objective.curvature.needed
    factored = objective.curvature.latest is not None
    costly = not squares and objective.pass_nanoseconds() > 2.5e6
    first_loss = descent.point.loss
    promises: list[float] = []  # since the last Hessian
    for _ in range(task.epochs or MAX_PASSES):
        point = descent.point
        task.progress.record(point.loss / objective.weight, task.epochs)
        if may_separate and not point.errors:
            return point.parameters, SEPARABLE, descent
        # A fit that is nearly exact is judged against what is left of its loss.
        unit = max(abs(point.loss), 1e-8 * abs(first_loss)) if squares else unit
        # z cannot be computed more closely than this.
        blur = (4e-16 * np.abs(point.parameters).sum()) ** 2
        blur *= objective.weight if squares else unit
        goal = (ENOUGH if costly else DONE) * unit + blur
        # One Hessian sets off, and another finishes once it has stopped changing.
        is_near = not squares and promises and promises[-1] < NEAR * unit < promises[0] / 10
        due = not factored or is_near
        if (eager and due) or (not (squares and factored) and _is_slow(promises, goal, objective)):
            descent = objective.descent(point, objective.factor(point.parameters))
            factored, promises = True, []
        step = descent.direction()
        promises.append(-dot(point.gradient, step))
        if not squares and promises[-1] < max(FLAT * unit, goal) and _is_long(step, objective):
            return point.parameters, UNBOUNDED, descent
        if promises[-1] <= goal:
            return point.parameters + step, None, descent
        # Along nearly collinear columns, a summary's rounding keeps the promise from falling.
        stuck = len(promises) > 8 and promises[-1] > promises[-8] / 2
        if objective.past and stuck and promises[-1] < NEGLIGIBLE:
            return point.parameters, None, descent
        if squares and objective.curvature.condition < 1e4:  # 12 digits need no refining
            task.progress.record(max(point.loss - promises[-1] / 2, 0) / objective.weight)
            return point.parameters + step, None, descent
        if not descent.advance(step, 1e-12 * (abs(point.loss) + unit) + math.sqrt(blur * unit)):
            settled = objective.past and promises[-1] < NEGLIGIBLE
            return point.parameters, None if settled else STALLED, descent
    task.progress.record(descent.point.loss / objective.weight)
    trouble = (
        f"the optimum was not reached in {len(task.progress.losses) - 1} passes. Raise epochs, "
        "fit the same rows again with start=fit.model, or pass a larger l2"
    )
    return descent.point.parameters, trouble, descent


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
        extreme = (0, 1) if objective.link == "sigmoid" else 0
        never = np.isin(objective.task.pooled_target_mean, extreme).any()
        return bool(never and np.abs(step[:, -1]).max() > 0.2)
    if np.abs(step).max() < 1e-4:
        return False
    change, weights = np.abs(objective.passes.blas.scores(step)), objective.examples.weights
    return bool((change if weights is None else change[weights > 0]).max() > 0.2)
