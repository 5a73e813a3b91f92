"""Finding ops that are spelt out in simpler ones, by their structure.

Arithmetic is expanded into a polynomial, so the order of a formula's sums and products does not
matter. Two formulas match if their other ops do, and their constants differ by rounding at most.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from . import spellings
from .node import Node, input_of, ordered
from .ops import OPS

ARITHMETIC = ("constant", "add", "subtract", "multiply", "divide", "square")
MAX_NODES, MAX_OTHER_OPS, MAX_TERMS = 64, 6, 24  # in one formula
ROUNDINGS = 4  # by which a constant may be off

# The coefficient of each product of factors, which are numbered. Factor 0 is z.
Polynomial = dict[tuple[int, ...], Any]
Spelling = Callable[[Node], Node]


class Expander:
    """Numbers factors so that the same op on the same polynomials has the same number."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.tolerance = ROUNDINGS * float(np.finfo(dtype).eps)
        self.factors: list[tuple[str, Any, list[Polynomial]]] = [("input", None, [])]

    def same(self, a: Polynomial, b: Polynomial) -> bool:
        return a.keys() == b.keys() and all(self.close(a[key], b[key]) for key in a)

    def close(self, a: Any, b: Any) -> bool:
        return bool(np.all((a == b) | (abs(a - b) < self.tolerance * abs(b))))

    def factor(self, op: str, parameter: Any, operands: list[Polynomial]) -> Polynomial:
        orders = [operands, operands[::-1]] if op in ("maximum", "minimum") else [operands]
        for number, (*known, known_operands) in enumerate(self.factors):
            if known == [op, parameter] and any(
                all(map(self.same, order, known_operands)) for order in orders
            ):
                return {(number,): 1.0}
        self.factors.append((op, parameter, operands))
        return {(len(self.factors) - 1,): 1.0}

    def expand(self, nodes: list[Node], z: Node) -> Polynomial:
        """The last of the nodes, which lead from z to it."""
        found: dict[Node, Polynomial] = {z: {(0,): 1.0}}
        for node in nodes:
            operands = [found.get(each) or {(): each.parameter} for each in node.operands]
            found[node] = self._apply(node, operands)
            if not 0 < len(found[node]) <= MAX_TERMS:
                found[node] = self.factor(node.op, node, [])
        return found[nodes[-1]]

    def _apply(self, node: Node, operands: list[Polynomial]) -> Polynomial:
        a, b = operands[0], operands[-1]
        if node.op in ("add", "subtract"):
            sign = 1 if node.op == "add" else -1
            return _collected([*a.items(), *((key, sign * value) for key, value in b.items())])
        if node.op == "divide":
            b = {(): 1 / b[()]} if b.keys() == {()} else self.factor("reciprocal", None, [b])
        elif node.op not in ("multiply", "square"):
            return self.factor(node.op, node.parameter, operands)
        return _collected([(tuple(sorted(j + k)), a[j] * b[k]) for j, k in product(a, b)])

    def ratio(self, actual: Polynomial, known: Polynomial) -> Any:
        """The factor by which the one is the other, or None."""
        if actual.keys() != known.keys():
            return None
        times = actual[max(known)] / known[max(known)]
        times = 1.0 if self.close(times, 1.0) else times
        return times if self.same(actual, {key: known[key] * times for key in known}) else None


def _collected(terms: list[tuple[tuple[int, ...], Any]]) -> Polynomial:
    total: Polynomial = {}
    for key, value in terms:
        total[key] = total.get(key, 0.0) + value
    return {key: value for key, value in total.items() if np.any(value)}


def _other_ops(nodes: list[Node]) -> frozenset[str]:
    return frozenset(node.op for node in nodes).difference(ARITHMETIC)


def _spelt(spelling: Spelling, width: int) -> tuple[list[Node], Node]:
    z = input_of(width)
    return [node for node in ordered(spelling(z)) if node.operands], z


def formulas(y: Node, place: dict[Node, int]) -> Iterator[tuple[list[Node], Node]]:
    """Each z of which alone y is a short formula, with the nodes that lead from it to y."""
    frontier, nodes, others = {y}, list[Node](), 0
    while len(nodes) < MAX_NODES and others <= MAX_OTHER_OPS:
        node = max(frontier, key=place.__getitem__)
        if OPS[node.op].parameter not in (None, "alpha"):
            return
        nodes, others = [node, *nodes], others + (node.op not in ARITHMETIC)
        frontier = frontier - {node} | {each for each in node.operands if each.op != "constant"}
        if others and len(frontier) == 1 and (z := next(iter(frontier))).width == y.width:
            yield nodes, z


def match(nodes: list[Node], z: Node, spelling: Spelling, dtype: np.dtype[Any]) -> Any:
    """The factor by which the formula is the spelling, or None."""
    expander = Expander(dtype)
    return expander.ratio(expander.expand(nodes, z), expander.expand(*_spelt(spelling, z.width)))


class Candidate(NamedTuple):
    op: str
    spelling: Callable[..., Node]
    size: int
    takes_number: bool  # as its second argument


@cache
def _candidates() -> dict[frozenset[str], list[Candidate]]:
    """The spellings of the activations, by the ops other than arithmetic that they use."""
    found: dict[frozenset[str], list[Candidate]] = {}
    for name, op in OPS.items():
        for spelling in op.spellings if op.is_activation or name == "log_sigmoid" else ():
            takes_number = spelling.__code__.co_argcount == 2
            nodes, _ = _spelt(_given(spelling, 0.5 if takes_number else None), 2)
            candidate = Candidate(name, spelling, len(nodes), takes_number)
            found.setdefault(_other_ops(nodes), []).append(candidate)
    return found


def _given(spelling: Callable[..., Node], number: float | None) -> Spelling:
    return spelling if number is None else lambda z: spelling(z, number)


def _numbers(nodes: list[Node]) -> list[float]:
    constants = [each.parameter for n in nodes for each in n.operands if each.op == "constant"]
    values = {float(each[0]) for each in constants if len(each) == 1 and np.isfinite(each[0])}
    return sorted({1.0, *values, *(-value for value in values)} - {0.0})[:16]


def _is_exact(candidate: Candidate, number: Any, dtype: np.dtype[Any]) -> bool:
    if candidate.spelling is spellings.larger_of_two:
        return bool(0 < number < 1)
    if candidate.spelling is spellings.softplus_up_to:  # past which it must round to z
        return bool(number > 1 and np.exp(-number) < number * np.finfo(dtype).eps / 4)
    return True


def _recognise(nodes: list[Node], z: Node, dtype: np.dtype[Any]) -> Any:
    """The op's name, its alpha, and the factor that follows it."""
    for candidate in _candidates().get(_other_ops(nodes), ()):
        if len(nodes) > 2 * candidate.size + 4:
            continue
        for number in _numbers(nodes) if candidate.takes_number else [None]:
            times = match(nodes, z, _given(candidate.spelling, number), dtype)
            if times is not None and _is_exact(candidate, number, dtype):
                return candidate.op, None if OPS[candidate.op].alpha is None else number, times
    return None


def recognised(output: Node, dtype: np.dtype[Any]) -> Node:
    """With the op itself in place of each spelling. The longest wins, so it goes from the end."""
    nodes = ordered(output)
    place, needed = {node: i for i, node in enumerate(nodes)}, {output}
    found: dict[Node, Any] = {}
    for y in nodes[::-1]:
        if y not in needed:
            continue
        for formula, z in list(formulas(y, place))[::-1]:
            if op := _recognise(formula, z, dtype):
                found[y] = z, *op
                break
        needed.update([found[y][0]] if y in found else y.operands)
    new: dict[Node, Node] = {}
    for y in (node for node in nodes if node in needed):
        if y in found:
            z, name, alpha, times = found[y]
            new[y] = new[z].then(name, parameter=alpha).affine(times)
        else:
            new[y] = y.on([new[each] for each in y.operands])
    return new[output]
