"""Validation of the numbers and names that users hand in."""

import math
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MISSING_TYPES = ("NoneType", "NAType", "MaskedConstant")
MAX_NESTING = 8
DOUBLE = np.dtype(np.float64)
_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates"}


def is_real(value: object) -> bool:
    decimal = sys.modules.get("decimal")
    if isinstance(value, np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, numbers.Real) or bool(decimal and isinstance(value, decimal.Decimal))


def is_missing(value: object) -> bool:
    """None, NaN, pandas' NA or NumPy's masked."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return type(value).__name__ in MISSING_TYPES


def as_number(value: Any) -> float | None:
    """NaN for a missing value, and None for what is no number."""
    if is_real(value):
        with suppress(OverflowError, ValueError):
            return float(value)
    return math.nan if is_missing(value) else None


def as_floats(cells: list[Any], name_of: Callable[[int], str]) -> Array:
    """Python objects as float64. `name_of` names the cell at a place, for an error."""
    if all(cell is None or is_real(cell) for cell in _one_of_each_type(cells).values()):
        with suppress(OverflowError, ValueError):
            return np.array(cells, np.float64)
    numbers = list(map(as_number, cells))
    if None not in numbers:
        return np.array(numbers, np.float64)
    place = numbers.index(None)
    if is_real(cell := cells[place]):
        raise ValueError(f"{name_of(place)} has a number too large for float64")
    shown = "a sequence" if isinstance(cell, list | tuple | np.ndarray) else f"{cell!r:.60}"
    shown = f"the text {shown}" if isinstance(cell, str) else shown
    raise TypeError(
        f"{name_of(place)} must be a number, but is {shown}. "
        "Convert it to a number, and use None or NaN for a missing one"
    )


def cells_as(dtype: np.dtype[Any], cells: list[Any], name_of: Callable[[int], str]) -> Array:
    """The same for a model of this dtype, into which a 64-bit integer must round only once."""
    values = as_floats(cells, name_of)
    for place in np.flatnonzero(abs(values) >= 2**53) if dtype == np.float32 else ():
        if isinstance(cell := cells[place], int | np.integer) and -(2**63) <= cell < 2**64:
            values[place] = np.array(cell).astype(dtype)
    return values


def _one_of_each_type(items: Sequence[Any]) -> dict[type, Any]:
    return dict(zip(map(type, items), items, strict=True))


def nested_items(values: Any) -> list[Any]:
    """One item of each type within lists and tuples, however they are nested."""
    found: dict[type, Any] = {}
    level = values if isinstance(values, list | tuple) else ()
    for _ in range(MAX_NESTING):
        found |= (kinds := _one_of_each_type(level))
        if list not in kinds and tuple not in kinds:
            break
        level = list(chain.from_iterable(item for item in level if type(item) in (list, tuple)))
    return list(found.values())


def _unmasked(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [_unmasked(item) for item in values]
    return values.tolist() if is_masked(values) else values


def as_array(values: Any) -> Array:
    """np.asarray, but what is missing stays missing."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach()
        if values.dtype == torch.bfloat16:
            values = values.float()
    elif hasattr(values, "to_pylist") and hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)  # Arrow would give a null some other level
    elif hasattr(values, "to_pylist") and getattr(values, "num_columns", 0) == 1:
        return as_array(values.column(0))[:, None]
    elif "numpy.ma" in sys.modules and any(
        isinstance(item, np.ma.MaskedArray) for item in nested_items(values)
    ):
        values = _unmasked(values)
    return np.asarray(values)


def real_array(values: Any, what: str, dtype: np.dtype[Any] = DOUBLE) -> Array:
    """The values as an array of a real dtype, without a copy where they already are one.

    Python objects are rounded for a model of the given dtype.
    """
    try:
        array = as_array(values)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: its rows must all have the same length") from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object)  # one piece of text has turned every number into text
    if array.dtype == object:

        def cell(place: int) -> str:
            return f"{what}{list(map(int, np.unravel_index(place, array.shape))) or ''}"

        return cells_as(dtype, array.reshape(-1).tolist(), cell).reshape(array.shape)
    if array.dtype.kind not in "biuf" and not np.can_cast(array.dtype, np.float32):
        found = _KINDS.get(array.dtype.kind, f"dtype {array.dtype}")
        raise TypeError(f"{what} must hold real numbers, but has {found}. Convert it to numbers")
    return array


def model_dtype(dtype: Any, weights: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    if dtype is None:
        narrow = all(each.kind in "fV" and each.itemsize <= 4 for each in weights)
        return np.dtype(np.float32 if narrow else np.float64)
    chosen: np.dtype[Any] = np.dtype(dtype)
    if chosen not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {chosen}")
    return chosen


def frozen(values: Array) -> Array:
    """A C-ordered copy that cannot be made writable."""
    owner: Any = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    whole = isinstance(owner, bytes) and len(owner) <= values.nbytes + 128  # a .npy header
    if whole and values.flags.c_contiguous and values.flags.aligned:
        return values.view()  # already frozen, so it can be shared
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def finite(values: Array, dtype: np.dtype[Any], what: str) -> Array:
    """A frozen copy in the dtype, which must hold every value."""
    converted = np.asarray(values)
    if converted.dtype != dtype:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = converted.astype(dtype)
    if not np.isfinite(converted).all():
        place = tuple(np.argwhere(~np.isfinite(converted))[0].tolist())
        at = f" at {list(place)}" if place else ""
        raise ValueError(f"{what} must be finite in {dtype}, but has {values[place]}{at}")
    return frozen(converted)


def is_masked(values: object) -> bool:
    """Whether this is a masked array with a mask. Importing numpy.ma to ask would be slow."""
    ma = sys.modules.get("numpy.ma")
    return bool(ma and isinstance(values, ma.MaskedArray) and values.mask is not ma.nomask)


def parameter_array(values: Any, what: str) -> Array:
    if is_masked(values) and values.mask.any():
        raise ValueError(f"{what} has masked entries. Fill them first")
    return real_array(values, what)


def distinct_names(names: Any, count: int, what: str, each: str) -> tuple[Any, ...]:
    if isinstance(names, str | bytes | Set) or not isinstance(names, Iterable | Mapping):
        raise TypeError(f"{what} must be a list or tuple, in order, not {names!r:.60}")
    result = tuple(
        name.item() if isinstance(name, np.generic) and name.dtype.kind not in "mM" else name
        for name in names
    )
    if len(result) != count:
        raise ValueError(f"expected {count} {what}, one for {each}, but got {len(result)}")
    if len(set(result)) != count:
        repeated = Counter(result).most_common(1)[0][0]
        raise ValueError(f"{what} must all differ, but {repeated!r} is repeated")
    return result
