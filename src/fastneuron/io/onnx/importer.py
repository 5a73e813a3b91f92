"""Models from ONNX: the file is followed node by node, with each tensor as a function of a row."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ...extras import require
from ...graph.conventions import Conventions
from ...graph.folding import simplified
from ...graph.limits import MAX_WEIGHTS, check_limit
from ...graph.node import Node, input_of
from ...models.model import Model, Names
from ..files import as_tuples
from ..importing import Unsupported, as_model
from .classifiers import classifier
from .values import Call, Label, Value, Zipped

# Stands for a batch size that is left open, so that shapes can be worked out as numbers.
ANY_BATCH = 1_000_003
SPARE_INPUTS, SPARE_NUMBERS = 2**20, 2**24  # beyond what a file's size accounts for
MOVING = (
    "ArrayFeatureExtractor", "Concat", "Dropout", "Flatten", "Gather", "Identity", "Reshape",
    "Shape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze",
)  # fmt: skip
# What following a malformed graph raises.
PARSE_ERRORS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
Needed = tuple[Any, Any, Call]  # a node that the outputs depend on, and the function that reads it


def from_onnx(
    path: Any, *, output: str | None = None, features: Names = None, classes: Names = None
) -> Model:
    """Import a dense network or linear model from a path, from bytes or from a ModelProto.

    `output` names the one to take from a graph with several unrelated outputs.
    """
    require("onnx", "onnx", "from_onnx")
    from .file import OnnxFile

    file = OnnxFile(path)
    try:
        with np.errstate(all="ignore"):
            y, dtype, bare, naming = _read(file, output)
    except Unsupported:
        raise
    except PARSE_ERRORS as error:
        cause = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"cannot import the ONNX model: {cause}") from error
    given = {"features": features, "classes": classes}
    return as_model(y, dtype, bare, **naming | {k: v for k, v in given.items() if v is not None})


def _read(file: Any, output: str | None) -> tuple[Node, Any, bool, dict[str, Any]]:
    graph = file.model.graph
    wanted, naming = [each.name for each in graph.output], {}
    if output is not None and output not in wanted:
        raise Unsupported(f"the graph has no output {output!r}, only: {', '.join(wanted)}")
    notes = {entry.key: entry.value for entry in file.model.metadata_props}
    if "fastneuron" in notes and "y" in wanted:  # to_onnx wrote it
        saved = json.loads(notes["fastneuron"])
        output = "y" if output in (None, "label") else output
        kept = ["features"] + ["classes"] * (output == "y")
        naming = {name: as_tuples(saved[name]) for name in kept}
        if output == "y" and saved.get("conventions"):
            naming["conventions"] = Conventions(**saved["conventions"])
    wanted = wanted if output is None else [output]
    calls = _needed_calls(file, wanted)
    constants = {tensor.name: file.array(tensor) for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    refusals = []
    for start in _readings(inputs, min(max(file.values, SPARE_INPUTS), MAX_WEIGHTS)):
        try:
            tensors = constants | start
            dtype = _follow(calls, tensors, SPARE_NUMBERS + 8 * file.values)
            break
        except Unsupported as refusal:
            refusals.append(refusal)
    else:
        raise refusals[0] if refusals else Unsupported("the graph's inputs have no fixed row size")
    outputs = {name: tensors[name] for name in wanted}
    passed_on = [each for each in outputs.values() if isinstance(each, Value) and _is_input(each)]
    dtype = np.result_type(dtype, *(np.float64 for each in passed_on if each.dtype.itemsize > 4))
    y, bare, found = _one_model(outputs, dtype)
    is_by_column = len(inputs) == sum(value.width for value in start.values()) > 1
    features = [each.name for each in inputs] if is_by_column else None
    return y, dtype, bare, {"features": features} | found | naming


def _needed_calls(file: Any, wanted: list[str]) -> list[Needed]:
    from . import ml, operators, shapes

    tables = {
        "": operators.OPERATORS | shapes.OPERATORS | {"LpNormalization": ml.normalizer},
        "ai.onnx.ml": ml.OPERATORS,
    }
    opsets = {each.domain: each.version for each in file.model.opset_import}
    opset = opsets.get("", opsets.get("ai.onnx", 1))
    needed, nodes, unknown = set(wanted), [], set()
    for node in reversed(file.model.graph.node):
        if needed.isdisjoint(node.output):
            continue
        needed.update(filter(None, node.input))
        function = tables.get("" if node.domain == "ai.onnx" else node.domain, {}).get(node.op_type)
        if function is None:
            unknown.add(f"{node.domain}.{node.op_type}".lstrip("."))
            continue
        attributes = {each.name: file.attribute(each) for each in node.attribute}
        described = Call(node.op_type, attributes, opset, len(node.output))
        nodes.append((node, function, described))
    if unknown:
        raise Unsupported(
            f"the ONNX operator {', '.join(sorted(unknown))} is not supported: fastneuron runs "
            "dense networks and linear models only. docs/importing.md lists the operators"
        )
    return nodes[::-1]


def _readings(inputs: list[Any], most: int) -> Iterator[dict[str, Value]]:
    """The ways to see the inputs as rows. Only one lets a weighted sum run along each row."""
    from onnx.helper import tensor_dtype_to_np_dtype

    types = [each.type.tensor_type for each in inputs]
    if not all(each.HasField("shape") for each in types):
        return
    shapes = [[max(dim.dim_value, 0) or ANY_BATCH for dim in each.shape.dim] for each in types]
    dtypes = [tensor_dtype_to_np_dtype(each.elem_type) for each in types]
    if odd := [each.name for each, dtype in zip(inputs, dtypes, strict=True) if dtype.kind in "Oc"]:
        raise Unsupported(f"the input {odd[0]!r:.60} does not hold real numbers")
    for reading in ("flattened", "last axis", "columns"):
        layouts = []
        for shape in shapes:
            cut = 1 if reading == "flattened" else len(shape) - 1
            shape = shape[::-1] if reading == "columns" else shape
            layouts.append((tuple(shape[:cut]), tuple(shape[cut:])))
        width = sum(math.prod(row) for _, row in layouts)
        if not layouts or any(ANY_BATCH in row for _, row in layouts):
            continue
        if reading == "columns" and any(len(shape) != 2 for shape in shapes):
            continue
        if width > most:
            raise Unsupported(f"the graph declares {width:,} inputs, more than it has weights for")
        whole, first, values = input_of(width), 0, {}
        for each, (batch, row), dtype in zip(inputs, layouts, dtypes, strict=True):
            node = whole.select(np.arange(first, first := first + math.prod(row)))
            values[each.name] = Value(node, batch, row, dtype, transposed=reading == "columns")
        yield values


def _follow(calls: list[Needed], tensors: dict[str, Any], most: int) -> np.dtype[Any]:
    """Work out every tensor. Returns the dtype that the arithmetic needs."""
    # A few small constants can describe a vast one, and one matrix can be used many times.
    handled, is_double, rounds_input = 0, False, False
    for node, function, call in calls:
        operands = [tensors[name] if name else None for name in node.input]
        handled += _largest_result(call.operator, operands)
        check_limit(handled, most, "numbers to work out, for the few that its file holds")
        try:
            results = function(call, *operands)
        except Unsupported as refusal:
            where = f"the {node.op_type} node {node.name!r:.60}"
            raise Unsupported(f"cannot import {where}: {refusal}") from None
        results = results if type(results) is tuple else (results,)
        tensors.update(zip(node.output, results, strict=False))
        values = [each for each in operands if isinstance(each, Value)]
        if call.operator not in (*MOVING, "Cast", "CastLike"):
            is_double |= any(each.dtype == np.float64 for each in values)
        elif values and getattr(results[0], "dtype", None) == np.float32:
            rounds_input |= _is_input(values[0]) and not np.can_cast(values[0].dtype, np.float32)
    if is_double and rounds_input:
        raise Unsupported("casting an input to float32 is not supported where the rest is float64")
    return np.dtype(np.float64 if is_double else np.float32)


def _is_input(value: Value) -> bool:
    return value.node.op in ("input", "select", "concat")


def _largest_result(operator: str, operands: list[Any]) -> int:
    """A bound on the numbers that an operator makes, for one row."""
    constants = [each for each in operands if isinstance(each, np.ndarray)]
    values = [each for each in operands if isinstance(each, Value)]
    sizes = [each.size for each in constants] + [each.width for each in values]
    if operator in ("Gather", "ArrayFeatureExtractor") and len(sizes) == 2:
        shape = getattr(operands[0], "row", operands[0].shape)
        return sum(sizes) + math.prod(sizes) // max(min(shape, default=1), 1)
    if operator in (*MOVING, "MatMul", "Gemm", "Conv", "BatchNormalization") or len(sizes) < 2:
        return sum(sizes)
    rows = [each.row + (1,) * each.transposed for each in values]
    with suppress(ValueError):  # the operator itself will say that they do not fit
        sizes.append(math.prod(np.broadcast_shapes(*rows, *(each.shape for each in constants))))
    return sum(sizes)


def _one_model(outputs: dict[str, Any], dtype: np.dtype[Any]) -> tuple[Node, bool, dict[str, Any]]:
    """The simplified y, whether a row's result is a bare number, and any classes."""
    if not all(isinstance(each, Value | Label | Zipped) for each in outputs.values()):
        raise Unsupported("an output does not depend on the input")
    first, *others = outputs.values()
    if others or not isinstance(first, Value):
        y, naming = classifier(outputs, dtype)
        return y, True, naming
    return simplified(first.node, dtype), not first.row, {}
