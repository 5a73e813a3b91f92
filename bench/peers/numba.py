"""A fused loop written out for one model: sizes and weights are constants, nothing is checked.

One form loops over the weights. The other, for small models, is unrolled to scalars, so that LLVM
vectorises it across rows. Numba's exp and tanh are scalar calls, so tanh is a rational function in
float32, and a batch's last activation may be left to NumPy.
"""

from itertools import product

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from . import SCALAR, Way, define, on_arrays, scalar_names
from .numpy import ACTIVATE

MAX_UNROLLED = 700  # weights; LLVM takes minutes over many more, and no longer vectorises
SCALAR_CALLS = ("sigmoid", "softmax", "log_softmax", "exp", "softplus", "silu", "gelu_tanh", "elu")
OPTIONS = {"fastmath": True, "error_model": "numpy"}


@intrinsic(prefer_literal=True)
def on_stack(_typing, count, like):
    def generate(context, builder, *_):
        return cgutils.alloca_once(builder, context.get_data_type(like), count.literal_value)

    return numba.types.CPointer(like)(count, like), generate


@numba.njit(inline="always", **OPTIONS)
def rational_tanh(z):
    """Lambert's continued fraction to nine terms, within 1e-5."""
    real = np.float32
    z = min(max(z, real(-6.3)), real(6.3))
    s = z * z
    top = real(34459425) + s * (real(4729725) + s * (real(135135) + s * (real(990) + s)))
    low = real(945945) + s * (real(13860) + s * real(45))
    return z * top / (real(34459425) + s * (real(16216200) + s * low))


def looped(i, weights, name, read, write, by_input):
    outputs, inputs = weights.shape
    finish = SCALAR.get(name, "z")
    each = f"for j in range({outputs}):"
    if by_input:  # vectors run along the outputs
        yield f"{each} h{i}[j] = b{i}[j]"
        yield f"for k in range({inputs}):"
        yield f" v = real({read('k')})"
        yield f" {each} h{i}[j] += v * t{i}[k, j]"
        yield f"{each} z = h{i}[j]; {write} = {finish}"
    else:
        yield f"{each}"
        yield f" z = b{i}[j]"
        yield f" for k in range({inputs}): z += real({read('k')}) * w{i}[j, k]"
        yield f" {write} = {finish}"
    if "softmax" in name:
        yield "top = -real(1e30); total = zero"
        yield f"{each} top = max(top, {write})"
        if name == "softmax":
            yield f"{each} {write} = exp({write} - top); total += {write}"
            yield f"{each} {write} /= total"
        else:
            yield f"{each} total += exp({write} - top)"
            yield f"{each} {write} -= top + log(total)"


def looped_row(layers, read, write, by_input):
    for i, (weights, bias, name) in enumerate(layers):
        into = write("j") if i == len(layers) - 1 else f"h{i}[j]"
        yield from looped(i, weights, name, read, into, by_input and len(bias) >= 8)
        read = f"h{i}[{{}}]".format


def unrolled_row(layers, read, write, _by_input):
    values = [f"v{k}" for k in range(layers[0][0].shape[1])]
    yield from (f"{value} = real({read(k)})" for k, value in enumerate(values))
    for i, (weights, bias, name) in enumerate(layers):
        for j, row in enumerate(weights.tolist()):
            terms = "".join(f" + real({w}) * {v}" for w, v in zip(row, values, strict=True))
            yield f"z = real({bias[j].item()}){terms}; u{i}_{j} = {SCALAR[name]}"
        values = [f"u{i}_{j}" for j in range(len(bias))]
    yield from (f"{write(j)} = {value}" for j, value in enumerate(values))


def compiled(work, layers, row_lines, by_input):
    """f(x or its columns, y, start, stop) for a batch, and f(x, y) or f(x) for one row."""
    case, real = work.case, work.dtype.type
    names = scalar_names(real) | {"real": real, "numba": numba, "on_stack": on_stack}
    names |= {"tanh": rational_tanh} if real is np.float32 else {}
    buffers = []
    for i, (weights, bias, _) in enumerate(layers):
        names |= {f"w{i}": weights, f"t{i}": weights.T.copy(), f"b{i}": bias}
        buffers.append(f" h{i} = numba.carray(on_stack({len(bias)}, zero), {len(bias)})")
    inputs, outputs = case.sizes[0], len(layers[-1][1])
    if work.single:
        write = ("y[{}]" if outputs > 1 else f"h{len(layers) - 1}[{{}}]").format
        body = [f" {line}" for line in row_lines(layers, "x[{}]".format, write, by_input)]
        lines = [f"def f(x{', y' * (outputs > 1)}):", *buffers, *body]
        return numba.njit(
            define(lines + [f" return {write(0)}"] * (outputs == 1), **names), **OPTIONS
        )
    # Flat arrays and unsigned indices let LLVM see the constant strides.
    given, read = "x", f"x[numba.uintp(i * {inputs} + {{}})]".format
    if case.form == "fortran":
        read = f"x[numba.uintp(i + {case.rows} * {{}})]".format
    if case.form in ("pandas", "polars"):
        given, read = ", ".join(work.features), "x{}[numba.uintp(i)]".format
    write = f"y[numba.uintp(i * {outputs} + {{}})]".format
    body = [f"  {line}" for line in row_lines(layers, read, write, by_input)]
    lines = [f"def f({given}, y, start, stop):", *buffers, " for i in range(start, stop):", *body]
    return numba.njit(define(lines, **names), **OPTIONS)


def in_parallel(serial, count, parts):
    given = ", ".join(f"a{i}" for i in range(count))
    lines = [
        f"def f({given}, y, start, stop):",
        f" for part in numba.prange({parts}):",
        f"  serial({given}, y, stop * part // {parts}, stop * (part + 1) // {parts})",
    ]
    return numba.njit(define(lines, serial=serial, numba=numba), parallel=True)


def forms(work, layers):
    small = work.case.weights <= MAX_UNROLLED and "softmax" not in layers[-1][2]
    if work.case.form in ("pandas", "polars"):
        return [(unrolled_row, False)] * small
    by_input = {False, max(len(bias) for _, bias, _ in layers) >= 8}
    return [(looped_row, each) for each in by_input] + [(unrolled_row, False)] * small


def one_row(work):
    outputs = len(work.layers[-1][1])
    y = np.empty(outputs, work.dtype)
    for form in forms(work, work.layers):
        function = compiled(work, work.layers, *form)
        if outputs == 1:
            yield from on_arrays(work, function)
        else:
            yield from on_arrays(work, function, y, read=lambda _: y)


def batch_way(work, function, activate):
    rows, shape = work.case.rows, (work.case.rows, len(work.layers[-1][1]))
    if work.case.form in ("pandas", "polars"):  # as for us, the result is a new array

        def on_frame(x):
            y = np.empty(shape, work.dtype)
            function(*[x[name].to_numpy() for name in work.features], y.reshape(-1), 0, rows)
            return activate(y) if activate else y

        return Way(on_frame, (work.x,))
    y = np.empty(shape, work.dtype)
    arguments = work.x.reshape(-1, order="A"), y.reshape(-1), 0, rows
    if not activate:
        return Way(function, arguments, lambda _: y)
    return Way(lambda *given: function(*given) or activate(y), arguments)


def ways(work):
    case, (*hidden, (weights, bias, last)) = work.case, work.layers
    if case.form in ("csr", "float16"):  # Numba has neither type
        return
    if work.single:
        yield from one_row(work)
        return
    endings = [(work.layers, None)] * (last not in SCALAR_CALLS or case.rows <= 3000)
    if last in SCALAR_CALLS and case.rows >= 30:
        endings.append(([*hidden, (weights, bias, "identity")], ACTIVATE[last]))
    for layers, activate in endings:
        serials = [compiled(work, layers, *form) for form in forms(work, layers)]
        for serial, parallel in product(serials, (False, True)):
            if not parallel:
                yield batch_way(work, serial, activate)
            elif case.threads > 1 and work.flops() + work.traffic() > 1e5:
                count = case.sizes[0] if case.form in ("pandas", "polars") else 1
                yield batch_way(work, in_parallel(serial, count, case.threads), activate)


def pipeline_ways(work):
    yield from ways(work.folded())
