"""Arrays that begin at a cache line, as the kernels want their numbers."""

import math

import numpy as np

from ..checks import Array

STRIP_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + STRIP_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % STRIP_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def padded(values: Array) -> Array:
    """An aligned copy, with zeros after each row up to whole strips."""
    width, unit = values.shape[-1], STRIP_BYTES // values.itemsize
    result = aligned_zeros((*values.shape[:-1], width + -width % unit), values.dtype)
    result[..., :width] = values
    return result
