"""A node is an op on earlier nodes. Each gives some values for every row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..checks import Array, finite, frozen
from .ops import OPS, activation_name


class Weights:
    """Of a dense op. `given` is (outputs, inputs) for a layer, and (inputs,) or () for a neuron."""

    def __init__(self, given: Array, bias: Array) -> None:
        if given.ndim > 2 or not given.size or bias.size != (len(given) if given.ndim == 2 else 1):
            raise ValueError(f"weights of shape {given.shape} do not fit {bias.size} biases")
        self.given, self.bias = given, bias.reshape(-1)
        self.matrix = given.reshape(self.bias.size, -1)

    def checked(self, dtype: np.dtype[Any]) -> "Weights":
        return Weights(finite(self.given, dtype, "weights"), finite(self.bias, dtype, "bias"))


class Node:
    """Never changed once made. An operand that is a number or an array becomes a constant.

    The parameter is of the op's kind: a `width`, an `alpha`, an array of `values` or `places`,
    `weights`, a `scaling` or a `function`.
    """

    def __init__(self, op: str, *operands: Any, parameter: Any = None) -> None:
        rules = OPS[op]
        if len(operands) != rules.operands:
            raise ValueError(f"{op} takes {rules.operands} operands, not {len(operands)}")
        self.op, self.parameter = op, parameter
        self.operands = tuple(each if type(each) is Node else constant(each) for each in operands)
        constants = sum(each.op == "constant" for each in self.operands)
        if constants and (constants == len(operands) or rules.kernel != "broadcast"):
            raise ValueError(f"{op} must work on values that depend on the input")
        self.width: int = rules.width([each.width for each in self.operands], parameter)
        if self.width < 1:
            raise ValueError(f"{op} gives no values")

    @property
    def name(self) -> str:
        return activation_name(self.parameter if self.op == "function" else self.op)

    def then(self, op: str, *others: Any, parameter: Any = None) -> "Node":
        return Node(op, self, *others, parameter=parameter)

    def dense(self, weights: Array, bias: Any = 0.0) -> "Node":
        return self.then("dense", parameter=Weights(weights, np.zeros(len(weights)) + bias))

    def standardized(self, mean: Any, scale: Any) -> "Node":
        return self.then("subtract", mean).then("divide", scale)

    def affine(self, times: Any, plus: Any = 0.0) -> "Node":
        node = self.then("multiply", times) if np.any(times != 1) else self
        return node.then("add", plus) if np.any(plus != 0) else node

    def select(self, places: Any) -> "Node":
        places = frozen(np.asarray(places, np.intp))
        is_all = len(places) == self.width and np.array_equal(places, np.arange(self.width))
        return self if is_all else self.then("select", parameter=places)

    def on(self, operands: Sequence["Node"]) -> "Node":
        """The same op on other operands."""
        same = tuple(operands) == self.operands
        return self if same else Node(self.op, *operands, parameter=self.parameter)

    def __add__(self, other: Any) -> "Node":
        return Node("add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return Node("subtract", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return Node("subtract", other, self)

    def __mul__(self, other: Any) -> "Node":
        return Node("multiply", self, other)

    def __truediv__(self, other: Any) -> "Node":
        return Node("divide", self, other)

    def __rtruediv__(self, other: Any) -> "Node":
        return Node("divide", other, self)

    def __neg__(self) -> "Node":
        return self * -1

    def __gt__(self, other: Any) -> "Node":
        return Node("greater", self, other)

    def __ge__(self, other: Any) -> "Node":
        return Node("greater_equal", self, other)

    def __lt__(self, other: Any) -> "Node":
        return Node("greater", other, self)

    def __le__(self, other: Any) -> "Node":
        return Node("greater_equal", other, self)


def input_of(width: int) -> Node:
    return Node("input", parameter=width)


def constant(values: Any) -> Node:
    return Node("constant", parameter=frozen(np.asarray(values, np.float64).reshape(-1)))


def concatenate(parts: Sequence[Node]) -> Node:
    """As a balanced tree, so that no value is copied often."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Node("concat", concatenate(parts[:half]), concatenate(parts[half:]))


def ordered(*outputs: Node) -> list[Node]:
    """Every node that the outputs need, after its operands. Graphs are too deep to recurse on."""
    done: dict[Node, None] = {}
    pending = list(outputs[::-1])
    while pending:
        if needed := [each for each in pending[-1].operands if each not in done]:
            pending += needed[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def uses_of(nodes: Iterable[Node]) -> Counter[Node]:
    return Counter(operand for node in nodes for operand in node.operands)


def rewritten(output: Node, rule: Callable[[Node], Node]) -> Node:
    """With each node, from the input on, replaced by what the rule makes of it."""
    return rebuilt(output, lambda old, operands: rule(old.on(operands)))


def rebuilt(output: Node, rule: Callable[[Node, list[Node]], Node]) -> Node:
    """The same, for a rule that takes the old node and its new operands."""
    new: dict[Node, Node] = {}
    for node in ordered(output):
        new[node] = rule(node, [new[each] for each in node.operands])
    return new[output]
