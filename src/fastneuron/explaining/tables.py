"""An explanation's numbers as tables of text, for a terminal or a notebook."""

import html
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array
from ..graph.scaling import Scaling

# How much is shown by default.
ALONE, IN_A_NETWORK = 100, 12  # terms of a single neuron
NEURONS, TERMS = 6, 3  # of a layer with more weights than a small one
SMALL_LAYER = 24


class LayerTrace(NamedTuple):
    input_names: tuple[Any, ...]
    inputs: Array  # after any scaling
    weights: Array  # (outputs, inputs)
    bias: Array
    z: Array
    activation: str
    y: Array
    output_names: tuple[Any, ...]

    @property
    def products(self) -> Array:
        with np.errstate(all="ignore"):
            products: Array = self.weights * self.inputs
        return products


class OpTrace(NamedTuple):
    """A step other than a layer."""

    name: str
    op: str
    operands: tuple[str, ...]
    y: Array
    output_names: tuple[Any, ...]


Trace = LayerTrace | OpTrace


class Table(NamedTuple):
    title: str
    heading: list[str]
    rows: list[list[str]]
    words: int = 1  # how many leading columns are not numbers


def label(name: Any) -> str:
    """A user's name for something, on one line and of a bounded length."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name)[:61])
    return text if len(text) <= 60 else text[:59] + "…"


def number(value: Any, digits: int = 6) -> str:
    return f"{value + 0.0:.{digits}g}"


def largest(values: Array, most: int) -> Array:
    """Every place in order or, if there are too many, those of the largest values. NaN leads."""
    if len(values) <= most:
        return np.arange(len(values))
    return np.argsort(-np.where(np.isnan(values), np.inf, np.abs(values)), kind="stable")[:most]


def of_op(step: OpTrace, most: int) -> Table:
    shown = largest(step.y, most)
    rows = [[label(step.output_names[k]), number(step.y[k])] for k in shown]
    rows += [[f"{len(step.y) - len(shown)} more"]] * (len(shown) < len(step.y))
    title = f"{step.name} = {label(step.op)}({', '.join(step.operands)})"
    return Table(title, ["name", "value"], rows)


def of_scaling(
    names: tuple[Any, ...], values: Array, scaling: Scaling, first: LayerTrace | None, most: int
) -> Table:
    used = [name for name in ("fill", "low", "high", "mean", "scale") if name in scaling.in_use()]
    scaled = scaling.transform(values)
    shown = largest(np.abs(first.products).max(axis=0) if first else scaled, most)
    digits = 10 if np.nanmax(np.abs(scaling.mean / scaling.scale)) > 100 else 6  # for timestamps
    columns = [values, *(getattr(scaling, name) for name in used), scaled]
    places = [digits] * (len(columns) - 1) + [6]
    rows = [[label(names[k]), *map(number, [c[k] for c in columns], places)] for k in shown]
    rows += [[f"{len(values) - len(shown)} more"]] * (len(shown) < len(values))
    return Table("Input scaling", ["input", "value", *used, "scaled"], rows)


def _terms(layer: LayerTrace, neuron: int, most: int, digits: int) -> list[list[str]]:
    products = layer.products[neuron]
    shown, columns = largest(products, most), (layer.inputs, layer.weights[neuron], products)
    rows = [[label(layer.input_names[k]), *(number(c[k], digits) for c in columns)] for k in shown]
    rest = np.delete(products, shown).tolist()
    return rows + [[f"{len(rest)} more", "", "", number(sum(rest), digits)]] * bool(rest)


def of_neuron(title: str, layer: LayerTrace, most: int) -> Table:
    output = f"{label(layer.output_names[0])} = {label(layer.activation)}(z)"
    totals = {"bias": layer.bias, "z": layer.z, output: layer.y}
    rows = [[name, "", "", number(value[0])] for name, value in totals.items()]
    return Table(title, ["input", "value", "weight", "product"], _terms(layer, 0, most, 6) + rows)


def of_layer(title: str, layer: LayerTrace, top: int | None) -> Table:
    small = layer.weights.size <= SMALL_LAYER
    neurons = top or (SMALL_LAYER if small else NEURONS)
    terms = top or (SMALL_LAYER if small else TERMS)
    shown = largest(np.exp(layer.y) if layer.activation == "log_softmax" else layer.y, neurons)
    rows = []
    for j in shown:
        first, *others = _terms(layer, j, terms, 4)
        totals = (number(each[j], 4) for each in (layer.bias, layer.z, layer.y))
        rows += [[label(layer.output_names[j]), *first, *totals], *(["", *row] for row in others)]
    rows += [[f"{len(layer.z) - len(shown)} more"]] * (len(shown) < len(layer.z))
    heading = ["neuron", "input", "value", "weight", "product", "bias", "z", "y"]
    return Table(title, heading, rows, words=2)


def as_text(table: Table) -> str:
    rows = [table.heading, *table.rows] if table.rows else []
    widths = [max(len(row[k]) for row in rows if row[k:]) for k in range(len(table.heading))]
    lines = [
        "  ".join(
            cell.ljust(widths[k]) if k < table.words else cell.rjust(widths[k])
            for k, cell in enumerate(row)
        )
        for row in rows
    ]
    return "\n".join([table.title, *(f"  {line}".rstrip() for line in lines)])


def as_html(table: Table) -> str:
    def line(tag: str, row: list[str]) -> str:
        sides = ["left"] * table.words + ["right"] * len(row)
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=False)
        )
        return f"<tr>{''.join(cells)}</tr>"

    # The classes keep a notebook from reading a name such as $x$ as mathematics.
    body = line("th", table.heading) + "".join(line("td", row) for row in table.rows)
    body = f"<table>{body}</table>" if table.rows else ""
    title = f"<b>{html.escape(table.title)}</b>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{title}{body}</div>'
