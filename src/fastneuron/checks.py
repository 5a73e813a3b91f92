"""Validation of the numbers and names that users hand in."""

import numbers
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from .rows import Array

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates"}


def is_real(value: object) -> bool:
    decimal = sys.modules.get("decimal")
    if isinstance(value, np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, numbers.Real) or bool(decimal and isinstance(value, decimal.Decimal))


def real_array(values: Any, what: str) -> Array:
    """The values as an array of a real dtype, without a copy where they already are one."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach()
        if values.dtype == torch.bfloat16:
            values = values.float()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: its rows must all have the same length") from error
    if array.dtype == object:
        for item in array.flat:
            if not is_real(item):
                shown = (
                    "a sequence" if isinstance(item, list | tuple | np.ndarray) else f"{item!r:.60}"
                )
                raise TypeError(
                    f"{what} must hold real numbers, but has {shown}. "
                    "Convert it to a number, and use NaN for a missing one"
                )
        try:
            return array.astype(np.float64)
        except OverflowError as error:
            raise ValueError(f"{what} has a number too large for float64") from error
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
    whole = isinstance(owner, bytes) and len(owner) == values.nbytes
    if whole and values.flags.c_contiguous and values.flags.aligned:
        return values.view()  # already frozen, so it can be shared
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


def finite(values: Array, dtype: np.dtype[Any], what: str) -> Array:
    """A frozen copy in the dtype, which must hold every value."""
    with np.errstate(over="ignore", invalid="ignore"):
        converted = np.asarray(values, dtype)
    if not np.isfinite(converted).all():
        place = tuple(np.argwhere(~np.isfinite(converted))[0].tolist())
        at = f" at {list(place)}" if place else ""
        raise ValueError(f"{what} must be finite in {dtype}, but has {values[place]}{at}")
    return frozen(converted)


def is_masked(values: object) -> bool:
    """Whether this is a masked array with a mask. Importing numpy.ma to ask would be slow."""
    masked = sys.modules.get("numpy.ma")
    return bool(
        masked and isinstance(values, masked.MaskedArray) and values.mask is not masked.nomask
    )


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
