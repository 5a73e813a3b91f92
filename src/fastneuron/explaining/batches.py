"""Each input's part of z, for a whole batch."""

from typing import Any

import numpy as np

from ..graph.graph import Graph, Output
from ..inputs import describe, is_sparse, library_of
from ..inputs.rows import Sparse
from ..models.layers import Unit


def contributions(model: Unit, x: Any) -> Any:
    """Each weight times its input, after any scaling. With the bias, a row's add up to z.

    The result is shaped (rows, inputs) for a neuron and (rows, outputs, inputs) for a layer. For
    a neuron, a pandas frame gives a frame, and sparse rows stay sparse unless it has a scaling.
    """
    if not isinstance(model, Unit):
        raise TypeError(
            f"contributions are for a Neuron or a Layer, not a {type(model).__name__}, whose z is "
            "no sum over its inputs. Use explain(model, row) to follow one row through a network"
        )
    if type(x) is not np.ndarray and is_sparse(x) and model.weights.ndim == 1 and not model.scaling:
        return _sparse_products(model, x)
    products = model.derived(_products)(x)
    if model.weights.ndim < 2:
        return products
    if library_of(products, ("pandas", "dask")) and hasattr(products, "columns"):
        is_lazy = hasattr(products, "dask")
        products = products.to_dask_array(True) if is_lazy else products.to_numpy()
    return products.reshape(*products.shape[:-1], *model.weights.shape)


def _products(graph: Graph) -> Graph:
    [x], weights = graph.z.operands, graph.z.parameter
    names = graph.inputs.features if weights.given.ndim == 1 else None
    output = Output(x.then("products", parameter=weights), weights.given.ndim > 0, names)
    return Graph(graph.inputs, {"y": output})


def _sparse_products(neuron: Unit, x: Any) -> Any:
    for piece in describe(x, neuron.graph.inputs).pieces:
        assert isinstance(piece, Sparse)
        piece.check()
    products = x.tocsr().astype(neuron.dtype)
    products.data *= neuron.weights[products.indices]
    return products
