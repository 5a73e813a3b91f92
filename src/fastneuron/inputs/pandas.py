"""pandas frames and series."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..checks import Array, as_floats, as_number, cells_as
from ..graph.graph import Inputs
from .arrays import PIECE_BYTES, from_array
from .arrow import pyarrow_column
from .columns import Chunk, Converted, from_chunks, not_numeric
from .named import array_chunk, from_mappings
from .names import positions
from .rows import Column, Piece, Rows, Sparse, dense

# What pandas infers for a column of Python objects that are all numbers or missing.
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def _chunks(values: Any, name: Any, inputs: Inputs) -> list[Chunk]:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return [array_chunk(np.asarray(values), inputs)]
    import pandas as pd

    if isinstance(dtype, pd.ArrowDtype):
        return pyarrow_column(values.__arrow_array__(), name)
    arrays = pd.arrays
    if isinstance(values, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return [Converted(len(values), partial(_cut_nullable, values), 0.25, values._data)]
    if dtype == np.object_:
        found = pd.api.types.infer_dtype(values)
        if found not in NUMBERS and None in map(as_number, values):
            raise not_numeric(name, f"{found} values", values)
    elif dtype.kind not in "biuf":
        raise not_numeric(name, dtype, values)

    def cut(start: int, stop: int) -> Column:
        part = np.asarray(values[start:stop])
        if part.dtype == object:
            part = cells_as(
                inputs.dtype, part.tolist(), lambda row: f"column {name!r} in row {start + row}"
            )
        return Column(part, stop - start)

    return [Converted(len(values), cut, 16)]


def _cut_nullable(values: Any, start: int, stop: int) -> Column:
    # No public accessor gives these two without a copy.
    missing = np.packbits(values._mask[start:stop], bitorder="little")
    return Column(values._data[start:stop], stop - start, np.invert(missing, out=missing))


def _stored_values(columns: dict[int, Any], count: int, inputs: Inputs) -> Sparse:
    """Sparse columns, by their place among the inputs, as compressed rows."""
    runs = [column.sp_index.to_int_index().indices for column in columns.values()]
    rows = np.concatenate(runs)
    order = np.argsort(rows.astype(np.min_scalar_type(count)), kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(rows, minlength=count))).astype(np.int64)
    places = np.repeat(np.fromiter(columns, np.int64), [len(run) for run in runs])
    with np.errstate(over="ignore"):
        values = np.concatenate([c.sp_values for c in columns.values()], dtype=inputs.dtype)
    return Sparse(starts, places[order], values[order], inputs.width)


def _filled_in(stored: Sparse, fills: Array, others: list[int], rest: Rows) -> Iterator[Piece]:
    """Dense pieces of a frame whose columns at `others` are not sparse, and come in `rest`."""
    step, first = max(1, PIECE_BYTES // fills.nbytes), 0
    for piece in rest.pieces:
        for start in range(0, len(piece), step):
            given = piece[start : start + step]
            part = stored[first : (first := first + len(given))]
            block = np.repeat(fills[None], len(part), axis=0)
            rows = np.repeat(np.arange(len(part)), np.diff(part.starts))
            cells = slice(part.starts[0], part.starts[-1])
            block[rows, part.indices[cells]] = part.values[cells]
            if others:
                block[:, others] = dense(given, fills.dtype)
            yield block


def _with_sparse_columns(columns: list[Any], names: list[Any], inputs: Inputs) -> Rows:
    count, fills = len(columns[0]), np.zeros(inputs.width, inputs.dtype)
    sparse = {k: column for k, column in enumerate(columns) if _is_sparse(column)}
    others = [k for k in range(inputs.width) if k not in sparse]
    fills[list(sparse)] = as_floats([column.fill_value for column in sparse.values()], str)
    stored = _stored_values(sparse, count, inputs)
    if not others and not fills.any():
        return Rows((count,), [stored])
    chunks = [_chunks(columns[k], names[k], inputs) for k in others]
    rest = from_chunks(chunks, count) if others else Rows((count,), [stored])
    return rest._replace(pieces=_filled_in(stored, fills, others, rest))


def _is_sparse(column: Any) -> bool:
    return hasattr(column, "sp_index") and column.sp_values.dtype.kind in "biuf"


def from_frame(x: Any, inputs: Inputs) -> Rows:
    names = x.columns.tolist()
    places = positions(names, inputs)
    in_one_array = getattr(x, "_can_fast_transpose", False) and x.values.dtype.kind in "biuf"
    if in_one_array and places == list(range(len(names))):
        rows = from_array(x.values, inputs._replace(elementwise=False))
        return rows._replace(pandas_index=x.index)
    # Making a Series of each column would cost more than scoring a small frame does.
    column = getattr(x, "_get_column_array", None) or (lambda place: x.iloc[:, place].values)
    columns, names = [column(place) for place in places], [names[place] for place in places]
    if len(x) and any(map(_is_sparse, columns)):
        rows = _with_sparse_columns(columns, names, inputs)
    else:
        chunks = [_chunks(*each, inputs) for each in zip(columns, names, strict=True)]
        rows = from_chunks(chunks, len(x))
    return rows._replace(pandas_index=x.index)


def from_series(x: Any, inputs: Inputs) -> Rows:
    """One named row, or the values for a single-input neuron."""
    if inputs.elementwise and not (inputs.features and inputs.features[0] in x.index):
        return from_frame(x.to_frame(), inputs._replace(features=None))
    names, values = x.index.tolist(), x.to_numpy()
    places = positions(names, inputs)
    if values.dtype.kind in "biuf":
        return from_array(values[places], inputs._replace(elementwise=False))
    features = inputs.features or tuple(places)
    row = dict(zip(features, values[places], strict=True))
    return from_mappings([row], (), inputs._replace(features=features))
