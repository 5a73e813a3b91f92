"""Least squares and maximum likelihood for one layer.

Both minimise Σ weight · loss + l2/2 · ‖w‖² over standardised inputs by L-BFGS. It starts from the
Hessian whenever building that is cheaper than the passes it would save, so on narrow data this is
Newton's method, and for least squares one solve and its refinement.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..rows import Array
from .algebra import Solve, dot
from .curvature import SMALL, Curvature
from .examples import Frame, Moments
from .quasi_newton import Descent, Point
from .task import Outcome, Task, passes_for

MOST_PASSES = 3000
# These are falls in the mean loss that the next step promises.
NEAR = 1e-3  # the Hessian changes little from here on
FLAT = 1e-13  # a long step that promises so little is heading for infinity
DONE = 1e-16
ENOUGH = 1e-12  # for a likelihood over so many rows that this is far below the sampling error
MOST_REMEMBERED = 1 << 20  # cells of the Hessian

SEPARABLE = (
    "the classes are perfectly separable, so the likelihood has no maximum. This model gets every "
    "row right, but the size of its weights means nothing. Pass l2 > 0, such as l2=1"
)
UNBOUNDED = (
    "some rows are perfectly separable from the rest (by a rare category or an extreme outlier, or "
    "since an outcome never occurs), so a weight grows without end. Pass a larger l2, such as l2=1"
)


class Summary(NamedTuple):
    """The loss of earlier batches, as a quadratic around the weights that they led to."""

    moments: Moments
    frame: Frame
    layer: Array  # in the inputs' own units
    gradient: Array  # this and the Hessian are in the frame
    hessian: Array | float  # a multiple of the identity where the matrices are too large


class Objective:
    def __init__(self, task: Task) -> None:
        self.task, self.link, self.weight = task, task.design.link, task.moments.weight
        self.frame = frame = task.moments.frame(task.design.has_bias, task.resolution)
        self.passes = passes_for(task.examples, frame, task.design._replace(dtype=np.dtype(float)))
        self.free = np.append(frame.scale > 0, task.design.has_bias)
        # A penalty holds the other parameters at 0, and keeps the Hessian regular.
        self.penalty = np.where(self.free, np.append(task.l2 * frame.gain**2, 0), self.weight)
        noise = np.append(task.resolution * np.hypot(frame.centre * frame.gain, 1), 0)
        self.curvature = Curvature(self.passes, self.penalty, self.free, noise * self.weight**0.5)
        self.resting = np.zeros((task.targets.outputs, len(self.free)))
        self.resting[:, -1] = task.resting_bias()
        self.past = task.experience if isinstance(task.experience, Summary) else None
        if self.past:
            self.anchor = frame.standardised(self.past.layer) * self.free
            self.past_gradient = frame.from_frame(self.past.frame, self.past.gradient)
            self.curvature.earlier = self._in_frame(self.past)

    def _in_frame(self, past: Summary) -> Array | float:
        if isinstance(past.hessian, float):
            return past.hessian
        matrices = past.hessian
        for _ in range(2):
            rows = self.frame.from_frame(past.frame, matrices.reshape(-1, len(self.free)))
            matrices = (rows * self.free).reshape(matrices.shape).transpose(0, 2, 1)
        return matrices

    def at(self, parameters: Array, thin: int = 1, ridge: float = 0.0) -> Point:
        self.passes.load(parameters)
        [gradient], loss, errors = self.passes.gradient(thin)
        pull = self.penalty * parameters
        gradient += pull
        loss += dot(pull, parameters) / 2
        if ridge:
            gradient += ridge * (moved := parameters - self.resting)
            loss += ridge * dot(moved, moved) / 2
        if self.past:
            moved, earlier = parameters - self.anchor, self.curvature.earlier
            if isinstance(earlier, float):
                pull = earlier * moved
            else:
                pull = (moved.reshape(len(earlier), -1, earlier.shape[1]) @ earlier).reshape(
                    moved.shape
                )
            gradient += self.past_gradient + pull
            loss += dot(self.past_gradient + pull / 2, moved)
        return Point(parameters, loss, gradient * self.free, errors)

    def descent(self, point: Point, solve: Solve) -> Descent:
        return Descent(self.at, point, solve, quadratic=self.link == "identity")

    def level(self) -> Array:
        """Each output's summed second derivative while the weights are 0."""
        z, one = self.resting[:, -1][None], np.ones(1)
        bends = [self.passes.bend(z, (k, k), one)[0] for k in range(z.shape[1])]
        return np.array([bend * self.task.examples.total_weight for bend in bends])

    def factor(self, parameters: Array, thin: int = 1, ridge: float = 0.0) -> Solve:
        self.passes.load(parameters)
        return self.balanced(self.curvature.factor(thin, ridge))

    def balanced(self, solve: Solve) -> Solve:
        """Keeps a softmax's weights adding up to 0 over the classes."""
        if self.link != "softmax":
            return solve
        return lambda rows: (step := solve(rows - rows.mean(axis=0))) - step.mean(axis=0)

    def passes_for_hessian(self) -> float:
        return self.curvature.nanoseconds() / self.pass_nanoseconds()

    def pass_nanoseconds(self) -> float:
        examples, outputs = self.task.examples, len(self.resting)
        if examples.is_sparse:
            cells = examples.matrix.nnz * (1 + outputs) + 30 * examples.count * outputs
        else:
            cells = examples.count * (examples.width * (0.12 + 0.02 * outputs) + 3 * outputs)
        return float(1e5 + cells + 30 * self.resting.size)

    def summary(self, parameters: Array) -> Summary:
        latest, earlier = self.curvature.latest, self.curvature.earlier
        hessian = earlier + float(self.level().mean())
        if latest is not None and (
            np.ndim(earlier) or (not earlier and latest.size <= MOST_REMEMBERED)
        ):
            hessian = latest + earlier
        layer = self.frame.original(parameters)
        return Summary(self.task.moments, self.frame, layer, -self.penalty * parameters, hessian)


def learn(task: Task) -> Outcome:
    objective = Objective(task)
    parameters, trouble = _minimise(objective)
    summary = objective.summary(parameters)
    return Outcome([summary.layer], trouble, summary)


def _begin(objective: Objective) -> Descent:
    task, curvature = objective.task, objective.curvature
    diagonal = objective.balanced(curvature.diagonal(objective.level()))
    thin = task.examples.count // max(8000, 500 * curvature.side)
    if task.start:
        given = objective.frame.standardised(task.linear_start()) * objective.free
        given -= given.mean(axis=0) * (objective.link == "softmax")
        points = [objective.at(objective.resting), objective.at(given)]
        return objective.descent(min(points, key=lambda point: point.loss), diagonal)
    if (
        thin < 4
        or objective.link == "identity"
        or curvature.side > SMALL
        or task.examples.is_sparse
    ):
        return objective.descent(objective.at(objective.resting), diagonal)
    # Most of the way is found on a sample, held back by a ridge in case that is separable.
    ridge = 4 * thin * objective.level().mean() / task.examples.count
    on_sample = partial(objective.at, thin=thin, ridge=ridge)
    rough = Descent(on_sample, on_sample(objective.resting), diagonal)
    for _ in range(12):
        rough = Descent(
            on_sample, rough.point, objective.factor(rough.point.parameters, thin, ridge)
        )
        step = rough.direction()
        near = -dot(rough.point.gradient, step) < NEAR * objective.level().sum()
        if not rough.advance(step, 0) or near:
            break
    point = objective.at(rough.point.parameters)
    if not point.loss < np.inf:
        point = objective.at(objective.resting)
    return objective.descent(point, rough.solve)


def _minimise(objective: Objective) -> tuple[Array, str | None]:
    task, squares, descent = objective.task, objective.link == "identity", _begin(objective)
    if not (np.isfinite(descent.point.loss) and np.isfinite(descent.point.gradient).all()):
        raise ValueError("y or sample_weight has values too large to square. Rescale them")
    unit = objective.weight * (task.target_mean.sum() or 1 if objective.link == "exp" else 1)
    if squares:
        unit = abs(descent.point.loss)
    may_separate = task.targets.certain and not task.l2 and not objective.past
    eager = objective.curvature.side <= SMALL and objective.passes_for_hessian() < 50
    eager |= np.ndim(objective.curvature.earlier) > 0
    factored = objective.curvature.latest is not None
    costly = not squares and objective.pass_nanoseconds() > 2.5e6
    promises: list[float] = []  # since the last Hessian
    for _ in range(task.epochs or MOST_PASSES):
        point = descent.point
        task.progress.record(point.loss / objective.weight, task.epochs)
        if may_separate and not point.errors:
            return point.parameters, SEPARABLE
        # z cannot be computed more closely than this.
        blur = (4e-16 * np.abs(point.parameters).sum()) ** 2 * (
            objective.weight if squares else unit
        )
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
            break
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
        return bool(np.abs(step[:, -1]).max() > 0.2)
    if np.abs(step).max() < 1e-4:
        return False
    change, weights = np.abs(objective.passes.scores(step)), objective.task.examples.weights
    return bool((change if weights is None else change[weights > 0]).max() > 0.2)
