"""Reads y as numbers or as labels, and the rows' weights."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array, as_array, distinct_names, is_masked, is_real, real_array
from ..graph.graph import Inputs
from ..inputs import describe
from ..inputs.arrays import converted
from ..inputs.names import as_mapping, column_names, positions

MAX_CLASSES = 10_000


class Targets(NamedTuple):
    values: Array  # shaped (rows, columns); a label is its place in `classes`
    outputs: int
    keeps_axis: bool
    classes: Any = None
    certain: bool = False  # each target is a class, rather than an amount or a fraction
    names: tuple[Any, ...] | None = None  # of several targets


class Unnamed(NamedTuple):
    """The classes 0, 1 and so on of a continued model, unless y has names for them all."""

    size: int


def numbers(values: Any, what: str, count: int) -> Array:
    """One row of finite float64 for each of x's."""
    array = converted(values, np.dtype(float)) if is_masked(values) else real_array(values, what)
    _check_shape(array, what, count)
    array = np.require(array, np.float64, ["C", "A", "E"])
    refuse(~np.isfinite(array), array, f"{what} must be finite", "Drop or fill that row")
    return array


def refuse(wrong: Array, values: Array, rule: str, remedy: str) -> None:
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        where = f"row {place[0]}" + "".join(f", column {at}" for at in place[1:2])
        raise ValueError(f"{rule}, but has {values[place]} at {where}. {remedy}")


def _check_shape(array: Array, what: str, count: int) -> None:
    if array.ndim not in (1, 2) or len(array) != count or not array.size:
        raise ValueError(
            f"x has {count} rows, but {what} has shape {array.shape}. Give one entry for each row"
        )


def row_weights(sample_weight: Any, count: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = numbers(sample_weight, "sample_weight", count)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight is one number for each row, not of shape {weights.shape}")
    refuse(weights < 0, weights, "sample_weight must not be negative", "Use 0 to leave a row out")
    if not weights.any():
        raise ValueError("every sample_weight is zero. Give some row a positive weight")
    return weights


def read(
    y: Any, activation: str, count: int, weights: Array | None, classes: Any, known: Any = None
) -> Targets:
    """Several targets are put in the order of the `known` names, where they have names too."""
    names, first = column_names(y), as_mapping(y[0]) if isinstance(y, list | tuple) and y else None
    if first and len(first) > 1 and all(map(is_real, first.values())):
        names = list(first)
        [y] = describe(y, Inputs(len(names), np.dtype(float), tuple(names))).pieces
    wanted = _read(y, activation, count, weights, classes)
    if not names or len(names) < 2 or len(names) != wanted.values.shape[1]:
        return wanted
    if not known or tuple(names) == known or len(names) != len(known):
        return wanted._replace(names=tuple(names))
    places = positions(names, Inputs(len(known), wanted.values.dtype, known), "y")
    return wanted._replace(values=np.ascontiguousarray(wanted.values[:, places]), names=known)


def _read(y: Any, activation: str, count: int, weights: Array | None, classes: Any) -> Targets:
    if activation in ("identity", "exp"):
        if classes is not None:
            raise ValueError(f"a fit with {activation} is a regression, so leave out classes")
        values = numbers(y, "y", count)
        if activation == "exp":
            refuse(values < 0, values, "y must not be negative for exp", "Use identity instead")
        return _amounts(values)
    labels = _label_array(y)
    _check_shape(labels, "y", count)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if activation != "sigmoid" or not isinstance(classes, Unnamed | None):
            raise ValueError(
                f"y is one label for each row, not of shape {labels.shape}. Use y.argmax(axis=1) "
                "for one-hot rows, or sigmoid without classes for several labels on a row"
            )
        values = numbers(labels, "y", count)
        refuse((values < 0) | (values > 1), values, "y must be from 0 to 1", "Use 0 and 1")
        return _amounts(values)._replace(certain=bool(np.isin(values, (0, 1)).all()))
    return _labels(labels.reshape(-1), activation, weights, classes)


def _amounts(values: Array) -> Targets:
    table = values.reshape(len(values), -1)
    return Targets(table, table.shape[1], values.ndim == 2)


def _label_array(y: Any) -> Array:
    is_list = isinstance(y, list | tuple)
    if is_list and y and isinstance(y[0], tuple) and not all(map(is_real, y[0])):
        return np.fromiter(y, object)
    if is_masked(y):
        refuse(y.mask, y, "y must have no missing label", "Drop that row")
    labels = as_array(y)
    # NumPy would turn the 1 of [1, "a"] into text.
    return np.array(y, object) if is_list and labels.dtype.kind == "U" else labels


def _labels(labels: Array, activation: str, weights: Array | None, classes: Any) -> Targets:
    found, places = _distinct(labels)
    names = list(found)
    for place, name in enumerate(names):
        if _is_missing(name):
            refuse(places == place, labels, "y must have no missing label", "Drop that row")
    if found.dtype == object and all(isinstance(name, float) for name in names):
        found = found.astype(np.float64)
    fractional = found.dtype.kind == "f" and (found != found.round()).any()
    takes_fractions = activation == "sigmoid" and isinstance(classes, Unnamed | None)
    if fractional and takes_fractions and 0 <= found[0] <= found[-1] <= 1:
        return _amounts(np.require(labels, np.float64, ["C", "A"]))
    if isinstance(classes, Unnamed):
        classes = np.arange(classes.size) if set(names) < set(range(classes.size)) else None
    if classes is not None:
        known = distinct_names(classes, len(classes), "classes", "each class")
        place_of = {name: place for place, name in enumerate(known)}
        places = np.array([place_of.get(name, -1) for name in names])[places.astype(np.intp)]
        refuse(places < 0, labels, f"y must be one of {known!r:.200}", "List all in classes=")
    else:
        classes = found
    weighed = places if weights is None else places[weights > 0]
    if len(classes) < 2 or (classes is found and weighed.min() == weighed.max()):
        raise ValueError(
            f"y has only one class, {labels[0 if weights is None else weights.argmax()]}. "
            "Add rows of another, or list them all in classes= if they come in later batches"
        )
    if len(classes) > MAX_CLASSES or (fractional and 2 * len(classes) > max(len(labels), 40)):
        raise ValueError(
            f"y has {len(classes)} different values, which look continuous rather than like "
            f"classes (of which the limit is {MAX_CLASSES:,}). Use identity for a regression"
        )
    if len(classes) > 2 and activation == "sigmoid":
        raise ValueError(f"sigmoid takes two classes, but y has {len(classes)}. Use softmax")
    several = len(classes) > 2 or activation == "softmax"
    values = places.astype(np.float64).reshape(-1, 1)
    return Targets(values, len(classes) if several else 1, several, classes, certain=True)


def _distinct(labels: Array) -> tuple[Array, Array]:
    """The different labels, in order where they have one, and each row's place among them."""
    if labels.dtype.kind in "biuf":  # sorting would take longer than a two-class fit does
        ends = np.array([labels.min(), labels.max()])
        upper = labels == ends[1]
        if ends[0] < ends[1] and (upper | (labels == ends[0])).all():
            return ends, upper.view(np.int8)
    if labels.dtype.kind not in "OT":
        found, places = np.unique(labels, return_inverse=True)
        return found, places
    items = labels.tolist()
    names = list(dict.fromkeys(items))
    with suppress(TypeError):
        names = sorted(names)
    place_of = {name: place for place, name in enumerate(names)}
    return np.fromiter(names, object), np.fromiter(map(place_of.get, items), np.intp)


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (np.inf, -np.inf)
    except TypeError:  # pandas' NA has no truth value
        return True
