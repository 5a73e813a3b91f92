"""Lays out a list of steps' numbers as the kernels read them (see kernels/program.pxd)."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ..rows import Array
from ..steps import Apply, Dense, Prepare, Shares, Step

STRIP_BYTES = 64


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


def sums_as_dot(outputs: int, inputs: int, strip: int) -> bool:
    """Whether folding each output's partial sums costs less than turning rows into columns.

    This fixes the order of a layer's sums, so changing it changes the bits of saved models.
    """
    return outputs <= 1.5 * strip and inputs > (strip * outputs if outputs > 1 else strip // 2)


class Packed:
    """One step, with the fields of the kernels' Step."""

    relu = False
    alpha = 0.0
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
        super().__init__("dot" if sums_as_dot(outputs, inputs, strip) else "chain", inputs, outputs)
        self.bias = padded(step.bias + 0)  # adding 0 clears the sign of a negative zero
        self._by_input: list[Array] = []
        if self.op == "dot":
            self.weights = padded(step.weights)
            return
        self.weights = np.require(step.weights, requirements=["C", "A"])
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
