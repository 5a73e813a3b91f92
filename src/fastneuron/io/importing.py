"""What every importer ends with: the nodes that it built become a model."""

from typing import Any

import numpy as np

from ..graph.folding import simplified
from ..graph.graph import Graph, Inputs, Output
from ..graph.limits import check_graph
from ..graph.node import Node, ordered
from ..models.layers import model_of
from ..models.model import Model


class Unsupported(ValueError):
    """The source does something that no fastneuron model does."""


def imported(y: Node, dtype: Any, bare: bool = False, **naming: Any) -> Model:
    """With `bare`, a single output has no axis of its own."""
    return as_model(simplified(y, np.dtype(dtype)), dtype, bare, **naming)


def as_model(y: Node, dtype: Any, bare: bool, **naming: Any) -> Model:
    """The same, for nodes that are already simplified."""
    check_graph(y)
    width = next(node.width for node in ordered(y) if node.op == "input")
    output = Output(y, keeps_axis=not bare or y.width > 1)
    return model_of(Graph(Inputs(width, np.dtype(dtype)), {"y": output}), **naming)
