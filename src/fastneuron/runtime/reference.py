"""The Python back end: the fallback, and what the tests compare the others with.

Each node is computed from its op's definition in double precision, and rounded once to the dtype.
"""

import math
from typing import Any

import numpy as np

from ..checks import Array
from ..graph.definitions import Row
from ..graph.node import Node, ordered
from ..graph.ops import OPS
from ..inputs.rows import Piece, dense
from .errors import undecided


def evaluate(node: Node, operands: list[Row]) -> Row:
    op = OPS[node.op]
    parameters = [node.parameter] * (op.parameter is not None)
    assert op.define
    if not op.is_elementwise:
        is_missing = not op.sees_nan and any(map(math.isnan, operands[0]))
        return [math.nan] * node.width if is_missing else op.define(*operands, *parameters)
    broadcast = [row * (node.width // len(row)) for row in operands]
    return [
        op.define(*each, *parameters) if op.sees_nan or not any(map(math.isnan, each)) else math.nan
        for each in zip(*broadcast, strict=True)
    ]


class Program:
    def __init__(self, output: Node, dtype: np.dtype[Any], labels: Array | None) -> None:
        self.nodes, self.dtype, self.labels = ordered(output), dtype, labels

    def run(self, piece: Piece, out: Array) -> None:
        for i in range(len(piece)):
            row = self._results(dense(piece[i : i + 1], self.dtype)[0])
            if self.labels is not None and np.isnan(row).any():
                raise undecided()
            out[i] = row if self.labels is None else self.labels[row.astype(int)]

    def _results(self, x: Array) -> Array:
        values: dict[Node, Array] = {}
        for node in self.nodes:
            exact: Any = x if node.op == "input" else node.parameter
            if node.operands:
                exact = evaluate(node, [values[each].tolist() for each in node.operands])
            with np.errstate(over="ignore"):
                values[node] = np.array(exact, self.dtype)
        return values[self.nodes[-1]]
