"""One row's way through a model, as data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import activations
from ..base import Model
from ..inputs import describe
from ..models import Unit, layers_of
from ..rows import Array, dense
from ..scaling import Scaling
from . import tables
from .tables import LayerTrace


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Prints as tables, and renders as them in a notebook."""

    names: tuple[Any, ...]  # of the inputs
    values: Array  # as they came
    scaling: Scaling | None
    layers: tuple[LayerTrace, ...]
    z: Any
    y: Any
    decision: Any  # None for a regression, and where the score is NaN
    top: int | None  # the most terms and neurons shown for a layer

    def _tables(self) -> list[tables.Table]:
        return tables.of_trace(self.values, self.scaling, self.layers, self.decision, self.top)

    def __repr__(self) -> str:
        return "\n\n".join(map(tables.as_text, self._tables()))

    def _repr_html_(self) -> str:
        return "\n".join(map(tables.as_html, self._tables()))

    def to_dict(self) -> dict[str, Any]:
        """Every number, as strict JSON holds it: NaN is None, and infinity is text."""
        fields = {name: getattr(self, name) for name in ("names", "values", "z", "y", "decision")}
        stage = self.scaling and {k: vars(self.scaling)[k] for k in self.scaling.in_use()}
        layers = [each._asdict() | {"products": each.products} for each in self.layers]
        result: dict[str, Any] = _plain(fields | {"scaling": stage, "layers": layers})
        return result


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def explain(model: Model, row: Any, *, top: int | None = None) -> Explanation:
    """The computation for one row, step by step.

    Printing shortens a wide layer to its largest terms and outputs, or to `top` of each.
    """
    units = layers_of(model)
    if top is not None and (not isinstance(top, int) or top < 1):
        raise ValueError(f"top is a whole number from 1, not {top!r}")
    rows = describe(row, model._inputs)
    if math.prod(rows.shape) != 1:
        raise ValueError(
            f"explain takes one row, but got {math.prod(rows.shape)}. "
            "Pick one, or use contributions(model, x) for a batch"
        )
    [values] = dense(next(iter(rows.pieces)), model.dtype).copy()
    given = values[0] if model._inputs.elementwise else values
    names = model.features or tuple(f"x{k}" for k in range(1, len(values) + 1))
    traces: list[LayerTrace] = []
    for place, unit in enumerate(units, 1):
        if traces:
            inputs, labels = traces[-1].y, traces[-1].output_names
            source, x = unit, inputs[0] if unit._inputs.elementwise else inputs
        else:
            inputs, labels = model.scaling.transform(values) if model.scaling else values, names
            source, x = unit if unit is model else unit.replace(scaling=model.scaling), given
        last = place == len(units)
        source, x = (model, given) if last else (source, x)  # type: ignore[assignment]
        z, y = (np.array(v, model.dtype, ndmin=1) for v in (source.preactivation(x), source(x)))
        outputs = _output_names(model, unit, None if last else place)
        traces.append(
            LayerTrace(labels, inputs, unit.matrix, unit.offsets, z, _title(unit), y, outputs)
        )
    decides = model._ending.task != "regression" and not np.isnan(traces[-1].z).any()
    decision = model.predict(given) if decides else None
    answers = model.preactivation(given), model(given), decision
    return Explanation(names, values, model.scaling, tuple(traces), *answers, top)


def _title(unit: Unit) -> str:
    return activations.name(unit.activation) + ("" if unit.alpha is None else f"({unit.alpha:g})")


def _output_names(model: Model, unit: Unit, hidden_place: int | None) -> tuple[Any, ...]:
    if hidden_place is None and unit.n_outputs == 1:
        return ("y",)
    if hidden_place is None and model.classes:
        return model.classes
    stem = "y" if hidden_place is None else f"h{hidden_place}."
    return tuple(f"{stem}{k}" for k in range(1, unit.n_outputs + 1))
