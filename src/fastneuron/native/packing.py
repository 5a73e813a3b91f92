"""Lays out a list of steps' numbers as the kernels read them (see kernels/program.pxd)."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ..rows import Array
from ..steps import Apply, Dense, Prepare, Shares, Step

STRIP_BYTES = 64
FEWEST_OUTPUTS = 10  # a head of up to this many has groups of two quads, which also fixes its bits


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + STRIP_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % STRIP_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def padded(values: Array, strips: int = 1) -> Array:
    """An aligned copy, with zeros after each row up to a multiple of this many strips."""
    width = values.shape[-1]
    unit = strips * STRIP_BYTES // values.itemsize
    result = aligned_zeros((*values.shape[:-1], width + -width % unit), values.dtype)
    result[..., :width] = values
    return result


def order_of_sums(outputs: int, inputs: int, strip: int) -> str:
    """The order (see kernels/kernel.pyx) that serves both a single row and a batch best.

    Changing this changes the bits of saved models.
    """
    if outputs == 1:
        return "dot" if inputs > strip // 2 else "chain"
    if outputs <= FEWEST_OUTPUTS:
        return "head" if 16 * inputs >= strip * (32 + 3 * outputs) else "chain"
    return "head" if outputs <= 2.5 * strip and inputs * strip >= 80 * outputs else "chain"


def _by_groups(weights: Array, bias: Array, quad: int, quads: int) -> Array:
    groups = padded(weights).reshape(len(weights), -1, quad * quads).transpose(1, 0, 2)
    table = np.zeros((1 + len(groups), groups[0].size), weights.dtype)
    table[0, : len(bias) * quad] = np.repeat(bias, quad)
    table[1:] = groups.reshape(len(groups), -1)
    return padded(table)


class Packed:
    """One step, with the fields of the kernels' Step."""

    relu = False
    alpha = 0.0
    quads = 0
    bias: Array | None = None
    weights: Array | None = None
    strips: Array | None = None

    def __init__(self, op: str, inputs: int, outputs: int) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs


class PackedDense(Packed):
    weights: Array

    def __init__(self, step: Dense) -> None:
        outputs, inputs = step.weights.shape
        strip = STRIP_BYTES // step.weights.itemsize
        super().__init__(order_of_sums(outputs, inputs, strip), inputs, outputs)
        self.bias = padded(step.bias + 0)  # adding 0 clears the sign of a negative zero
        self._by_input: list[Array] = []
        if self.op == "dot":
            self.weights = padded(step.weights)
            return
        self.weights = np.require(step.weights, requirements=["C", "A"])
        if self.op == "head":
            self.quads = 2 if outputs <= FEWEST_OUTPUTS else 1
            self.strips = _by_groups(step.weights, self.bias[:outputs], strip // 4, self.quads)
            return
        self.strips = aligned_zeros((len(self.bias) // strip, inputs, strip), step.weights.dtype)
        whole, rest = divmod(outputs, strip)
        blocks = self.weights[: whole * strip].reshape(whole, strip, inputs)
        self.strips[:whole] = blocks.transpose(0, 2, 1)
        self.strips[whole:, :, :rest] = self.weights[whole * strip :].T

    def by_input(self) -> Array:
        """Each input's weights side by side, for sparse rows, with a strip to spare at the end."""
        if not self._by_input:
            size = self.inputs * self.outputs
            flat = aligned_zeros((size + STRIP_BYTES,), self.weights.dtype)
            flat[:size].reshape(self.inputs, self.outputs)[:] = self.weights[:, : self.inputs].T
            self._by_input.append(flat)
        return self._by_input[0]


# A model's scoring methods share their layers' packed weights.
_packed_layers: WeakKeyDictionary[Dense, PackedDense] = WeakKeyDictionary()


def pack(steps: Sequence[Step]) -> list[Packed]:
    """Pack steps that do not start with an Apply."""
    result: list[Packed] = []
    for step in steps:
        if isinstance(step, Dense):
            if step not in _packed_layers:
                _packed_layers[step] = PackedDense(step)
            # A shallow copy, since only some methods fuse a ReLU into it.
            result.append(object.__new__(PackedDense))
            vars(result[-1]).update(vars(_packed_layers[step]))
        elif isinstance(step, Prepare):
            result.append(Packed("prepare", step.width, step.width))
            result[-1].weights = padded(np.stack([step.fill, step.low, step.high, step.mean]))
        elif isinstance(step, Shares):
            result.append(Packed("shares", step.weights.shape[1], step.weights.size))
            result[-1].weights = padded(step.weights)
        elif step.name == "relu" and result[-1].op == "chain" and result[-1].outputs > 1:
            result[-1].relu = True
        elif step.name != "identity":
            result.append(_pack_apply(step, result[-1].outputs))
    return result


def _pack_apply(step: Apply, width: int) -> Packed:
    packed = Packed(step.name, width, step.outputs(width))
    packed.alpha = step.alpha
    return packed
