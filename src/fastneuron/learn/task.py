"""What every solver is given and gives back."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array
from ..graph.scaling import Scaling
from .examples import Examples, narrow_columns
from .moments import Moments, Scaler, Spread
from .parameters import ModelSpec
from .passes import Passes
from .targets import Targets


class Progress:
    """Keeps each pass's loss, and shows a bar on a terminal once a fit has taken a second."""

    def __init__(self, wanted: bool) -> None:
        self.losses: list[float] = []
        self._bar: Any = None
        on_terminal = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + 1 if on_terminal else np.inf

    def record(self, loss: float, most: int | None = None) -> None:
        self.losses.append(loss)
        if time.monotonic() > self._due:
            self._due = np.inf
            with suppress(ImportError):
                from tqdm import tqdm

                done = len(self.losses) - 1
                self._bar = tqdm(desc="fit", total=most, initial=done, unit="epoch", leave=False)
        if self._bar is not None:
            self._bar.set_postfix_str(f"loss {loss:.6g}", refresh=False)
            self._bar.update(len(self.losses) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class History(NamedTuple):
    """What a later fit needs to continue. The first four are of all the rows so far."""

    rows: int
    moments: Moments
    target_mean: Array
    resolution: Array
    target_names: tuple[Any, ...] | None
    state: Any  # the solver's own


class Outcome(NamedTuple):
    layers: list[Array]  # each shaped (outputs, inputs + 1), with the bias last
    trouble: str | None  # why the fit did not converge, and the remedy
    history: History
    scaling: Scaling | None = None
    validation_losses: tuple[float, ...] = ()
    penalty: float = 0.0  # a network's, over the rows' total weight


@dataclass
class Task:
    examples: Examples
    targets: Targets
    spec: ModelSpec
    l2: float
    epochs: int | None
    seed: Any
    progress: Progress
    # Of the model that is continued, if any.
    start: list[Array] = field(default_factory=list)
    scaling: Scaling | None = None
    history: History | None = None

    def on(self, examples: Examples) -> "Task":
        """The same work on other rows, with no earlier ones."""
        return replace(self, examples=examples, history=None)

    def with_state(self, state: Any) -> History:
        seen = self.rows_seen, self.moments, self.pooled_target_mean, self.resolution
        names = self.targets.names or (self.history.target_names if self.history else None)
        return History(*seen, names, state)

    @cached_property
    def rows_seen(self) -> int:
        weights = self.examples.weights
        own = self.examples.count if weights is None else int(np.count_nonzero(weights))
        return own + (self.history.rows if self.history else 0)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def resolution(self) -> Array:
        """Each input's relative rounding error. A float64 may have been through several steps."""
        narrow = narrow_columns(self.examples.pieces[0], self.examples.width)
        return np.where(narrow, 2.0**-23, self.history.resolution if self.history else 2.0**-48)

    @cached_property
    def spread(self) -> Spread:
        """Checks that x is finite."""
        examples = self.examples
        # Squares about a typical row keep the digits of a column such as a timestamp.
        near = examples.offset if examples.is_sparse else examples.typical_row()
        scaler = Scaler(near, np.ones_like(near))
        spec = ModelSpec((examples.width, 1), "identity")
        total, squares, count, exponents, reach = Passes(examples, scaler, spec).spread()
        if not np.isfinite(squares).all():
            examples.refuse_non_finite()
        if not self.l2 and ((reach > 0) & (reach < 1e-150)).any():
            raise ValueError("x has a column too small to square in float64. Rescale it")
        return Spread(near, total, squares, np.exp2(exponents / np.maximum(count, 1)), reach)

    @cached_property
    def moments(self) -> Moments:
        """Of these rows and of any that the continued model has seen."""
        (near, total, squares, _, reach), weight = self.spread, self.examples.total_weight
        variance = squares / weight - (total / weight) ** 2
        variance[variance <= 1e-13 * squares / weight] = 0
        moments = Moments(weight, near + total / weight, variance, reach)
        return self.history.moments.pooled(moments) if self.history else moments

    @cached_property
    def pooled_target_mean(self) -> Array:
        if not self.history:
            return self.target_mean
        fraction = self.history.moments.weight / self.moments.weight
        mean: Array = self.target_mean + fraction * (self.history.target_mean - self.target_mean)
        return mean

    @cached_property
    def target_mean(self) -> Array:
        """The average right output."""
        examples = self.examples
        if self.targets.outputs > examples.targets.shape[1]:
            places = examples.targets[:, 0].astype(np.intp)
            totals = np.bincount(places, examples.weights, self.targets.outputs)
            return totals / examples.total_weight
        weights, values = examples.weights, examples.targets
        total: Array = values.sum(0) if weights is None else weights @ values
        return total / examples.total_weight

    def resting_bias(self, mean: Array) -> Array:
        """The best bias for weights of 0, on targets with this mean."""
        link = self.spec.link
        if link == "identity" or not self.spec.has_bias:
            return mean * self.spec.has_bias
        least = 0.1 / self.rows_seen
        bias = np.log(np.where(mean > 0, mean, least))
        if link == "sigmoid":
            bias -= np.log(np.maximum(1 - mean, least))
        return bias - bias.mean() if link == "softmax" else bias

    def first_layer(self) -> Array:
        """The continued model's first layer, in the inputs' own units."""
        if self.scaling is None:
            return self.start[0]
        return Scaler(self.scaling.mean, self.scaling.scale).original(self.start[0])
