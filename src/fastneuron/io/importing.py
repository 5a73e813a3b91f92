"""What every importer ends with: the nodes that it built become a model."""

from typing import Any

import numpy as np

from ..graph.graph import Graph, Inputs, Output
from ..graph.limits import check_graph
from ..graph.node import Node, ordered
from ..models.layers import model_of
from ..models.model import Model


class Unsupported(ValueError):
    """The source does something that no fastneuron model does."""


def as_model(y: Node, dtype: Any, bare: bool, **naming: Any) -> Model:
    """Of simplified nodes. With `bare`, a single output has no axis of its own."""
    check_graph(y)
    width = next(node.width for node in ordered(y) if node.op == "input")
    output = Output(y, keeps_axis=not bare or y.width > 1)
    return model_of(Graph(Inputs(width, np.dtype(dtype)), {"y": output}), **naming)
