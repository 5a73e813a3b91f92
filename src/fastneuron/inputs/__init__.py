"""Turns whatever the caller has into one description of rows."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..rows import Inputs, Rows
from .arrays import from_array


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


def describe(x: Any, inputs: Inputs) -> Rows:
    if isinstance(x, np.ndarray) and x.dtype.names is None:
        return from_array(x, inputs)
    from . import arrow, named, pandas, sparse

    if is_sparse(x):
        return sparse.from_sparse(x, inputs)
    library = library_of(x, ("pandas", "polars", "pyarrow"))
    if library == "pandas" and hasattr(x, "iloc"):
        return pandas.from_frame(x, inputs) if x.ndim == 2 else pandas.from_series(x, inputs)
    if library in ("polars", "pyarrow"):
        x = arrow.unnested(x)
    if library == "polars" and hasattr(x, "collect_schema"):
        return arrow.from_polars(x, inputs)
    if library == "pyarrow" and hasattr(x, "column_names"):
        return arrow.from_pyarrow(x, inputs)
    if isinstance(x, np.ndarray | np.void) and x.dtype.names:
        return named.from_records(x, inputs)
    if named.as_mapping(x, inputs) is not None:
        return named.from_mappings([x], (), inputs)
    if isinstance(x, list | tuple) and x and named.as_mapping(x[0], inputs) is not None:
        return named.from_mappings(x, (len(x),), inputs)
    return from_array(x, inputs)
