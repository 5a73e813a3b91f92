"""Polars and PyArrow tables, read in place through the Arrow C stream interface."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from ..checks import Array
from ..graph.graph import Inputs
from .columns import Chunk, Converted, from_chunks, not_numeric
from .names import positions
from .rows import Column, Rows

FORMATS = {
    b"c": "i1", b"s": "i2", b"i": "i4", b"l": "i8", b"C": "u1", b"S": "u2", b"I": "u4", b"L": "u8",
    b"e": "f2", b"f": "f4", b"g": "f8", b"b": "bits", b"n": "null",
}  # fmt: skip
SHORT_CHUNK = 8192  # rows: joining shorter chunks costs less than visiting each
POLARS_PLAIN = {"Float32", "Float64", *(f"{u}Int{n}" for u in ("", "U") for n in (8, 16, 32, 64))}
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Release = ctypes.PYFUNCTYPE(None, c_void_p)
_Fill = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)


class _Owned(ctypes.Structure):
    def __del__(self) -> None:
        if self.release:
            self.release(byref(self))


class _Schema(_Owned):
    _fields_ = (
        *((name, c_char_p) for name in ("format", "name", "metadata")),
        *((name, c_int64) for name in ("flags", "n_children")),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Array(_Owned):
    _fields_ = (
        *((name, c_int64) for name in ("length", "null_count", "offset")),
        *((name, c_int64) for name in ("n_buffers", "n_children")),
        ("buffers", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _Fill), ("get_next", _Fill))


class _Buffer:
    """One of an Arrow array's buffers, which keeps that array alive."""

    def __init__(self, owner: _Array, place: int, dtype: str, count: int) -> None:
        self.owner = owner
        data = (owner.buffers[place], True)
        self.__array_interface__ = {"data": data, "typestr": "=" + dtype, "shape": (count,)}


def _chunk(array: _Array, dtype: str) -> Column:
    length, first = array.length, array.offset
    if dtype == "null":
        return Column(np.broadcast_to(np.nan, length), length)

    def bitmap(place: int) -> Array:
        return np.asarray(_Buffer(array, place, "u1", (first + length + 7) // 8))

    valid = bitmap(0) if array.null_count and array.buffers[0] else None
    if dtype == "bits":
        return Column(bitmap(1), length, valid, first, packed=True)
    values = np.asarray(_Buffer(array, 1, dtype, first + length))[first:]
    return Column(values if values.flags.aligned else values.copy(), length, valid, first)


def read_column(column: Any, name: Any) -> list[Chunk]:
    capsule = column.__arrow_c_stream__()
    address = _pointer_in(capsule, b"arrow_array_stream")
    stream, schema = _Stream.from_address(address), _Schema()
    if stream.get_schema(address, byref(schema)) or schema.format not in FORMATS:
        raise ValueError(f"column {name!r} could not be read")
    chunks: list[Chunk] = []
    while True:
        array = _Array()
        if stream.get_next(address, byref(array)):
            raise ValueError(f"column {name!r} could not be read")
        if not array.release:
            return chunks
        if array.length:
            chunks.append(_chunk(array, FORMATS[schema.format]))


def _in_runs(column: Any, read: Callable[[Any], Column]) -> list[Chunk]:
    return [Converted(len(column), lambda start, stop: read(column.slice(start, stop - start)), 4)]


def _in_pieces(column: Any, convert: Callable[[Any], Any]) -> list[Chunk]:
    """A column whose library turns each run of it into numbers, with NaN for null."""
    return _in_runs(column, lambda run: Column(np.asarray(convert(run)), len(run)))


def _joined(column: Any, name: Any, join: Callable[[Any], Any]) -> list[Chunk]:
    """A column of many short chunks, joined a run at a time in its own type."""
    return _in_runs(column, lambda run: read_column(join(run), name)[0].cut(0, len(run)))


def _is_fragmented(column: Any, chunks: int) -> bool:
    return chunks > 8 and len(column) < chunks * SHORT_CHUNK


def _whole(values: Array) -> list[Chunk]:
    """A column that its library can give as a view, which is quicker than the stream."""
    return [Column(values if values.flags.aligned else values.copy(), len(values))]


def pyarrow_column(column: Any, name: Any) -> list[Chunk]:
    import pyarrow

    kind = column.type
    plain = pyarrow.types.is_floating(kind) or pyarrow.types.is_integer(kind)
    if plain and column.num_chunks == 1 and not column.null_count:
        return _whole(column.chunk(0).to_numpy())
    if pyarrow.types.is_decimal(kind):  # only the way through text rounds correctly
        return _in_pieces(column, lambda run: run.cast(pyarrow.string()).cast(pyarrow.float64()))
    if not (plain or pyarrow.types.is_boolean(kind) or pyarrow.types.is_null(kind)):
        raise not_numeric(name, kind, column)
    if not hasattr(column, "__arrow_c_stream__"):
        return _in_pieces(column, lambda run: run if plain else run.cast(pyarrow.float32()))
    if _is_fragmented(column, column.num_chunks):
        return _joined(column, name, lambda run: pyarrow.chunked_array([run.combine_chunks()]))
    return read_column(column, name)


def unnested(x: Any) -> Any:
    """A column of structs as the table that it holds."""
    if hasattr(getattr(x, "dtype", None), "fields"):
        return x.struct.unnest()
    if str(getattr(x, "type", "")).startswith("struct<"):
        import pyarrow

        return pyarrow.table(x.flatten(), names=[field.name for field in x.type])
    return x


def from_pyarrow(x: Any, inputs: Inputs) -> Rows:
    import pyarrow

    table = x if isinstance(x, pyarrow.Table) else pyarrow.table(x)
    names = table.column_names
    columns = [pyarrow_column(table.column(k), names[k]) for k in positions(names, inputs)]
    return from_chunks(columns, table.num_rows)


def from_polars(x: Any, inputs: Inputs) -> Rows:
    import polars

    if isinstance(x, polars.LazyFrame):
        raise TypeError("x is a lazy frame. Call collect() first, or score inside map_batches")
    columns, every = [], x.get_columns()
    for place in positions(x.columns, inputs):
        series = every[place]
        kind = series.dtype
        is_whole = series.n_chunks() == 1 and not series.null_count()
        if is_whole and type(kind).__name__ in POLARS_PLAIN:
            columns.append(_whole(series.to_numpy()))
        elif kind == polars.Decimal or type(kind).__name__ in ("Int128", "UInt128"):
            columns.append(_in_pieces(series, lambda run: run.cast(str).cast(float).to_numpy()))
        elif not (kind.is_numeric() or kind in (polars.Boolean, polars.Null)):
            raise not_numeric(series.name, kind, series)
        elif not hasattr(series, "__arrow_c_stream__"):
            columns.append(_in_pieces(series, lambda run: run.rechunk().cast(float).to_numpy()))
        elif _is_fragmented(series, series.n_chunks()):
            columns.append(_joined(series, series.name, polars.Series.rechunk))
        else:
            columns.append(read_column(series, series.name))
    return from_chunks(columns, x.height)
