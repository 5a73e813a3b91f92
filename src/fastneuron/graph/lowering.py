"""From a model's nodes to those that a back end runs, in the model's dtype."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..checks import finite
from .node import Node, Weights, ordered, rewritten

# A model's scoring methods share these, and so their packed weights.
_folded: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()


def lowered(output: Node, dtype: np.dtype[Any]) -> Node:
    """With each scaling turned into arithmetic, and into any weights that follow it."""

    def fold(node: Node) -> Node:
        if node.op == "identity":
            return node.operands[0]
        if node.op not in ("dense", "products") or node.operands[0].op != "scaling":
            return node
        if node not in _folded:
            _folded[node] = _with_scaled_weights(node, dtype)
        return _folded[node]

    def spell_out(node: Node) -> Node:
        if node.op != "scaling":
            return node
        x, scaling = _centred(node, dtype), node.parameter
        leftover = scaling.mean - scaling.mean.astype(dtype)
        x = x - leftover if leftover.any() else x
        return x / finite(scaling.scale, dtype, "scale") if "scale" in scaling.in_use() else x

    ops = {node.op for node in ordered(output)}
    output = rewritten(output, fold) if ops & {"identity", "scaling"} else output
    return rewritten(output, spell_out) if "scaling" in ops else output


def _centred(node: Node, dtype: np.dtype[Any]) -> Node:
    """A scaling's values before they are divided, about a mean that the dtype can hold."""
    [x], scaling, used = node.operands, node.parameter, node.parameter.in_use()
    if "fill" in used:
        x = x.then("fill", scaling.fill)
    if "low" in used or "high" in used:
        x = x.then("clip", scaling.low, scaling.high)
    return x - finite(scaling.mean, dtype, "mean") if "mean" in used else x


def _with_scaled_weights(node: Node, dtype: np.dtype[Any]) -> Node:
    scaling, given = node.operands[0].parameter, node.parameter
    # Dividing the weights costs no digits and no time. The mean is different: moved into the
    # bias, it would cancel against a large input such as a timestamp.
    with np.errstate(over="ignore"):
        weights = finite(given.matrix / scaling.scale, dtype, "weights / scale")
    x = _centred(node.operands[0], dtype)
    # What rounding the mean leaves over is small, so the bias can take it.
    # Summed in a fixed order, which BLAS does not promise.
    leftover = np.cumsum(weights * (scaling.mean - scaling.mean.astype(dtype)), axis=1)[:, -1]
    return x.then(node.op, parameter=Weights(weights, finite(given.bias - leftover, dtype, "bias")))
