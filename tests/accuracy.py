"""Measures each activation's worst error. Run it to sweep all 2**32 float32 inputs."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import mpmath
import numpy as np
from helpers import on
from scipy import special

import fastneuron as fn

# The bound that docs/numerics.md promises, in units in the last place, and the true value.
ACCURACY = {
    "exp": (1.5, lambda z, m: m.exp(z)),
    "sigmoid": (3, lambda z, m: m.sigmoid(z)),
    "tanh": (3, lambda z, m: m.tanh(z)),
    "elu": (2, lambda z, m: m.where(z > 0, z, m.expm1(z))),
    "softplus": (3, lambda z, m: m.where(z > 0, z, 0) + m.log1p(m.exp(-abs(z)))),
    "silu": (4, lambda z, m: z * m.sigmoid(z)),
    "gelu": (7, lambda z, m: z * m.ncdf(z)),
    "gelu_tanh": (4, lambda z, m: z * m.sigmoid(m.sqrt(8 / m.pi) * (z + z**3 * 44715 / 10**6))),
    "leaky_relu": (1, lambda z, m: m.where(z > 0, z, z / 100)),
    "modified_huber": (0.5, lambda z, m: m.where(z > 1, 1, m.where(z < -1, 0, (z + 1) / 2))),
    "relu": (0, lambda z, m: m.where(z > 0, z, 0)),
    "step": (0, lambda z, m: m.where(z > 0, 1, 0)),
    "unit_step": (0, lambda z, m: m.where(z >= 0, 1, 0)),
}
BOUNDS = {name: bound for name, (bound, _) in ACCURACY.items()}

DOUBLE = SimpleNamespace(
    exp=np.exp, expm1=np.expm1, log1p=np.log1p, tanh=np.tanh, ncdf=special.ndtr, sqrt=np.sqrt,
    pi=np.pi, where=np.where, sigmoid=special.expit,
)  # fmt: skip
EXACT = SimpleNamespace(
    **{name: getattr(mpmath, name) for name in vars(DOUBLE) if name != "where"},
    where=lambda condition, a, b: a if condition else b,
)


def truth(name, z, m):
    return ACCURACY[name][1](z, m)


def errors_in_float32(name, z, results):
    """For each result, the error at each z in units in the last place."""
    with np.errstate(all="ignore"):
        exact = np.asarray(truth(name, z.astype(np.float64), DOUBLE), np.float64)
        rounded = exact.astype(np.float32)
        unit = np.ldexp(1.0, np.frexp(np.maximum(abs(exact), 2.0**-126))[1] - 24)
        return [np.where((y == rounded) & np.isinf(y), 0, abs(y - exact) / unit) for y in results]


def errors_in_float64(name, z, results):
    with mpmath.workdps(40):
        exact = [mpmath.mpf(truth(name, mpmath.mpf(value), EXACT)) for value in z.tolist()]
        units = [mpmath.ldexp(1, mpmath.frexp(max(abs(e), 2.0**-1022))[1] - 53) for e in exact]
        return [
            np.array(
                [
                    0.0 if abs(e) >= 2**1024 and np.isinf(y) else float(abs(y - e) / unit)
                    for y, e, unit in zip(result.tolist(), exact, units, strict=True)
                ]
            )
            for result in results
        ]


def worst_errors(name, z, backends):
    """For each back end, the worst error and the input that has it."""
    neuron = fn.Neuron(1.0, activation=name, dtype=z.dtype)
    measure = errors_in_float32 if z.dtype == np.float32 else errors_in_float64
    errors = measure(name, z, [on(backend, neuron)(z) for backend in backends])
    errors = [np.nan_to_num(each, nan=np.inf) for each in errors]
    return [(float(each.max()), z[each.argmax()]) for each in errors]


def samples(dtype, count):
    """Spread over magnitudes, over the middle, and over the tails where results underflow."""
    rng = np.random.default_rng(0)
    edge, smallest = (110, -44) if dtype == np.float32 else (760, -322)
    spread = rng.choice([-1, 1], count) * 10 ** rng.uniform(smallest, 3, count)
    ranges = [rng.uniform(-limit, limit, count) for limit in (1, 5, 40, edge)]
    return np.concatenate([spread, *ranges]).astype(dtype)


def sweep(name, backends):
    def block(first):
        z = (np.arange(1 << 18, dtype=np.uint32) + np.uint32(first)).view(np.float32)
        return worst_errors(name, z, backends) if np.isfinite(z[0]) else [(0, 0)] * len(backends)

    with ThreadPoolExecutor(2) as threads:
        blocks = list(threads.map(block, range(0, 1 << 32, 1 << 18)))
    return [max(column) for column in zip(*blocks, strict=True)]


if __name__ == "__main__":
    fn.set_num_threads(1)
    backends = list(dict.fromkeys([fn.info().backend, "portable"]))
    broken = False
    for name in sys.argv[1:] or BOUNDS:
        single, double = sweep(name, backends), worst_errors(name, samples("f8", 40_000), backends)
        for backend, (error, z), (error64, z64) in zip(backends, single, double, strict=True):
            print(f"{name:15}{backend:9} float32 {error:.2f} at {z!s:15}", end="")
            print(f" float64 {error64:.2f} at {z64}", flush=True)
            broken |= max(error, error64) > BOUNDS[name]
    sys.exit(broken)
