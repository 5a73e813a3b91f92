"""The operators of the ai.onnx.ml domain that linear models and classifiers' tails use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..rows import Array
from .flow import Flow, Unsupported, concatenate
from .onnx_operators import Node, check_whole_row, formula, gather
from .onnx_values import Label, Value, Zipped

TRANSFORMS = {"NONE": "identity", "LOGISTIC": "sigmoid", "SOFTMAX": "softmax"}


def _weighted(node: Node, x: Value) -> Flow:
    check_whole_row(x, -1)
    weights = np.asarray(node.attributes["coefficients"], np.float32).reshape(-1, x.width)
    return x.plain_flow().dense(weights, node.get("intercepts") or 0)


def _transformed(node: Node, x: Value, flow: Flow) -> Value:
    name = node.get("post_transform", "NONE")
    if name not in TRANSFORMS:
        raise Unsupported(f"post_transform={name} is not supported")
    return Value(x.batch or (1,), (flow.width,), flow.activate(TRANSFORMS[name]))


def _classes(node: Node) -> Array:
    names = (f"classlabels_{kind}" for kind in ("strings", "ints", "int64s"))
    return np.array(next(filter(None, map(node.get, names)), [0, 1]))


def linear_regressor(node: Node, x: Value) -> Value:
    flow = _weighted(node, x)
    if flow.width != node.get("targets", 1):
        raise Unsupported(
            f"it has coefficients for {flow.width} targets, not {node.get('targets', 1)}"
        )
    if node.get("post_transform", "NONE") != "NONE":  # runtimes disagree on what it does here
        raise Unsupported(f"post_transform={node.get('post_transform')} is not supported")
    return _transformed(node, x, flow)


def linear_classifier(node: Node, x: Value) -> tuple[Label, Value]:
    flow = _weighted(node, x)
    if flow.width == 1:
        flow = concatenate([flow.affine(-1), flow])
    return Label(flow, _classes(node)), _transformed(node, x, flow)


def scaler(node: Node, x: Value) -> Value:
    flow = x.plain_flow().standardize(node.get("offset", 0), 1)
    return x.becomes(flow.affine(node.get("scale", 1)))


def imputer(node: Node, x: Value) -> Value:
    if not np.isnan(node.get("replaced_value_float", 0.0)):
        raise Unsupported("only NaN can be replaced")
    return x.becomes(x.plain_flow().fill(node.attributes["imputed_value_floats"]))


def normalizer(node: Node, x: Value) -> Any:
    if node.get("norm", "MAX") != "L1" and node.get("p") != 1:
        raise Unsupported("only the L1 norm of probabilities is supported")
    check_whole_row(x, node.get("axis", -1))
    return formula(node, lambda p: p / abs(p).sum(1, keepdims=True), [x])


def binarizer(node: Node, x: Value) -> Any:
    return formula(node, lambda values: 1.0 * (values > node.get("threshold", 0.0)), [x])


def feature_extractor(node: Node, x: Any, places: Any) -> Any:
    places = places if isinstance(places, Label) else places.reshape(-1)
    return gather(node._replace(attributes={"axis": -1}), x, places)


def feature_vectorizer(node: Node, *parts: Value) -> Value:
    if list(node.attributes["inputdimensions"]) != [part.width for part in parts]:
        raise Unsupported("its inputs must have the sizes that it lists")
    flow = concatenate([part.plain_flow() for part in parts])
    return Value(parts[0].batch or (1,), (flow.width,), flow)


OPERATORS: dict[str, Callable[..., Any]] = {
    "ArrayFeatureExtractor": feature_extractor,
    "Binarizer": binarizer,
    "FeatureVectorizer": feature_vectorizer,
    "Imputer": imputer,
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "Normalizer": normalizer,
    "Scaler": scaler,
    "ZipMap": lambda node, x: Zipped(x, _classes(node)),
}
