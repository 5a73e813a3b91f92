"""What every kind of table shares: cutting its columns into pieces."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array, as_number, is_missing
from .arrays import PIECE_BYTES
from .rows import Column, Columns, Rows


class Converted(NamedTuple):
    """A run of a column that must be converted, which is done a piece at a time."""

    length: int
    cut: Callable[[int, int], Column]
    row_bytes: float
    values: Array | None = None


Chunk = Column | Converted


def not_numeric(name: Any, kind: object, values: Any = ()) -> TypeError:
    """Shows the first of the values that does not even spell a number, or else the first."""
    cells = ((row, _plain(cell)) for row, cell in enumerate(values))
    of_objects = isinstance(values, np.ndarray) and values.dtype == object
    is_fine = (lambda cell: as_number(cell) is not None) if of_objects else is_missing
    present = ((row, cell) for row, cell in cells if not is_fine(cell))
    shown = list(islice(present, 1))
    if shown and _spells_number(shown[0][1]):
        shown = list(islice((c for c in present if not _spells_number(c[1])), 1)) or shown
    example = "".join(f", such as {cell!r:.60} in row {row}" for row, cell in shown)
    return TypeError(
        f"column {name!r} must hold numbers, but holds {kind}{example}. "
        "Encode it as numbers, the same way for fitting and for scoring"
    )


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.str_ | np.bytes_):
        return cell.item()
    return cell.as_py() if hasattr(cell, "as_py") else cell


def _spells_number(cell: Any) -> bool:
    with suppress(ValueError):
        return isinstance(cell, str | bytes) and not math.isnan(float(cell))
    return False


def from_chunks(columns: list[list[Chunk]], count: int) -> Rows:
    whole: list[Any] = [chunks[0] for chunks in columns if len(chunks) == 1]
    if len(whole) == len(columns) and count and all(type(chunk) is Column for chunk in whole):
        return Rows((count,), [Columns(whole)], [chunk.values for chunk in whole])
    memory = [chunk.values for chunks in columns for chunk in chunks if chunk.values is not None]
    return Rows((count,), _pieces(columns, count), memory)


def _pieces(columns: list[list[Chunk]], count: int) -> Iterator[Columns]:
    """Each piece ends where a chunk of any column does."""
    converted = [chunks[0] for chunks in columns if chunks and isinstance(chunks[0], Converted)]
    row_bytes = sum(chunk.row_bytes for chunk in converted)
    most = max(1, int(PIECE_BYTES / row_bytes)) if row_bytes else count
    pending = [[chunk for chunk in reversed(chunks) if chunk.length] for chunks in columns]
    used = [0] * len(columns)
    while count:
        left = (chunks[-1].length - at for chunks, at in zip(pending, used, strict=True))
        size = min(most, *left)
        piece = []
        for k, chunks in enumerate(pending):
            piece.append(chunks[-1].cut(used[k], used[k] + size))
            used[k] += size
            if used[k] == chunks[-1].length:
                chunks.pop()
                used[k] = 0
        yield Columns(piece)
        count -= size
