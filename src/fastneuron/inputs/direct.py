"""Tensors and small frames as the arrays or lists that the compiled shortcuts take.

Each reader gives NotImplemented for anything unusual or wrong, which leaves it to `describe`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.graph import Inputs
from .names import positions
from .results import PandasResults

Score = Callable[[Any], Any]
# A pandas index, where the inputs are in it, whether they are all of it in order, and its names.
Match = tuple[Any, Any, bool, list[Any] | None]


class Direct:
    """For one scoring method of one model."""

    def __init__(self, inputs: Inputs, results: PandasResults) -> None:
        self.inputs, self.results = inputs, results
        self._latest: Match = (None, (), False, None)

    def _match(self, key: Any, names: list[Any]) -> Match:
        known = self._latest
        if known[3] != names:
            places = positions(names, self.inputs)
            known = (key, np.array(places), places == list(range(len(names))), names)
        self._latest = known = (key, *known[1:])
        return known

    def pandas_frame(self, x: Any, score: Score) -> Any:
        names, index, known = x.columns, x.index, self._latest
        _, places, in_order, _ = known if names is known[0] else self._match(names, names.tolist())
        blocks = x._mgr.blocks
        values = blocks[0].values
        in_one_array = len(blocks) == 1 and type(values) is np.ndarray and x._can_fast_transpose
        if in_one_array and in_order:
            result = score(values.T)
        elif in_one_array and len(index) == 1:
            result = score(values.take(places, 0).T)
        elif len(index) == 1:
            columns = list(map(x._get_column_array, places.tolist()))
            if not all(type(c) is np.ndarray or c.dtype.kind in "biuf" for c in columns):
                return NotImplemented
            result = score([[column[0] for column in columns]])
        else:
            return NotImplemented
        return result if result is NotImplemented else self.results(index, result)

    def pandas_series(self, x: Any, score: Score) -> Any:
        names, values, known = x.index, x._values, self._latest
        if type(values) is not np.ndarray or values.dtype.kind not in "biufO":
            return NotImplemented
        _, places, in_order, _ = known if names is known[0] else self._match(names, names.tolist())
        return score(values if in_order and values.dtype != object else values[places].tolist())

    def polars_frame(self, x: Any, score: Score) -> Any:
        if x.height != 1:
            return NotImplemented
        names, known, row = x.columns, self._latest, x.row(0)
        _, places, in_order, _ = known if names == known[3] else self._match(None, names)
        return score([row if in_order else [row[k] for k in places.tolist()]])

    def arrow_table(self, x: Any, score: Score) -> Any:
        if x.num_rows != 1:
            return NotImplemented
        names, known = x.schema.names, self._latest
        _, places, _, _ = known if names == known[3] else self._match(None, names)
        cells = [x.column(place)[0] for place in places.tolist()]
        if any(type(cell).__name__ in ("DictionaryScalar", "ExtensionScalar") for cell in cells):
            return NotImplemented
        return score([[cell.as_py() for cell in cells]])

    def torch_tensor(self, x: Any, score: Score) -> Any:
        try:
            return score(x.numpy(force=x.is_cpu))
        except TypeError:  # a dtype, layout or device that NumPy lacks
            return NotImplemented

    def jax_array(self, x: Any, score: Score) -> Any:
        return score(np.asarray(x))


Reader = Callable[[Direct, Any, Score], Any]
READERS: dict[tuple[str, str], Reader] = {
    ("pandas", "DataFrame"): Direct.pandas_frame,
    ("pandas", "Series"): Direct.pandas_series,
    ("polars", "DataFrame"): Direct.polars_frame,
    ("pyarrow", "Table"): Direct.arrow_table,
    ("pyarrow", "RecordBatch"): Direct.arrow_table,
    ("torch", "Tensor"): Direct.torch_tensor,
    ("jaxlib", "ArrayImpl"): Direct.jax_array,
}


def reader_for(kind: type) -> Reader | None:
    """Subclasses have none, since they may keep their values elsewhere."""
    reader = READERS.get((kind.__module__.partition(".")[0], kind.__name__))
    if reader is Direct.pandas_frame and not hasattr(kind, "_can_fast_transpose"):
        return None
    return reader
