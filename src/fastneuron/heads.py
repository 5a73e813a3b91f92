"""What each scoring method does with the last layer's z."""

import numbers
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import activations
from .activations import SOFTMAXES, Activation, Function
from .conventions import Conventions
from .rows import Array
from .steps import Apply, Dense, Step

THRESHOLDS = ("step", "unit_step")
PROBABILITIES = ("sigmoid", "modified_huber")
# These are never negative, or unknown to us, so z = 0 is no natural boundary between two classes.
WITHOUT_BOUNDARY = ("exp", "softplus", *SOFTMAXES)


class Head(NamedTuple):
    steps: list[Step | Function]
    width: int | None  # of the result's last axis; None where it has no such axis
    labels: Array | None = None  # the steps give a place in these
    columns: tuple[Any, ...] | None = None  # the names along the last axis
    reverses: bool = False  # the steps take the last layer's outputs in reverse order


class Ending(NamedTuple):
    """The last layer, as far as the scoring methods depend on it."""

    activation: Activation
    alpha: float | None
    outputs: int
    keeps_axis: bool
    labels: Array | None
    dtype: np.dtype[Any]
    conventions: Conventions = Conventions()

    @property
    def task(self) -> str:
        decides = self.activation in THRESHOLDS + PROBABILITIES
        if self.outputs == 1:
            return "binary" if decides or self.labels is not None else "regression"
        if self.labels is not None or self.activation in SOFTMAXES:
            return "multiclass"
        return "multilabel" if decides else "regression"

    @property
    def classes(self) -> Array:
        if self.labels is not None:
            return self.labels
        return np.arange(self.outputs if self.task == "multiclass" else 2)

    def head(self, method: str, threshold: float | None = None) -> Head:
        width = self.outputs if self.keeps_axis else None
        if method == "predict" and threshold is not None:
            return self._thresholded(threshold)
        if method == "predict" and self.task != "regression":
            return self._decision()
        if method in ("predict_proba", "predict_log_proba"):
            return self._probabilities(log=method == "predict_log_proba")
        steps: list[Step | Function] = []
        if method != "preactivation":
            steps.append(activation_step(self.activation, self.alpha))
        named = self.labels is not None and self.outputs > 1
        return Head(steps, width, columns=tuple(self.classes.tolist()) if named else None)

    def _decision(self) -> Head:
        if self.task == "multiclass" and self.conventions.ties == "last":
            return Head([Apply("argmax")], None, self.classes[::-1].copy(), reverses=True)
        if self.task == "multiclass":
            return Head([Apply("argmax")], None, self.classes)
        step = Apply("unit_step" if self.activation == "unit_step" else "step")
        return Head([step], self.outputs if self.task == "multilabel" else None, self.classes)

    def _thresholded(self, threshold: float) -> Head:
        if not isinstance(threshold, numbers.Real) or not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a probability from 0 to 1, not {threshold!r}")
        steps = self._probabilities(log=False).steps
        if self.task != "multiclass":
            steps = [activation_step(self.activation, self.alpha)]
        elif self.outputs == 2:
            steps.append(Dense(np.array([[0, 1]], self.dtype), np.zeros(1, self.dtype)))
        else:
            raise ValueError(
                f"threshold needs two classes, but this model has {self.outputs}. "
                "Apply your own rule to predict_proba(x)"
            )
        above = Apply("step", float(self.dtype.type(threshold)))
        return Head([*steps, above], self._decision().width, self.classes)

    def _probabilities(self, log: bool) -> Head:
        if self.task == "regression" or self.activation not in PROBABILITIES + SOFTMAXES:
            raise ValueError(
                "probabilities need a sigmoid or softmax output, but this model ends in "
                f"{activations.name(self.activation)}. Use preactivation(x) for its raw scores"
            )
        softmax = Apply("log_softmax" if log else "softmax")
        steps: list[Step | Function] = [Apply("mirror")] if self.task == "binary" else []
        if self.activation in SOFTMAXES:
            steps.append(softmax)
        elif self.activation == "modified_huber":
            steps.append(Apply("modified_huber"))
            if self.task == "multiclass":
                steps.append(partial(_normalised, self.conventions.all_zero))
            steps += [_log] * log
        elif self.task == "multiclass":  # one against the rest, scaled to add up to 1
            steps += [Apply("log_sigmoid"), softmax]
        else:
            steps.append(Apply("log_sigmoid" if log else "sigmoid"))
        if self.task == "multilabel":
            return Head(steps, self.outputs)
        return Head(steps, len(self.classes), columns=tuple(self.classes.tolist()))


def activation_step(activation: Activation, alpha: float | None) -> Apply | Function:
    return Apply(activation, alpha or 0.0) if isinstance(activation, str) else activation


def _normalised(all_zero: str, y: Array) -> Array:
    total = np.cumsum(y, axis=1)[:, -1:]
    instead = {"uniform": 1 / y.shape[1], "zero": 0, "nan": np.nan}[all_zero]
    shares: Array = np.divide(y, total, out=np.full_like(y, instead), where=total != 0)
    return shares


def _log(y: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(y, out=y)
