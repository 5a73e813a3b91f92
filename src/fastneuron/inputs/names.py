"""Finding the names that rows and tables carry, and matching them to a model's features."""

import difflib
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..graph.graph import Inputs


def column_names(x: Any) -> list[Any] | None:
    """The names along a table's last axis, whichever library it is from."""
    if fields := getattr(getattr(x, "dtype", None), "names", None):
        return list(fields)
    if hasattr(x, "dims") and hasattr(x, "indexes"):  # xarray
        return list(x.indexes[x.dims[-1]]) if x.dims and x.dims[-1] in x.indexes else None
    for owner in (x, getattr(x, "design_info", None)):  # patsy's matrices have the second
        for attribute in ("column_names", "columns"):
            if (names := getattr(owner, attribute, None)) is not None:
                return list(names() if callable(names) else names)
    return list(x.__dataframe__().column_names()) if hasattr(x, "__dataframe__") else None


def as_mapping(row: Any) -> Mapping[Any, Any] | None:
    """One row by name, or None if its values have no names."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, list) or getattr(row, "ndim", 1) > 1:
        return None
    # A named tuple, a row from SQLAlchemy or Spark, or one record.
    fields = getattr(row, "_fields", None) or getattr(row, "__fields__", None)
    if fields and isinstance(row, Sequence):
        return dict(zip(fields, row, strict=True))
    if getattr(getattr(row, "dtype", None), "names", None) and not row.shape:
        return {name: row[name] for name in row.dtype.names}
    # A pandas Series, or a row from sqlite3.
    return {name: row[name] for name in row.keys()} if hasattr(row, "keys") else None  # noqa: SIM118


def positions(names: Sequence[Any], inputs: Inputs, table: str = "x") -> list[int]:
    """Where each of the model's inputs is among these column names."""
    features = inputs.features
    if features is None:
        if len(names) != inputs.width:
            raise ValueError(
                f"the model takes {inputs.width} inputs, but x has {len(names)} columns. Select "
                "the columns in order, or give the model features= so that it picks them by name"
            )
        return list(range(inputs.width))
    places = {name: place for place, name in enumerate(names)}
    if len(places) != len(names):
        counts = Counter(names)
        for name in (feature for feature in features if counts[feature] > 1):
            raise ValueError(f"{table} has {counts[name]} columns named {name!r}. Keep one")
    if absent := [feature for feature in features if feature not in places]:
        places |= _loose_matches(absent, names, set(features), table)
    return [places[feature] for feature in features]


def _loosely(name: Any) -> Any:
    if isinstance(name, float) and math.isnan(name):  # as get_dummies names a column
        return math.nan  # one object, which a dict can find although it equals nothing
    return name.strip().casefold() if isinstance(name, str) else name


def _loose_matches(
    absent: list[Any], names: Sequence[Any], features: set[Any], table: str
) -> dict[Any, int]:
    """Columns that differ from a feature only in case or surrounding spaces, one to one."""
    spare: dict[Any, list[int]] = defaultdict(list)
    for place, name in enumerate(names):
        if name not in features:
            spare[_loosely(name)].append(place)
    if unmatched := [feature for feature in absent if _loosely(feature) not in spare]:
        raise _missing(unmatched, [names[places[0]] for places in spare.values()], table)
    wanted = Counter(map(_loosely, absent))
    for feature in absent:
        key = _loosely(feature)
        if len(spare[key]) > 1 or wanted[key] > 1:
            columns = " and ".join(repr(names[place]) for place in spare[key])
            meant = " or ".join(repr(other) for other in absent if _loosely(other) == key)
            raise ValueError(
                f"{table} has no column {feature!r}, and {columns} could mean {meant}. "
                "Give each column its exact name"
            )
    return {feature: spare[_loosely(feature)][0] for feature in absent}


def _missing(absent: list[Any], spare: list[Any], table: str) -> ValueError:
    by_text = {str(name).lower(): name for name in spare}
    near = difflib.get_close_matches(str(absent[0]).lower(), by_text, n=1)
    others = f" (and {len(absent) - 1} more that the model needs)" if absent[1:] else ""
    remedy = (
        f"Did you mean {by_text[near[0]]!r}?"
        if near
        else "Add it, or rename the one that holds it. A NumPy array is read by position"
    )
    return ValueError(f"{table} has no column {absent[0]!r}{others}. {remedy}")
