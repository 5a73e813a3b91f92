"""What every kind of table shares: choosing its columns and cutting them into pieces."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..rows import Array, Column, Columns, Inputs, Rows
from .arrays import PIECE_BYTES


class Converted(NamedTuple):
    """A run of a column that must be converted, which is done a piece at a time."""

    length: int
    cut: Callable[[int, int], Column]
    row_bytes: float
    values: Array | None = None


Chunk = Column | Converted


def positions(names: Sequence[Any], inputs: Inputs) -> list[int]:
    """Where each of the model's inputs is among these column names."""
    if inputs.features is None:
        if len(names) != inputs.width:
            raise ValueError(
                f"the model takes {inputs.width} inputs, but x has {len(names)} columns. Select "
                "the columns in order, or give the model features= so that it picks them by name"
            )
        return list(range(inputs.width))
    places = {name: place for place, name in enumerate(names)}
    if len(places) != len(names):
        counts = Counter(names)
        for feature in inputs.features:
            if counts[feature] > 1:
                raise ValueError(f"x has {counts[feature]} columns named {feature!r}. Keep one")
    try:
        return [places[feature] for feature in inputs.features]
    except KeyError:
        raise missing(inputs.features, names) from None


def missing(features: Sequence[Any], names: Sequence[Any]) -> ValueError:
    present, wanted = set(names), set(features)
    absent = [feature for feature in features if feature not in present]
    spare = {str(name).lower(): name for name in names if name not in wanted}
    near = difflib.get_close_matches(str(absent[0]).lower(), spare, n=1)
    others = f" (and {len(absent) - 1} more of the model's features)" if absent[1:] else ""
    remedy = (
        f"Did you mean {spare[near[0]]!r}?" if near else "Add it, or rename the one that holds it"
    )
    return ValueError(f"x has no column {absent[0]!r}{others}. {remedy}")


def not_numeric(name: Any, kind: object) -> TypeError:
    return TypeError(
        f"column {name!r} must hold numbers, but holds {kind}. "
        "Encode it as numbers, the same way for fitting and for scoring"
    )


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
        size = min(
            most, *(chunks[-1].length - at for chunks, at in zip(pending, used, strict=True))
        )
        piece = []
        for k, chunks in enumerate(pending):
            piece.append(chunks[-1].cut(used[k], used[k] + size))
            used[k] += size
            if used[k] == chunks[-1].length:
                chunks.pop()
                used[k] = 0
        yield Columns(piece)
        count -= size
