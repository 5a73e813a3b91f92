"""A fit pairs the right rows, keeps their names, and returns the model that it reports."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastneuron as fn


def logistic(rng, rows=1000, width=3):
    x = rng.normal(size=(rows, width))
    return x, x[:, :3].sum(axis=1) + rng.logistic(size=rows) > 0


def test_different_indexes_are_refused_and_the_advice_works(rng):
    x = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = x.a + 10 * x.b
    weights = pd.Series(1.0, range(1, 201))
    for given in [(x, y, weights), (x.to_numpy(), y, weights), (x.drop(3), y.drop(190), None)]:
        with pytest.raises(ValueError, match=r"different indexes.*position.*label") as caught:
            fn.fit(*given[:2], sample_weight=given[2])
    names = {"x": x.drop(3), "y": y.drop(190)}
    exec(str(caught.value).partition(" use ")[2], names)
    np.testing.assert_allclose(fn.fit(names["x"], names["y"]).model.weights, [1, 10])


def test_every_kind_of_name_is_kept(rng):
    narwhals = pytest.importorskip("narwhals")
    frame = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    y, row = (frame.a + 10 * frame.b).to_numpy(), namedtuple("Row", "a b")
    forms = [[row(*each) for each in frame.to_numpy()], [each for _, each in frame.iterrows()]]
    forms += [list(frame.to_records(index=False)), pl.from_pandas(frame).to_struct()]
    for x in [*forms, narwhals.from_native(frame)]:
        np.testing.assert_allclose(fn.fit(x, y).model(frame[["b", "a"]]), y)
    numbered = frame.set_axis([0, 1], axis=1)
    np.testing.assert_allclose(fn.fit(numbered, y).model(numbered[[1, 0]]), y)


@pytest.mark.parametrize("labels", [["a", "b", None, "a", "b"], [1, 2, None, 1, 2]], ids=str)
def test_a_null_label_is_no_class(labels):
    coded = pa.chunked_array([labels]).dictionary_encode()
    for y in (
        coded,
        coded.chunk(0),
        pa.table({"y": coded}),
        pl.from_arrow(coded),
        coded.to_pandas(),
    ):
        with pytest.raises(ValueError, match=r"missing label.*row 2"):
            fn.fit(np.arange(5), y, "softmax", l2=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [3, 400])
@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("size", [1e3, 1e5, 1e6, 1e7, 1e9, 1e20])
def test_a_huge_cell_gives_the_optimum_or_is_named(rng, size, l2, width, form):
    x, y = logistic(rng, 3000, width)
    y[7] = True
    expected = fn.fit(np.delete(x, 7, 0), np.delete(y, 7), "sigmoid", l2=l2).model.weights
    x[7, 0] = size
    if size > 1e6:
        with pytest.raises(ValueError, match=r"1e\+\d\d at row 7, column 0"):
            fn.fit(form(x), y, "sigmoid", l2=l2)
    else:
        found = fn.fit(form(x), y, "sigmoid", l2=l2).model.weights
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_huge_cells_of_many_sizes_are_named(rng):
    x, y = logistic(rng)
    x[:3, 0], y[:3] = [1e4, 1e8, 1e11], True
    with pytest.raises(ValueError, match="at row 2, column 0"):
        fn.fit(x, y, "sigmoid", l2=1)


@pytest.mark.parametrize("options", [{}, {"hidden": 8}, {"activation": "exp"}], ids=str)
def test_a_code_for_missing_is_named_in_any_batch(rng, options):
    x, y = logistic(rng)
    model = fn.fit(x, y, **options).model
    x[50::10, 1:] = -3.4e38
    for rows, start, row in [(slice(None), None, 50), (slice(50, 51), model, 0)]:
        with pytest.raises(ValueError, match=rf"-3\.4e\+38 at row {row}, column 'b'"):
            frame = pd.DataFrame(x[rows], columns=[*"abc"])
            fn.fit(frame, y[rows], **options, start=start)


def test_a_row_without_weight_may_hold_anything(rng):
    x, y = logistic(rng)
    x[7, 0], weights = 1e20, np.arange(1000) != 7
    expected = fn.fit(x[weights], y[weights], "sigmoid").model.weights
    found = fn.fit(x, y, "sigmoid", sample_weight=weights).model.weights
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_long_tails_and_rounding_noise_are_not_extreme(rng):
    x, y = logistic(rng, 5000)
    rare = rng.random(5000) < 0.01
    extra = np.exp(2 * x[:, 0]), np.exp(-50 * x[:, 1] ** 2), (x[:, 2] + 0.3) - x[:, 2] - 0.3 + rare
    x = np.column_stack([x, *extra, rare * rng.lognormal(8, 1, 5000)])
    for options in ({}, {"activation": "sigmoid", "l2": 1}, {"hidden": 4}):
        assert fn.fit(x, y, **options).converged


def test_a_network_names_a_cell_that_would_flatten_its_column(rng):
    x = rng.normal(size=(1000, 3))
    y = np.sin(x[:, 0]) + x[:, 1]
    x[7, 0] = 99999
    with pytest.raises(ValueError, match=r"99999 at row 7, column 0.*arcsinh"):
        fn.fit(x, y, hidden=16)
    for column in (np.arcsinh(x[:, 0]), np.minimum(x[:, 0], 250)):
        x = np.column_stack([column, x[:, 1:]])
        assert np.delete(fn.fit(x, y, hidden=16).model(x) - y, 7).var() < 0.01


def test_a_network_that_learnt_nothing_has_not_converged(rng):
    x = rng.normal(size=(300, 3))
    with pytest.warns(fn.ConvergenceWarning, match="no better than a constant"):
        assert not fn.fit(x, x[:, 0], hidden=(4,) * 40).converged
    assert fn.fit(x, np.full(300, 2.0), hidden=4).converged


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_network_reports_the_loss_of_the_model_that_it_returns(rng, early_stopping):
    x = rng.normal(size=(500, 3))
    y = (x[:, :2] ** 2 + rng.normal(size=(500, 2))) * [1, 100]
    result = fn.fit(x, y, hidden=8, early_stopping=early_stopping)
    assert result.losses[-1] == pytest.approx(np.square(result.model(x) - y).sum() / 1000)


@pytest.mark.parametrize("case", ["offset", "years", "huge", "tiny", "logistic", "network"])
def test_float64_takes_over_where_float32_cannot_hold_the_model(rng, case):
    x = rng.normal(size=(500, 3)).astype(np.float32)
    z = x @ [30.0, 10, 5]
    y = {"huge": z * 1e40, "tiny": z * 1e-50}.get(case, 1.7e9 + z)
    if case in ("years", "logistic"):
        year = rng.integers(2000, 2021, 500)
        x, y = np.float32([year, year**2]).T, (year - 2010.3) ** 2 * 0.97
    if case == "logistic":
        assert fn.fit(x, y / 30 + rng.logistic(size=500) > 1, "sigmoid").model.dtype == np.float64
        return
    model = fn.fit(x, y, hidden=16 if case == "network" else ()).model
    assert model.dtype == np.float64
    assert (model(x) - y).std() < (0.02 if case == "network" else 1e-7) * y.std()


def test_float32_stays_where_it_serves_or_is_asked_for(rng):
    x = rng.normal(size=(500, 3)).astype(np.float32)
    z = x @ [30.0, 10, 5]
    assert fn.fit(x, z + 50).model.dtype == np.float32
    with pytest.warns(fn.ConvergenceWarning, match="dtype='float64'"):
        result = fn.fit(x, 1.7e9 + z, dtype="float32")
    assert result.model.dtype == np.float32
    assert result.losses[-1] == pytest.approx(
        np.mean((result.model(x) - 1.7e9 * np.ones(1) - z) ** 2) / 2
    )


def test_a_column_that_decays_smoothly_is_not_extreme():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame((rng.random((1000, 3)) < 0.01) * 1000.0).ewm(alpha=0.5).mean()
        x[3] = 10 * np.exp(-50 * rng.normal(size=1000) ** 2)
        assert fn.fit(x, x.sum(axis=1)).converged
        assert fn.fit(x, rng.random(1000) < 0.5, "sigmoid", l2=1).converged


def test_the_same_labels_in_another_dtype_are_the_same_index(rng):
    x = pd.get_dummies(pd.Series([1.0, 2, np.nan] * 5), dummy_na=True)
    y = pd.Series([1.0, 2, 3] * 5, x.index.astype("Int64"))
    np.testing.assert_allclose(fn.fit(x, y).model(x.iloc[:, ::-1]), y)
