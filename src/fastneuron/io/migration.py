"""Older model files, as the graph that the current format would hold."""

from typing import Any

import numpy as np

from ..graph.graph import Graph, Inputs, Output
from ..graph.limits import MAX_LAYERS, check_limit
from ..graph.node import Weights, input_of
from ..graph.scaling import NEUTRAL, Scaling
from ..models.activations import activated, checked_alpha
from .archive import Archive


def from_version_1(header: dict[str, Any], archive: Archive) -> Graph:
    """That held a list of layers."""
    check_limit(len(header["layers"]), MAX_LAYERS, "layers")
    layers = [
        Weights(*(archive.array(f"{part}_{place}", "f4", "f8") for part in ("weights", "bias")))
        for place in range(len(header["layers"]))
    ]
    first, last = layers[0].given, layers[-1].given
    node = input_of(width := layers[0].matrix.shape[1])
    if header["scaling"]:
        fields = zip(NEUTRAL, archive.array("scaling", "f8"), strict=True)
        node = node.then("scaling", parameter=Scaling(**dict(fields)))
    for weights, layer in zip(layers, header["layers"], strict=True):
        alpha = checked_alpha(layer["activation"], layer["alpha"])
        node = activated(node.then("dense", parameter=weights), layer["activation"], alpha)
    inputs = Inputs(width, np.dtype(first.dtype.name), elementwise=first.ndim == 0)
    return Graph(inputs, {"y": Output(node, last.ndim == 2)})
