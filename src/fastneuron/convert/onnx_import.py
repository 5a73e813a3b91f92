"""Models from ONNX: the graph is followed node by node, with each tensor as a function of a row."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..activations import SOFTMAXES
from ..base import Model
from ..extras import require
from ..files import as_tuples, check_limit
from ..models import Names
from .flow import WIDEST_IDENTITY, Flow, Unsupported
from .onnx_values import Label, Value, Zipped

# Stands for a batch size that is left open, so that shapes can be worked out as numbers.
ANY_BATCH = 1_000_003
SPARE_NUMBERS = 2**25
# Taking the largest of these gives the class that taking the largest z does.
ORDER_KEEPING = ("identity", "sigmoid", "softmax", "log_softmax", "modified_huber", "tanh")
# What following a malformed graph raises.
NONSENSE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def from_onnx(
    path: Any, *, output: str | None = None, features: Names = None, classes: Names = None
) -> Model:
    """Import a dense network or linear model from a path, from bytes or from a ModelProto.

    `output` names the one to take from a graph with several unrelated outputs.
    """
    require("onnx", "onnx", "from_onnx")
    from .onnx_file import OnnxFile

    file = OnnxFile(path)
    try:
        with np.errstate(all="ignore"):
            flow, dtype, flat, naming = _read(file, output)
    except Unsupported:
        raise
    except NONSENSE as error:
        raise ValueError(f"cannot import the ONNX model: {_describe(error)}") from error
    given = {"features": features, "classes": classes}
    return flow.finish(dtype, flat, **naming | {k: v for k, v in given.items() if v is not None})


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError) else f"it is malformed ({error!r})"


def _read(file: Any, output: str | None) -> tuple[Flow, Any, bool, dict[str, Any]]:
    graph = file.model.graph
    wanted, naming = [each.name for each in graph.output], {}
    if output is not None and output not in wanted:
        raise Unsupported(f"the graph has no output {output!r}, only: {', '.join(wanted)}")
    notes = {entry.key: entry.value for entry in file.model.metadata_props}
    if "fastneuron" in notes and "y" in wanted:  # to_onnx wrote it
        saved, output = json.loads(notes["fastneuron"]), output or "y"
        kept = ["features"] + ["classes"] * (output == "y")
        naming = {name: as_tuples(saved[name]) for name in kept}
    wanted = wanted if output is None else [output]
    nodes = _needed_nodes(file, wanted)
    constants = {tensor.name: file.array(tensor) for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    refusals = []
    for start in _readings(inputs, max(file.values, WIDEST_IDENTITY)):
        try:
            tensors = _follow(nodes, constants | start, SPARE_NUMBERS + 8 * file.values)
            break
        except Unsupported as refusal:
            refusals.append(refusal)
    else:
        raise refusals[0] if refusals else Unsupported("the graph's inputs have no fixed row size")
    flow, classes, flat = _combine({name: tensors[name] for name in wanted})
    double = any(getattr(each, "dtype", None) == "f8" for each in tensors.values())
    features = [each.name for each in inputs] if len(inputs) == flow.inputs > 1 else None
    return (
        flow,
        "f8" if double else "f4",
        flat,
        {"features": features, "classes": classes} | naming,
    )


def _needed_nodes(file: Any, wanted: list[str]) -> list[tuple[Any, Any, Any]]:
    """Each node that the outputs depend on, with its function and its attributes."""
    from . import onnx_ml, onnx_operators

    tables = {
        "": onnx_operators.OPERATORS | {"LpNormalization": onnx_ml.normalizer},
        "ai.onnx.ml": onnx_ml.OPERATORS,
    }
    opsets = {
        each.domain.replace("ai.onnx", "", each.domain == "ai.onnx"): each.version
        for each in file.model.opset_import
    }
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
        described = onnx_operators.Node(
            node.op_type, attributes, opsets.get("", 1), len(node.output)
        )
        nodes.append((node, function, described))
    if unknown:
        raise Unsupported(
            f"the ONNX operator {', '.join(sorted(unknown))} is not supported: fastneuron runs "
            "dense networks and linear models only. docs/importing.md lists the operators"
        )
    return nodes[::-1]


def _readings(inputs: list[Any], most: int) -> Iterator[dict[str, Value]]:
    """The ways to see the inputs as rows. Only one lets a weighted sum run along each row."""
    shapes = [
        [
            dim.dim_value if dim.dim_value > 0 else ANY_BATCH
            for dim in each.type.tensor_type.shape.dim
        ]
        for each in inputs
    ]
    for reading in ("flattened", "last axis", "columns"):
        values = []
        for shape in shapes:
            cut = 1 if reading == "flattened" else len(shape) - 1
            shape = shape[::-1] if reading == "columns" else shape
            values.append(
                Value(tuple(shape[:cut]), tuple(shape[cut:]), transposed=reading == "columns")
            )
        width = sum(value.width for value in values)
        if not values or any(ANY_BATCH in value.row for value in values):
            continue
        if reading == "columns" and any(len(shape) != 2 for shape in shapes):
            continue
        if width > most:
            raise Unsupported(f"the graph declares {width:,} inputs, more than it has weights for")
        whole, first = Flow.start(width), 0
        for value in values:
            value.flow = whole.select(np.arange(first, first := first + value.width))
        yield {each.name: value for each, value in zip(inputs, values, strict=True)}


def _follow(
    nodes: list[tuple[Any, Any, Any]], tensors: dict[str, Any], most: int
) -> dict[str, Any]:
    # A few small constants can describe a vast one, and one matrix can be used many times.
    handled = 0
    matrices: set[int] = set()
    for node, function, described in nodes:
        operands = [tensors[name] if name else None for name in node.input]
        handled += _largest_result(node.op_type, operands)
        check_limit(handled, most, "numbers to work out, for the few that its file holds")
        try:
            results = function(described, *operands)
        except Unsupported as refusal:
            where = f"the {node.op_type} node {node.name!r:.60}"
            raise Unsupported(f"cannot import {where}: {refusal}") from None
        results = results if isinstance(results, tuple) else (results,)
        tensors.update(zip(node.output, results, strict=False))
        for flow in filter(None, (getattr(each, "flow", None) for each in results)):
            fresh = {
                id(s.weights): s.weights.size
                for s in flow.sums[-3:]
                if id(s.weights) not in matrices
            }
            handled += sum(fresh.values())
            matrices.update(fresh)
    return tensors


def _largest_result(operator: str, operands: list[Any]) -> int:
    constants = [each for each in operands if isinstance(each, np.ndarray)]
    values = [each for each in operands if isinstance(each, Value)]
    size = sum(each.size for each in constants) + sum(8 * each.width for each in values)
    if operator in ("Concat", "Gather", "ArrayFeatureExtractor", "FeatureVectorizer"):
        depth = max(
            (v.flow.sums[-1].weights.shape[1] for v in values if v.flow and v.flow.sums), default=1
        )
        taken = (
            operands[0].size // min(operands[0].shape, default=1)
            if not values and constants[0].size
            else 1
        )
        return size * depth * taken
    if not values and operator not in ("Reshape", "Squeeze", "Unsqueeze", "Slice", "Split"):
        return max(size, math.prod(np.broadcast_shapes(*(each.shape for each in constants))))
    return size


def _combine(outputs: dict[str, Any]) -> tuple[Flow, Any, bool]:
    """One flow for all the outputs, its classes, and whether a row's result is a bare number."""
    labels = [each for each in outputs.values() if isinstance(each, Label | Zipped)]
    scores = [
        each.scores if isinstance(each, Zipped) else each
        for each in outputs.values()
        if not isinstance(each, Label)
    ]
    if not all(isinstance(each, Value) for each in scores):
        raise Unsupported("an output does not depend on the input")
    if len(outputs) == 1 and not labels:
        return scores[0].plain_flow(), None, not scores[0].row
    flows = [each.resolve() for each in scores] + [
        each.flow for each in labels if isinstance(each, Label)
    ]
    flows = [flow.settled() for flow in flows]
    if not any(flow.link in SOFTMAXES for flow in flows):
        flows = [flow.select(np.array([1])) if flow.mirrored else flow for flow in flows]
    lasts = [flow.sums[-1] for flow in flows]
    agree = all(
        flows[0].shares_all_but_last_sum(flow) and all(map(np.array_equal, lasts[0][:2], last[:2]))
        for flow, last in zip(flows, lasts, strict=True)
    )
    names = {last.activation for last in lasts}
    links = names - {"identity", "step"}
    decides = labels or "step" in names
    if not (agree and decides and len(links) <= 1 and links <= set(ORDER_KEEPING)):
        raise Unsupported(
            f"the outputs {', '.join(outputs)} are not one classifier's label and scores. "
            "Choose one with output="
        )
    chosen = next(
        (f for f, last in zip(flows, lasts, strict=True) if last.activation in links), flows[0]
    )
    multilabel = "step" in names and chosen.width > 1
    classes = [each.classes for each in sorted(labels, key=lambda each: isinstance(each, Zipped))]
    return chosen, classes[0] if classes and not multilabel else None, True
