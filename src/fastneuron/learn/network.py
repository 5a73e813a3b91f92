"""Backpropagation with Adam, on standardised inputs and targets."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..checks import Array
from ..graph.scaling import Scaling
from . import extremes
from .examples import Examples
from .moments import Moments, Scaler
from .parameters import Adam
from .passes import Passes
from .task import Outcome, Task

RATE_CUTS = 2  # a plateau divides the learning rate by 4, and the one after these ends the fit
MIN_PATIENCE = 150  # steps
SOLVED = 0.01  # a standardised loss that no fresh start needs to beat
RESTART_WORK = 3e8  # nanoseconds, estimated
LEARNT = 0.999  # of the best constant's loss
NOTHING_LEARNT = (
    "the network is no better than a constant. Pass fewer hidden layers, a lower learning_rate "
    "or a smaller l2, unless x says nothing about y"
)


class Schedule(NamedTuple):
    batch_size: int | None
    learning_rate: float | None
    held_out: float  # the fraction of rows kept for early stopping
    patience: int


class Momentum(NamedTuple):
    """The targets so far, and where Adam had got to."""

    targets: Moments
    mean: Array
    square: Array
    steps: int


class Attempt(NamedTuple):
    loss: float
    parameters: Array
    adam: Adam
    trouble: str | None
    losses: list[float]
    validation_losses: list[float]


def learn(task: Task, schedule: Schedule) -> Outcome:
    extremes.refuse_extreme_cells(task, task.examples, extremes.NETWORK_GAP)
    trainer = Trainer(task, schedule)
    best = trainer.attempt()
    # A very small network can be stuck by an unlucky start, and is cheap to start again.
    spent = cost = best.adam.steps * trainer.step_nanoseconds
    may_restart = not (task.start or schedule.held_out) and trainer.passes.parameters.size <= 1024
    may_restart &= best.trouble in (None, NOTHING_LEARNT)
    while may_restart and best.loss > SOLVED and spent + cost < RESTART_WORK:
        other = trainer.attempt()
        spent += other.adam.steps * trainer.step_nanoseconds
        if not other.trouble and (best.trouble or other.loss < 0.9 * best.loss):
            best = other
    task.progress.losses = best.losses
    parameters = trainer.passes.parameters
    parameters.vector[:] = best.parameters
    layers = [layer.astype(np.float64) for layer in parameters.layers()]
    layers[-1] *= trainer.targets.scale[:, None]
    layers[-1][:, -1] += trainer.targets.centre
    adam = best.adam
    history = task.with_state(Momentum(trainer.target_moments, adam.mean, adam.square, adam.steps))
    reported = tuple(best.validation_losses), trainer.penalty() * trainer.shown
    return Outcome(layers, best.trouble, history, trainer.scaling, *reported)


def _input_scaling(task: Task) -> Scaling | None:
    moments = task.moments  # which checks x, so it is needed in any case
    if task.start and not task.history:
        return task.scaling
    # Centring makes sparse rows dense, so it is kept for inputs that could not be learned without.
    far = moments.mean**2 > 4 * moments.variance if task.examples.is_sparse else np.True_
    own = moments.scaler(far & task.spec.has_bias, task.resolution)
    # An input that is rarely used would otherwise be huge whenever it is.
    scale = np.maximum(own.scale, np.sqrt(own.scale * moments.reach) / 2)
    if not task.history:  # a few far values would otherwise squeeze the rest together
        typical, reach = task.spread.typical, moments.reach
        capped = np.minimum(scale, np.maximum(4 * typical, reach / 50))
        scale = np.where(reach > 60 * typical, capped, scale)
    # Training subtracts the mean in the model's dtype, so the model must subtract the same.
    own = Scaler(own.centre.astype(task.spec.dtype), scale).without_zeros()
    return Scaling(own.centre, own.scale)


def _target_moments(task: Task) -> Moments:
    examples, mean = task.examples, task.target_mean
    if task.spec.link != "identity":
        return Moments(1, mean * 0, mean * 0 + 1, mean * 0)
    variance = np.average((examples.targets - mean) ** 2, axis=0, weights=examples.weights)
    own = Moments(examples.total_weight, mean, variance, mean * 0)
    return task.history.state.targets.pooled(own) if task.history else own


class Trainer:
    def __init__(self, task: Task, schedule: Schedule) -> None:
        self.task, self.schedule = task, schedule
        self.scaling, self.target_moments = _input_scaling(task), _target_moments(task)
        self.targets = self.target_moments.scaler(task.spec.has_bias, 1e-14).without_zeros()
        examples = task.examples.in_one_piece(by_rows=True)
        values, weights = examples.targets, examples.weights
        if task.spec.link == "identity":
            values = (values - self.targets.centre) / self.targets.scale
        self.rows = np.arange(examples.count, dtype=np.int64)
        self.held = self.rows[:0]
        if weights is not None:
            self.rows = self.rows[weights > 0]
            weights = weights / weights[self.rows].mean()
        mean_weight = examples.total_weight / len(self.rows)
        if schedule.held_out:
            count = math.ceil(schedule.held_out * len(self.rows))
            if count == len(self.rows):
                raise ValueError(f"early stopping needs more than {count} rows. Leave it out")
            self.held, self.rows = np.split(task.rng.permutation(self.rows), [count])
        self.weight, self.held_weight = (
            len(rows) if weights is None else weights[rows].sum() for rows in (self.rows, self.held)
        )
        self.decay = task.l2 / (self.weight * mean_weight)
        scaling = self.scaling or Scaling().widened(examples.width)
        standardised = Examples(examples.inputs, examples.pieces, values, weights)
        self.passes = Passes(standardised, Scaler(scaling.mean, scaling.scale), task.spec)
        usual = min(max(len(self.rows) // 64, 32), 256)
        self.batch_rows = min(schedule.batch_size or usual, len(self.rows))
        self.epoch_steps = math.ceil(len(self.rows) / self.batch_rows)
        work = self.passes.parameters.size * (self.batch_rows / 10 + 1)
        self.step_nanoseconds = 1000 + work + 8000 / self.epoch_steps
        self.floor, self.unit = self._loss_range()
        self.shown = float(np.mean(self.targets.scale**2))  # losses are reported in y's own units

    def _loss_range(self) -> tuple[float, float]:
        """The mean loss of a perfect model, and the size of an ordinary one's excess over it."""
        if self.task.spec.link != "exp":
            return 0.0, 1.0
        y, weights = self.task.examples.targets, self.task.examples.weights
        perfect = np.average((y - y * np.log(np.where(y > 0, y, 1))).sum(axis=1), weights=weights)
        mean = self.task.target_mean
        resting = (mean - mean * np.log(np.where(mean > 0, mean, 1))).sum()
        return float(perfect), float(resting - perfect) or 1.0

    def _first_layers(self) -> list[Array]:
        task, targets = self.task, self.targets
        if task.start and task.start[0][:, :-1].any():  # one row teaches a network nothing
            first, *middle, last = (layer.copy() for layer in task.start)
            if self.scaling and self.scaling is not task.scaling:  # it follows the stream
                first = self.passes.scaler.standardised(task.first_layer())
            last[:, -1] -= targets.centre
            return [first, *middle, last / targets.scale[:, None]]
        layers = []
        for inputs, outputs in pairwise(task.spec.sizes):
            bound = math.sqrt(6 / (inputs + outputs))
            layers.append(task.rng.uniform(-bound, bound, (outputs, inputs + 1)))
            layers[-1][:, -1] *= task.spec.has_bias
        layers[-1][:, -1] = task.resting_bias(task.target_mean) - targets.centre
        # An input that never varies teaches nothing, so it must do nothing.
        layers[0][:, :-1] *= task.moments.scaler(task.spec.has_bias, task.resolution).scale > 0
        return layers

    def _fresh_adam(self) -> Adam:
        history, zeros = self.task.history, self.passes.parameters.zeros
        adam = Adam(zeros(), zeros(), 0, self.decay, self.batch_rows)
        if history and history.state.mean.dtype == adam.mean.dtype:
            _, mean, square, steps = history.state
            if np.isfinite(square).all():
                adam.mean[:], adam.square[:], adam.steps = mean, square, steps
        return adam

    def attempt(self) -> Attempt:
        task, passes, schedule = self.task, self.passes, self.schedule
        passes.parameters.load(*self._first_layers())
        adam, order = self._fresh_adam(), self.rows.copy()
        rate = schedule.learning_rate or (0.003 if self.epoch_steps > 4 else 0.01)
        epochs = task.epochs or max(1000, 20_000 // self.epoch_steps)
        pace = min(rate / 0.001, 1)  # less is expected of a slow learner
        patience = max(schedule.patience, math.ceil(MIN_PATIENCE / self.epoch_steps))
        losses = task.progress.losses = []
        held_losses: list[float] = []
        kept, least, mark, waited, cuts = passes.parameters.vector.copy(), np.inf, np.inf, 0, 0
        trouble: str | None = (
            f"the loss was still falling after {epochs} epochs. Raise epochs, "
            "or continue with start=fit.model"
        )
        for _ in range(epochs):
            task.rng.shuffle(order)
            loss = passes.loops.descend(order, adam, rate)[0] / self.weight + self.penalty()
            if not (math.isfinite(loss) and np.isfinite(passes.parameters.vector).all()):
                trouble = f"the loss overflowed. Pass a learning_rate below {rate:g}"
                break
            task.progress.record(loss * self.shown, task.epochs)
            if len(self.held):
                loss = passes.loops.descend(self.held, adam, 0.0)[0] / self.held_weight
                held_losses.append(loss * self.shown)
            loss = (loss - self.floor) / self.unit
            if loss < least or not len(self.held):
                kept[:], least = passes.parameters.vector, loss
            waited += 1
            if loss < mark - (0.002 * abs(mark) + 1e-4) * pace or mark == np.inf:
                mark, waited = loss, 0
            elif waited >= patience and (cuts == RATE_CUTS or len(self.held)):
                trouble = None
                break
            elif waited >= patience:
                rate, cuts, waited = rate / 4, cuts + 1, 0
        if not trouble:
            self.passes.parameters.vector[:] = kept
            if self._excess_loss(adam) > LEARNT * (constant := self._resting_loss(adam)):
                trouble = NOTHING_LEARNT if constant > 1e-12 else None
        return Attempt(least, kept, adam, trouble, losses, held_losses)

    def _excess_loss(self, adam: Adam) -> float:
        mean = self.passes.loops.descend(self.rows, adam, 0.0)[0] / self.weight
        return float(mean - self.floor) / self.unit

    def _resting_loss(self, adam: Adam) -> float:
        *hidden, last = (layer * 0 for layer in self.passes.parameters.layers())
        bias = self.task.resting_bias(self.task.target_mean)
        last[:, -1] = (bias - self.targets.centre) / self.targets.scale
        self.passes.parameters.load(*hidden, last)
        return self._excess_loss(adam)

    def penalty(self) -> float:
        if not self.decay:
            return 0.0
        weights = (weights for weights, _ in self.passes.parameters.views())
        return self.decay / 2 * sum(float(np.einsum("ij,ij->", w, w)) for w in weights)
