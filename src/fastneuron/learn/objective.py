"""A linear model's objective, Σ weight · loss + l2/2 · ‖w‖², over standardised inputs."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..checks import DOUBLE, Array
from ..graph.node import input_of
from ..runtime import backend
from .algebra import Solve, dot
from .curvature import Curvature
from .examples import Examples
from .losses import weighted_hessian
from .moments import Scaler
from .passes import Passes
from .quasi_newton import Descent, Point
from .task import Task


class Quadratic(NamedTuple):
    """The loss of rows that are no longer held, around the weights that they led to."""

    scaler: Scaler
    layer: Array  # in the inputs' own units
    loss: float
    gradient: Array  # this and the Hessian are in the scaler's units
    hessian: Array


class Objective:
    """Over the examples, which may be more than the task's own, and a summary of earlier rows."""

    def __init__(self, task: Task, examples: Examples, past: Quadratic | None = None) -> None:
        self.task, self.link, self.weight = task, task.spec.link, task.moments.weight
        plain = task.moments.scaler(task.spec.has_bias, task.resolution)
        # Counting the penalty in an input's scale keeps the Hessian's diagonal even.
        scale = np.where(plain.scale, np.hypot(plain.scale, (task.l2 / self.weight) ** 0.5), 0)
        self.scaler = scaler = Scaler(plain.centre, scale)
        self.free = np.append(scaler.scale > 0, task.spec.has_bias)
        # A penalty holds the other parameters at 0, and keeps the Hessian regular.
        self.penalty = np.where(self.free, np.append(task.l2 * scaler.gain**2, 0), self.weight)
        self.resting = np.zeros((task.targets.outputs, len(self.free)))
        self.resting[:, -1] = task.resting_bias(task.pooled_target_mean)
        self._use(examples, past)

    def _use(self, examples: Examples, past: Quadratic | None) -> None:
        task, scaler = self.task, self.scaler
        self.examples, self.past = examples, past
        self.passes = Passes(examples, scaler, task.spec._replace(dtype=DOUBLE))
        noise = np.append(task.resolution * np.hypot(scaler.centre * scaler.gain, 1), 0)
        self.curvature = Curvature(self.passes, self.penalty, self.free, noise * self.weight**0.5)
        if past:
            self.anchor = scaler.standardised(past.layer) * self.free
            self.past_gradient = scaler.converted(past.scaler, past.gradient)
            matrices = past.hessian
            for _ in range(2):
                rows = scaler.converted(past.scaler, matrices.reshape(-1, len(self.free)))
                matrices = (rows * self.free).reshape(matrices.shape).transpose(0, 2, 1)
            self.curvature.earlier = matrices

    def over(self, examples: Examples) -> "Objective":
        """With the same scaler, over these rows alone."""
        other = copy.copy(self)
        other._use(examples, None)
        return other

    def at(self, parameters: Array, thin: int = 1, ridge: float = 0.0) -> Point:
        self.passes.parameters.load(parameters)
        [gradient], loss, errors = self.passes.gradient(thin)
        pull = self.penalty * parameters
        gradient += pull
        loss += dot(pull, parameters) / 2
        if ridge:
            gradient += ridge * (moved := parameters - self.resting)
            loss += ridge * dot(moved, moved) / 2
        if self.past and (earlier := self.curvature.earlier) is not None:
            moved = parameters - self.anchor
            by_group = moved.reshape(len(earlier), -1, earlier.shape[1])
            pull = (by_group @ earlier).reshape(moved.shape)
            gradient += self.past_gradient + pull
            loss += self.past.loss + dot(self.past_gradient + pull / 2, moved)
        return Point(parameters, loss, gradient * self.free, errors)

    def without_penalty(self, point: Point) -> tuple[float, Array]:
        """The point's loss and gradient."""
        pull = self.penalty * point.parameters
        return point.loss - dot(pull, point.parameters) / 2, point.gradient - pull

    def hessian(self, parameters: Array) -> Array:
        """Without the penalty, shaped (groups, side, side)."""
        self.passes.parameters.load(parameters)
        own, earlier = self.curvature.exact(), self.curvature.earlier
        return own if earlier is None else own + earlier

    def squared_scores(self, layers: Array) -> Iterator[Array]:
        """Each row's z² through these standardised layers, added up, a block of rows at a time."""
        (count, outputs, _), centre = layers.shape, self.scaler.centre
        layer, x = layers.reshape(count * outputs, -1), input_of(len(centre))
        if self.examples.is_sparse:
            layer = self.scaler.original(layer)
        else:
            layer = layer * np.append(self.scaler.gain, 1)
            x = x - centre
        squares = x.dense(layer[:, :-1], layer[:, -1]).then("square")
        sums = squares.dense(np.tile(np.eye(outputs), count))
        program = backend.build(backend.current, sums, DOUBLE)
        for piece, _, _ in self.examples.parts(1 + (1 << 17) // outputs):
            program.run(piece, result := np.empty((len(piece), outputs)))
            yield result

    def descent(self, point: Point, solve: Solve) -> Descent:
        return Descent(self.at, point, solve, quadratic=self.link == "identity")

    def level(self) -> Array:
        """Each output's summed second derivative while the weights are 0."""
        z, one = self.resting[:, -1][None], np.ones(1)
        each = [weighted_hessian(self.link, z, (k, k), one)[0] for k in range(z.shape[1])]
        return np.array([value * self.examples.total_weight for value in each])

    def factor(self, parameters: Array, thin: int = 1, ridge: float = 0.0) -> Solve:
        self.passes.parameters.load(parameters)
        return self.balanced(self.curvature.factor(thin, ridge))

    def balanced(self, solve: Solve) -> Solve:
        """Keeps a softmax's weights adding up to 0 over the classes."""
        if self.link != "softmax":
            return solve
        return lambda rows: (step := solve(rows - rows.mean(axis=0))) - step.mean(axis=0)

    def passes_for_hessian(self) -> float:
        return self.curvature.nanoseconds() / self.pass_nanoseconds()

    def pass_nanoseconds(self) -> float:
        examples, outputs = self.examples, len(self.resting)
        if examples.is_sparse:
            cells = examples.matrix.nnz * (1 + outputs) + 30 * examples.count * outputs
        else:
            cells = examples.count * (examples.width * (0.12 + 0.02 * outputs) + 3 * outputs)
        return float(1e5 + cells + 30 * self.resting.size)
