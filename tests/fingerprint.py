"""Hashes of many results. Run it to print one hash of them all, for comparing machines.

With --pin it rewrites data/golden.json, which a release that changes any bit must do and announce.
"""

import hashlib
import json
import sys
from itertools import product
from pathlib import Path

import numpy as np

import fastneuron as fn

GOLDEN = Path(__file__).parent / "data/golden.json"
ACTIVATIONS = (
    "identity", "step", "unit_step", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus",
    "silu", "gelu", "gelu_tanh", "exp", "modified_huber", "softmax", "log_softmax",
)  # fmt: skip
SHAPES = [
    (3, 1), (13, 1), (50, 1), (300, 1), (12, 2), (200, 7), (300, 19), (21, 50, 10), (7, 130, 33, 1),
]  # fmt: skip
METHODS = {
    "output": lambda model, x: model(x),
    "preactivation": lambda model, x: model.preactivation(x),
    "predict": lambda model, x: model.predict(x[1:]),
    "threshold": lambda model, x: model.predict(x[1:], 0.3),
    "predict_proba": lambda model, x: model.predict_proba(x),
    "predict_log_proba": lambda model, x: model.predict_log_proba(x),
    "contributions": fn.contributions,
}


def variants(rng, model):
    yield model
    mean, scale = 100 * rng.random((2, model.n_inputs)) + 0.1
    yield model.replace(scaling=fn.Scaling(scale=scale))
    yield model.replace(scaling=fn.Scaling(mean, scale))
    yield model.replace(scaling=fn.Scaling(mean, scale, fill=0.3, low=-50.1, high=mean))
    if model.n_outputs > 1:
        named = model.replace(classes=np.arange(model.n_outputs) + 5)
        yield named
        yield named.replace(conventions=fn.Conventions(ties="last", all_zero="zero"))


def cases(rng, dtype, name):
    for sizes in SHAPES:
        shapes = zip(sizes[1:], sizes, strict=False)
        layers = [fn.Layer(rng.random(shape) - 0.5, 0.1, name, dtype=dtype) for shape in shapes]
        x = (rng.random((70, sizes[0])) - 0.5) * (1 << rng.integers(0, 10, (70, 1)))
        x[0, 0] = np.nan
        for model in variants(rng, fn.Network(layers) if layers[1:] else layers[0]):
            yield model, x


def hashes():
    digests = {}
    for dtype, name in product(("float32", "float64"), ACTIVATIONS):
        for (model, x), method in product(cases(np.random.default_rng(0), dtype, name), METHODS):
            if (name, method) == ("modified_huber", "predict_log_proba"):
                continue  # its logarithm is NumPy's
            try:
                y = METHODS[method](model, x)
            except (TypeError, ValueError):
                continue  # the model has no such method, which the hash then pins too
            digest = digests.setdefault(f"{name} {method} {dtype}", hashlib.sha256())
            digest.update(np.where(np.isnan(y), 12345, y).tobytes())  # NaN's sign is not promised
    return {name: digest.hexdigest()[:12] for name, digest in digests.items()}


if __name__ == "__main__":
    text = json.dumps(hashes(), indent=0) + "\n"
    if "--pin" in sys.argv:
        GOLDEN.write_text(text)
    print(fn.info().backend, hashlib.sha256(text.encode()).hexdigest()[:16])
