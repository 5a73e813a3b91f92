"""Hand-written NumPy, in place, with SciPy for sparse input and erf."""

import numpy as np
from scipy import special

from . import SCALAR, Way, define, on_arrays, scalar_names


def sigmoid(z):
    np.exp(np.negative(z, z), z)
    z += 1
    return np.reciprocal(z, z)


def softmax(z):
    z -= z.max(-1, keepdims=True)
    np.exp(z, z)
    z /= z.sum(-1, keepdims=True)
    return z


def log_softmax(z):
    z -= z.max(-1, keepdims=True)
    z -= np.log(np.exp(z).sum(-1, keepdims=True))
    return z


def gelu_tanh(z):
    u = z * z
    u *= 0.07135481627260025
    u += 1.5957691216057308
    u *= z
    return np.multiply(z, sigmoid(u), z)


ACTIVATE = {
    "identity": lambda z: z,
    "step": lambda z: np.greater(z, 0, z),
    "unit_step": lambda z: np.greater_equal(z, 0, z),
    "sigmoid": sigmoid,
    "tanh": lambda z: np.tanh(z, z),
    "relu": lambda z: np.maximum(z, 0, out=z),
    "leaky_relu": lambda z: np.maximum(z, z * 0.01, out=z),
    "elu": lambda z: np.maximum(z, np.expm1(np.minimum(z, 0)), out=z),
    "softplus": lambda z: np.log1p(np.exp(z, z), z),
    "silu": lambda z: np.multiply(z, sigmoid(z.copy()), z),
    "gelu": lambda z: np.multiply(z, special.ndtr(z), z),
    "gelu_tanh": gelu_tanh,
    "exp": lambda z: np.exp(z, z),
    "modified_huber": lambda z: np.clip(z * 0.5 + 0.5, 0, 1, z),
    "softmax": softmax,
    "log_softmax": log_softmax,
}


def forward(work, small, buffered):
    names, lines = scalar_names() | {"np": np}, ["def f(z):"]
    for i, (weights, bias, name) in enumerate(work.layers):
        neuron = len(bias) == 1 and i == len(work.layers) - 1
        names[f"w{i}"] = weights[0] if neuron else np.ascontiguousarray(weights.T)
        names[f"b{i}"] = bias.item() if neuron else bias
        names[f"g{i}"] = ACTIVATE[name]
        if small and name == "sigmoid":
            names[f"g{i}"] = lambda z: special.expit(z, z)
        if neuron and work.single:
            lines += [f" z = float(w{i}.dot(z)) + b{i}", f" z = {SCALAR[name]}"]
            continue
        if buffered:
            rows = () if work.single else (work.case.rows,)
            names[f"o{i}"] = np.empty((*rows, *names[f"w{i}"].shape[1:]), work.dtype)
        lines += [f" z = z.dot(w{i}{f', o{i}' * buffered})", f" z += b{i}"]
        lines += [f" z = g{i}(z)"] * (name != "identity")
    return define([*lines, " return z"], **names)


def ways(work):
    if work.case.form == "csr":
        yield Way(forward(work, False, False), (work.x,))
    for small in [False, True][: 1 + (work.case.rows <= 1000)]:
        yield from on_arrays(work, forward(work, small, buffered=True))


def pipeline_ways(work):
    yield from ways(work.folded())


def shares_ways(work):
    weights = work.layers[0][0]
    yield Way(np.multiply, (work.x[:, None], weights) if weights[1:].size else (work.x, weights[0]))
