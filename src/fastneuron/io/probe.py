"""Checks on a live source: that its code is its library's own, and that our answers are its."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..checks import Array
from ..graph.scaling import Scaling
from ..models.model import Model
from .importing import Unsupported

# A method with one of these in its name takes part in giving answers.
ANSWERING = ("predict", "transform", "decision", "forward", "_call_", "inverse")


def library_class(source: object, library: str) -> type:
    """The library's own class for this object, which must not override its behaviour."""
    kinds = type(source).__mro__
    own = [kind for kind in kinds if kind.__module__.partition(".")[0] == library]
    if not own:
        raise TypeError(f"expected an object from {library}, not {type(source).__name__}")
    namespaces = [vars(kind) for kind in kinds[: kinds.index(own[0])]] + [vars(source)]
    for namespace in namespaces:
        for name in namespace:
            answers = any(word in name for word in ANSWERING) and not name.startswith("set_")
            if answers and callable(getattr(own[0], name, None)):
                raise Unsupported(
                    f"{type(source).__name__} overrides {own[0].__name__}.{name}, so its answers "
                    "cannot be read from its weights. Build the model from the weights yourself"
                )
    return own[0]


def _first_layer(model: Model) -> tuple[Array, Array]:
    """The weights and bias that take the scaled inputs, or ones that pass about their size on."""
    for node in model.graph.nodes:
        if node.op == "dense" and node.operands[0].op == ("scaling" if model.scaling else "input"):
            return node.parameter.matrix.astype(float), node.parameter.bias
    return np.full((1, model.n_inputs), model.n_inputs**-0.5), np.zeros(1)


def probe_rows(model: Model) -> Array:
    """Rows whose first z is near 0 at several spreads, where every link function differs."""
    (weights, bias), scaling = _first_layer(model), model.scaling or Scaling()
    rng = np.random.default_rng(0)
    count = min(48, max(6, 2**22 // model.n_inputs))
    typical = np.linalg.norm(weights) / np.sqrt(len(weights)) or 1.0
    rows = rng.normal(size=(count, model.n_inputs)) * np.resize([0.5, 2, 6], (count, 1)) / typical
    rows[::2] += np.linalg.lstsq(weights[:8], -bias[:8], rcond=1e-6)[0]
    rows = rows * scaling.scale + scaling.mean
    rows[-1] = np.where(np.isnan(scaling.fill), rows[-1], np.nan)
    return np.asarray(rows, model.dtype)


def check(model: Model, method: str, source: Callable[[Array], Any], name: str) -> None:
    """Raise unless the model's method gives the source's answers."""
    rows = probe_rows(model)
    ours = getattr(model, method)(rows)
    with np.errstate(all="ignore"):
        theirs = np.asarray(source(rows.copy()))
    if theirs.size != ours.size:
        raise Unsupported(f"{name} gives shape {theirs.shape}, but its import gives {ours.shape}")
    ours, theirs = ours.reshape(len(rows), -1), theirs.reshape(len(rows), -1)
    slack = _slack(model, rows)
    if method == "predict" and model.graph.task != "regression":
        z = model.preactivation(rows).reshape(len(rows), -1)
        margin = np.diff(np.sort(z)[:, -2:]) if model.graph.task == "multiclass" else abs(z)
        wrong = (ours != theirs) & (margin > slack * (1 + abs(z).max(1, keepdims=True)))
    else:
        size = abs(np.nan_to_num(ours, posinf=0, neginf=0)).max(1, keepdims=True)
        with np.errstate(invalid="ignore"):
            close = (ours == theirs) | (abs(ours - theirs) <= slack * (1 + size))
        wrong = ~(close | np.isnan(ours) & np.isnan(theirs))
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        raise Unsupported(
            f"the imported model disagrees with {name}: on a probe row it gives {ours[place]} "
            f"where the source gives {theirs[place]}. The source may use another link function"
        )


def _slack(model: Model, rows: Array) -> Array:
    """Rounding, which grows with the terms that the source sums: it may not centre them first."""
    scaling, eps = model.scaling or Scaling(), np.finfo(model.dtype).eps
    terms = (abs(np.nan_to_num(rows)) + abs(scaling.mean)) / abs(scaling.scale)
    largest = (terms @ abs(_first_layer(model)[0]).T).max(1, keepdims=True)
    slack: Array = np.sqrt(eps) + 20 * eps * largest
    return slack
