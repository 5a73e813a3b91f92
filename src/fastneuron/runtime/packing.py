"""Lays out a schedule and its numbers as the kernels read them (see kernels/program.pxd)."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..checks import Array
from ..graph.node import Node, Weights
from ..graph.ops import OPS
from ..graph.schedule import Step, scheduled
from ..inputs.arrays import converted
from . import engine
from .aligned import STRIP_BYTES, aligned_zeros, padded

FEWEST_OUTPUTS = 10  # a head of up to this many has groups of two quads, which also fixes its bits


def order_of_sums(outputs: int, inputs: int, strip: int) -> str:
    """The order (see kernels/kernel.pyx) that serves both a single row and a batch best.

    Changing this changes the bits of saved models.
    """
    if outputs == 1:
        return "dot" if inputs > strip // 2 else "chain"
    if outputs <= FEWEST_OUTPUTS:
        return "head" if 16 * inputs >= strip * (32 + 3 * outputs) else "chain"
    return "head" if outputs <= 2.5 * strip and inputs * strip >= 80 * outputs else "chain"


def _by_groups(weights: Array, bias: Array, quad: int, quads: int, by_strips: bool) -> Array:
    groups = padded(weights).reshape(len(weights), -1, quad * quads).transpose(1, 0, 2)
    table = np.zeros((1 + len(groups), groups[0].size), weights.dtype)
    table[0, : len(bias) * quad] = np.repeat(bias, quad)
    table[1:] = groups.reshape(len(groups), -1)
    table = padded(table)
    if by_strips:
        strips = table[1:].reshape(len(groups), -1, 4 * quad)
        strips.reshape(-1)[:] = strips.transpose(1, 0, 2).ravel()
    return table


class PackedLayer:
    """Weights, with the fields of the kernels' Step."""

    quads = 0
    strips: Array | None = None

    def __init__(self, given: Weights, kernels: ModuleType, order: str | None = None) -> None:
        self.outputs, self.inputs = outputs, inputs = given.matrix.shape
        strip = STRIP_BYTES // given.matrix.itemsize
        self.order = order or order_of_sums(outputs, inputs, strip)
        self.bias = padded(given.bias + 0)  # adding 0 clears the sign of a negative zero
        self._by_input: list[Array] = []
        if self.order in ("dot", "products"):
            self.weights = padded(given.matrix)
            return
        self.weights = np.require(given.matrix, requirements=["C", "A"])
        if self.order == "head":
            self.quads = 2 if outputs <= FEWEST_OUTPUTS else 1
            bias, by_strips = self.bias[:outputs], kernels.heads_by_strips
            self.strips = _by_groups(given.matrix, bias, strip // 4, self.quads, by_strips)
            return
        self.strips = aligned_zeros((len(self.bias) // strip, inputs, strip), self.weights.dtype)
        engine.fill_strips(kernels, self.weights, self.strips)

    def by_input(self) -> Array:
        """Each input's weights side by side, for sparse rows, with a strip to spare at the end."""
        if not self._by_input:
            size = self.inputs * self.outputs
            flat = aligned_zeros((size + STRIP_BYTES,), self.weights.dtype)
            flat[:size].reshape(self.inputs, self.outputs)[:] = self.weights[:, : self.inputs].T
            self._by_input.append(flat)
        return self._by_input[0]


class Operand(NamedTuple):
    slot: int
    is_input: bool
    width: int
    constant: Array | None


@dataclass
class PackedStep:
    routine: str
    operands: list[Operand]
    result: int
    spare: int
    frees: bool
    width: int
    loop: str | None = None  # the name of the kernels' function
    alpha: float = 0.0
    layer: PackedLayer | None = None
    places: Array | None = None
    relu: bool = False


# A model's scoring methods share their layers' packed weights.
_packed_layers: WeakKeyDictionary[Weights, dict[ModuleType, PackedLayer]] = WeakKeyDictionary()


class Packed:
    """The kernels' Schedule."""

    def __init__(self, output: Node, dtype: np.dtype[Any], kernels: ModuleType) -> None:
        schedule = scheduled(output)
        self.steps = steps = _fused(schedule.steps, dtype, kernels)
        is_centred, first = steps[0].routine == "centre", schedule.steps[0]
        self.slots = schedule.slots
        self.inputs = next(each.width for each in steps[0].operands if each.is_input)
        self.widest = max(step.width for step in steps[is_centred:])
        self.last_writer = max(i for i, step in enumerate(steps) if step.routine != "activation")
        self.sums_input = is_centred or (first.node.op == "dense" and first.frees)


def _fused(given: list[Step], dtype: np.dtype[Any], kernels: ModuleType) -> list[PackedStep]:
    steps: list[PackedStep] = []
    for before, step in zip([None, *given], given, strict=False):
        packed = _pack_step(step, dtype, kernels)
        follows = before and before.node is step.node.operands[0]
        last = steps[-1] if follows and step.frees else None
        if last and step.node.op == "relu" and last.routine == "chain" and last.width > 1:
            last.relu = True
            continue
        if last and before and packed.routine == "dot" and _is_centring(before):
            last.routine = "centre"
        steps.append(packed)
    return steps


def _is_centring(step: Step) -> bool:
    if step.node.op != "subtract" or not step.frees:
        return False
    x, mean = step.node.operands
    return mean.op == "constant" and mean.width == x.width


def _pack_step(step: Step, dtype: np.dtype[Any], kernels: ModuleType) -> PackedStep:
    node, operands = step.node, []
    for slot, each in zip(step.operands, node.operands, strict=True):
        constant = padded(converted(each.parameter, dtype)) if each.op == "constant" else None
        operands.append(Operand(slot, each.op == "input", each.width, constant))
    routine = str(OPS[node.op].kernel)
    packed = PackedStep(routine, operands, step.result, step.spare, step.frees, node.width)
    if node.op == "dense":
        layouts = _packed_layers.setdefault(node.parameter, {})
        packed.layer = layouts.get(kernels) or PackedLayer(node.parameter, kernels)
        layouts[kernels] = packed.layer
        packed.routine = packed.layer.order
    elif node.op == "products":
        packed.layer = PackedLayer(node.parameter, kernels, "products")
    elif node.op == "select":
        packed.places = np.require(node.parameter, np.intp, ["C", "A"])
    elif packed.routine in ("activation", "broadcast"):
        packed.loop, packed.alpha = f"{node.op}_loop", node.parameter or 0.0
    return packed
