"""Results for a pandas frame's rows, with that frame's index."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ..checks import Array


class PandasResults:
    def __init__(self, names: Sequence[Any] | None) -> None:
        self.names = names
        self._one_row: Any = None  # the type and placement of such a result's block

    @cached_property
    def _columns(self) -> Any:
        return sys.modules["pandas"].Index(list(self.names or ()))

    def __call__(self, index: Any, result: Array) -> Any:
        pd = sys.modules["pandas"]
        if result.ndim > 1:
            columns = None if self.names is None else self._columns.view()
            return pd.DataFrame(result, index, columns, copy=False)
        if result.dtype.kind not in "biuf" or not hasattr(pd.Series, "_from_mgr"):
            return pd.Series(result, index, copy=False)
        # The public constructor takes longer than the rest of a small call.
        managers, form = pd.core.internals.SingleBlockManager, self._one_row
        if form and len(result) == 1:
            manager = managers(form[0](result, form[1], 1), index)
        else:
            manager = managers.from_array(result, index)
            if len(result) == 1:
                self._one_row = type(manager.blocks[0]), manager.blocks[0].mgr_locs
        series = pd.Series._from_mgr(manager, [index])
        vars(series)["_name"] = None
        return series
