"""Saving a model's graph as one data-only file. docs/files.md describes the format."""

import json
import os
import struct
import zipfile
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from ..checks import Array, model_dtype
from ..graph.conventions import Conventions
from ..graph.graph import Graph, Inputs, Output, nodes_of, records_of
from ..graph.limits import MAX_NODES, OverLimit, check_graph, check_limit
from ..graph.node import constant, ordered
from ..graph.ops import OPS
from ..graph.scaling import NEUTRAL
from ..models.layers import Network, model_of
from ..models.model import FORGOTTEN, Model
from .archive import HEADER, Archive, Refusal, write_archive
from .files import PathLike, as_tuples, graph_without_code
from .migration import from_version_1

VERSION = 2
# What the zip, array and JSON readers and the constructors raise for bytes that make no sense.
PARSE_ERRORS = (
    ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError,
    TokenError, TypeError, ValueError, struct.error, zipfile.BadZipFile,
)  # fmt: skip


def save(model: Model, path: PathLike) -> None:
    """Write the model to exactly this path. If that fails, any file already there stays whole."""
    graph = graph_without_code(model, "a model file")
    check_graph(graph.y)
    nodes, arrays = [], dict[str, Array]()
    for place, (op, operands, parameter) in enumerate(records_of(graph.nodes)):
        stored = _arrays_of(OPS[op].parameter, parameter)
        arrays |= {f"{name}_{place}": array for name, array in stored.items()}
        nodes.append({"op": op, "operands": operands, "parameter": None if stored else parameter})
    is_numeric = graph.classes is not None and graph.classes.dtype.kind in "iuf"
    header = {
        "version": VERSION,
        "dtype": model.dtype.name,
        "features": model.features,
        "elementwise": graph.inputs.elementwise,
        "nodes": nodes,
        "outputs": {"y": {"node": len(nodes) - 1, "keeps_axis": graph.outputs["y"].keeps_axis}},
        "network": isinstance(model, Network),
        "classes": model.classes,
        "class_dtype": graph.labels.dtype.name if is_numeric else None,
        "conventions": model.conventions and model.conventions._asdict(),
        "fitted": model.history is not None,
    }
    write_archive(path, json.dumps(header, default=_refuse_name).encode(), arrays)


def _arrays_of(kind: str | None, parameter: Any) -> dict[str, Array]:
    if kind == "weights":
        return {"weights": parameter.given, "bias": parameter.bias}
    if kind == "scaling":
        return {"scaling": np.stack([getattr(parameter, name) for name in NEUTRAL])}
    if kind == "places":
        return {"places": parameter.astype(np.int64)}
    return {"values": parameter} if kind == "values" else {}


def _refuse_name(name: object) -> None:
    raise ValueError(
        f"the feature or class {name!r} is a {type(name).__name__}, but a model file holds only "
        "text, numbers, booleans, None and tuples of them. Rename it with model.replace(...)"
    )


def load(path: PathLike | BinaryIO) -> Model:
    """Read a model that `save` wrote, from a path or a seekable binary file. Runs no code."""
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            return load(file)
    if not hasattr(path, "seek"):
        raise TypeError(f"load takes a path or a binary file, not {type(path).__name__}")
    name = getattr(path, "name", "the file")
    try:
        return _read_model(Archive(path))
    except Refusal as refusal:
        raise ValueError(f"{name} {refusal}") from None
    except OverLimit as refusal:
        raise ValueError(f"cannot load {name}: {refusal}") from None
    except PARSE_ERRORS as error:
        raise ValueError(f"{name} is damaged: {error}. Copy or save it again") from error


def _read_model(archive: Archive) -> Model:
    header = json.loads(archive.array(HEADER, np.uint8).tobytes())
    if type(header["version"]) is not int or header["version"] < 1:
        raise ValueError(f"its version is {header['version']!r:.20}")
    if header["version"] > VERSION:
        raise Refusal(
            f"has format version {header['version']}, newer than the {VERSION} that this "
            "fastneuron reads. Upgrade fastneuron"
        )
    graph = (from_version_1 if header["version"] == 1 else _read_graph)(header, archive)
    check_graph(graph.y)
    classes, conventions = as_tuples(header["classes"]), header.get("conventions")
    if header["class_dtype"] is not None:
        if np.dtype(header["class_dtype"]).kind not in "iuf":
            raise ValueError("its class_dtype is not a number type")
        classes = np.array(classes, header["class_dtype"])
    model = model_of(
        graph,
        network=bool(header["network"]),
        features=as_tuples(header["features"]),
        classes=classes,
        conventions=None if conventions is None else Conventions(**conventions),
    )
    if _form(model.graph) != _form(graph):
        raise ValueError("its weights do not have the shapes that its header implies")
    return model.with_history(FORGOTTEN if header.get("fitted") else None)


def _form(graph: Graph) -> tuple[bool, bool]:
    return graph.inputs.elementwise, graph.outputs["y"].keeps_axis


def _read_graph(header: dict[str, Any], archive: Archive) -> Graph:
    dtype = model_dtype(str(header["dtype"]), [])
    check_limit(len(header["nodes"]), MAX_NODES, "nodes")
    nodes = nodes_of(
        (node["op"], node["operands"], _read_parameter(node, place, archive, dtype))
        for place, node in enumerate(header["nodes"])
    )
    [(name, output)] = header["outputs"].items()
    if name != "y" or output["node"] != len(nodes) - 1 or len(ordered(nodes[-1])) != len(nodes):
        raise ValueError("its nodes do not all lead to the one output y")
    widths = [node.width for node in nodes if node.op == "input"]
    if len(widths) != 1:
        raise ValueError(f"it has {len(widths)} input nodes")
    elementwise, keeps_axis = bool(header["elementwise"]), bool(output["keeps_axis"])
    if (elementwise and widths[0] > 1) or (not keeps_axis and nodes[-1].width > 1):
        raise ValueError("it has several values where its header allows one")
    inputs = Inputs(widths[0], dtype, elementwise=elementwise)
    return Graph(inputs, {"y": Output(nodes[-1], keeps_axis)})


def _read_parameter(node: dict[str, Any], place: int, archive: Archive, dtype: Any) -> Any:
    if node["op"] not in OPS or node["op"] == "function":
        raise ValueError(f"node {place} has the unknown op {node['op']!r:.40}")
    kind, given = OPS[node["op"]].parameter, node["parameter"]
    if kind == "weights":
        return archive.weights(place, dtype)
    if kind == "scaling":
        return archive.scaling(f"scaling_{place}")
    if kind == "places":
        return archive.array(f"places_{place}", np.int64)
    if kind == "values":
        return constant(archive.array(f"values_{place}", np.float64)).parameter
    if type(given) not in {"width": (int,), "alpha": (int, float), None: (type(None),)}[kind]:
        raise ValueError(f"node {place} has the parameter {given!r:.40}")
    return given
