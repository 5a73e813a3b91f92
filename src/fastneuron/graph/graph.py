"""A graph: what a model takes, its nodes, and its named outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array
from .conventions import Conventions
from .node import Node, ordered
from .ops import OPS, SOFTMAXES

THRESHOLDS = ("step", "unit_step")
PROBABILITIES = ("sigmoid", "modified_huber")
# A node without its links: the op, the places of the operands, and the parameter.
Record = tuple[str, list[int], Any]


class Inputs(NamedTuple):
    """What a model expects of its rows."""

    width: int
    dtype: np.dtype[Any]
    features: tuple[Any, ...] | None = None
    elementwise: bool = False
    max_ndim: int | None = None


class Output(NamedTuple):
    node: Node
    keeps_axis: bool = True  # otherwise the node has one value, and a row's result is bare
    columns: tuple[Any, ...] | None = None  # the names along that axis
    labels: Array | None = None  # the node gives a place in these

    @property
    def axis(self) -> int | None:
        return self.node.width if self.keeps_axis else None


@dataclass(frozen=True, eq=False)
class Graph:
    """A model's has the one output "y", from which heads.py derives the others."""

    inputs: Inputs
    outputs: dict[str, Output]
    classes: Array | None = None
    conventions: Conventions | None = None

    @cached_property
    def nodes(self) -> list[Node]:
        return ordered(*(output.node for output in self.outputs.values()))

    @property
    def y(self) -> Node:
        return self.outputs["y"].node

    @property
    def z(self) -> Node:
        return preactivation_of(self.y)

    @property
    def link(self) -> str:
        """The op of the last activation."""
        return self.y.op if is_activation(self.y) else "identity"

    @property
    def task(self) -> str:
        decides = self.link in THRESHOLDS + PROBABILITIES
        if self.y.width == 1:
            return "binary" if decides or self.classes is not None else "regression"
        if self.classes is not None or self.link in SOFTMAXES:
            return "multiclass"
        return "multilabel" if decides else "regression"

    @property
    def labels(self) -> Array:
        """The classes, or else their places."""
        if self.classes is not None:
            return self.classes
        return np.arange(self.y.width if self.task == "multiclass" else 2)

    def with_y(self, node: Node) -> "Graph":
        return replace(self, outputs={"y": self.outputs["y"]._replace(node=node)})

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would recurse along the links.
        naming = self.classes, self.conventions
        return _unpickled, (self.inputs, records_of(self.nodes), self.outputs["y"][1:], *naming)


def is_activation(node: Node) -> bool:
    return node.op == "function" or OPS[node.op].is_activation


def preactivation_of(y: Node) -> Node:
    """What y's activation is applied to, or y where it is none."""
    return y.operands[0] if is_activation(y) else y


def records_of(nodes: list[Node]) -> list[Record]:
    place = {node: i for i, node in enumerate(nodes)}
    return [(node.op, [place[each] for each in node.operands], node.parameter) for node in nodes]


def nodes_of(records: Iterable[Record]) -> list[Node]:
    nodes: list[Node] = []
    for op, places, parameter in records:
        if not all(type(place) is int and 0 <= place < len(nodes) for place in places):
            raise ValueError(f"the operands of node {len(nodes)} are not all earlier nodes")
        nodes.append(Node(op, *(nodes[place] for place in places), parameter=parameter))
    return nodes


def _unpickled(inputs: Inputs, records: list[Record], y: Any, *naming: Any) -> Graph:
    return Graph(inputs, {"y": Output(nodes_of(records)[-1], *y)}, *naming)
