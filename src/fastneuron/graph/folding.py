"""Folding an imported graph's affine steps and selections into its scaling and its weights.

Each rule is an identity, so what no rule covers runs as written. They work in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from ..checks import Array
from .graph import PROBABILITIES
from .node import Node, Weights, ordered, rebuilt, uses_of
from .ops import OPS
from .recognition import recognised
from .scaling import NEUTRAL, Scaling

MAX_SHIFT = 100  # a larger one, such as a timestamp's mean, would cancel digits in a later bias
MAX_PADDED_WEIGHTS = 2**24
LIMITS = ("fill", "clip", "maximum", "minimum", "relu")
PASSING = ("identity", "select", "concat", "scaling", *LIMITS)


class Affine(NamedTuple):
    """node * times + plus, kept apart until it is known what follows."""

    node: Node
    times: Any = 1.0
    plus: Any = 0.0

    @property
    def is_plain(self) -> bool:
        return not (np.any(self.times != 1) or np.any(self.plus != 0))


def simplified(output: Node, dtype: np.dtype[Any]) -> Node:
    with np.errstate(all="ignore"):
        output = recognised(output, dtype)
        for _ in range(2):  # joining branches can leave a layer that they shared to just one
            output = Folder(dtype).folded(output)
        return _reading_every_input(output)


def input_stage(node: Node) -> tuple[Node, Array, Scaling] | None:
    """The input, its columns and their scaling, where the node is no more than those."""
    scaling = node.parameter if node.op == "scaling" else None
    node = node.operands[0] if scaling else node
    source = node.operands[0] if node.op == "select" else node
    if source.op != "input":
        return None
    places = node.parameter if node.op == "select" else np.arange(node.width)
    return source, places, scaling or Scaling().widened(node.width)


def _scaled(x: Node, places: Array, scaling: Scaling, **changes: Any) -> Node:
    scaling = Scaling(**vars(scaling) | changes) if changes else scaling
    x = x.select(places)
    return x.then("scaling", parameter=scaling) if scaling.in_use() else x


def _with_rows(layer: Node, weights: Array, bias: Array) -> Node:
    """A layer, which is a dense node or an activation of one, with other weights."""
    if layer.op == "dense":
        return layer.operands[0].dense(weights, bias)
    return layer.on([_with_rows(layer.operands[0], weights, bias)])


def _dense_of(node: Node) -> Node | None:
    """The dense node behind a layer that treats each of its outputs alone."""
    rules = OPS[node.op]
    node = node.operands[0] if rules.is_activation and rules.is_elementwise else node
    return node if node.op == "dense" else None


def same(a: Node, b: Node) -> bool:
    """Whether two nodes are the same ops on the same input."""
    first, second = ordered(a), ordered(b)
    twin = dict(zip(first, second, strict=False))
    return len(first) == len(second) and all(
        x.op == y.op
        and tuple(twin[each] for each in x.operands) == y.operands
        and _same_parameter(x.parameter, y.parameter)
        for x, y in twin.items()
    )


def _same_parameter(a: Any, b: Any) -> bool:
    if isinstance(a, Weights | Scaling):
        return a is b or all(map(_same_parameter, vars(a).values(), vars(b).values()))
    return a is b or np.array_equal(a, b, equal_nan=isinstance(a, np.ndarray))


class Folder:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.shared: set[Node] = set()  # layers that a fold would compute twice

    def folded(self, output: Node) -> Node:
        nodes = ordered(output)
        uses, new, exact = uses_of(nodes), dict[Node, Affine](), _read_as_they_are(nodes)
        for node in nodes:
            folded = self._fold(node, [new[each] for each in node.operands], node in exact)
            if uses[node] > 1 and node.op != "constant":
                folded = Affine(self._settled(folded))
                if (dense := _dense_of(folded.node)) and dense.width > 2:
                    self.shared.add(dense)
            new[node] = folded
        return self._settled(new[output])

    def _own_dense(self, node: Node) -> Node | None:
        dense = _dense_of(node)
        return None if dense in self.shared else dense

    def _fold(self, node: Node, operands: list[Affine], is_exact: bool) -> Affine:
        if node.op == "identity":
            return operands[0]
        if node.op == "dense":
            return Affine(self._dense(operands[0], node.parameter))
        if (rescaling := _as_rescaling(node)) is not None:
            x = operands[node.operands[0].op == "constant"]
            if folded := self._affine(x, *rescaling, is_exact):
                return folded
        node = node.on([self._settled(each) for each in operands])
        if node.op == "select":
            return Affine(self._select(node.operands[0], node.parameter))
        if node.op == "concat":
            return Affine(self._concat(*node.operands) or node)
        scaled = None if is_exact else _in_scaling(node, self.dtype)
        return Affine(scaled or _already_normalised(node) or _as_clip(node))

    def _affine(self, x: Affine, times: Any, plus: Any, is_exact: bool) -> Affine | None:
        """None where it must run as written."""
        if not is_exact and x.is_plain and np.all(times) and (stage := input_stage(x.node)):
            scale = stage[2].scale / times
            mean = stage[2].mean - plus * scale
            if np.isfinite(np.array([1 / scale, scale, mean], self.dtype)).all():
                return Affine(_scaled(*stage, scale=scale, mean=mean))
        x, dense = Affine(x.node, x.times * times, x.plus * times + plus), self._own_dense(x.node)
        if dense and x.node.op in PROBABILITIES and np.all(x.times == -1) and np.all(x.plus == 1):
            # 1 - sigmoid(z) is sigmoid(-z), which keeps its digits.
            return Affine(_with_rows(x.node, -dense.parameter.matrix, -dense.parameter.bias))
        is_small = np.all(abs(x.plus) <= MAX_SHIFT)
        return x if x.is_plain or x.node is dense or (is_small and not is_exact) else None

    def _settled(self, x: Affine) -> Node:
        if x.is_plain or x.node is not self._own_dense(x.node):
            return x.node.affine(x.times, x.plus)
        weights, bias = x.node.parameter.matrix, x.node.parameter.bias
        if np.any(x.times != 1):
            weights = weights * np.reshape(x.times, (-1, 1))
        return _with_rows(x.node, weights, bias * x.times + x.plus)

    def _dense(self, x: Affine, given: Weights) -> Node:
        node, weights, bias = x.node, given.matrix, given.bias
        if not x.is_plain:
            bias = bias + weights @ np.broadcast_to(x.plus, node.width)
            weights = weights * x.times
        if node is self._own_dense(node):
            inner = node.parameter
            if len(weights) * inner.matrix.shape[1] <= weights.size + inner.matrix.size:
                weights, bias = weights.astype(float) @ inner.matrix, bias + weights @ inner.bias
                node = node.operands[0]
        return node.dense(weights, bias)

    def _select(self, x: Node, places: Array) -> Node:
        if stage := input_stage(x):
            fields = {name: values[places] for name, values in vars(stage[2]).items()}
            return _scaled(stage[0], stage[1][places], stage[2], **fields)
        if x.op == "softmax" and x.width == 2 and len(places) == 1:
            if (z := x.operands[0]).op == "dense":
                parts = z.parameter.matrix, z.parameter.bias
                weights, bias = (np.diff(np.asarray(each, float), axis=0) for each in parts)
                sign = 1 if places[0] else -1
                return _with_rows(z, sign * weights, sign * bias).then("sigmoid")
        elif (dense := self._own_dense(x)) and len(places) <= x.width:
            return _with_rows(x, dense.parameter.matrix[places], dense.parameter.bias[places])
        return x.select(places)

    def _concat(self, a: Node, b: Node) -> Node | None:
        if (first := input_stage(a)) and (second := input_stage(b)):
            both = {n: np.r_[getattr(first[2], n), getattr(second[2], n)] for n in NEUTRAL}
            return _scaled(first[0], np.r_[first[1], second[1]], Scaling(**both))
        one, other = self._own_dense(a), self._own_dense(b)
        if not (one and other and a.op == b.op and (a is one or a.parameter == b.parameter)):
            return None
        if one.operands != other.operands and not same(one.operands[0], other.operands[0]):
            return None
        weights = np.concatenate([one.parameter.matrix, other.parameter.matrix])
        return _with_rows(a, weights, np.r_[one.parameter.bias, other.parameter.bias])


def _read_as_they_are(nodes: list[Node]) -> set[Node]:
    """Those that do not just pass on into weighted sums, so that another rounding could show."""
    exact = {nodes[-1]}
    for node in nodes[::-1]:
        passes_on = node.op in PASSING or _as_rescaling(node) is not None
        if node.op != "dense" and (node in exact or not passes_on):
            exact.update(node.operands)
    return exact


def _as_rescaling(node: Node) -> tuple[Any, Any] | None:
    """(times, plus), where the node is arithmetic with a finite constant that keeps its width."""
    if node.op not in ("add", "subtract", "multiply", "divide"):
        return None
    is_first = node.operands[0].op == "constant"
    given, x = node.operands if is_first else node.operands[::-1]
    if given.op != "constant" or x.width != node.width or (is_first and node.op == "divide"):
        return None
    c = given.parameter
    times, plus = {
        "add": (1.0, c),
        "subtract": (-1.0, c) if is_first else (1.0, -c),
        "multiply": (c, 0.0),
        "divide": (1 / c, 0.0),
    }[node.op]
    return (times, plus) if np.isfinite(c).all() and np.isfinite(times).all() else None


def is_mirrored(z: Node) -> bool:
    """Whether z is (-z, z), which is how exporters write a binary classifier."""
    if z.op != "dense" or z.width != 2:
        return False
    return not (z.parameter.bias.sum() or z.parameter.matrix.sum(axis=0).any())


def _already_normalised(node: Node) -> Node | None:
    """The probabilities themselves, where the node scales some that add up to 1."""
    if node.op not in ("abs", "divide", "where"):
        return None
    y, total = node.operands[-1 if node.op == "where" else 0], node.operands[-1]
    if y.op != "softmax" and not (y.op in PROBABILITIES and is_mirrored(y.operands[0])):
        return None
    if node.op == "where":  # it guards a division that is gone
        condition, quotient, _ = node.operands
        if quotient is not y or condition.op != "greater":
            return None
        total = condition.operands[0]
    return y if node.op == "abs" or (total.op == "sum" and total.operands == (y,)) else None


def _as_clip(node: Node) -> Node:
    if node.op != "minimum" or (inner := node.operands[0]).op != "maximum":
        return node
    return Node("clip", *inner.operands, node.operands[1])


def _in_scaling(node: Node, dtype: np.dtype[Any]) -> Node | None:
    """A fill or a clip of scaled inputs, as part of their scaling and so in their own units."""
    if node.op not in LIMITS:
        return None
    x, *others = node.operands
    stage = x.width == node.width and input_stage(x)
    if not stage or any(each.op != "constant" for each in others):
        return None
    scaling, given = stage[2], [each.parameter for each in others] or [0.0]
    if node.op != "fill":
        low = -np.inf if node.op == "minimum" else given[0]
        high = given[-1] if node.op in ("clip", "minimum") else np.inf
        given = [np.minimum(low, high), high]
    wanted = np.array([np.broadcast_to(each, x.width) for each in given])
    own = wanted * scaling.scale + scaling.mean
    # In the inputs' units, a value can be lost in rounding beside a large mean.
    sizes = np.where(np.isfinite(wanted), abs(wanted), 0)
    slack = np.where(sizes, sizes, sizes.max(axis=0)) * max(8 * np.finfo(dtype).eps, 1e-9)
    if (abs((own.astype(dtype) - scaling.mean) / scaling.scale - wanted) > slack).any():
        return None
    if node.op == "fill":
        is_new = np.isnan(scaling.fill)
        if (is_new & (np.isinf(own) | (own < scaling.low) | (own > scaling.high))).any():
            return None
        return _scaled(*stage, fill=np.where(is_new, own[0], scaling.fill))
    low, high = np.sort(own, axis=0)
    if not (np.all(low < np.inf) and np.all(high > -np.inf) and not np.isnan(own).any()):
        return None
    low, high = np.clip([scaling.low, scaling.high], low, high)
    return _scaled(*stage, low=low, high=high)


def _reading_every_input(output: Node) -> Node:
    """Where one dense node reads some columns, it reads them all with weights of 0 for the rest."""
    nodes = ordered(output)
    uses = uses_of(nodes)
    first = next((node for node in nodes if node.op == "dense"), None)
    if first is None or not (stage := input_stage(first.operands[0])):
        return output
    x, places, scaling = stage
    before = ordered(first.operands[0])
    if all(node.op != "select" for node in before) or any(uses[node] > 1 for node in before):
        return output
    is_sparse = x.width > 4 * len(places) and first.width * x.width > MAX_PADDED_WEIGHTS
    if is_sparse or len(np.unique(places)) < len(places):
        return output
    fields = {name: np.full(x.width, value) for name, value in NEUTRAL.items()}
    for name in ("fill", "low", "high"):  # an unused input must not spread NaN or infinity
        fields[name][:] = 0
    for name, values in vars(scaling).items():
        fields[name][places] = values
    weights = np.zeros((first.width, x.width), first.parameter.matrix.dtype)
    weights[:, places] = first.parameter.matrix
    everything = _scaled(x, np.arange(x.width), Scaling(**fields))
    wide = everything.dense(weights, first.parameter.bias)
    return rebuilt(output, lambda node, operands: wide if node is first else node.on(operands))
