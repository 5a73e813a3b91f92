"""The one description of rows that every kind of input becomes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array


class Column(NamedTuple):
    """A run of one input's values, with Arrow's bitmaps: least significant bit first."""

    values: Array
    length: int
    valid: Array | None = None  # a 0 bit marks a missing value
    first_bit: int = 0
    packed: bool = False  # the values are a bitmap too

    def cut(self, start: int, stop: int) -> "Column":
        if stop - start == self.length:
            return self
        values = self.values if self.packed else self.values[start:stop]
        return Column(values, stop - start, self.valid, self.first_bit + start, self.packed)

    def dense(self, dtype: np.dtype[Any]) -> Array:
        values = (self._bits(self.values) if self.packed else self.values).astype(dtype)
        if self.valid is not None:
            values[self._bits(self.valid) == 0] = np.nan
        return values

    def _bits(self, bitmap: Array) -> Array:
        byte, bit = divmod(self.first_bit, 8)
        return np.unpackbits(bitmap[byte:], count=bit + self.length, bitorder="little")[bit:]


class Columns:
    """Rows stored as one equally long Column for each input."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return self.columns[0].length

    def __getitem__(self, rows: slice) -> "Columns":
        start, stop, _ = rows.indices(len(self))
        return Columns([column.cut(start, stop) for column in self.columns])

    def dense(self, dtype: np.dtype[Any]) -> Array:
        return np.array([column.dense(dtype) for column in self.columns]).T


class Sparse:
    """Compressed sparse rows, whose pointers and indices are yet to be checked."""

    def __init__(self, starts: Array, indices: Array, values: Array, width: int) -> None:
        self.starts, self.indices, self.values, self.width = starts, indices, values, width

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice) -> "Sparse":
        start, stop, _ = rows.indices(len(self))
        return Sparse(self.starts[start : stop + 1], self.indices, self.values, self.width)

    def check(self) -> None:
        """Raise an error that names the first pointer or index out of range."""
        starts, stored = self.starts, len(self.values)
        wrong = (starts[:-1] < 0) | (starts[:-1] > starts[1:]) | (starts[1:] > stored)
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(
                f"a sparse row pointer is out of range: indptr goes from {starts[row]} to "
                f"{starts[row + 1]}, but must rise from 0 to the {stored} stored values. "
                "Rebuild the matrix"
            )
        used = self.indices[starts[0] : starts[-1]]
        wrong = (used < 0) | (used >= self.width)
        if wrong.any():
            raise ValueError(
                f"sparse column index {used[wrong.argmax()]} is out of range: expected 0 to "
                f"{self.width - 1}. Rebuild the matrix"
            )

    def dense(self, dtype: np.dtype[Any]) -> Array:
        self.check()
        stored = slice(self.starts[0], self.starts[-1])
        rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        result = np.zeros((len(self), self.width), dtype)
        np.add.at(result, (rows, self.indices[stored]), self.values[stored].astype(dtype))
        return result


# An array here has two axes, a real dtype of up to 64 bits, native byte order and alignment.
Piece = Array | Columns | Sparse


def dense(piece: Piece, dtype: np.dtype[Any]) -> Array:
    if type(piece) is np.ndarray and piece.dtype == dtype:
        return piece
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(piece, dtype) if isinstance(piece, np.ndarray) else piece.dense(dtype)


class Rows(NamedTuple):
    shape: tuple[int, ...]  # of the batch: () for one row
    pieces: Iterable[Piece]  # consecutive runs of rows, which may be made on demand
    memory: Sequence[Array] = ()  # the caller's own arrays, which `out` must not overlap
    pandas_index: Any = None  # a pandas frame's, which its result keeps
