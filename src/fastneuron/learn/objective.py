"""A linear model's objective, Σ weight · loss + l2/2 · ‖w‖², over standardised inputs."""

from typing import NamedTuple

import numpy as np

from ..rows import Array
from .algebra import Solve, dot
from .curvature import Curvature
from .examples import Frame, Moments
from .quasi_newton import Descent, Point
from .task import Task, passes_for

MOST_REMEMBERED = 1 << 20  # cells of the Hessian


class Summary(NamedTuple):
    """The loss of earlier batches, as a quadratic around the weights that they led to."""

    moments: Moments
    rows: int
    target_mean: Array
    frame: Frame
    layer: Array  # in the inputs' own units
    gradient: Array  # this and the Hessian are in the frame
    hessian: Array | float  # a multiple of the identity where the matrices are too large


class Objective:
    def __init__(self, task: Task) -> None:
        self.task, self.link, self.weight = task, task.design.link, task.moments.weight
        centre, scale = task.moments.frame(task.design.has_bias, task.resolution)
        # Counting the penalty in an input's scale keeps the Hessian's diagonal even.
        scale = np.where(scale, np.hypot(scale, (task.l2 / self.weight) ** 0.5), 0)
        self.frame = frame = Frame(centre, scale)
        self.passes = passes_for(task.examples, frame, task.design._replace(dtype=np.dtype(float)))
        self.free = np.append(frame.scale > 0, task.design.has_bias)
        # A penalty holds the other parameters at 0, and keeps the Hessian regular.
        self.penalty = np.where(self.free, np.append(task.l2 * frame.gain**2, 0), self.weight)
        noise = np.append(task.resolution * np.hypot(frame.centre * frame.gain, 1), 0)
        self.curvature = Curvature(self.passes, self.penalty, self.free, noise * self.weight**0.5)
        self.resting = np.zeros((task.targets.outputs, len(self.free)))
        self.resting[:, -1] = task.resting_bias()
        self.past = task.experience if isinstance(task.experience, Summary) else None
        self.target_mean = task.target_mean
        if self.past:
            share = self.past.moments.weight / self.weight
            self.target_mean = self.target_mean + share * (self.past.target_mean - self.target_mean)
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
                by_group = moved.reshape(len(earlier), -1, earlier.shape[1])
                pull = (by_group @ earlier).reshape(moved.shape)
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
        rows = self.task.examples.count + (self.past.rows if self.past else 0)
        seen = self.task.moments, rows, self.target_mean
        return Summary(*seen, self.frame, layer, -self.penalty * parameters, hessian)
