"""The rows that a fit learns from."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..checks import DOUBLE, Array, distinct_names, nested_items, real_array
from ..graph.graph import Inputs
from ..inputs import describe, library_of, unwrapped
from ..inputs.names import as_mapping, column_names, positions
from ..inputs.rows import Columns, Piece, Sparse, dense

BLOCK_CELLS = 1 << 16
Part = tuple[Piece, Array, Array | None]  # rows, their targets and their weights


def _names_of(x: Any) -> list[Any] | None:
    if isinstance(x, Mapping):
        raise TypeError("x is a dict. Pass a data frame, or a list with one dict for each row")
    if not isinstance(x, list | tuple):
        return column_names(x)
    if not any(as_mapping(item) is not None for item in nested_items(x)):
        return None
    return list(dict.fromkeys(name for row in x for name in as_mapping(row) or ()))


def read_rows(x: Any, expected: Inputs | None) -> tuple[Inputs, list[Piece]]:
    """x's pieces, with its columns matched to a model's where one is continued."""
    x = unwrapped(x)
    if library_of(x, ("polars",)) and hasattr(x, "collect"):
        x = x.collect()
    if expected and expected.features is not None:
        inputs = expected._replace(dtype=DOUBLE)
    elif names := _names_of(x):
        features = distinct_names(names, len(names), "column names", "each")
        if expected:
            positions(names, expected)
        inputs = Inputs(len(names), DOUBLE, features, bool(expected and expected.elementwise))
    elif expected:
        inputs = expected._replace(dtype=DOUBLE)
    else:
        x = x if hasattr(x, "shape") else real_array(x, "x")
        if not x.shape or not x.shape[-1]:
            raise ValueError(f"x has no rows or no columns: its shape is {np.shape(x)}")
        inputs = Inputs(x.shape[-1] if x.shape[1:] else 1, DOUBLE, None, len(x.shape) == 1)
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


def or_ones(weights: Array | None, count: int) -> Array:
    return np.ones(count) if weights is None else weights


class Held(NamedTuple):
    """Examples in memory of their own."""

    x: Any  # an array, or a SciPy CSR array
    targets: Array
    weights: Array | None

    def examples(self, inputs: Inputs) -> "Examples":
        x = self.x
        piece = x if isinstance(x, np.ndarray) else Sparse(x.indptr, x.indices, x.data, x.shape[1])
        return Examples(inputs, [piece], self.targets, self.weights)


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
            yield dense(piece, DOUBLE), targets, or_ones(weights, len(piece))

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

    def column(self, place: int) -> Array:
        if self.is_sparse:
            values: Array = self._by_columns[:, [place]].toarray()
            return values[:, 0]
        return self.columns(slice(place, place + 1))[:, 0]

    def name(self, column: int) -> Any:
        return self.inputs.features[column] if self.inputs.features else column

    @property
    def row_cells(self) -> float:
        """The memory that an average row takes, in values."""
        return 2 + (1.5 * self.matrix.nnz / self.count if self.is_sparse else self.width)

    def taken(self, rows: Array | None = None) -> Held:
        """A copy of these rows, which are in rising order, or of all."""
        picked = slice(None) if rows is None else rows
        weights = None if self.weights is None else self.weights[picked].copy()
        if self.is_sparse:
            return Held(self._as_csr()[picked].copy(), self.targets[picked].copy(), weights)
        parts: list[Any] = []
        first = 0
        for piece in self.pieces:
            inside: Any = slice(None)
            if rows is not None:
                inside = rows[(first <= rows) & (rows < first + len(piece))] - first
            first += len(piece)
            if isinstance(piece, Columns):
                parts.append(np.array([c.dense(DOUBLE)[inside] for c in piece.columns]).T)
            else:
                parts.append(piece[inside])
        x = np.empty((sum(map(len, parts)), self.width), np.result_type(*parts))
        return Held(np.concatenate(parts, out=x), self.targets[picked].copy(), weights)

    def joined(self, held: Held) -> "Examples":
        """These rows and then the held ones."""
        targets, weights = np.concatenate([self.targets, held.targets]), None
        if self.weights is not None or held.weights is not None:
            both = [or_ones(each.weights, len(each.targets)) for each in (self, held)]
            weights = np.concatenate(both)
        if not self.is_sparse and isinstance(held.x, np.ndarray):
            return Examples(self.inputs, [*self.pieces, held.x], targets, weights)
        from scipy.sparse import csr_array, vstack

        own = self._as_csr() if self.is_sparse else self.columns(slice(None))
        x = csr_array(vstack([csr_array(own), csr_array(held.x)], "csr", DOUBLE))
        full = x.nnz > x.shape[0] * self.width / 4
        return Held(x.toarray() if full else x, targets, weights).examples(self.inputs)

    def in_one_piece(self, by_rows: bool) -> "Examples":
        """The same examples, copied if that is needed to take their rows in any order."""
        first = self.pieces[0]
        in_rows = isinstance(first, np.ndarray) and first.strides[1] == first.itemsize
        if self.is_sparse or (len(self.pieces) == 1 and (in_rows or not by_rows)):
            return self
        return Examples(self.inputs, [self.columns(slice(None))], self.targets, self.weights)

    def _as_csr(self) -> Any:
        from scipy.sparse import csr_array

        piece: Any = self.pieces[0]
        values = piece.values.astype(np.float64, copy=False)
        return csr_array((values, piece.indices, piece.starts), (self.count, self.width))

    @cached_property
    def _by_columns(self) -> Any:
        return self._as_csr().tocsc()

    @cached_property
    def _sparse(self) -> tuple[Any, Array]:
        matrix = self._as_csr()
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
        places = [0, (self.count - 1) // 2, self.count - 1]
        if self.weights is not None:
            fractions = np.cumsum(self.weights) / self.total_weight
            places = np.searchsorted(fractions, [0.1, 0.5, 0.9]).tolist()
        rows, first = [], 0
        for piece in self.pieces:
            inside = (at - first for at in places if 0 <= at - first < len(piece))
            rows += [dense(piece[at : at + 1], DOUBLE)[0] for at in inside]
            first += len(piece)
        middle: Array = np.sort(rows, axis=0)[1]
        return middle

    def refuse_non_finite(self) -> NoReturn:
        def refuse(value: float, row: int, column: int) -> NoReturn:
            raise ValueError(
                f"x must be finite, but has {'NaN' if value != value else value} at row {row}, "
                f"column {self.name(column)!r}. Drop that row or fill the value"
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
