import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from helpers import SHARED, assert_same_bits
from scipy import sparse, special
from sklearn import datasets, linear_model

import fastneuron as fn

LINKS = ("identity", "sigmoid", "softmax", "exp")


def problem(rng, link, rows=400, width=7):
    x = rng.normal(size=(rows, width))
    z = x @ rng.normal(size=(width, 3)) / np.sqrt(width)
    y = {
        "identity": z[:, 0] + rng.normal(size=rows),
        "sigmoid": z[:, 0] + rng.logistic(size=rows) > 0,
        "softmax": (z + rng.gumbel(size=z.shape)).argmax(axis=1),
        "exp": rng.poisson(np.exp(z[:, 0])),
    }[link]
    return x, y


def parameters(model):
    return np.column_stack([model.matrix, model.offsets])


def assert_optimal(model, x, y, l2=0.0, weights=1.0, bias=True):
    """The documented objective's gradient, from plain NumPy, is 0."""
    z = x @ model.matrix.T + model.offsets
    link = model.activation
    outputs = {"identity": np.array, "sigmoid": special.expit, "exp": np.exp}.get(link)
    wanted = np.eye(z.shape[1])[y] if link == "softmax" else np.reshape(y, z.shape)
    slopes = (outputs(z) if outputs else special.softmax(z, axis=1)) - wanted
    slopes *= np.reshape(weights, (-1, 1))
    gradient = (x.T @ slopes).T + l2 * model.matrix
    np.testing.assert_allclose(gradient / len(z), 0, atol=3e-8)
    np.testing.assert_allclose(slopes.mean(axis=0) if bias else model.offsets, 0, atol=3e-8)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("l2", "bias", "weighted"), [(0, True, 0), (3, True, 1), (3, False, 0)])
def test_reaches_the_optimum(backend, rng, link, l2, bias, weighted):
    x, y = problem(rng, link)
    x = x * np.geomspace(0.1, 5, 7) + 1
    weights = rng.integers(0, 4, len(x)) if weighted else None
    result = fn.fit(x, y, link, l2=l2, bias=bias, sample_weight=weights)
    assert result.converged
    assert (np.diff(result.losses) <= 1e-12).all()
    assert_optimal(result.model, x, y, l2, 1 if weights is None else weights, bias)


@pytest.mark.parametrize("width", [1, 8, 15, 16, 17, 33, 200])
def test_every_width(compiled, rng, width):
    for link in ("identity", "softmax"):
        x, y = problem(rng, link, 1003, width)
        assert_optimal(fn.fit(x, y, link, l2=1).model, x, y, 1)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("shape", [(70_000, 5), (60, 700), (900, 300)], ids=str)
@pytest.mark.parametrize("correlated", [False, True])
def test_tall_and_wide(rng, link, shape, correlated):
    x, y = problem(rng, link, *shape)
    x = np.cumsum(x, axis=1) / 4 if correlated else x
    assert_optimal(fn.fit(x, y, link, l2=0.5).model, x, y, 0.5)


@pytest.mark.parametrize("width", [30, 700])
def test_more_columns_than_rows_gives_the_least_weights(rng, width):
    x, y = problem(rng, "identity", 20, width)
    x = np.cumsum(x, axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = np.linalg.lstsq(x, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fn.fit(x, y).model.weights, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "degree"),
    [("Norris", 1), ("NoInt1", 1), ("Longley", 1), ("Wampler1", 5), ("Filip", 10)],
)
def test_nist(backend, name, degree):
    path = SHARED / "nist" / f"{name}.dat"
    if not path.exists():
        pytest.skip("the NIST data is absent")
    rows = [line.split() for line in path.read_text().splitlines()[30:60]]
    certified = [float(row[1]) for row in rows if row and row[0][0] == "B"]
    table = np.loadtxt(path, skiprows=60)
    x = np.hstack([table[:, 1:] ** power for power in range(1, degree + 1)])
    model = fn.fit(x, table[:, 0], bias=name != "NoInt1").model
    np.testing.assert_allclose(model.parameters[-len(certified) :], certified, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "link"),
    [("spector", "sigmoid"), ("fair", "sigmoid"), ("anes96", "softmax"), ("randhie", "exp")],
)
def test_agrees_with_statsmodels(name, link):
    data = getattr(sm.datasets, name).load_pandas()
    x, y = data.exog, data.endog > 0 if name == "fair" else data.endog
    kind = {"sigmoid": sm.Logit, "softmax": sm.MNLogit, "exp": sm.Poisson}[link]
    expected = kind(y, sm.add_constant(x, prepend=False)).fit(disp=0, tol=1e-12).params
    model = fn.fit(x, y, link).model
    found = parameters(model)
    found = found[1:] - found[0] if link == "softmax" else found[0]
    np.testing.assert_allclose(found, np.asarray(expected).T, rtol=0, atol=1e-7)
    assert model.features == tuple(x.columns)


def test_l2_is_ridges_alpha_and_one_over_c():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    ridge = linear_model.Ridge(2).fit(x, y)
    np.testing.assert_allclose(fn.fit(x, y, l2=2).model.weights, ridge.coef_, atol=1e-9)
    logistic = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(x, y)
    np.testing.assert_allclose(
        fn.fit(x, y, "sigmoid", l2=2).model.matrix, logistic.coef_, atol=1e-7
    )


@pytest.mark.parametrize("link", LINKS)
def test_units_and_offsets_change_no_answer(rng, link):
    x, y = problem(rng, link)
    awkward = x * [1e-12, 1e12, 1, 1e3, 1, 1, 1] + [0, 0, 0, 1.7e9, 0, 0, 0]
    expected = fn.fit(x, y, link).model(x)
    np.testing.assert_allclose(fn.fit(awkward, y, link).model(awkward), expected, atol=1e-6)


@pytest.mark.parametrize("link", LINKS)
def test_collinear_and_constant_columns_get_small_weights(backend, rng, link, dtype):
    x, y = problem(rng, link, width=3)
    one_hot = np.eye(3)[rng.integers(0, 3, len(x))]
    extra = [
        x[:, 0],
        0.3 * x[:, 1] + 0.7 * x[:, 2],
        np.full(len(x), 0.1),
        (x[:, 0] + 0.3) - x[:, 0],
    ]
    padded = np.column_stack([x, one_hot, *extra]).astype(dtype)
    model = fn.fit(padded, y, link).model
    assert np.abs(model.matrix).max() < 3
    assert not model.matrix[:, -2:].any()
    np.testing.assert_allclose(model.matrix[:, 0], model.matrix[:, 6], atol=1e-5)
    clean = np.column_stack([x, one_hot[:, 1:]])
    np.testing.assert_allclose(
        model(padded), fn.fit(clean, y, link).model(clean), rtol=1e-4, atol=1e-5
    )


def test_nearly_collinear_logistic(rng):
    t = rng.uniform(3, 9, 500)
    y = rng.logistic(size=500) < np.sin(t)
    powers = np.vander(t, 11, increasing=True)[:, 1:]
    tame = np.polynomial.legendre.legvander((t - 6) / 3, 10)[:, 1:]
    expected = fn.fit(tame, y, "sigmoid").model(tame)
    np.testing.assert_allclose(fn.fit(powers, y, "sigmoid").model(powers), expected, atol=1e-5)


def test_several_targets_and_shares(rng):
    x = rng.normal(size=(300, 4))
    shares = special.expit(x @ rng.normal(size=(4, 3)) + rng.normal(size=(300, 3)))
    for link, y in [("identity", shares), ("exp", shares), ("sigmoid", shares > 0.5)]:
        model = fn.fit(x, y, link).model
        assert model(x).shape == y.shape
        assert_optimal(model, x, y)
    assert_optimal(fn.fit(x, shares[:, 0], "sigmoid").model, x, shares[:, 0])
    assert fn.fit(x, shares[:, :1]).model(x).shape == (300, 1)


def test_one_input_gives_an_elementwise_neuron():
    model = fn.fit([1, 2, 3], [3, 5, 7]).model
    assert model(10) == pytest.approx(21)
    assert fn.fit([[2.0]], [5.0]).model([9.0]) == 5
    assert fn.fit([1, 2, 3], [4, 4, 4]).model(8) == 4


@pytest.mark.parametrize("link", [*LINKS, "step"])
def test_any_container_gives_the_same_model(rng, link):
    x, y = problem(rng, link.replace("step", "softmax"))
    x = np.maximum(np.round(x * 9), 0)
    y = x[:, :3].argmax(axis=1) if link == "step" else y
    x[:, :3] += np.eye(3)[y] * 5 if link == "step" else 0
    expected = parameters(fn.fit(x, y, link).model)
    frame = pd.DataFrame(x, columns=list("abcdefg")).astype({"a": "Int32", "b": "f4"})
    table = pa.table(frame[:100]), pa.table(frame[100:])
    forms = [np.asfortranarray(x), x.astype("u1"), x.astype(">f8"), x.tolist(), frame]
    forms += [pl.from_pandas(frame), pa.concat_tables(table), frame.to_dict("records")]
    forms += [sparse.csr_array(x), sparse.coo_matrix(x)] * (link != "step")
    for form in forms:
        np.testing.assert_allclose(parameters(fn.fit(form, y, link).model), expected, atol=1e-7)


def test_dask_collections(rng):
    da = pytest.importorskip("dask.array")
    x, y = problem(rng, "identity")
    assert_optimal(fn.fit(da.from_array(x, (99, 7)), da.from_array(y)).model, x, y)


def test_threads_change_no_bit(rng):
    x, y = problem(rng, "sigmoid", 60_000, 9)
    fn.set_num_threads(1)
    expected = fn.fit(x, y, "sigmoid").model.parameters
    fn.set_num_threads(3)
    assert_same_bits(fn.fit(x, y, "sigmoid").model.parameters, expected)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("link", ["identity", "sigmoid"])
@pytest.mark.parametrize("shape", [(100_000, 50), (500, 30_000)], ids=str)
def test_x_is_not_copied(rng, link, shape):
    x, y = problem(rng, link, *shape)
    x = x.astype(np.float32)
    result, peak = peak_bytes(lambda: fn.fit(x, y, link, l2=1))
    assert peak < x.nbytes / 2
    assert result.model.dtype == np.float32


@pytest.mark.parametrize("link", ["identity", "sigmoid", "softmax"])
def test_sparse_stays_sparse(rng, link):
    x = sparse.random_array((3000, 20_000), density=0.001, random_state=rng).tocsr()
    y = problem(rng, link, 3000)[1]
    result, peak = peak_bytes(lambda: fn.fit(x, y, link, l2=1))
    assert peak < 3000 * 20_000 * 8 / 15
    assert_optimal(result.model, x, y, 1)


@pytest.mark.parametrize("link", LINKS)
def test_batches_add_up_to_the_whole(rng, link):
    x, y = problem(rng, link, 6000)
    x = np.column_stack([x, np.arange(6000) // 1000])  # constant at first, and then drifting
    model = None
    for rows in np.split(np.arange(6000), [1000, 1001, 2000, 4000]):
        model = pickle.loads(pickle.dumps(fn.fit(x[rows], y[rows], link, l2=2, start=model).model))
    whole = fn.fit(x, y, link, l2=2)
    streamed = fn.fit(x, y, l2=2, start=model.replace()).losses[0]
    # Sampling alone costs a half for each parameter, in the summed loss.
    assert (streamed - whole.losses[-1]) * 6000 < (1e-9 if link == "identity" else 2)


def test_batches_too_small_to_solve_alone(rng):
    x, y = problem(rng, "identity", 40)
    model = None
    for rows in np.split(np.arange(40), 20):
        model = fn.fit(x[rows], y[rows], start=model).model
    assert_optimal(model, x, y)


def test_a_start_with_no_past_is_only_a_starting_point(rng):
    x, y = problem(rng, "sigmoid")
    start = fn.Neuron(np.full(7, 50.0), 3, "sigmoid", scaling=fn.Scaling(1, 2))
    assert_optimal(fn.fit(x, y, start=start).model, x, y)


@pytest.mark.parametrize("link", ["sigmoid", "softmax"])
def test_separable_classes(backend, rng, link):
    x = rng.normal(size=(200, 3))
    y = x.argmax(axis=1) if link == "softmax" else x[:, 0] > x[:, 1]
    with pytest.warns(fn.ConvergenceWarning, match=r"perfectly separable.*l2"):
        result = fn.fit(x, y, link)
    assert not result.converged
    assert (result.model.predict(x) == y).all()
    assert fn.fit(x, y, link, l2=1).converged


@pytest.mark.parametrize("link", ["sigmoid", "softmax", "exp"])
@pytest.mark.parametrize("rows", [300, 80_000])
def test_a_category_with_one_outcome(rng, link, rows, dtype):
    x, y = problem(rng, link, rows)
    x[:, 0], x[:5, 0], y[:5] = 0, 1, 0
    with pytest.warns(fn.ConvergenceWarning, match=r"separable.*l2"):
        result = fn.fit(x.astype(dtype), y, link)
    assert not result.converged
    rest = fn.fit(x[5:], y[5:], link).model
    np.testing.assert_allclose(result.model(x[5:]), rest(x[5:]), rtol=1e-3, atol=1e-4)


def test_too_few_passes(rng):
    with pytest.warns(fn.ConvergenceWarning, match="Raise epochs"):
        assert not fn.fit(*problem(rng, "sigmoid"), "sigmoid", epochs=1).converged


@pytest.mark.parametrize("outlier", [150, 999])
def test_an_outlier_that_the_sample_misses(rng, outlier):
    x, y = problem(rng, "exp", 40_000, 2)
    x[1000] = outlier * np.sign(fn.fit(x, y, "exp").model.weights)
    assert_optimal(fn.fit(x, y, "exp").model, x, y)


@pytest.mark.parametrize("link", LINKS)
def test_a_tiny_column_under_a_penalty_disturbs_no_other(rng, link):
    x, y = problem(rng, link)
    x = np.column_stack([x, 1 + x[:, 0] * 1e-14, x[:, 1] * 1e-17, x[:, 2] * 1e3, x[:, 2] * 1e3])
    plain = np.column_stack([x[:, :7], x[:, -1] * 2**0.5])
    expected = fn.fit(plain, y, link, l2=100).model(plain)
    np.testing.assert_allclose(fn.fit(x, y, link, l2=100).model(x), expected, atol=1e-6)


@pytest.mark.parametrize("spread", [(-3, 5), (3, 3.1)], ids=str)
def test_wide_unscaled_ridge(rng, spread):
    x, y = rng.normal(size=(80, 400)) * 10 ** rng.uniform(*spread, 400), rng.normal(size=80)
    expected = linear_model.Ridge(1e-3, solver="svd").fit(x, y).coef_
    error = fn.fit(x, y, l2=1e-3).model.weights - expected
    assert np.linalg.norm(error) < 1e-5 * np.linalg.norm(expected)
    assert fn.fit(x, y > 0, "sigmoid", l2=1).converged


@pytest.mark.parametrize("link", LINKS)
def test_a_timestamp_in_sparse_rows(backend, rng, link):
    x, y = problem(rng, link)
    x = np.column_stack([x[:, 0] * 100 + 1.7e9, np.maximum(x[:, 1:], 0)])
    expected = fn.fit(x, y, link).model(x)
    np.testing.assert_allclose(fn.fit(sparse.csr_array(x), y, link).model(x), expected, atol=1e-6)


def test_two_shares_are_not_two_classes():
    model = fn.fit([0, 0, 1, 1], [0.2, 0.2, 0.7, 0.7], "sigmoid").model
    np.testing.assert_allclose(model([0, 1]), [0.2, 0.7])
    assert fn.fit([0], [0.2], start=model).model.classes is None
