"""Cells so far from the rest of their column that standardising it would erase the rest."""

from typing import NoReturn

import numpy as np

from ..checks import Array
from .examples import Examples
from .task import Task

# How many times further from the middle than the next value a cell must be, to be refused.
LINEAR_GAP = 1e6
NETWORK_GAP = 100.0
LOST_IN_ROUNDING = 1e12  # times the typical distance, with or without a gap
# An indicator or a probability dwarfs rounding noise, which is no fault.
INDICATOR, NOISE = 1.5, 1e-12


def wide_ranging(task: Task, ratio: float) -> list[int]:
    """The columns whose furthest value is this many times further out than a typical one."""
    spread = task.spread
    wide = (spread.reach > ratio * spread.typical) & (spread.typical > NOISE)
    columns: list[int] = np.flatnonzero(wide & (spread.reach > INDICATOR)).tolist()
    return columns


def refuse_extreme_cells(task: Task, examples: Examples, gap: float) -> None:
    """`examples` has the task's rows, and after them any that were held from earlier batches."""
    own = task if examples is task.examples else task.on(examples)
    for column in wide_ranging(own, LOST_IN_ROUNDING):
        # Unlike a column that decays smoothly towards 0, whose small values mean nothing.
        far = _distances(examples, column) > own.spread.reach[column] / LINEAR_GAP
        if own.spread.typical[column] > 1e-3 and far.mean() <= 0.01:
            refuse_furthest(examples, column, task.examples.count)
    for column in wide_ranging(own, 3 * gap**0.5):
        if _has_gap(_distances(examples, column), gap):
            refuse_furthest(examples, column, task.examples.count)
    if task.history and task.history.rows >= 100:
        earlier, spread = task.history.moments, task.spread
        furthest = np.maximum(np.abs(spread.centre - earlier.mean), spread.reach)
        beyond = (furthest > max(gap, 1e3) * earlier.reach) & (furthest > INDICATOR)
        for column in np.flatnonzero(beyond & (earlier.reach > NOISE)).tolist():
            refuse_furthest(task.examples, column, task.examples.count, earlier.mean[column])


def _distances(examples: Examples, column: int, middle: float | None = None) -> Array:
    values, weights = examples.column(column), examples.weights
    if middle is None:
        middle = float(np.median(values if weights is None else values[weights > 0]))
    distances: Array = np.abs(values - middle)
    distances[distances <= NOISE * max(1, abs(middle))] = 0
    return distances if weights is None else distances * (weights > 0)


def _has_gap(distances: Array, gap: float) -> bool:
    ordered = np.sort(distances[distances > 0])
    for below in np.flatnonzero(ordered[1:] >= gap * ordered[:-1]) + 1:
        far, ratio = ordered[below:], ordered[below] / ordered[below - 1]
        if ratio >= LINEAR_GAP and below >= max(len(far), 3):
            return True
        # Two clusters have a gap too, but a code for "missing" is one value, and a slip is rare.
        stray = len(far) <= max(1, below / 100) or far[0] == far[-1]
        if stray and below >= max(len(far), 10, len(distances) / 10 if ratio < 1e4 else 0):
            return True
    return False


def refuse_furthest(
    examples: Examples, column: int, batch_rows: int, middle: float | None = None
) -> NoReturn:
    row = int(_distances(examples, column, middle).argmax())
    where = f"at row {row}" if row < batch_rows else "in an earlier batch"
    raise ValueError(
        f"x has {examples.column(column)[row]:g} {where}, column {examples.name(column)!r}, so far "
        "from that column's other values that the fit would lose them. Correct or drop that row, "
        "or if the value is real, clip the column or take np.arcsinh of it"
    )
