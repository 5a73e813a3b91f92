"""SciPy's sparse matrices and arrays."""

from typing import Any

import numpy as np

from ..checks import real_array
from ..graph.graph import Inputs
from .arrays import check_width, converted, readable
from .rows import Rows, Sparse


def _compressed(x: Any, count: int, width: int) -> Sparse:
    starts, indices = np.asarray(x.indptr), np.asarray(x.indices)
    whole = {starts.dtype.kind, indices.dtype.kind} <= {"i", "u"}
    if starts.shape != (count + 1,) or indices.shape != x.data.shape[:1] or not whole:
        raise ValueError(
            f"a sparse matrix of shape {x.shape} needs {count + 1} whole numbers in indptr and one "
            f"index for each of its {len(x.data)} values, but has {starts.size} of {starts.dtype} "
            f"and {indices.size} of {indices.dtype}. Rebuild the matrix"
        )
    dtype = np.int32 if indices.dtype == starts.dtype == np.int32 else np.int64
    starts, indices = (np.require(each, dtype, ["C", "A"]) for each in (starts, indices))
    return Sparse(starts, indices, x.data, width)


def _check_before_converting(x: Any) -> None:
    """SciPy's conversions trust their indices, and write out of bounds if those are wrong."""
    if x.format == "csc":
        _compressed(x, x.shape[1], x.shape[0]).check()
    elif x.format == "bsr":
        _compressed(x, x.shape[0] // x.blocksize[0], x.shape[1] // x.blocksize[1]).check()
    elif x.format == "coo":
        coords = x.coords if hasattr(x, "coords") else (x.row, x.col)  # before SciPy 1.13
        for places, size in zip(coords, x.shape, strict=True):
            if len(places) and not 0 <= places.min() <= places.max() < size:
                raise ValueError(
                    f"sparse indices from {places.min()} to {places.max()} are out of range for "
                    f"shape {x.shape}. Rebuild the matrix"
                )


def from_sparse(x: Any, inputs: Inputs) -> Rows:
    if inputs.elementwise and x.shape[1:] != (1,):
        raise ValueError("a single-input neuron takes a sparse column, or a dense array")
    check_width(x.shape, inputs)
    shape = x.shape[:-1]
    if x.format != "csr":
        _check_before_converting(x)
        x = (x if x.ndim == 2 else x.reshape(-1, inputs.width)).tocsr()
    piece = _compressed(x, x.shape[0] if x.ndim == 2 else 1, inputs.width)
    values = real_array(piece.values, "x")
    if values.ndim != 1:
        raise ValueError(
            f"sparse data must be flat, not of shape {values.shape}. Rebuild the matrix"
        )
    if not (readable(values) and values.flags.contiguous):
        piece.values = converted(values, inputs.dtype)
    return Rows(shape, [piece], [x.data, x.indices, x.indptr])
