"""One row's way through a model, as data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..checks import Array
from ..graph.graph import Inputs, Output, is_activation
from ..graph.node import Node, input_of, uses_of
from ..graph.ops import OPS
from ..graph.scaling import Scaling
from ..inputs import describe
from ..inputs.rows import dense
from ..models.model import Model, checked_model
from ..runtime import backend
from ..runtime.scoring import Scorer
from . import tables
from .tables import ALONE, IN_A_NETWORK, LayerTrace, OpTrace, Trace, label, number


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Prints as tables, and renders as them in a notebook."""

    names: tuple[Any, ...]  # of the inputs
    values: Array  # as they came
    scaling: Scaling | None
    steps: tuple[Trace, ...]  # the layers and any other ops, in order
    z: Any
    y: Any
    decision: Any  # None for a regression, and where the score is NaN
    top: int | None  # the most terms and neurons shown for a layer

    @property
    def layers(self) -> tuple[LayerTrace, ...]:
        return tuple(step for step in self.steps if isinstance(step, LayerTrace))

    def _tables(self) -> Iterator[tables.Table]:
        layers, places = self.layers, count(1)
        most = self.top or (ALONE if len(layers) == 1 == len(layers[0].z) else IN_A_NETWORK)
        if self.scaling:
            first = next((layer for layer in layers if layer.input_names is self.names), None)
            yield tables.of_scaling(self.names, self.values, self.scaling, first, most)
        for step in self.steps:
            if isinstance(step, OpTrace):
                yield tables.of_op(step, most)
                continue
            title = f"Layer {next(places)} of {len(layers)}: " * (len(layers) > 1)
            title += label(step.activation)
            if len(step.z) == 1:
                yield tables.of_neuron(title, step, most)
            else:
                yield tables.of_layer(title, step, self.top)
        if self.decision is not None:
            yield tables.Table(f"Decision: {label(self.decision)}", [], [])

    def __repr__(self) -> str:
        return "\n\n".join(map(tables.as_text, self._tables()))

    def _repr_html_(self) -> str:
        return "\n".join(map(tables.as_html, self._tables()))

    def to_dict(self) -> dict[str, Any]:
        """Every number, as strict JSON holds it: NaN is None, and infinity is text."""
        fields = {name: getattr(self, name) for name in ("names", "values", "z", "y", "decision")}
        stage = self.scaling and {k: vars(self.scaling)[k] for k in self.scaling.in_use()}
        layers = [each._asdict() | {"products": each.products} for each in self.layers]
        ops = [step._asdict() for step in self.steps if isinstance(step, OpTrace)]
        result: dict[str, Any] = _plain(fields | {"scaling": stage, "layers": layers, "ops": ops})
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
    graph = checked_model(model).graph
    if top is not None and (not isinstance(top, int) or top < 1):
        raise ValueError(f"top is a whole number from 1, not {top!r}")
    rows = describe(row, model.graph.inputs)
    if math.prod(rows.shape) != 1:
        raise ValueError(
            f"explain takes one row, but got {math.prod(rows.shape)}. "
            "Pick one, or use contributions(model, x) for a batch"
        )
    [values] = dense(next(iter(rows.pieces)), model.dtype).copy()
    given = values[0] if model.graph.inputs.elementwise else values
    names = model.features or _numbered("x", len(values))
    z, y = model.preactivation(given), model(given)
    known = {graph.z: np.array(z, model.dtype, ndmin=1), graph.y: np.array(y, model.dtype, ndmin=1)}
    # Layers take in the model's scaling, so only another op needs that node's own values.
    read = uses_of(node for node in graph.nodes if node.op != "dense")
    for node in graph.nodes:
        is_folded = node.parameter is model.scaling and node.op == "scaling" and not read[node]
        if node.op == "input":
            known[node] = values
        elif node.operands and node not in known and not is_folded:
            known[node] = _evaluate(model, node, known)
    decides = graph.task != "regression" and not np.isnan(z).any()
    decision = model.predict(given) if decides else None
    steps = tuple(_traces(model, known, names))
    return Explanation(names, values, model.scaling, steps, z, y, decision, top)


def _evaluate(model: Model, node: Node, known: dict[Node, Array]) -> Array:
    """One node's values, as the model computes them: a layer takes in the scaling before it."""
    first = node.operands[0] if (node.op, node.operands[0].op) == ("dense", "scaling") else node
    given = [each for each in first.operands if each.op != "constant"]
    row = np.concatenate([known[each] for each in given])
    scorers = model.node_scorers
    if node not in scorers:
        x, start, parts = input_of(len(row)), 0, {}
        for each in given:
            parts[each] = x.select(range(start, start := start + each.width))
        alone = first.on([parts.get(each, each) for each in first.operands])
        output = Output(alone if first is node else node.on([alone]))
        scorers[node] = Scorer(backend.current, Inputs(len(row), model.dtype), output)
    values: Array = scorers[node](row)
    return values


def _traces(model: Model, known: dict[Node, Array], inputs: tuple[Any, ...]) -> Iterator[Trace]:
    """A dense node and an activation that alone follows it are one layer."""
    nodes, scaling = model.graph.nodes, model.scaling
    uses, layers, others = uses_of(nodes), count(1), count(1)
    sums = {node for node in nodes if node.op == "dense" and uses[node] == 1}
    after = {y.operands[0]: y for y in nodes if is_activation(y) and y.operands[0] in sums}
    stems, names, skipped = dict[Node, str](), dict[Node, tuple[Any, ...]](), set(after.values())
    for node in nodes:
        if node.op == "constant":
            stems[node] = number(node.parameter[0]) if node.width == 1 else "constants"
        elif node.op == "input" or (scaling and node.op == "scaling"):
            stems[node], names[node] = "x", inputs
        elif node not in skipped:
            y = after.get(node, node)
            stem = f"h{next(layers)}" if node.op == "dense" else f"v{next(others)}"
            stems[y] = "y" if y is model.graph.y else stem
            names[y] = output_names(model) if y is model.graph.y else _numbered(f"{stem}.", y.width)
            if node.op != "dense":
                operands = tuple(stems[each] for each in node.operands)
                yield OpTrace(stems[y], _title(node), operands, known[y], names[y])
                continue
            [x], weights = node.operands, node.parameter
            seen = x.parameter.transform(known[x.operands[0]]) if x.op == "scaling" else known[x]
            title = "identity" if y is node else _title(y)
            yield LayerTrace(
                names[x], seen, weights.matrix, weights.bias, known[node], title, known[y], names[y]
            )


def _title(node: Node) -> str:
    return node.name + (f"({node.parameter:g})" if OPS[node.op].alpha else "")


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}{k}" for k in range(1, count + 1))


def output_names(model: Model) -> tuple[Any, ...]:
    return ("y",) if model.n_outputs == 1 else model.classes or _numbered("y", model.n_outputs)
