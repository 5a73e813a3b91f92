"""Prints the back end and a hash of many results, for comparing bits across machines."""

import hashlib
from itertools import product

import numpy as np

import fastneuron as fn
from fastneuron.activations import ACTIVATIONS

SHAPES = [(3, 1), (13, 1), (50, 1), (300, 1), (200, 7), (300, 19), (21, 50, 10), (7, 130, 33, 1)]


def fingerprint():
    rng, digest = np.random.default_rng(0), hashlib.sha256()
    for dtype, name, sizes in product(("f4", "f8"), ACTIVATIONS, SHAPES):
        shapes = zip(sizes[1:], sizes, strict=False)
        layers = [fn.Layer(rng.random(shape) - 0.5, 0.1, name, dtype=dtype) for shape in shapes]
        x = (rng.random((70, sizes[0])) - 0.5) * (1 << rng.integers(0, 10, (70, 1)))
        y = fn.Network(layers)(x)
        digest.update(np.where(np.isnan(y), 12345, y).tobytes())  # NaN's sign is not promised
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    print(fn.info().backend, fingerprint())
