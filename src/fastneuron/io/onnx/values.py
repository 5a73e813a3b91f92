"""What an ONNX tensor can stand for while a graph is read, other than a constant, and its axes."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...checks import Array
from ...graph.node import Node
from ..importing import Unsupported


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor that depends on the input: a node's values, in some shape, for each row."""

    node: Node
    batch: tuple[int, ...]
    row: tuple[int, ...]
    dtype: np.dtype[Any]
    transposed: bool = False  # a matrix with a column for each row

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.row, *self.batch) if self.transposed else (*self.batch, *self.row)

    @property
    def width(self) -> int:
        return math.prod(self.row)

    @property
    def real(self) -> Node:
        """The node, for arithmetic."""
        if self.dtype.kind != "f":
            raise Unsupported(f"it works on {self.dtype} values. Cast them to float first")
        return self.node

    def becomes(self, node: Node, row: tuple[int, ...] | None = None) -> "Value":
        row = self.row if row is None else row
        return replace(self, node=node, row=row, transposed=self.transposed and bool(row))


class Label(NamedTuple):
    """A class for each row: the one at the place of the node's largest value."""

    scores: Node
    classes: Array


class Zipped(NamedTuple):
    """ZipMap's result: scores, each with the name of its class."""

    scores: Node
    classes: Array


class Call(NamedTuple):
    """One of the file's nodes, but for its operands."""

    operator: str
    attributes: dict[str, Any]
    opset: int
    outputs: int

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def setting(self, name: str, given: Any, default: Any = None) -> Any:
        """An option that is an attribute in old opsets and an input in new ones."""
        if isinstance(given, Value):
            raise Unsupported(f"its {name} must be a constant")
        return self.get(name, default) if given is None else given


def row_axes(x: Value, axes: Any) -> list[int]:
    """The axes as places in x.row."""
    first = 0 if x.transposed else len(x.batch)
    if not all(-len(x.shape) <= axis < len(x.shape) for axis in np.ravel(axes)):
        raise ValueError(f"the axes {axes} are out of range for {len(x.shape)}")
    places = [int(axis) % len(x.shape) - first for axis in np.ravel(axes)]
    if not all(0 <= place < len(x.row) for place in places):
        raise Unsupported("it works across rows, and each row must be scored by itself")
    return places


def check_whole_row(x: Value, axes: Any) -> None:
    if math.prod(x.row[place] for place in row_axes(x, axes)) != x.width:
        raise Unsupported("it must work on all of a row's values together")
