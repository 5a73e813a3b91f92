"""The ONNX operators that move numbers about, in constants and in values of a row."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...checks import Array
from ...graph.node import concatenate
from ..importing import Unsupported
from .values import Call, Label, Value, check_whole_row, row_axes


def concat(call: Call, *parts: Any) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, call.attributes["axis"])
    for part in parts:
        if not isinstance(part, Value):
            raise Unsupported("joining constants to a row is not supported")
        check_whole_row(part, call.attributes["axis"])
    if len({(part.batch, part.transposed, len(part.row)) for part in parts}) > 1:
        raise Unsupported("it mixes values of different rows")
    node = concatenate([part.node for part in parts])
    [axis] = row_axes(parts[0], call.attributes["axis"])
    row = tuple(node.width if k == axis else 1 for k in range(len(parts[0].row)))
    return parts[0].becomes(node, row)


def picked(x: Any, axis: int, pick: Callable[[Array, int], Array]) -> Any:
    """Some of a tensor's values along an axis, which `pick` takes from any array."""
    if isinstance(x, np.ndarray):
        return np.asarray(pick(x, axis))
    places = np.asarray(pick(np.arange(x.width).reshape(x.row), *row_axes(x, axis)))
    return x.becomes(x.node.select(places.reshape(-1)), places.shape)


def gather(call: Call, x: Any, places: Any) -> Any:
    if isinstance(places, Label):
        if not isinstance(x, np.ndarray) or x.size != x.shape[call.get("axis", 0)]:
            raise Unsupported("a class can pick only one entry from a constant list")
        return Label(places.scores, x.reshape(-1)[places.classes])
    if isinstance(places, Value):
        raise Unsupported("its indices must be a constant")
    return picked(x, call.get("axis", 0), lambda array, axis: array.take(places, axis))


def _sliced(span: slice, array: Array, axis: int) -> Array:
    return array[(slice(None),) * (axis % array.ndim) + (span,)]


def slice_(
    call: Call, x: Any, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
) -> Any:
    starts, ends = call.setting("starts", starts), call.setting("ends", ends)
    axes = call.setting("axes", axes, range(len(starts)))
    steps = call.setting("steps", steps, [1] * len(starts))
    for axis, *span in zip(axes, starts, ends, steps, strict=True):
        whole = range(x.shape[axis])
        span[0] = max(span[0], -len(whole))  # backwards, Python would take nothing from before that
        if whole[slice(*span)] != whole:
            x = picked(x, axis, partial(_sliced, slice(*span)))
    return x


def split(call: Call, x: Any, sizes: Any = None) -> tuple[Any, ...]:
    axis = call.get("axis", 0)
    sizes = call.setting("split", sizes, [-(-x.shape[axis] // call.outputs)] * call.outputs)
    spans = (slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True))
    return tuple(picked(x, axis, partial(_sliced, span)) for span in spans)


def transpose(call: Call, x: Any) -> Any:
    order = list(call.get("perm", reversed(range(len(x.shape)))))
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    if order == [1, 0] and len(x.batch) == 1:
        return replace(x, transposed=not x.transposed)
    if order[: len(x.batch)] != list(range(len(x.batch))) or x.transposed:
        raise Unsupported("it works across rows, and each row must be scored by itself")
    within_rows = row_axes(x, order[len(x.batch) :])
    return picked(x, -1, lambda places, _: places.transpose(within_rows))


def reshaping(call: Call, x: Any, given: Any = None) -> Any:
    if isinstance(x, Label):
        return x
    shape = _new_shape(call, np.broadcast_to(0, x.shape), given)
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    rows = math.prod(x.batch)
    cuts = [cut for cut in range(len(shape) + 1) if math.prod(shape[:cut]) == rows]
    if not cuts or (x.transposed and rows > 1):
        raise Unsupported(f"the shape {shape} mixes values of different rows")
    cut = 1 if 1 in cuts and len(shape) > (x.width > 1) else cuts[0]
    return replace(x, batch=shape[:cut], row=shape[cut:], transposed=False)


def _new_shape(call: Call, x: Array, given: Any) -> tuple[int, ...]:
    if call.operator == "Flatten":
        axis = call.get("axis", 1)
        return math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    if call.operator == "Reshape":
        sizes = [int(size) for size in call.setting("shape", given)]
        if not call.get("allowzero"):
            sizes = [size or x.shape[k] for k, size in enumerate(sizes)]
        return x.reshape(sizes).shape
    axes = call.setting("axes", given)
    axes = None if axes is None else tuple(np.ravel(axes).tolist())
    moved = np.squeeze(x, axes) if call.operator == "Squeeze" else np.expand_dims(x, axes or ())
    return moved.shape


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), reshaping),
    "Concat": concat,
    "Gather": gather,
    "Identity": lambda _call, x: x,
    "Shape": lambda call, x: np.array(x.shape[call.get("start") : call.get("end")], np.int64),
    "Slice": slice_,
    "Split": split,
    "Transpose": transpose,
}
