import numpy as np
import pytest
from helpers import assert_close, network

import fastneuron as fn

sparse = pytest.importorskip("scipy.sparse")


def untidy(rng, rows, width, kind="f8", index="i4", most=12):
    """Unsorted, with repeated indices and empty rows."""
    starts = np.r_[0, np.cumsum(rng.integers(0, most, rows))]
    values = rng.integers(0, 4, starts[-1]).astype(kind)
    x = sparse.csr_array((values, rng.integers(0, width, starts[-1]), starts), (rows, width))
    x.indices, x.indptr = x.indices.astype(index), x.indptr.astype(index)
    return x


@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize("kind", ["f4", "f8", "i8", "u1"])
def test_csr_matches_dense(backend, dtype, rng, kind, index):
    for sizes in [(3, 1), (90, 1), (300, 3), (40, 20, 2), (9, 150)]:
        model = network(rng, sizes, dtype, last="relu")
        for rows in (1, 5 if backend == "python" else 700):
            x = untidy(rng, rows, sizes[0], kind, index, most=40)
            assert_close(model(x), model(x.toarray()), dtype)


@pytest.mark.parametrize("outputs", [1, 3])
def test_long_rows_of_another_dtype(compiled, rng, outputs):
    x, weights = untidy(rng, 30, 50, "i2", most=3000), rng.integers(-3, 3, (outputs, 50))
    assert np.array_equal(fn.Layer(weights)(x), x.toarray() @ weights.T)


@pytest.mark.parametrize("scaling", [fn.Scaling(scale=2), fn.Scaling(1, 2, fill=3)])
def test_scaling(backend, rng, scaling):
    model, x = network(rng, (20, 4), np.float64, scaling=scaling), untidy(rng, 30, 20)
    x.data[0] = np.nan
    assert_close(model(x), model(x.toarray()), np.float64)


@pytest.mark.parametrize("form", ["csc", "coo", "bsr", "lil", "dok", "dia"])
def test_other_formats(rng, form):
    neuron, x = fn.Neuron(rng.integers(-5, 5, 8), 1, "sigmoid"), untidy(rng, 6, 8)
    for kind in (sparse.csr_array, sparse.csr_matrix):
        assert np.array_equal(neuron.predict(kind(x).asformat(form)), neuron.predict(x.toarray()))


def test_one_sparse_row():
    assert fn.Neuron([1, 2, 3])(sparse.coo_array(np.array([0, 5, 0]))) == 10


def test_cost_follows_the_nonzeros():
    # Dense, this would be 10**12 values.
    x = sparse.eye_array(10**6, format="csr")
    assert np.array_equal(fn.Neuron(np.arange(1e6))(x), np.arange(1e6))


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize(
    ("field", "place", "value", "message"),
    [
        ("indices", -1, 10, "index 10 is out of range"),
        ("indices", 3, -1, "index -1 is out of range"),
        ("indices", 0, 2**31 - 1, "out of range"),
        ("indptr", -1, 10**9, "row pointer"),
        ("indptr", 4, -5, "row pointer"),
        ("indptr", 4, 0, "row pointer"),
    ],
)
def test_out_of_range(backend, form, outputs, field, place, value, message):
    x = sparse.csr_array(np.triu(np.ones((10, 10))))
    x = x.tobsr((1, 1)) if form == "bsr" else x.asformat(form)
    getattr(x, field)[place] = value
    out = np.full((10, outputs), 7.0)
    with pytest.raises(ValueError, match=message):
        fn.Layer(np.ones((outputs, 10)))(x, out=out)
    assert (out == 7).all()


def test_coo_out_of_range():
    x = sparse.coo_array(np.eye(3))
    x.coords[0][1] = 10**8
    with pytest.raises(ValueError, match="out of range"):
        fn.Neuron([1, 1, 1])(x)


def test_fuzzed_structure_gives_the_right_answer_or_an_error(compiled, rng, fuzz_rounds):
    refused = 0
    for _ in range(fuzz_rounds):
        x = untidy(rng, 5, 7, rng.choice(["f8", "i1"]), rng.choice(["i4", "i8"]), most=40)
        field = rng.choice(["indices", "indptr", "data"])
        array = getattr(x, field)
        if field == "data" or not len(array) or rng.random() < 0.1:
            setattr(x, field, array[: rng.integers(len(array) + 1)])
        else:
            array[rng.integers(len(array))] = rng.choice([-(2**31), -1, 0, 3, 6, 7, 50, 2**31 - 1])
        weights = rng.integers(-3, 3, (rng.choice([1, 4]), 7))
        try:
            y = fn.Layer(weights)(x)
        except ValueError as error:
            assert "Rebuild the matrix" in str(error)
            refused += 1
            continue
        spans = [slice(*x.indptr[i : i + 2]) for i in range(5)]
        assert np.array_equal(y, [weights[:, x.indices[s]] @ x.data[s] for s in spans])
    assert 0.2 < refused / fuzz_rounds < 0.94
