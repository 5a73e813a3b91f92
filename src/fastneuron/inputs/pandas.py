"""pandas frames and series."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..checks import is_real
from ..rows import Array, Column, Inputs, Rows
from .arrays import from_array
from .arrow import pyarrow_column
from .columns import Chunk, Converted, from_chunks, not_numeric, positions
from .named import array_chunk, from_values

# What pandas infers for a column of Python objects that are all numbers or missing.
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def _chunks(values: Any, name: Any, inputs: Inputs) -> list[Chunk]:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return [array_chunk(np.asarray(values), inputs)]
    import pandas as pd

    if isinstance(dtype, pd.ArrowDtype):
        return pyarrow_column(values.__arrow_array__(), name)
    if isinstance(
        values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray
    ):
        return [Converted(len(values), partial(_cut_nullable, values), 0.25, values._data)]
    if dtype == np.object_:
        found = pd.api.types.infer_dtype(values)
        if found not in NUMBERS and not all(map(is_real, values[~pd.isna(values)])):
            raise not_numeric(name, f"{found} values")
    elif dtype.kind not in "biuf":
        raise not_numeric(name, dtype)

    def cut(start: int, stop: int) -> Column:
        part = np.asarray(values[start:stop])
        if part.dtype == object:
            part = np.where(pd.isna(part), np.nan, part).astype(np.float64)
        return Column(part, stop - start)

    return [Converted(len(values), cut, 16)]


def _cut_nullable(values: Any, start: int, stop: int) -> Column:
    # No public accessor gives these two without a copy.
    missing = np.packbits(values._mask[start:stop], bitorder="little")
    return Column(values._data[start:stop], stop - start, np.invert(missing, out=missing))


def _with_index(index: Any, result: Array, names: Sequence[Any] | None) -> Any:
    import pandas as pd

    if result.ndim == 1:
        return pd.Series(result, index, copy=False)
    return pd.DataFrame(result, index, None if names is None else list(names), copy=False)


def from_frame(x: Any, inputs: Inputs) -> Rows:
    names = x.columns.tolist()
    places, wrap = positions(names, inputs), partial(_with_index, x.index)
    in_one_array = getattr(x, "_can_fast_transpose", False) and x.values.dtype.kind in "biuf"
    if in_one_array and places == list(range(len(names))):
        return from_array(x.values, inputs._replace(elementwise=False))._replace(wrap=wrap)
    # Making a Series of each column would cost more than scoring a small frame does.
    column = getattr(x, "_get_column_array", None) or (lambda place: x.iloc[:, place].values)
    columns = [_chunks(column(place), names[place], inputs) for place in places]
    return from_chunks(columns, len(x))._replace(wrap=wrap)


def from_series(x: Any, inputs: Inputs) -> Rows:
    """One named row, or the values for a single-input neuron."""
    import pandas as pd

    if inputs.elementwise and not (inputs.features and inputs.features[0] in x.index):
        return from_frame(x.to_frame(), inputs._replace(features=None))
    names, values = x.index.tolist(), x.to_numpy()
    places = positions(names, inputs)
    if values.dtype.kind in "biuf":
        return from_array(values[places], inputs._replace(elementwise=False))
    row = [np.nan if value is None or value is pd.NA else value for value in values[places]]
    return Rows((), [from_values([row], [names[place] for place in places], inputs)])
