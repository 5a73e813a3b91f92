"""Rows whose values have names: mappings and NumPy's structured arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..checks import is_real, real_array
from ..rows import Array, Column, Inputs, Rows
from .arrays import converted, readable
from .columns import Chunk, Converted, from_chunks, missing, not_numeric, positions


def from_values(rows: Sequence[Sequence[Any]], names: Sequence[Any], inputs: Inputs) -> Array:
    table = np.empty((len(rows), inputs.width), inputs.dtype)
    for i, row in enumerate(rows):
        for k, value in enumerate(row):
            if not is_real(value):
                raise TypeError(
                    f"{names[k]!r} must be a number, but is {value!r:.60}. "
                    "Convert it to a number, and use NaN for a missing one"
                )
            with np.errstate(over="ignore"):
                table[i, k] = real_array(value, repr(names[k]))
    return table


def as_mapping(row: Any, inputs: Inputs) -> Any:
    """A row whose values have names as a mapping, and otherwise None."""
    if isinstance(row, Mapping):
        return row
    if inputs.features is None:
        return None
    if hasattr(row, "_fields"):  # a named tuple
        return dict(zip(row._fields, row, strict=True))
    if getattr(getattr(row, "dtype", None), "names", None):
        return dict(zip(row.dtype.names, row.tolist(), strict=True))
    # A pandas Series, or a database's row.
    return {name: row[name] for name in row.keys()} if hasattr(row, "keys") else None  # noqa: SIM118


def from_mappings(rows: Sequence[Any], shape: tuple[int, ...], inputs: Inputs) -> Rows:
    features = inputs.features
    if features is None:
        raise ValueError(
            "a dict needs a model that knows its inputs' names. "
            "Give the model features=, or pass the values in order as a list"
        )
    rows = [as_mapping(row, inputs) for row in rows]
    for row in rows:
        if row is None:
            raise TypeError("x mixes dicts with rows that have no names. Make every row a dict")
        if not all(feature in row for feature in features):
            raise missing(features, list(row))
    return Rows(
        shape, [from_values([[row[f] for f in features] for row in rows], features, inputs)]
    )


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
        if x.dtype[name].kind not in "biuf":
            raise not_numeric(name, x.dtype[name])
        columns.append([array_chunk(records[name], inputs)])
    return from_chunks(columns, len(records))._replace(shape=x.shape)
