"""Each input's share of z, for a whole batch."""

from typing import Any

import numpy as np

from ..derived import Formula, derived
from ..inputs import describe, is_sparse, library_of
from ..models import Unit
from ..rows import Sparse
from ..steps import Dense, Shares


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
        return _sparse_shares(model, x)
    shares = derived(model, _shares)(x)
    if model.weights.ndim < 2:
        return shares
    if library_of(shares, ("pandas", "dask")) and hasattr(shares, "columns"):
        shares = shares.to_dask_array(True) if hasattr(shares, "dask") else shares.to_numpy()
    return shares.reshape(*shares.shape[:-1], *model.weights.shape)


def _shares(model: Unit) -> Formula:
    first = Dense(model.matrix, model.offsets)
    *before, dense = model.scaling.steps(first) if model.scaling else [first]
    assert isinstance(dense, Dense)
    width = model.weights.size if model.weights.ndim else None
    names = model.features if model.weights.ndim == 1 else None
    return Formula([*before, Shares(dense.weights)], model.dtype, width, names)


def _sparse_shares(neuron: Unit, x: Any) -> Any:
    for piece in describe(x, neuron._inputs).pieces:
        assert isinstance(piece, Sparse)
        piece.check()
    shares = x.tocsr().astype(neuron.dtype)
    shares.data *= neuron.weights[shares.indices]
    return shares
