"""Each scoring method's output, as a rewrite of the end of the graph."""

import numpy as np

from ..checks import Array
from .conventions import Conventions
from .graph import PROBABILITIES, Graph, Output
from .node import Node
from .ops import SOFTMAXES


def head(graph: Graph, method: str, threshold: float | None = None) -> Output:
    if method == "predict" and threshold is not None:
        return _thresholded(graph, threshold)
    if method == "predict" and graph.task != "regression":
        return _decision(graph)
    if method in ("predict_proba", "predict_log_proba"):
        node = _probabilities(graph, log=method == "predict_log_proba")
        columns = None if graph.task == "multilabel" else tuple(graph.labels.tolist())
        return Output(node, True, columns)
    output = graph.outputs["y"]
    if graph.classes is not None and graph.task == "multiclass":
        output = output._replace(columns=tuple(graph.classes.tolist()))
    return output._replace(node=graph.z) if method == "preactivation" else output


def has_probabilities(graph: Graph) -> bool:
    return graph.task != "regression" and graph.link in PROBABILITIES + SOFTMAXES


def _decision(graph: Graph) -> Output:
    op = "unit_step" if graph.link == "unit_step" else "step"
    if graph.task == "multiclass":
        op = "last_argmax" if (graph.conventions or Conventions()).ties == "last" else "argmax"
    return Output(graph.z.then(op), graph.task == "multilabel", labels=graph.labels)


def _thresholded(graph: Graph, threshold: float) -> Output:
    probabilities = _probabilities(graph, log=False)
    if graph.task == "multiclass" and graph.y.width != 2:
        raise ValueError(
            f"threshold needs two classes, but this model has {graph.y.width}. "
            "Apply your own rule to predict_proba(x)"
        )
    second = probabilities.select([1]) if graph.task == "multiclass" else graph.y
    return _decision(graph)._replace(node=second > float(threshold))


def _probabilities(graph: Graph, log: bool) -> Node:
    if not has_probabilities(graph):
        ending = "identity" if graph.y is graph.z else graph.y.name
        raise ValueError(
            "probabilities need a sigmoid or softmax output, but this model ends in "
            f"{ending}. Use preactivation(x) for its raw scores"
        )
    conventions, softmax = graph.conventions or Conventions(), "log_softmax" if log else "softmax"
    z = graph.z.then("mirror") if graph.task == "binary" else graph.z
    # Each class against the rest, scaled to add up to 1.
    is_scaled = graph.task == "multiclass" and conventions.normalized
    if graph.link in SOFTMAXES:
        return z.then(softmax)
    if graph.link == "sigmoid" and is_scaled:
        return z.then("log_sigmoid").then(softmax)
    if graph.link == "sigmoid":
        return z.then("log_sigmoid" if log else "sigmoid")
    y = z.then("modified_huber")
    if is_scaled:
        total = y.then("sum")
        instead = {"uniform": 1 / y.width, "zero": 0, "nan": np.nan}[conventions.all_zero]
        y = (total <= 0).then("where", instead, y / total)
    return y.then("function", parameter=_log) if log else y


def _log(y: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(y, out=y)
