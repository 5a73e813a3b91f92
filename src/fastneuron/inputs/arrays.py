"""Rows from arrays, lists and scalars, read where they lie wherever the kernels can."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..checks import Array, is_masked, real_array
from ..graph.graph import Inputs
from .rows import Rows

# What cannot be read in place is converted in pieces of about this size.
PIECE_BYTES = 1 << 21


def readable(array: Array) -> bool:
    dtype = array.dtype
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative and array.flags.aligned


def check_width(shape: tuple[int, ...], inputs: Inputs) -> None:
    if shape and shape[-1] == inputs.width:
        return
    came = f"shape {shape}" if shape else "a single number"
    remedy = f"Pass one row of {inputs.width} values, or rows shaped (n, {inputs.width})"
    if len(shape) == 2 and shape[0] == inputs.width:
        remedy = "Transpose it if its rows are the inputs"
    elif len(shape) > 2 and math.prod(shape[1:]) == inputs.width:
        remedy = f"Flatten each row with x.reshape(-1, {inputs.width})"
    raise ValueError(
        f"the model takes {inputs.width} inputs on the last axis, but x has {came}. {remedy}"
    )


def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    """A C-ordered copy in the dtype, with NaN for any masked entry."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.array(array, dtype, order="C")
    if is_masked(array):
        result[np.ma.getmask(array)] = np.nan
    return result


def from_array(x: Any, inputs: Inputs) -> Rows:
    array = real_array(x, "x", inputs.dtype)
    if is_masked(x):
        array = np.ma.MaskedArray(array, x.mask)
    if inputs.elementwise:
        array = array[..., None]
    elif array.shape == (0,):  # an empty list is an empty batch
        array = array.reshape(0, inputs.width)
    check_width(array.shape, inputs)
    return Rows(array.shape[:-1], _pieces(array, inputs.dtype), [array])


def _pieces(array: Array, dtype: np.dtype[Any]) -> Iterator[Array]:
    width = array.shape[-1]
    if array.size == 0:
        return
    if type(array) is np.ndarray and readable(array) and _rows_evenly_spaced(array):
        yield array.reshape(-1, width)
    elif array.ndim == 1 or array.size * dtype.itemsize <= PIECE_BYTES:
        yield converted(array, dtype).reshape(-1, width)
    else:
        step = PIECE_BYTES // (math.prod(array.shape[1:]) * dtype.itemsize)
        for start in range(0, len(array), step or 1):
            yield from _pieces(array[start : start + step] if step else array[start], dtype)


def _rows_evenly_spaced(array: Array) -> bool:
    axes = [(n, step) for n, step in zip(array.shape[:-1], array.strides, strict=False) if n > 1]
    return all(outer[1] == n * step for outer, (n, step) in pairwise(axes))
