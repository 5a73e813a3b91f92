"""`fit`: checks its arguments, picks the solver and makes the model."""

import math
import numbers
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Array, is_real, model_dtype
from ..graph.limits import MAX_WEIGHTS
from ..graph.ops import OPS
from ..inputs import is_sparse, library_of, unwrapped
from ..models.activations import checked_alpha
from ..models.layers import Layer, Network, Neuron, Unit, layers_of
from ..models.model import Model
from . import network, perceptron, precision, stream, targets
from .examples import Examples, narrow_columns, read_rows
from .parameters import ModelSpec
from .task import History, Outcome, Progress, Task

LINKS = ("identity", "sigmoid", "softmax", "exp", "step")
HIDDEN = tuple(name for name, op in OPS.items() if op.slope)
MAX_HIDDEN = 63


class ConvergenceWarning(UserWarning):
    """A fit stopped short of an optimum. Its model is still finite and usable."""


class Fit(NamedTuple):
    model: Any
    converged: bool
    losses: Array  # the objective over the rows' total weight, after each pass or epoch
    validation_losses: Array  # with early stopping, the mean loss on the rows held out

    def __repr__(self) -> str:
        count = len(self.losses)
        last = f", loss {self.losses[-1]:.6g} after {count} passes" if count else ""
        return f"Fit({self.model!r}, converged={self.converged}{last})"


def fit(
    x: Any,
    y: Any,
    activation: str | None = None,
    *,
    hidden: Sequence[int] | int | None = None,
    l2: float = 0.0,
    bias: bool = True,
    sample_weight: Any = None,
    classes: Any = None,
    start: Model | None = None,
    seed: Any = 0,
    epochs: int | None = None,
    hidden_activation: str | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    early_stopping: bool | float = False,
    patience: int = 10,
    dtype: DTypeLike | None = None,
    progress: bool = True,
) -> Fit:
    """Learn a model that minimises Σ sample_weight · loss + l2/2 · ‖weights‖².

    The activation picks the loss: "identity" (the default) for least squares, "sigmoid", "softmax"
    or "exp" for logistic, multinomial or Poisson regression, and "step" for the perceptron.
    `hidden` gives the sizes of a network's hidden layers. `start` continues from a model, whose
    activations and sizes are then the defaults. See docs/fitting.md.
    """
    units = _start_layers(start)
    link, sizes, inner = _architecture(activation, hidden, hidden_activation, units)
    schedule = _schedule(batch_size, learning_rate, early_stopping, patience)
    if not sizes and (hidden_activation or any(schedule[:3])):
        raise ValueError(
            "hidden_activation, batch_size, learning_rate and early_stopping are for networks. "
            "Leave them out, or pass hidden=(...)"
        )
    if not is_real(l2) or not 0 <= l2 < math.inf or (l2 and link == "step"):
        raise ValueError(f"l2 is a finite number from 0, and 0 for a perceptron, not {l2!r}")
    if not isinstance(bias, bool | np.bool_):
        raise TypeError(f"bias is True or False, not {bias!r}")
    if start is not None and link not in ("identity", "exp"):
        classes = _known_classes(start, classes)
    history = _history(start, is_linear=not sizes and link != "step")
    examples, wanted = _examples((x, y, sample_weight), link, classes, start, history)
    narrow = narrow_columns(examples.pieces[0], examples.width).all() and link != "step"
    chosen = model_dtype(dtype, [start.dtype if start else np.dtype("f4" if narrow else "f8")])
    all_sizes = (examples.width, *sizes, wanted.outputs)
    if sum(a * b for a, b in pairwise(all_sizes)) > MAX_WEIGHTS:
        raise ValueError(f"layers of {all_sizes} pass the limit of {MAX_WEIGHTS:,} weights")
    alpha = units[0].alpha if units[1:] else checked_alpha(inner, None)
    spec = ModelSpec(all_sizes, link, bool(bias), inner, alpha or 0.0, chosen)
    most = None if epochs is None else _count(epochs, "epochs")
    with closing(Progress(progress)) as log, np.errstate(all="ignore"):
        task = Task(examples, wanted, spec, float(l2), most, seed, log, history=history)
        if start is not None:
            _continue(task, start, units)
        if sizes:
            outcome = network.learn(task, schedule)
        else:
            outcome = perceptron.learn(task) if link == "step" else stream.learn(task)
        build = partial(_model, outcome, task, alpha)
        model, outcome = _in_dtype(build, task, outcome, is_given=dtype is not None)
        if sizes and not outcome.trouble:  # each epoch's loss was summed while the weights moved
            mean = precision.summed_loss(model, task) / examples.total_weight
            log.losses[-1] = mean + outcome.penalty
    if outcome.trouble:
        warnings.warn(f"the fit did not converge: {outcome.trouble}", ConvergenceWarning, 2)
    losses = np.array(log.losses), np.array(outcome.validation_losses)
    return Fit(model, outcome.trouble is None, *losses)


def _in_dtype(
    build: Callable[[Any], Model], task: Task, outcome: Outcome, is_given: bool
) -> tuple[Model, Outcome]:
    """The model in the spec's dtype, unless that is only a default and cannot hold it."""
    double = build(np.float64)
    if task.spec.dtype == np.float64:
        return double, outcome
    try:
        single = build(np.float32)
    except ValueError:  # a weight is beyond its range
        if is_given:
            raise
        return double, outcome
    if precision.holds(single, double, task):
        return single, outcome
    if not is_given:
        return double, outcome
    lost = precision.summed_loss(single, task) - precision.summed_loss(double, task)
    task.progress.losses[-1] += lost / task.examples.total_weight
    trouble = "float32 has too few digits for this model. Pass dtype='float64'"
    return single, outcome._replace(trouble=outcome.trouble or trouble)


def _history(start: Model | None, is_linear: bool) -> History | None:
    history = None if start is None else start.history
    if not isinstance(history, str):  # FORGOTTEN
        return history
    lost = (
        "start has no record of the rows that it was fitted on, which a model file or an estimator "
        "does not keep. Pickle fit.model to resume a stream, or pass start=model.replace() to "
        "begin from its weights alone"
    )
    if is_linear:
        raise ValueError(lost)
    warnings.warn(lost, UserWarning, 3)
    return None


def _count(value: Any, what: str) -> int:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{what} must be a whole number from 1, not {value!r}")
    return int(value)


def _schedule(batch_size: Any, rate: Any, early_stopping: Any, patience: Any) -> network.Schedule:
    if rate is not None and not (is_real(rate) and 0 < rate < math.inf):
        raise ValueError(f"learning_rate must be a positive number, not {rate!r}")
    is_flag = isinstance(early_stopping, bool | np.bool_)
    fraction = 0.1 * early_stopping if is_flag else early_stopping
    if not is_real(fraction) or not 0 <= fraction < 1:
        raise ValueError(
            f"early_stopping is True or the share of rows to hold out, not {fraction!r}"
        )
    batch_size = None if batch_size is None else _count(batch_size, "batch_size")
    patience = _count(patience, "patience")
    return network.Schedule(batch_size, rate and float(rate), float(fraction), patience)


def _start_layers(start: Model | None) -> tuple[Unit, ...]:
    if start is None:
        return ()
    units = layers_of(start)
    if start.scaling and (stage := set(start.scaling.in_use()) - {"mean", "scale"}):
        raise ValueError(
            f"fit cannot continue a model whose scaling has {', '.join(sorted(stage))}. "
            "Apply that to x yourself, and replace the scaling"
        )
    first = units[0]
    passes_on = first.weights.ndim == 0 and first.weights == 1 and first.offsets[0] == 0
    return units[1:] if units[1:] and passes_on and first.activation == "identity" else units


def _architecture(
    activation: Any, hidden: Any, inner: Any, units: Sequence[Unit]
) -> tuple[str, tuple[int, ...], str]:
    """The last activation, the hidden sizes and the hidden activation."""
    sizes = None
    if hidden is not None:
        listed = hidden if isinstance(hidden, Sequence | np.ndarray) else [hidden]
        sizes = tuple(_count(size, "each hidden size") for size in listed)
    if units:
        if len({(unit.activation, unit.alpha) for unit in units[:-1]}) > 1:
            raise ValueError("fit needs every hidden layer of start to have the same activation")
        own = (units[-1].activation, tuple(u.n_outputs for u in units[:-1]), units[0].activation)
        names = ("activation", "hidden", "hidden_activation")
        for name, given, has in zip(names, (activation, sizes, inner), own, strict=True):
            if given is not None and given != has:
                raise ValueError(f"start has {name}={has!r}, not {given!r}. Leave {name} out")
        activation, sizes, inner = own[0], own[1], own[2] if units[1:] else None
    activation, sizes, inner = activation or "identity", sizes or (), inner or "relu"
    if activation not in LINKS:
        raise ValueError(f"fit cannot learn {activation!r}. Use one of: {', '.join(LINKS)}")
    if inner not in HIDDEN:
        raise ValueError(f"hidden_activation cannot be {inner!r}. Use one of: {', '.join(HIDDEN)}")
    if sizes and activation == "step":
        raise ValueError("step has no gradient, so it cannot end a network. Use sigmoid")
    if len(sizes) > MAX_HIDDEN:
        raise ValueError(f"fit takes up to {MAX_HIDDEN} hidden layers, not {len(sizes)}")
    return activation, sizes, inner


def _known_classes(start: Model, classes: Any) -> Any:
    if start.classes is None:
        return targets.Unnamed(max(start.n_outputs, 2)) if classes is None else classes
    if classes is not None and tuple(classes) != start.classes:
        raise ValueError(f"start has the classes {start.classes!r:.200}. Leave classes out")
    return start.graph.classes


def _examples(
    data: tuple[Any, ...], link: str, classes: Any, start: Model | None, history: History | None
) -> tuple[Examples, targets.Targets]:
    x, y, sample_weight = (v.compute() if library_of(v, ("dask",)) else v for v in data)
    y = y.toarray() if is_sparse(y) else y
    given = {"x": unwrapped(x), "y": unwrapped(y), "sample_weight": unwrapped(sample_weight)}
    _refuse_different_indexes(given)
    x, y, sample_weight = given.values()
    inputs, pieces = read_rows(x, start.graph.inputs if start else None)
    count = sum(map(len, pieces))
    weights = targets.row_weights(sample_weight, count)
    wanted = targets.read(y, link, count, weights, classes, history and history.target_names)
    return Examples(inputs, pieces, wanted.values, weights), wanted


def _refuse_different_indexes(given: dict[str, Any]) -> None:
    indexes = {name: value.index for name, value in given.items() if hasattr(value, "iloc")}
    for (first, index), (name, other) in combinations(indexes.items(), 2):
        if not (index.equals(other) or index.astype(object).equals(other.astype(object))):
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows may not match. "
                f"Pass {name}.to_numpy() to pair rows by position, or to pair them by label use "
                f"{first}, {name} = {first}.align({name}, join='inner', axis=0)"
            )


def _continue(task: Task, start: Model, units: Sequence[Unit]) -> None:
    if start.n_outputs != task.targets.outputs:
        raise ValueError(
            f"start has {start.n_outputs} outputs, but y needs {task.targets.outputs}. "
            "Pass the same targets as before, or name every class in classes="
        )
    task.start = [np.column_stack([u.matrix, u.offsets]).astype(np.float64) for u in units]
    task.scaling = start.scaling
    task.targets = task.targets._replace(keeps_axis=start.graph.outputs["y"].keeps_axis)


def _model(outcome: Outcome, task: Task, alpha: float | None, dtype: Any) -> Model:
    spec, inputs, wanted = task.spec, task.examples.inputs, task.targets
    *hidden, last = outcome.layers
    options: dict[str, Any] = {"dtype": dtype}
    inner = partial(Layer, activation=spec.hidden, alpha=alpha, dtype=dtype)
    units: list[Unit] = [inner(layer[:, :-1], layer[:, -1]) for layer in hidden]
    naming = {"features": inputs.features, "classes": wanted.classes, "scaling": outcome.scaling}
    if inputs.elementwise and (hidden or wanted.keeps_axis):
        units.insert(0, Neuron(1.0, **options))  # so that the model takes x as it came
    options |= {} if units else naming
    model: Model
    if wanted.keeps_axis:
        model = Layer(last[:, :-1], last[:, -1], spec.link, **options)
    else:
        weights = last[0, 0] if inputs.elementwise and not units else last[0, :-1]
        model = Neuron(weights, last[0, -1], spec.link, **options)
    if units:
        model = Network([*units, model], **naming)
    return model.with_history(outcome.history)
