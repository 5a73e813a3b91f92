"""A fused loop written out for one model: sizes and weights are constants, nothing is checked."""

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from . import SCALAR, Way, define, on_arrays, scalar_names


@intrinsic(prefer_literal=True)
def on_stack(_typing, count, like):
    def generate(context, builder, *_):
        return cgutils.alloca_once(builder, context.get_data_type(like), count.literal_value)

    return numba.types.CPointer(like)(count, like), generate


def layer_lines(i, shape, name, read, write, by_input):
    outputs, inputs = shape
    finish = SCALAR.get(name, "z")
    each = f"for j in range({outputs}):"
    if by_input:  # vectors run along the outputs
        yield f"{each} h{i}[j] = b{i}[j]"
        yield f"for k in range({inputs}):"
        yield f" v = real({read.format('k')})"
        yield f" {each} h{i}[j] += v * t{i}[k, j]"
        yield f"{each} z = h{i}[j]; {write} = {finish}"
    else:
        yield f"{each}"
        yield f" z = b{i}[j]"
        yield f" for k in range({inputs}): z += real({read.format('k')}) * w{i}[j, k]"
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


def compiled(work, by_input, parallel):
    names = scalar_names(work.dtype.type) | {"real": work.dtype.type, "numba": numba}
    names["on_stack"] = on_stack
    scalar = work.single and work.case.sizes[-1] == 1
    row = "" if work.single else "i, "
    buffers, body, read = [], [], f"x[{row}{{}}]"
    for i, (weights, bias, name) in enumerate(work.layers):
        names |= {f"w{i}": weights, f"t{i}": weights.T.copy(), f"b{i}": bias}
        buffers.append(f"h{i} = numba.carray(on_stack({len(bias)}, zero), {len(bias)})")
        write = f"y[{row}j]" if i == len(work.layers) - 1 and not scalar else f"h{i}[j]"
        body += layer_lines(i, weights.shape, name, read, write, by_input and len(bias) >= 8)
        read = f"h{i}[{{}}]"
    options = {"fastmath": True, "error_model": "numpy"}
    if work.single:
        head = ["def f(x):" if scalar else "def f(x, y):", *(f" {line}" for line in buffers + body)]
        lines = head + [f" return {read.format(0)}"] * scalar
        return numba.njit(define(lines, **names), **options)
    lines = [f"def f(x, y{', start, stop' * parallel}):", *(f" {line}" for line in buffers)]
    lines += [f" for i in range({'start, stop' if parallel else 'len(x)'}):"]
    serial = numba.njit(define([*lines, *(f"  {line}" for line in body)], **names), **options)
    if not parallel:
        return serial
    parts = work.case.threads

    @numba.njit(parallel=True)
    def spread(x, y):
        for part in numba.prange(parts):
            serial(x, y, len(x) * part // parts, len(x) * (part + 1) // parts)

    return spread


def ways(work):
    case = work.case
    if case.form == "csr":
        return
    shape = case.sizes[-1] if work.single else (case.rows, case.sizes[-1])
    y = np.empty(shape, work.dtype)
    extra = () if work.single and y.size == 1 else (y,)
    read = (lambda _: y) if extra else (lambda result: result)
    modes = (
        {False} if case.threads == 1 or work.single else {work.flops() > 1e4, work.flops() > 1e7}
    )
    for by_input in {False, max(case.sizes[1:]) >= 8}:
        for parallel in modes:
            function = compiled(work, by_input, parallel)
            if case.form in ("uint8", "int8"):
                yield Way(function, (work.x, *extra), read)
            else:
                yield from on_arrays(work, function, *extra, read=read)
