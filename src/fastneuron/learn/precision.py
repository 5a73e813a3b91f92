"""Whether float32 can hold a model that was fitted."""

import numpy as np

from ..checks import Array
from ..models.model import Model
from .losses import loss_and_slopes
from .task import Task

SAMPLE_CELLS, SAMPLE_ROWS = 1 << 16, 256


def _scores(model: Model, x: Array) -> Array:
    z: Array = model.preactivation(x[:, 0] if model.graph.inputs.elementwise else x)
    return z.reshape(len(x), -1).astype(np.float64)


def holds(single: Model, double: Model, task: Task) -> bool:
    """Whether rounding is small beside what the fit leaves unexplained, or y's own spread."""
    examples = task.examples
    count = min(SAMPLE_ROWS, 8 + SAMPLE_CELLS // examples.width)
    rows = np.arange(examples.count) if examples.weights is None else examples.weights.nonzero()[0]
    x, targets, _ = examples.taken(rows[:: 1 + len(rows) // count])
    x = x.toarray() if examples.is_sparse else x
    exact = _scores(double, x)
    error = np.sqrt(np.mean((_scores(single, x) - exact) ** 2, axis=0))
    if task.spec.link != "identity":
        fits = task.spec.link != "exp" or exact.max() < np.log(np.finfo(np.float32).max)
        return bool(fits and (error <= 1e-4 + 1e-5 * exact.std(axis=0)).all())
    residual = np.sqrt(np.mean((exact - targets) ** 2, axis=0))
    spread = targets.std(axis=0)
    spread = np.where(spread > 0, spread, np.abs(targets[0]))
    # A network has no exact optimum to keep.
    of_residual, of_spread = (0.1, 2e-3) if task.spec.sizes[2:] else (3e-3, 1e-5)
    return bool((error <= np.maximum(of_residual * residual, of_spread * spread)).all())


def summed_loss(model: Model, task: Task) -> float:
    """Of the model as it scores, over the task's rows."""
    link = task.spec.link
    blocks = task.examples.blocks()
    return sum(loss_and_slopes(link, _scores(model, x), y, weights)[1] for x, y, weights in blocks)
