"""Rows whose values have names: mappings, structured arrays and other libraries' tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import Array, cells_as, real_array
from ..graph.graph import Inputs
from .arrays import converted, from_array, readable
from .columns import Chunk, Converted, from_chunks, not_numeric
from .names import as_mapping, positions
from .rows import Column, Rows


def from_mappings(rows: Sequence[Any], shape: tuple[int, ...], inputs: Inputs) -> Rows:
    features = inputs.features
    if features is None:
        raise ValueError(
            "a dict needs a model that knows its inputs' names. "
            "Give the model features=, or pass the values in order as a list"
        )
    cells: list[Any] = []
    names: list[Any] | None = None
    for place, given in enumerate(rows):
        row = given if type(given) is dict else as_mapping(given)
        if row is None:
            raise TypeError(
                f"x mixes rows that have names with row {place}, which has none. "
                "Make every row a dict"
            )
        if (own := list(row)) != names:  # neighbouring rows mostly have the same keys
            where = f"row {place} of x" if shape else "x"
            names, keys = own, [own[k] for k in positions(own, inputs, where)]
        cells += map(row.__getitem__, keys)

    def cell(at: int) -> str:
        row, column = divmod(at, inputs.width)
        return f"{features[column]!r}" + f" in row {row}" * bool(shape)

    return Rows(shape, [cells_as(inputs.dtype, cells, cell).reshape(-1, inputs.width)])


def array_chunk(values: Array, inputs: Inputs) -> Chunk:
    if readable(values) and type(values) is np.ndarray:
        return Column(values, len(values))

    def cut(start: int, stop: int) -> Column:
        return Column(converted(values[start:stop], inputs.dtype), stop - start)

    return Converted(len(values), cut, inputs.dtype.itemsize, values)


def from_records(x: Any, inputs: Inputs) -> Rows:
    records, columns = np.asanyarray(x).reshape(-1), []
    for place in positions(x.dtype.names, inputs):
        name = x.dtype.names[place]
        values = records[name]
        if values.dtype == object:
            values = real_array(values, f"x[{name!r}]", inputs.dtype)
        if x.dtype[name].kind not in "biufO":
            raise not_numeric(name, x.dtype[name], values)
        columns.append([array_chunk(values, inputs)])
    return from_chunks(columns, len(records))._replace(shape=x.shape)


def from_other_table(x: Any, names: list[Any], inputs: Inputs) -> Rows:
    """A table from a library that has no reader here, by way of a NumPy array."""
    places, values = positions(names, inputs), np.asarray(x)
    if values.shape[-1:] != (len(names),):
        raise TypeError(
            f"x is a {type(x).__name__}, whose columns cannot be read by name. "
            "Convert it to a pandas, Polars or PyArrow table"
        )
    if places != list(range(len(names))):
        values = values[..., places]
    return from_array(values, inputs._replace(elementwise=False))
