"""Turns whatever the caller has into one description of rows."""

from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ..checks import nested_items
from ..graph.graph import Inputs
from .arrays import from_array
from .names import as_mapping, column_names
from .rows import Rows
from .sparse import from_sparse


@lru_cache(256)
def _packages(kind: type) -> tuple[str, ...]:
    return tuple(base.__module__.partition(".")[0] for base in kind.__mro__)


def library_of(x: object, names: tuple[str, ...]) -> str | None:
    """Which of these libraries x's class or one of its bases is from, without importing any."""
    for package in _packages(type(x)):  # type: ignore[arg-type]
        if package in names:
            return package
    return None


def is_sparse(x: object) -> bool:
    return hasattr(x, "tocsr") and library_of(x, ("scipy",)) is not None


def unwrapped(x: Any) -> Any:
    """What a deque, a narwhals frame or a column of structs holds, and otherwise x."""
    if isinstance(x, deque):
        return list(x)
    if library_of(x, ("narwhals",)):
        x = x.to_native()
    if library_of(x, ("polars", "pyarrow")):
        from .arrow import unnested

        return unnested(x)
    return x


def describe(x: Any, inputs: Inputs) -> Rows:
    if type(x) is np.ndarray and x.dtype.names is None:
        rows = from_array(x, inputs)
    elif is_sparse(x):
        rows = from_sparse(x, inputs)
    else:
        rows = _describe_container(unwrapped(x), inputs)
    if inputs.max_ndim is not None and len(rows.shape) >= inputs.max_ndim:
        raise ValueError(
            f"the model takes x of up to {inputs.max_ndim} axes, since its source would work along "
            f"another axis of shape {(*rows.shape, inputs.width)}. "
            f"To score each row on its own, pass x.reshape(-1, {inputs.width})"
        )
    return rows


def _describe_container(x: Any, inputs: Inputs) -> Rows:
    from . import arrow, named, pandas

    library = library_of(x, ("pandas", "polars", "pyarrow"))
    if library == "pandas" and hasattr(x, "iloc"):
        return pandas.from_frame(x, inputs) if x.ndim == 2 else pandas.from_series(x, inputs)
    if library == "polars" and hasattr(type(x), "columns"):
        return arrow.from_polars(x, inputs)
    if library == "pyarrow" and hasattr(x, "column_names"):
        return arrow.from_pyarrow(x, inputs)
    if isinstance(x, np.ndarray | np.void) and x.dtype.names:
        return named.from_records(x, inputs)
    if inputs.features is None:
        if isinstance(x[0] if isinstance(x, list | tuple) and x else x, Mapping):
            return named.from_mappings([], (), inputs)
        return from_array(x, inputs)
    if not isinstance(x, Mapping) and (names := column_names(x)) is not None:
        return named.from_other_table(x, names, inputs)
    if as_mapping(x) is not None:
        return named.from_mappings([x], (), inputs)
    for item in nested_items(x):
        if as_mapping(item) is not None and any(type(row) is type(item) for row in x):
            return named.from_mappings(x, (len(x),), inputs)
        if as_mapping(item) is not None or column_names(item) is not None:
            raise TypeError(
                f"x has a {type(item).__name__} within a list, where its names cannot be matched. "
                "Pass one table, or a flat list of rows"
            )
    return from_array(x, inputs)
