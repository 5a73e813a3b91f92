"""The rows that a fit learns from, and how its inputs are standardised."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..checks import distinct_names, real_array
from ..inputs import describe, library_of
from ..rows import Array, Columns, Inputs, Piece, Sparse, dense

DOUBLE = np.dtype(np.float64)
BLOCK_CELLS = 1 << 16
Part = tuple[Piece, Array, Array | None]  # rows, their targets and their weights


def inputs_of(x: Any) -> Inputs:
    """The width and the column names that x has by itself."""
    names = getattr(x, "column_names", None) or getattr(getattr(x, "dtype", None), "names", None)
    if library_of(x, ("pandas", "polars")) and hasattr(x, "columns"):
        names = list(x.columns)
    if isinstance(x, list | tuple) and x and isinstance(x[0], Mapping):
        names = list(dict.fromkeys(name for row in x for name in row))
    if isinstance(x, Mapping):
        raise TypeError("x is a dict. Pass a data frame, or a list with one dict for each row")
    shape = (0, len(names)) if names is not None else tuple(x.shape)
    if not shape or not shape[-1]:
        raise ValueError(f"x has no rows or no columns: its shape is {np.shape(x)}")
    if names is None or list(names) == list(range(len(names))):
        return Inputs(shape[-1] if shape[1:] else 1, DOUBLE, None, len(shape) == 1)
    return Inputs(len(names), DOUBLE, distinct_names(names, len(names), "column names", "each"))


def read_rows(x: Any, expected: Inputs | None) -> tuple[Inputs, list[Piece]]:
    """x's pieces, with its columns matched to a model's where one is continued."""
    if library_of(x, ("polars",)) and hasattr(x, "collect"):
        x = x.collect()
    named = isinstance(x, Mapping) or (
        isinstance(x, list | tuple) and x and isinstance(x[0], Mapping)
    )
    if not (expected or named or hasattr(x, "shape")):
        x = real_array(x, "x")
    inputs = expected._replace(dtype=DOUBLE) if expected else inputs_of(x)
    rows = describe(x, inputs)
    if rows.shape[1:] not in ((), (1,) * inputs.elementwise):
        raise ValueError(f"x must be shaped (rows, inputs), not {np.shape(x)}. Reshape it")
    if not math.prod(rows.shape):
        raise ValueError("x has no rows. Pass at least one")
    pieces = list(rows.pieces)
    if isinstance(pieces[0], Sparse):
        pieces[0].check()
    return inputs, pieces


def narrow_columns(piece: Piece, width: int) -> Array:
    """Which columns are floats of 32 bits or fewer."""
    if isinstance(piece, Columns):
        dtypes = [column.values.dtype for column in piece.columns]
    else:
        dtypes = [(piece.values if isinstance(piece, Sparse) else piece).dtype]
    return np.full(width, [each.kind == "f" and each.itemsize <= 4 for each in dtypes])


class Examples:
    def __init__(
        self, inputs: Inputs, pieces: list[Piece], targets: Array, weights: Array | None
    ) -> None:
        self.inputs, self.pieces, self.targets, self.weights = inputs, pieces, targets, weights
        self.count, self.width = len(targets), inputs.width
        self.total_weight = float(self.count if weights is None else weights.sum())
        self.block_rows = 1 + BLOCK_CELLS // self.width
        self.is_sparse = isinstance(pieces[0], Sparse)

    def parts(self, most_rows: int | None = None) -> Iterator[Part]:
        first = 0
        for piece in self.pieces:
            step = most_rows or len(piece)
            for start in range(0, len(piece), step):
                cut = piece[start : start + step] if step < len(piece) else piece
                rows = slice(first, first := first + len(cut))
                yield cut, self.targets[rows], None if self.weights is None else self.weights[rows]

    def blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """A few dense rows at a time, with their targets and weights."""
        for piece, targets, weights in self.parts(self.block_rows):
            yield dense(piece, DOUBLE), targets, np.ones(len(piece)) if weights is None else weights

    def matrices(self) -> Iterable[Any]:
        """The rows in as few parts as can be multiplied without a large copy."""
        if self.is_sparse:
            return [self.matrix]
        whole: Any = self.pieces[0]
        ready = isinstance(whole, np.ndarray) and whole.dtype == DOUBLE and whole.flags.forc
        return [whole] if ready and len(whole) == self.count else (x for x, _, _ in self.blocks())

    def columns(self, cut: slice) -> Array:
        """A copy of some columns of dense rows."""
        pieces: list[Any] = self.pieces
        parts = [Columns(p.columns[cut]) if isinstance(p, Columns) else p[:, cut] for p in pieces]
        result, start = np.empty((self.count, len(range(self.width)[cut]))), 0
        for part in parts:
            values = part.dense(DOUBLE) if isinstance(part, Columns) else part
            result[start : (start := start + len(part))] = values
        return result

    def in_one_piece(self, by_rows: bool) -> "Examples":
        """The same examples, copied if that is needed to take their rows in any order."""
        first = self.pieces[0]
        in_rows = isinstance(first, np.ndarray) and first.strides[1] == first.itemsize
        if self.is_sparse or (len(self.pieces) == 1 and (in_rows or not by_rows)):
            return self
        return Examples(self.inputs, [self.columns(slice(None))], self.targets, self.weights)

    @cached_property
    def _sparse(self) -> tuple[Any, Array]:
        from scipy.sparse import csr_array

        piece: Any = self.pieces[0]
        values = piece.values.astype(np.float64, copy=False)
        matrix = csr_array((values, piece.indices, piece.starts), (self.count, self.width))
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        full = np.bincount(matrix.indices, minlength=self.width) == self.count
        offset = np.where(full, np.nan_to_num(self.typical_row(), posinf=0, neginf=0), 0)
        if offset.any():
            matrix.data = matrix.data - offset[matrix.indices]
        return matrix, offset

    @property
    def matrix(self) -> Any:
        """Sparse rows less `offset`, as a SciPy array of float64 with no index repeated."""
        return self._sparse[0]

    @property
    def offset(self) -> Array:
        """A sparse column with no gap, such as a timestamp, is centred to keep its digits."""
        return self._sparse[1] if self.is_sparse else np.zeros(self.width)

    def typical_row(self) -> Array:
        """A value that each column really has, near its middle."""
        places = np.arange(3) * (self.count - 1) // 2
        if self.weights is not None:
            shares = np.cumsum(self.weights) / self.total_weight
            places = np.searchsorted(shares, [0.1, 0.5, 0.9])
        rows, first = [], 0
        for piece in self.pieces:
            inside = (at - first for at in places.tolist() if 0 <= at - first < len(piece))
            rows += [dense(piece[at : at + 1], DOUBLE)[0] for at in inside]
            first += len(piece)
        middle: Array = np.sort(rows, axis=0)[1]
        return middle

    def refuse_non_finite(self) -> NoReturn:
        def refuse(value: float, row: int, column: int) -> NoReturn:
            name = self.inputs.features[column] if self.inputs.features else column
            raise ValueError(
                f"x must be finite, but has {'NaN' if value != value else value} at row {row}, "
                f"column {name!r}. Drop that row or fill the value"
            )

        first = 0
        if self.is_sparse:
            cells = self.matrix.tocoo()
            for at in np.flatnonzero(~np.isfinite(cells.data))[:1]:
                refuse(cells.data[at], cells.row[at], int(cells.col[at]))
        for x, _, _ in () if self.is_sparse else self.blocks():
            for row, column in np.argwhere(~np.isfinite(x))[:1].tolist():
                refuse(x[row, column], first + row, column)
            first += len(x)
        raise ValueError("x has values too large to square in float64. Rescale those columns")


class Moments(NamedTuple):
    """Of each input, over rows of this total weight."""

    weight: float
    mean: Array
    variance: Array
    reach: Array  # about how far the values go from the mean

    def pooled(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(
            weight, self.mean + share * gap, variance, np.maximum(self.reach, other.reach)
        )

    def frame(self, centred: Any, resolution: Array | float = 0.0) -> "Frame":
        """A centred input that varies by no more than its `resolution` counts as constant."""
        spread = np.sqrt(self.variance)
        varying = np.where(spread > resolution * np.abs(self.mean), spread, 0)
        return Frame(self.mean * centred, np.where(centred, varying, np.hypot(spread, self.mean)))


class Frame(NamedTuple):
    """Standardised inputs, (x - centre) / scale. A scale of 0 makes its input 0.

    A layer is shaped (outputs, inputs + 1) here, with the bias last.
    """

    centre: Array
    scale: Array

    @property
    def gain(self) -> Array:
        gain: Array = 1 / np.where(self.scale, self.scale, np.inf)
        return gain

    def standardised(self, layer: Array) -> Array:
        weights = layer[:, :-1]
        return np.column_stack([weights * self.scale, layer[:, -1] + weights @ self.centre])

    def without_zeros(self) -> "Frame":
        """For solvers that must keep a constant input's weight, since it may vary later."""
        return Frame(self.centre, np.where(self.scale, self.scale, np.maximum(abs(self.centre), 1)))

    def original(self, layer: Array) -> Array:
        weights = layer[:, :-1] * self.gain
        return np.column_stack([weights, layer[:, -1] - weights @ self.centre])

    def from_frame(self, other: "Frame", rows: Array) -> Array:
        """Rows of (inputs, 1) standardised in the other frame, as they are in this one."""
        inputs = rows[..., :-1] * other.scale + rows[..., -1:] * (other.centre - self.centre)
        return np.concatenate([inputs * self.gain, rows[..., -1:]], axis=-1)
