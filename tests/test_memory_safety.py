"""Buffers that touch a protected page, where reading or writing a byte too far would crash."""

import ctypes
import mmap
import sys
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from helpers import assert_same_bits, network
from scipy import sparse

import fastneuron as fn

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
KINDS = ["f2", "f4", "f8", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
WIDTHS = [1, 2, 3, 5, 8, 9, 17, 31, 50, 97, 200]
ROWS = [1, 2, 7, 16, 17, 67]


def fenced(values, at_end=True):
    """A C-ordered copy that ends, or starts, at a protected page."""
    page = mmap.PAGESIZE
    room = values.nbytes + -values.nbytes % page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - values.nbytes) * at_end
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def layouts(x, at_end):
    yield fenced(x, at_end)
    yield fenced(x.T, at_end).T
    yield fenced(x[::-1, ::-1], at_end)[::-1, ::-1]
    yield fenced(x[::-1], at_end)[::-1]
    yield fenced(np.repeat(x, 2, axis=1), at_end)[:, at_end::2]
    yield fenced(np.hstack([x, x]), at_end)[:, at_end * x.shape[1] :][:, : x.shape[1]]


def models(rng, width, dtype):
    yield network(rng, (width, 1), dtype)
    yield network(rng, (width, 2), dtype, last="softmax")
    yield network(rng, (width, 19, 3), dtype)
    yield network(rng, (width, 1), dtype, scaling=fn.Scaling(1, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_arrays(compiled, rng, dtype, kind):
    for width in WIDTHS:
        candidates = list(models(rng, width, dtype))
        for rows in ROWS:
            x = rng.integers(0, 3, (rows, width)).astype(kind)
            forms = [*layouts(x, True), *layouts(x, False)]
            for model in candidates:
                expected = model(x.astype(dtype))
                out = fenced(expected)
                assert all((model(form, out=out) == expected).all() for form in forms)
                assert (model(forms[0][-1]) == expected[-1]).all()
            layer = candidates[1].layers[0]
            assert_same_bits(fn.contributions(layer, forms[0]), fn.contributions(layer, x))


@pytest.mark.parametrize("last", ["identity", "relu", "tanh"])
def test_every_tiny_layer(compiled, rng, dtype, last):
    # Each row count puts the start of `out` at another place in a cache line.
    for sizes in product(range(1, 10), repeat=2):
        model, x = network(rng, sizes, dtype, last=last), rng.normal(size=(2500, sizes[0]))
        x = x.astype(dtype)
        expected = model(np.asfortranarray(x))
        for rows, at_end in product([*range(15, 19), *range(31, 48), 101, 2500], (True, False)):
            out = fenced(expected[:rows] * 0, at_end)
            assert_same_bits(model(fenced(x[:rows], at_end), out=out), expected[:rows])


@pytest.mark.parametrize("kind", ["f4", "f8", "u1", "?"])
def test_arrow_columns(compiled, rng, dtype, kind):
    def column(values, valid):
        def bits(flags):
            return np.packbits(flags, bitorder="little")

        buffers = [
            pa.py_buffer(fenced(b)) for b in (bits(valid), bits(values) if kind == "?" else values)
        ]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)

    for model in models(rng, 3, dtype):
        for rows in (1, 8, 31, 32, 33, 40, 64, 100):
            x, valid = rng.integers(0, 3, (3, rows)).astype(kind), rng.random((3, rows)) < 0.9
            table = pa.table(list(map(column, x, valid)), names=[*"abc"])
            expected = model(np.where(valid, x, np.nan).T)
            for first in range(min(rows, 9)):
                assert_same_bits(model(table[first:]), expected[first:])


@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize("kind", ["f4", "f8", "u1"])
def test_sparse_rows(compiled, rng, dtype, index, kind):
    for width in WIDTHS:
        for model in models(rng, width, dtype):
            x = sparse.csr_array(rng.integers(0, 2, (9, width)).astype(kind))
            expected = model(x)
            x.data = fenced(x.data)
            x.indices, x.indptr = (fenced(each.astype(index)) for each in (x.indices, x.indptr))
            assert_same_bits(model(x), expected)


@pytest.mark.filterwarnings("ignore::fastneuron.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["f2", "f4", "f8", "u1"])
def test_fitting(compiled, rng, kind):
    for width, rows in [(1, 2), (3, 49), (8, 97), (17, 50), (33, 385)]:
        x, y = rng.integers(0, 9, (rows, width)).astype(kind), np.arange(rows) % 2.0
        for options in ({"l2": 1}, {"activation": "step", "epochs": 2}, {"hidden": 5, "epochs": 2}):
            expected = fn.fit(x, y, **options).model(x)
            for form in layouts(x, True):
                model = fn.fit(
                    form, fenced(y), sample_weight=fenced(np.ones(rows)), **options
                ).model
                np.testing.assert_allclose(model(x), expected, atol=1e-5)
