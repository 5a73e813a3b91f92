"""The general path of a scoring method: any input, any `out`, and Python activations."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from . import activations, backend
from .activations import Function
from .checks import real_array
from .errors import MalformedSparseError
from .heads import Head
from .inputs import describe, is_sparse
from .inputs.results import PandasResults
from .rows import Array, Inputs, Piece, Sparse
from .steps import Apply, Dense, Prepare, Shares, Step

# The most that one layer's values take while a Python activation works on them.
STAGE_BYTES = 1 << 20


class Scorer:
    """One scoring method of one model."""

    def __init__(
        self, backend_name: str, inputs: Inputs, body: Sequence[Step | Function], head: Head
    ) -> None:
        self.inputs, self.head, self.results = inputs, head, PandasResults(head.columns)
        self.dtype = inputs.dtype if head.labels is None else head.labels.dtype
        # Programs copy labels as bytes, so for Python objects they give places instead.
        self.table = head.labels
        if self.table is not None and self.dtype.hasobject:
            self.table = np.arange(len(self.table), dtype=np.min_scalar_type(len(self.table)))
        self.stages: list[tuple[backend.Program | Function, int]] = []
        if head.reverses and isinstance(last := body[-1], Dense):
            body = [*body[:-1], Dense(last.weights[::-1], last.bias[::-1])]
        steps, width = [*body, *head.steps], inputs.width
        runs = [list(run) for _, run in groupby(steps, callable)]
        for run in runs:
            if callable(run[0]):
                self.stages += [(function, width) for function in run if callable(function)]
                continue
            native = [step for step in run if not callable(step)]
            if isinstance(native[0], Apply):
                native.insert(0, Prepare.centring(np.zeros(width, inputs.dtype)))
            width = _width_after(native, width)
            table = self.table if run is runs[-1] else None
            self.stages.append((backend.build(backend_name, native, inputs.dtype, table), width))

    def __call__(self, x: Any, out: Any = None) -> Any:
        rows = describe(x, self.inputs)
        shape = rows.shape if self.head.width is None else (*rows.shape, self.head.width)
        if out is not None:
            _check_out(out, shape, self.dtype, rows.memory)
        # A failure half way, which these two allow, must leave `out` as it was.
        risky = len(self.stages) > 1 or (out is not None and is_sparse(x))
        direct = type(out) is np.ndarray and out.flags.carray and not risky
        result = out if direct else np.empty(shape, self._stored_dtype)
        flat = result.reshape(math.prod(rows.shape), self.head.width or 1)
        start = 0
        for piece in rows.pieces:
            self._run(piece, flat[start : start + len(piece)])
            start += len(piece)
        if out is not None:
            if not direct:
                out[...] = result
            return out
        if self.head.labels is not None and self.dtype.hasobject:
            result = self.head.labels[result.reshape(-1)].reshape(shape)
        if not shape:
            return result.item()
        return result if rows.pandas_index is None else self.results(rows.pandas_index, result)

    @property
    def _stored_dtype(self) -> np.dtype[Any]:
        return self.dtype if self.table is None else self.table.dtype

    def _run(self, piece: Piece, out: Array) -> None:
        try:
            if len(self.stages) == 1 and not callable(program := self.stages[0][0]):
                program.run(piece, out)
            else:
                self._run_stages(piece, out)
        except MalformedSparseError:
            if isinstance(piece, Sparse):
                piece.check()
            raise

    def _run_stages(self, piece: Piece, out: Array) -> None:
        widest = max(width for _, width in self.stages)
        step = max(1, STAGE_BYTES // (widest * self.inputs.dtype.itemsize))
        for start in range(0, len(piece), step):
            values: Any = piece[start : start + step]
            for place, (stage, width) in enumerate(self.stages, 1):
                if callable(stage):
                    values = _apply(stage, values)
                    continue
                dtype = self._stored_dtype if place == len(self.stages) else self.inputs.dtype
                values, before = np.empty((len(values), width), dtype), values
                stage.run(before, values)
            out[start : start + step] = values


def _width_after(steps: Sequence[Step], width: int) -> int:
    for step in steps:
        if isinstance(step, Dense):
            width = len(step.bias)
        elif isinstance(step, Shares):
            width = step.weights.size
        elif isinstance(step, Apply):
            width = step.outputs(width)
    return width


def _apply(function: Function, z: Array) -> Array:
    name = activations.name(function)
    missing = np.isnan(z)
    y = real_array(function(z), f"the result of the activation {name}")
    if y.shape != z.shape:
        raise ValueError(
            f"the activation {name} was given an array of shape {z.shape} and must return the "
            f"same shape, but returned {y.shape}"
        )
    z[...] = y
    z[missing] = np.nan
    return z


def _check_out(
    out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], inputs: Sequence[Array]
) -> None:
    remedy = f"Pass np.empty({shape}, np.{dtype})"
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}. {remedy}")
    if out.dtype != dtype:
        raise TypeError(f"out must have the model's dtype {dtype}, not {out.dtype}. {remedy}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}. {remedy}")
    if not out.flags.writeable:
        raise ValueError(f"out is read-only. {remedy}")
    try:
        effort: Any = 100_000
        overlaps = any(np.shares_memory(out, array, max_work=effort) for array in inputs)
    except np.exceptions.TooHardError:
        overlaps = True
    if overlaps:
        raise ValueError(f"out overlaps the input, which would be overwritten. {remedy}")
