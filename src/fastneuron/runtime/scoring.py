"""The general path of a scoring method: any input, any `out`, and Python activations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import Array, real_array
from ..graph.graph import Inputs, Output
from ..graph.lowering import lowered
from ..graph.node import Node, input_of, rewritten
from ..inputs import describe, is_sparse
from ..inputs.results import PandasResults
from ..inputs.rows import Piece, Sparse
from . import backend
from .errors import MalformedSparseError

# The most that one layer's values take while a Python activation works on them.
STAGE_BYTES = 1 << 20


class Scorer:
    """One scoring method of one model."""

    def __init__(self, backend_name: str, inputs: Inputs, output: Output) -> None:
        self.inputs, self.output, self.results = inputs, output, PandasResults(output.columns)
        self.dtype = inputs.dtype if output.labels is None else output.labels.dtype
        # Programs copy labels as bytes, so for Python objects they give places instead.
        self.table = output.labels
        if self.table is not None and self.dtype.hasobject:
            self.table = np.arange(len(self.table), dtype=np.min_scalar_type(len(self.table)))
        self._stored_dtype = self.dtype if self.table is None else self.table.dtype
        # Each is a program or a Python function's node, with the width of its result.
        self.stages: list[tuple[backend.Program | Node, int]] = []

        def add_program(last: Node, table: Array | None) -> None:
            if last.op != "input" or not self.stages:
                program = backend.build(backend_name, last, inputs.dtype, table)
                self.stages.append((program, last.width))

        def cut(node: Node) -> Node:
            # A function only ever stands where its operand is all that the rest needs.
            if node.op != "function":
                return node
            add_program(node.operands[0], None)
            self.stages.append((node, node.width))
            return input_of(node.width)

        add_program(rewritten(lowered(output.node, inputs.dtype), cut), self.table)

    def __call__(self, x: Any, out: Any = None) -> Any:
        rows = describe(x, self.inputs)
        shape = rows.shape if self.output.axis is None else (*rows.shape, self.output.axis)
        if out is not None:
            _check_out(out, shape, self.dtype, rows.memory)
        # A failure half way, which these two allow, must leave `out` as it was.
        risky = len(self.stages) > 1 or (out is not None and is_sparse(x))
        direct = type(out) is np.ndarray and out.flags.carray and not risky
        result = out if direct else np.empty(shape, self._stored_dtype)
        flat = result.reshape(math.prod(rows.shape), self.output.axis or 1)
        start = 0
        for piece in rows.pieces:
            self._run(piece, flat[start : start + len(piece)])
            start += len(piece)
        if out is not None:
            if not direct:
                out[...] = result
            return out
        if self.output.labels is not None and self.dtype.hasobject:
            result = self.output.labels[result.reshape(-1)].reshape(shape)
        if not shape:
            return result.item()
        return result if rows.pandas_index is None else self.results(rows.pandas_index, result)

    def _run(self, piece: Piece, out: Array) -> None:
        try:
            if len(self.stages) == 1 and not isinstance(program := self.stages[0][0], Node):
                program.run(piece, out)
            else:
                self._run_stages(piece, out)
        except MalformedSparseError:
            if isinstance(piece, Sparse):
                piece.check()
            raise

    def _run_stages(self, piece: Piece, out: Array) -> None:
        widest = max(width for _, width in self.stages)
        rows = max(1, STAGE_BYTES // (widest * self.inputs.dtype.itemsize))
        for start in range(0, len(piece), rows):
            values: Any = piece[start : start + rows]
            for place, (stage, width) in enumerate(self.stages, 1):
                if isinstance(stage, Node):
                    values = _apply(stage, values)
                    continue
                dtype = self._stored_dtype if place == len(self.stages) else self.inputs.dtype
                values, before = np.empty((len(values), width), dtype), values
                stage.run(before, values)
            out[start : start + rows] = values


def _apply(node: Node, z: Array) -> Array:
    name = node.name
    missing = np.isnan(z)
    y = real_array(node.parameter(z), f"the result of the activation {name}")
    if y.shape != z.shape:
        raise ValueError(
            f"the activation {name} was given an array of shape {z.shape} and must return the "
            f"same shape, but returned {y.shape}"
        )
    z[...] = y
    z[missing] = np.nan
    return z


def _check_out(out: Any, shape: tuple[int, ...], dtype: Any, inputs: Sequence[Array]) -> None:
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
