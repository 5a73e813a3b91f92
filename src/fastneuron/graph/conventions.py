"""The corners where libraries answer differently, so that an import can follow its source."""

from typing import Any, NamedTuple


class Conventions(NamedTuple):
    max_ndim: int | None = None  # x with more axes is refused
    ties: str = "first"  # or "last": which of several equally large z decides the class
    # What probabilities that are all 0 become when they are scaled to add up to 1.
    all_zero: str = "uniform"  # or "zero", or "nan"
    normalized: bool = True  # whether each class's own probabilities are scaled so at all


def checked_conventions(given: Any) -> Conventions:
    if not isinstance(given, Conventions):
        raise TypeError(f"conventions must be a fastneuron.Conventions, not {given!r:.60}")
    max_ndim, ties, all_zero, normalized = given
    if max_ndim is not None and (type(max_ndim) is not int or max_ndim < 2):
        raise ValueError(f"max_ndim is None or a whole number from 2, not {max_ndim!r}")
    if ties not in ("first", "last"):
        raise ValueError(f"ties is 'first' or 'last', not {ties!r}")
    if all_zero not in ("uniform", "zero", "nan"):
        raise ValueError(f"all_zero is 'uniform', 'zero' or 'nan', not {all_zero!r}")
    if type(normalized) is not bool:
        raise ValueError(f"normalized is True or False, not {normalized!r}")
    return given
