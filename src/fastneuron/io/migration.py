"""Older model files, as the current format would have them."""

from typing import Any

from ..graph.limits import MAX_LAYERS, check_limit
from ..graph.ops import ACTIVATIONS
from .archive import Archive


def from_version_1(header: dict[str, Any], archive: Archive) -> dict[str, Any]:
    """That held a list of layers. Returns the new header, and renames the archive's arrays."""
    layers, nodes, names = header["layers"], list[dict[str, Any]](), {}
    check_limit(len(layers), MAX_LAYERS, "layers")
    first, dtype = archive.declared("weights_0")
    last, _ = archive.declared(f"weights_{len(layers) - 1}")

    def add(op: str, parameter: Any = None, **arrays: str) -> None:
        names.update({f"{new}_{len(nodes)}": old for new, old in arrays.items()})
        nodes.append({"op": op, "operands": [len(nodes) - 1][: len(nodes)], "parameter": parameter})

    add("input", first[-1] if first else 1)
    if header["scaling"]:
        add("scaling", scaling="scaling")
    for place, layer in enumerate(layers):
        if layer["activation"] not in ACTIVATIONS:
            raise ValueError(
                f"layer {place} has the unknown activation {layer['activation']!r:.40}"
            )
        add("dense", weights=f"weights_{place}", bias=f"bias_{place}")
        add(layer["activation"], layer["alpha"])
    archive.renamed = names
    graph = {
        "dtype": dtype.name,
        "elementwise": not first,
        "nodes": nodes,
        "outputs": {"y": {"node": len(nodes) - 1, "keeps_axis": len(last) == 2}},
    }
    return {"conventions": None, "fitted": False} | header | graph
