"""The operators of the ai.onnx.ml domain that linear models and classifiers' tails use.

They take any number type, and all but Imputer and Binarizer give float32.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...checks import Array
from ...graph.node import Node, concatenate
from ...graph.spellings import normalised_or_zero
from ..importing import Unsupported
from .shapes import gather
from .values import Call, Label, Value, Zipped, check_whole_row

TRANSFORMS = {"NONE": "identity", "LOGISTIC": "sigmoid", "SOFTMAX": "softmax"}
SINGLE = np.dtype(np.float32)


def _table(x: Value, node: Node) -> Value:
    return Value(node, x.batch or (1,), (node.width,), SINGLE)


def _weighted(call: Call, x: Value) -> Node:
    check_whole_row(x, -1)
    weights = np.asarray(call.attributes["coefficients"], np.float32).reshape(-1, x.width)
    return x.node.dense(weights, call.get("intercepts") or 0)


def _classes(call: Call) -> Array:
    names = (f"classlabels_{kind}" for kind in ("strings", "ints", "int64s"))
    return np.array(next(filter(None, map(call.get, names)), [0, 1]))


def linear_regressor(call: Call, x: Value) -> Value:
    z, targets = _weighted(call, x), call.get("targets", 1)
    if z.width != targets:
        raise Unsupported(f"it has coefficients for {z.width} targets, not {targets}")
    if call.get("post_transform", "NONE") != "NONE":  # runtimes disagree on what it does here
        raise Unsupported(f"post_transform={call.get('post_transform')} is not supported")
    return _table(x, z)


def linear_classifier(call: Call, x: Value) -> tuple[Label, Value]:
    z, name = _weighted(call, x), call.get("post_transform", "NONE")
    if name not in TRANSFORMS:
        raise Unsupported(f"post_transform={name} is not supported")
    z = concatenate([-z, z]) if z.width == 1 else z
    return Label(z, _classes(call)), _table(x, z.then(TRANSFORMS[name]))


def _check_columns(x: Value, *settings: Any) -> None:
    if any(np.size(each) > 1 for each in settings):
        check_whole_row(x, -1)
        if any(np.size(each) not in (1, x.width) for each in settings):
            raise Unsupported(f"its lists do not have one number for each of {x.width} values")


def scaler(call: Call, x: Value) -> Value:
    offset, scale = call.get("offset", 0), call.get("scale", 1)
    _check_columns(x, offset, scale)
    return replace(x, node=(x.node - offset) * scale, dtype=SINGLE)


def imputer(call: Call, x: Value) -> Value:
    if not np.isnan(call.get("replaced_value_float", 0.0)):
        raise Unsupported("only NaN can be replaced")
    _check_columns(x, values := call.attributes["imputed_value_floats"])
    return x.becomes(x.real.then("fill", values))


def normalizer(call: Call, x: Value) -> Value:
    if call.get("norm", "MAX") != "L1" and call.get("p") != 1:
        raise Unsupported("only the L1 norm is supported")
    check_whole_row(x, call.get("axis", -1))
    node = normalised_or_zero(x.node)
    return replace(x, node=node, dtype=SINGLE if call.operator == "Normalizer" else x.dtype)


def binarizer(call: Call, x: Value) -> Value:
    return x.becomes(x.real > call.get("threshold", 0.0))


def feature_extractor(call: Call, x: Any, places: Any) -> Any:
    places = places if isinstance(places, Label | Value) else places.reshape(-1)
    return gather(call._replace(attributes={"axis": -1}), x, places)


def feature_vectorizer(call: Call, *parts: Value) -> Value:
    if list(call.attributes["inputdimensions"]) != [part.width for part in parts]:
        raise Unsupported("its inputs must have the sizes that it lists")
    return _table(parts[0], concatenate([part.node for part in parts]))


OPERATORS: dict[str, Callable[..., Any]] = {
    "ArrayFeatureExtractor": feature_extractor,
    "Binarizer": binarizer,
    "FeatureVectorizer": feature_vectorizer,
    "Imputer": imputer,
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "Normalizer": normalizer,
    "Scaler": scaler,
    "ZipMap": lambda call, x: Zipped(x.node, _classes(call)),
}
