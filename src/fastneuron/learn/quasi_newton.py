"""L-BFGS for a convex objective, starting from whatever is known of its Hessian."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..checks import Array
from .algebra import Solve, dot

MEMORY = 10


class Point(NamedTuple):
    parameters: Array
    loss: float
    gradient: Array
    errors: float  # rows on the wrong side


Evaluate = Callable[[Array], Point]


class Descent:
    """On a `quadratic` each step has the best length, which makes this conjugate gradients."""

    def __init__(self, evaluate: Evaluate, point: Point, solve: Solve, quadratic: bool = False):
        self.evaluate, self.point, self.solve, self.quadratic = evaluate, point, solve, quadratic
        self.history: deque[tuple[Array, Array, float]] = deque(maxlen=2 if quadratic else MEMORY)

    def direction(self) -> Array:
        step, alphas = -self.point.gradient, []
        for move, change, curve in reversed(self.history):
            alphas.append(dot(move, step) / curve)
            step -= alphas[-1] * change
        step = self.solve(step)
        if self.history:
            _, change, curve = self.history[-1]
            step *= curve / max(dot(change, self.solve(change)), 1e-300)
        for move, change, curve in self.history:
            step += (alphas.pop() - dot(change, step) / curve) * move
        return step

    def advance(self, step: Array, loss_noise: float) -> bool:
        """Move along the step, as far as is downhill. False if nowhere is."""
        old, length = self.point, 1.0
        slope = dot(old.gradient, step)
        for _ in range(40):
            new = self.evaluate(old.parameters + length * step)
            new_slope, rise = dot(new.gradient, step), new.loss - old.loss
            fraction = slope / (slope - new_slope or np.nan)
            if self.quadratic and 0 < fraction < np.inf and abs(fraction - 1) > 1e-3:
                length *= fraction
                gradient = old.gradient + fraction * (new.gradient - old.gradient)
                loss = old.loss + length * slope / 2
                new = Point(old.parameters + length * step, loss, gradient, 0)
                break
            # Near the optimum the loss is lost in rounding, but the slope still shows the way.
            level = rise <= loss_noise and new_slope <= -0.8 * slope
            if np.isfinite(new_slope) and (rise <= 1e-4 * length * slope or level):
                break
            length *= min(fraction, 0.5) if fraction > 0.1 else 0.1
        else:
            return False
        move, change = length * step, new.gradient - old.gradient
        if (curve := dot(move, change)) > 0:
            self.history.append((move, change, curve))
        self.point = new
        return True
