"""A model's computational graph."""

from typing import Any

import numpy as np

from ..explaining import explain
from ..explaining.tables import LayerTrace, label, number
from ..models.layers import layers_of
from ..models.model import Model
from .canvas import PLAIN, axes

MAX_NODES = 24  # in a layer
MAX_LAYERS = 12
MAX_LABELLED = 16  # edges into a layer
CENTRED = {"ha": "center", "va": "center", **PLAIN}
COLOURS = ("#c8553d", "#2a6fb0")  # of negative and positive weights


def graph(model: Model, row: Any = None, *, ax: Any = None) -> Any:
    """Inputs, neurons and weights, and with `row` the values that it gives each node.

    A line's width is the size of its weight, which is blue if positive and red if negative.
    """
    sizes = [layers_of(model)[0].n_inputs, *(unit.n_outputs for unit in layers_of(model))]
    if max(sizes) > MAX_NODES or len(sizes) > MAX_LAYERS + 1:
        raise ValueError(
            f"graph draws up to {MAX_LAYERS} layers of up to {MAX_NODES} nodes, but this "
            f"model's sizes are {sizes}. Use explain(model, row) for its largest terms"
        )
    trace = explain(model, np.zeros(sizes[0]) if row is None else row)
    ax = axes(ax, (1.5 + 2.4 * (len(sizes) - 1), 1.2 + 0.85 * max(sizes)))
    heights = [(size - 1) / 2 - np.arange(size) for size in sizes]
    for name, value, scaled, height in zip(
        trace.names, trace.values, trace.layers[0].inputs, heights[0], strict=True
    ):
        shown = number(value, 4) + f" → {number(scaled, 3)}" * bool(model.scaling)
        _node(ax, 0, height, [label(name)] + [shown] * (row is not None), "#eeeeee")
    titles = ["scaled inputs" if model.scaling else "inputs"]
    for place, layer in enumerate(trace.layers, 1):
        _edges(ax, place, layer, heights[place - 1], heights[place])
        titles.append(label(layer.activation))
        for j, height in enumerate(heights[place]):
            lines = [label(layer.output_names[j]), f"bias {number(layer.bias[j], 3)}"]
            if row is not None:
                lines[0] += f" = {number(layer.y[j], 3)}"
                lines.append(f"z = {number(layer.z[j], 3)}")
            _node(ax, place, height, lines, "#fff3cf")
    top = max(sizes) / 2
    for place, title in enumerate(titles):
        ax.text(place, top, title, ha="center", va="bottom", weight="bold", fontsize=9, **PLAIN)
    ax.set(xlim=(-0.3, len(sizes) - 0.7), ylim=(-top, top + 0.3))
    ax.set_axis_off()
    return ax


def _node(ax: Any, x: float, y: float, lines: list[str], colour: str) -> None:
    box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "#555555"}
    ax.text(x, y, "\n".join(lines), fontsize=8, bbox=box, zorder=3, **CENTRED)


def _edges(ax: Any, place: int, layer: LayerTrace, starts: Any, ends: Any) -> None:
    largest = np.abs(layer.weights).max() or 1
    # Labels sit near the busier end, where lines are farthest apart and none crosses.
    along = 0.5 if 1 in layer.weights.shape else 0.62 if len(ends) >= len(starts) else 0.38
    for (j, k), weight in np.ndenumerate(layer.weights):
        colour, size = COLOURS[int(weight >= 0)], abs(weight) / largest
        style = {"color": colour, "linewidth": 0.3 + 2.2 * size, "alpha": 0.3 + 0.6 * size}
        ax.plot([place - 1, place], [starts[k], ends[j]], zorder=1, **style)
        if layer.weights.size <= MAX_LABELLED:
            at = place - 1 + along, starts[k] + along * (ends[j] - starts[k])
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
            ax.text(*at, number(weight, 3), fontsize=7, color=colour, bbox=box, **CENTRED)
