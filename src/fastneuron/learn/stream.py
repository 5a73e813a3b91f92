"""A linear fit as one batch of a stream: what it takes from earlier batches, and keeps for later.

Rows are held as they are until there are too many. Then least squares swaps them for a few rows
with the same sums (condense.py), and a likelihood for a quadratic (quadratic.py).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checks import Array
from . import condense, extremes, linear, quadratic
from .curvature import LONGEST_SIDE, SMALL
from .examples import Held
from .linear import Solution
from .objective import Objective, Quadratic
from .task import History, Outcome, Task

# Rows are held while they have this few values, or are this few for each parameter.
FEW_CELLS, ROWS_A_PARAMETER = 1 << 17, 8
MAX_CELLS = 1 << 23  # of rows that the data does not pin down yet
# A first fit, which may be no stream at all, spends at most the longer of these on a summary.
SPARE_NANOSECONDS, SPARE_PASSES = 1e9, 60
AFRESH = "or pass start=model.replace() to forget the earlier rows"


class Unfinished(NamedTuple):
    """A batch that ran out of epochs, and may come again."""

    fingerprint: Array
    before: History | None


class Stream(NamedTuple):
    has_bias: bool
    held: Held | None = None
    summary: Quadratic | None = None
    witnesses: quadratic.Witnesses | None = None
    due: int = 0  # the rows that may be held before a summary is tried again
    refusal: str | None = None  # why no batch can be added
    unfinished: Unfinished | None = None
    warm: bool = False  # whether its weights are a good start for the next batch


def learn(task: Task) -> Outcome:
    unfinished = task.history and task.history.state.unfinished
    # Least squares gains nothing by a start.
    warm = not task.history or (task.history.state.warm and task.spec.link != "identity")
    if unfinished and np.allclose(_fingerprint(task), unfinished.fingerprint, 1e-6, 1e-6):
        task, warm = replace(task, history=unfinished.before), True
    past: Stream = task.history.state if task.history else Stream(task.spec.has_bias)
    if past.refusal:
        raise ValueError(f"start cannot take another batch: {past.refusal}, {AFRESH}")
    if past.has_bias != task.spec.has_bias:
        raise ValueError(f"start was fitted with bias={past.has_bias}. Pass the same, {AFRESH}")
    examples = task.examples.joined(past.held) if past.held else task.examples
    extremes.refuse_extreme_cells(task, examples, extremes.LINEAR_GAP)
    objective = Objective(task, examples, past.summary)
    if objective.link == "identity" and _must_summarise(objective):
        objective.curvature.require_exact()  # the same matrix then serves both ends
    solution = linear.minimise(objective, bool(task.start and warm))
    if past.witnesses and not quadratic.still_holds(objective, solution, past.witnesses):
        raise ValueError(
            "this batch moves the fit so far that the summary of the earlier batches no longer "
            "holds, as happens when rows are sorted by class or drift with time. Shuffle the rows "
            f"before cutting them into batches, fit them all at once, {AFRESH}"
        )
    stream = _remembered(objective, solution, past._replace(unfinished=None))
    stream = stream._replace(warm=not (solution.trouble or objective.curvature.is_singular))
    if solution.ran_out:
        before = task.history and task.history._replace(state=past._replace(unfinished=None))
        stream = stream._replace(unfinished=Unfinished(_fingerprint(task), before))
    layer = objective.scaler.original(solution.parameters)
    return Outcome([layer], solution.trouble, task.with_state(stream))


def _fingerprint(task: Task) -> Array:
    """The same for the same rows in any order, container or dtype."""
    alone = replace(task.on(task.examples), l2=1.0)  # which would otherwise change the scaler
    moments, objective = alone.moments, Objective(alone, task.examples)
    gradient = objective.at(objective.resting).gradient / moments.weight
    counts = [task.examples.count, moments.weight]
    sums = counts, moments.mean, moments.variance, alone.target_mean, gradient.ravel()
    return np.concatenate(sums)


def _room(objective: Objective, at_hand: bool) -> int:
    """How many rows are held as they are. Fewer where a summary is cheap."""
    side = objective.curvature.side
    condenses = objective.link == "identity" and (at_hand or objective.task.history)
    cells = FEW_CELLS if at_hand or side <= SMALL else MAX_CELLS
    rows = (2 if condenses else ROWS_A_PARAMETER) * side
    return max(int(cells / objective.examples.row_cells), rows)


def _must_summarise(objective: Objective) -> bool:
    count, curvature = objective.examples.count, objective.curvature
    if curvature.side > LONGEST_SIDE or count <= _room(objective, False):
        return False
    spare = max(SPARE_NANOSECONDS, SPARE_PASSES * objective.pass_nanoseconds())
    is_cheap = count * curvature.groups * curvature.side**2 / 150 <= spare
    return is_cheap or bool(objective.task.history)


def _remembered(objective: Objective, solution: Solution, past: Stream) -> Stream:
    examples, curvature = objective.examples, objective.curvature
    squares = objective.link == "identity"
    parameters = curvature.width * (1 if squares else curvature.outputs)
    if parameters > LONGEST_SIDE:
        return Stream(past.has_bias, refusal=(
            f"it has {parameters:,} parameters, and a stream may have up to {LONGEST_SIDE:,}. "
            "Fit all the rows at once (a memory map or a sparse matrix will do)"
        ))  # fmt: skip
    at_hand = squares and curvature.exact_gram is not None
    room = _room(objective, at_hand)
    if examples.count <= max(room, past.due):
        return past._replace(held=examples.taken())
    if not (at_hand or _must_summarise(objective)):
        return Stream(past.has_bias, refusal=(
            "its rows were too many to keep, and a summary would have cost more than the fit. "
            f"Begin the stream with a batch of up to {room:,} rows and add the rest to that"
        ))  # fmt: skip
    if squares:
        return past._replace(held=condense.condensed(objective, solution.point))
    most = max(room, int(MAX_CELLS / examples.row_cells))
    if solution.ran_out or solution.trouble in (linear.SEPARABLE, linear.STALLED):
        if examples.count <= most:
            return past._replace(held=examples.taken())
        return Stream(past.has_bias, refusal=(
            "its rows are too many to keep, and can be summarised only at their optimum, but "
            f"{solution.trouble}. Do that for the earlier batches, shuffle rows that are sorted "
            "by class"
        ))  # fmt: skip
    hidden = curvature.hidden_deviance(solution.parameters) * objective.level().mean()
    if hidden > 25 * objective.weight:
        return Stream(past.has_bias, refusal=(
            "its columns are too nearly collinear to summarise. Drop or orthogonalise some, "
            "pass a larger l2, fit all the rows at once"
        ))  # fmt: skip
    held, summary, witnesses = quadratic.summarised(
        objective, solution.point, past.witnesses, most // 2
    )
    due = min(2 * len(held.targets), most) if held else 0
    return Stream(past.has_bias, held, summary, witnesses, due)
