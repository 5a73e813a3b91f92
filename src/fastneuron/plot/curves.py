"""Activations, responses, decision regions and losses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import Array
from ..explaining import explain
from ..explaining.trace import output_names
from ..graph.graph import Inputs
from ..graph.ops import activation_name
from ..inputs import describe
from ..inputs.names import positions
from ..inputs.rows import dense
from ..models.activations import Activation
from ..models.layers import Neuron
from ..models.model import Model, checked_model
from .canvas import axes, finished, legend, matplotlib

POINTS = 401
MAX_CURVES = 20
Span = tuple[float, float]


def activations(
    *which: Activation | Sequence[Activation], span: Span = (-4, 4), ax: Any = None
) -> Any:
    """Each activation's y against z."""
    chosen: list[Any] = []
    for each in which:
        chosen += each if isinstance(each, Sequence) and not isinstance(each, str) else [each]
    chosen = chosen or ["step", "sigmoid", "tanh", "relu", "gelu"]
    z = np.linspace(*span, 4 * POINTS - 3)
    curves = [Neuron(1.0, 0.0, each)(z) for each in chosen]
    ax = axes(ax)
    legend(ax, [ax.plot(z, y)[0] for y in curves], [activation_name(each) for each in chosen])
    return finished(ax, "z", "y")


def response(
    model: Model, input: Any = 0, *, at: Any = None, span: Span | None = None, ax: Any = None
) -> Any:
    """y as one input varies, with the others held as in the row `at`.

    `input` is a name or a place. Without `at`, the others are at the scaling's mean, or 0.
    """
    place, row = _place(model, input), _held(model, at)
    rows = np.tile(row, (POINTS, 1))
    rows[:, place] = np.linspace(*span or _span(model, place, row), POINTS)
    y, trace = model(rows).reshape(POINTS, -1), explain(model, row)
    shown = np.sort(np.argsort(-np.ptp(y, axis=0))[:MAX_CURVES])
    ax = axes(ax)
    lines = ax.plot(rows[:, place], y[:, shown])
    if len(lines) > 1:
        legend(ax, lines, [output_names(model)[k] for k in shown])
    if at is not None:
        ax.plot([row[place]] * len(shown), np.ravel(trace.y)[shown], "ko", markersize=4)
    return finished(ax, trace.names[place], "y")


def regions(
    model: Model,
    x: Any = None,
    y: Any = None,
    *,
    inputs: tuple[Any, Any] = (0, 1),
    at: Any = None,
    ax: Any = None,
) -> Any:
    """The decision over two inputs, with the rows x on top, coloured by their labels y.

    Other inputs are held as in the row `at`, or else at their median in x. A regression is drawn
    as shades of its output.
    """
    places = [_place(model, each) for each in inputs]
    task = model.graph.task
    if len(set(places)) != 2 or (task in ("regression", "multilabel") and model.n_outputs > 1):
        raise ValueError("regions needs two different inputs, and one decision for each row")
    row, data = _held(model, at), np.empty((0, model.n_inputs))
    if x is not None:
        pieces = describe(x, model.graph.inputs).pieces
        data = np.concatenate([data, *(dense(piece, data.dtype) for piece in pieces)])
        row = np.nanmedian(data, axis=0) if at is None and len(data) else row
    if y is not None and np.size(y) != len(data):
        raise ValueError(f"x has {len(data)} rows, but y has {np.size(y)} values")
    ticks = [np.linspace(*_span(model, place, row, data[:, place]), POINTS) for place in places]
    line = np.tile(row, (POINTS, 1))
    line[:, places[0]] = ticks[0]
    grid = []
    for value in ticks[1]:  # a line at a time, since a row may be wide
        line[:, places[1]] = value
        grid.append(model.predict(line).reshape(-1))
    ax, points = axes(ax), data[:, places].T
    extent = [*ticks[0][[0, -1]], *ticks[1][[0, -1]]]
    image = {"extent": extent, "origin": "lower", "aspect": "auto"}
    if task == "regression":
        shades = ax.imshow(np.array(grid), **image)
        colours = {"c": "white"} if y is None else {"c": np.ravel(y), "norm": shades.norm}
        ax.scatter(*points, edgecolors="black", linewidths=0.5, **colours)
        ax.figure.colorbar(shades, ax=ax, label="y")
    else:
        _draw_classes(ax, model.graph.labels.tolist(), np.array(grid), image, points, y)
    names = explain(model, row).names
    return finished(ax, names[places[0]], names[places[1]], grid=False)


def losses(fit: Any, *, ax: Any = None) -> Any:
    """A fit's loss after each pass or epoch."""
    if not hasattr(fit, "validation_losses"):
        raise TypeError(f"losses takes the result of fastneuron.fit, not a {type(fit).__name__}")
    ax = axes(ax)
    curves = [each for each in (fit.losses, fit.validation_losses) if len(each)]
    lines = [ax.plot(np.arange(1, len(c) + 1), c, marker="." * (len(c) < 40))[0] for c in curves]
    if len(lines) > 1:
        legend(ax, lines, ["training", "held out"])
    if curves and 0 < 30 * fit.losses.min() < fit.losses.max():
        ax.set_yscale("log")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return finished(ax, "pass over the data", "loss")


def _draw_classes(
    ax: Any, classes: list[Any], grid: Array, image: Any, points: Array, y: Any
) -> None:
    given = [] if y is None else np.asarray(y, object).ravel().tolist()
    place_of = {each: place for place, each in enumerate(dict.fromkeys(classes + given))}
    if given and set(classes).isdisjoint(given):
        raise ValueError(f"y has {given[0]!r}, but the model's classes are {classes!r:.200}")
    palette = matplotlib("pyplot").get_cmap("tab10" if len(place_of) <= 10 else "tab20")
    colours = palette(np.arange(len(place_of)) % palette.N)
    ax.imshow(colours[np.vectorize(place_of.get)(grid)], alpha=0.25, **image)
    fill = colours[[place_of[each] for each in given]] if given else "white"
    ax.scatter(*points, c=fill, edgecolors="black", linewidths=0.5)
    patches = [matplotlib("patches").Patch(color=colour) for colour in colours[:MAX_CURVES]]
    legend(ax, patches, list(place_of)[:MAX_CURVES])


def _place(model: Model, which: Any) -> int:
    checked_model(model)
    if model.features and which in model.features:
        return model.features.index(which)
    if isinstance(which, str):
        return positions(model.features or (), Inputs(1, model.dtype, (which,)), "the model")[0]
    if not isinstance(which, int | np.integer) or not 0 <= which < model.n_inputs:
        raise ValueError(f"the model's inputs are 0 to {model.n_inputs - 1}, not {which!r}")
    return int(which)


def _held(model: Model, at: Any) -> Array:
    if at is not None:
        return explain(model, at).values.astype(np.float64)
    return model.scaling.mean if model.scaling else np.zeros(model.n_inputs)


def _span(model: Model, place: int, row: Array, values: Array | None = None) -> Span:
    if values is not None and np.isfinite(values).any():
        low, high = np.percentile(values[np.isfinite(values)], [0, 100])
        margin = (high - low) / 8 or 1
        return low - margin, high + margin
    reach = 4 * abs(model.scaling.scale[place]) if model.scaling else max(5, abs(row[place]))
    return row[place] - reach, row[place] + reach
