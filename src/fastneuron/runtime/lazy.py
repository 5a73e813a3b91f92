"""Scoring a Dask array or data frame, lazily and a block at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array
import numpy as np

from ..graph.graph import Inputs
from ..inputs import describe
from ..inputs.arrays import check_width
from ..inputs.names import positions
from . import threads


def _score_alone(score: Callable[[Any], Any], block: Any) -> Any:
    # Dask already keeps every core busy.
    with threads.alone():
        return score(block)


def score_lazily(score: Callable[[Any], Any], inputs: Inputs, x: Any) -> Any:
    task = partial(_score_alone, score)
    if hasattr(x, "map_partitions"):
        # Scoring no rows gives the result's form, and refuses bad columns now rather than later.
        meta = task(x._meta)
        if x.ndim == 1 and not inputs.elementwise:
            raise TypeError(
                "a Dask series is one column. Pass the frame that has the model's inputs"
            )
        if x.ndim == 2 and inputs.features is not None:
            x = x[[x.columns[place] for place in positions(list(x.columns), inputs)]]
        return x.map_partitions(task, meta=meta)
    if not inputs.elementwise:
        check_width(x.shape, inputs)
        describe(np.empty((0,) * (x.ndim - 1) + (inputs.width,)), inputs)
        x = x.rechunk({x.ndim - 1: -1})
    batch = tuple(range(x.ndim - (not inputs.elementwise)))
    sample = task(np.empty((0,) if inputs.elementwise else (0, inputs.width), x.dtype))
    added = {-1: sample.shape[1]} if sample.ndim == 2 else {}
    return dask.array.blockwise(
        partial(_as_array, task, sample.dtype),
        (*batch, *added),
        x,
        tuple(range(x.ndim)),
        new_axes=added,
        concatenate=True,
        meta=np.empty((0,) * (len(batch) + len(added)), sample.dtype),
        token="fastneuron",
    )


def _as_array(task: Callable[[Any], Any], dtype: np.dtype[Any], block: Any) -> Any:
    return np.asarray(task(block), dtype)
