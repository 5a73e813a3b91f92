import sys

import numpy as np
import pytest
from helpers import assert_same_bits, linux, network, output_of, unsanitized

import fastneuron as fn

KINDS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g", ">f4", ">i2"]
SHAPES = [(1, 1), (3, 1), (11, 1), (45, 1), (45, 2), (201, 1), (21, 10, 3)]


def values(rng, shape, kind):
    kind = np.dtype(kind)
    if kind.kind in "iu":
        limits = np.iinfo(kind)
        native = kind.newbyteorder("=")
        return rng.integers(limits.min, limits.max, shape, native, endpoint=True).astype(kind)
    return (rng.normal(size=shape) > 0) if kind.kind == "b" else rng.normal(size=shape).astype(kind)


def misaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def layouts(x):
    yield x
    yield np.asfortranarray(x)
    yield x[::-1, ::-1]
    yield np.asfortranarray(x)[::-1]
    yield np.asfortranarray(x)[:, ::-1]
    yield np.repeat(x, 2, axis=1)[1::3, ::2]
    yield np.tile(x, 3)[:, : x.shape[1]]
    yield np.broadcast_to(x[0], x.shape)
    yield np.broadcast_to(x[:, :1], x.shape)
    yield misaligned(x)
    yield x[:6].reshape(2, 3, -1).transpose(1, 0, 2)
    yield np.asfortranarray(x)[3]


@pytest.mark.parametrize("kind", KINDS)
def test_every_dtype_and_layout_gives_the_same_bits(backend, dtype, rng, kind):
    for sizes in SHAPES[:: 3 if backend == "python" else 1]:
        model = network(rng, sizes, dtype)
        for x in layouts(values(rng, (7 if backend == "python" else 555, sizes[0]), kind)):
            assert_same_bits(model(x), model(np.array(x, dtype, order="C")))


def test_every_float16(compiled, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(fn.Neuron(1.0, dtype=dtype)(x), x.astype(dtype))


def test_any_nonzero_byte_is_true(backend):
    assert fn.Neuron([1, 1, 1])(np.array([0, 2, 255], np.uint8).view(bool)) == 2


def test_a_masked_entry_is_nan(backend):
    x = np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [0, 1]])
    neuron = fn.Neuron([1, 10])
    assert_same_bits(neuron(x), np.array([21, np.nan]))
    assert neuron.replace(scaling=fn.Scaling(fill=0))(x).tolist() == [21, 3]
    assert x.data[1, 1] == 4


def test_large_input_converted_in_pieces(rng):
    model, x = network(rng, (5, 3), np.float64), rng.normal(size=(3, 70_000, 5))
    assert_same_bits(model(x.astype(">f8")), model(x))
    assert_same_bits(model(x[:, :-1]), model(x)[:, :-1])
    assert_same_bits(model(np.ma.masked_greater(x, 2)), model(np.where(x > 2, np.nan, x)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_a_read_only_map_of_more_than_2_to_the_31_elements(tmp_path):
    shape, path = (2**21 + 3, 1024), tmp_path / "pixels"
    with open(path, "wb") as file:
        file.seek(shape[0] * shape[1] - 1)
        file.write(b"\7")
    y = fn.Neuron(np.ones(1024, np.float32))(np.memmap(path, np.uint8, "r", shape=shape))
    assert y[-1] == y.sum() == 7


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors(rng, library):
    module = pytest.importorskip(library)
    model, x = network(rng, (6, 2), np.float32), rng.integers(-9, 9, (20, 6)).astype(np.float32)
    if library == "torch":
        tensors = [module.tensor(x, requires_grad=True), module.tensor(x.T).T.bfloat16()]
    else:
        tensors = [module.asarray(x), module.asarray(x, module.bfloat16)]
    for tensor in tensors:
        assert_same_bits(model(tensor), model(x))


MEMORY = """
import numpy as np, fastneuron as fn
{imports}
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
def make(rows):
    a = np.ones((rows, 4), np.int16)
    return {expression}
fn.set_num_threads(2)
model = fn.Network([fn.Layer(np.ones((64, 4))), fn.Neuron(np.ones(64), 0, "sigmoid")], dtype="f4")
model(make(9))
for rows in (10**6, 10**7):
    x = make(rows)
    open("/proc/self/clear_refs", "w").write("5")
    before = peak()
    y = model(x)
    print(peak() - before - 4 * rows)
    del x, y
"""


@linux
@unsanitized
@pytest.mark.parametrize(
    ("library", "expression"),
    [
        ("numpy", "a"),
        ("numpy", "np.asfortranarray(a, '>f8')"),
        ("numpy", "np.ma.masked_equal(a, 1)"),
        ("pandas", "pandas.DataFrame(a).astype({0: 'Int8', 1: bool, 2: 'f8'})"),
        ("polars", "polars.DataFrame(a).cast({'column_0': bool}).shift(1)"),
        ("pyarrow", "pyarrow.table({str(k): a[:, k] for k in range(4)})"),
        ("scipy.sparse", "scipy.sparse.csr_array(a)"),
    ],
)
def test_extra_memory_is_the_output_and_10_mb_a_thread(library, expression):
    pytest.importorskip(library)
    extra = output_of(MEMORY.format(imports=f"import {library}", expression=expression))
    assert max(map(int, extra.split())) < 20e6
