"""One module for each contender. Its `ways(work)` yields every way that an expert might try."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Way(NamedTuple):
    call: Callable
    arguments: tuple
    read: Callable[[Any], Any] = lambda result: result  # untimed: gets the numbers for checking
    tolerance: float | None = None
    out: Any = None  # passed by keyword

    def run(self):
        return self.call(*self.arguments, **({} if self.out is None else {"out": self.out}))


def on_arrays(work, call, *extra, batch_only=False, **options):
    """The ways to use a function of a float array, paying for any conversion that it needs."""
    if work.case.form == "csr":
        return
    convert = work.to_array()
    promote = batch_only and work.single
    if convert is None:
        yield Way(call, (work.x[None] if promote else work.x, *extra), **options)
    elif promote:
        yield Way(lambda x: call(convert(x)[None], *extra), (work.x,), **options)
    else:
        yield Way(lambda x: call(convert(x), *extra), (work.x,), **options)


def define(lines, **names):
    """Compile the lines as a function `f`, so that no loop over layers is timed."""
    exec("\n".join(lines), names)
    return names["f"]


# The scalar formulas that plain Python and Numba share.
SCALAR = {
    "identity": "z",
    "step": "one if z > 0 else zero",
    "unit_step": "one if z >= 0 else zero",
    "sigmoid": "one / (one + exp(-z))",
    "tanh": "tanh(z)",
    "relu": "max(z, zero)",
    "leaky_relu": "max(z, slope * z)",
    "elu": "z if z > 0 else expm1(z)",
    "softplus": "log1p(exp(z))",
    "silu": "z / (one + exp(-z))",
    "gelu": "half * z * (one + erf(z * root_half))",
    "gelu_tanh": "z / (one + exp(z * (linear + cubic * z * z)))",
    "exp": "exp(z)",
    "modified_huber": "min(max(half * z + half, zero), one)",
}


def scalar_names(real=float):
    constants = {"zero": 0, "one": 1, "half": 0.5, "slope": 0.01, "root_half": 0.5**0.5}
    constants |= {"linear": -1.5957691216057308, "cubic": -0.07135481627260025}
    functions = ("exp", "tanh", "expm1", "log", "log1p", "erf")
    return {name: real(value) for name, value in constants.items()} | {
        name: getattr(math, name) for name in functions
    }
