"""Older model files, as the graph that the current format would hold."""

from typing import Any

from ..graph.graph import Graph
from ..graph.limits import MAX_LAYERS, check_limit
from ..models.activations import checked_alpha
from ..models.layers import chain_of
from .archive import Archive


def from_version_1(header: dict[str, Any], archive: Archive) -> Graph:
    """That held a list of layers."""
    check_limit(len(header["layers"]), MAX_LAYERS, "layers")
    stages = []
    for place, layer in enumerate(header["layers"]):
        alpha = checked_alpha(layer["activation"], layer["alpha"])
        stages.append((archive.weights(place, "f4", "f8"), layer["activation"], alpha))
    return chain_of(stages, archive.scaling("scaling") if header["scaling"] else None)
