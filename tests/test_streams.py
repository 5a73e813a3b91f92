"""Linear fits that take their rows a batch at a time."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special, stats
from sklearn import datasets

import fastneuron as fn
from fastneuron.estimators import NeuronClassifier
from fastneuron.learn import stream

pytestmark = pytest.mark.filterwarnings("ignore::fastneuron.ConvergenceWarning")


@pytest.fixture
def little_room(monkeypatch):
    """So that small tables are summarised, as large ones are."""
    monkeypatch.setattr(stream, "FEW_CELLS", 0)


def streamed(x, y, link, batch, weights=None, **options):
    result = None
    for first in range(0, len(y), batch):
        rows = slice(first, first + batch)
        options["sample_weight"] = None if weights is None else weights[rows]
        result = fn.fit(x[rows], y[rows], link, start=result and result.model, **options)
    return result


def objective(model, x, y, l2=0.0):
    z = x @ model.matrix.T + model.offsets
    if model.activation == "softmax":
        losses = special.logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    else:
        y = np.reshape(y, z.shape)
        totals = {"sigmoid": np.logaddexp(0, z), "identity": (z**2 + y**2) / 2}
        losses = (np.exp(z) if model.activation == "exp" else totals[model.activation]) - y * z
    return losses.sum() + l2 / 2 * np.square(model.matrix).sum()


def assert_in_region(result, x, y, l2=0.0):
    """The 99.9% likelihood region of one fit of all the rows."""
    model = result.model
    whole = fn.fit(x, y, model.activation, l2=l2, classes=model.classes).model
    freedom = (model.n_inputs + 1) * (model.n_outputs - (model.activation == "softmax"))
    deviance = 2 * (objective(model, x, y, l2) - objective(whole, x, y, l2))
    assert deviance < stats.chi2.ppf(0.999, freedom)
    return deviance / stats.chi2.ppf(0.999, freedom)


def real_table(name):
    """Each has categories or classes of a few rows."""
    if name == "digits":
        x, y = datasets.load_digits(return_X_y=True)
        return x[:, ::4], y, "softmax"
    data = getattr(sm.datasets, name).load_pandas()
    table = data.data
    if name == "fair":
        x = pd.get_dummies(data.exog, columns=["occupation", "educ", "children"], drop_first=True)
        return x.to_numpy(float), (table.affairs > 7).to_numpy(int), "sigmoid"
    if name == "anes96":
        x = pd.get_dummies(table[["age", "selfLR", "educ"]], columns=["educ"], drop_first=True)
        return x.to_numpy(float), table.PID.to_numpy(int), "softmax"
    return data.exog.to_numpy(float), data.endog.to_numpy(), "exp"


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize(
    ("name", "batch"), [("fair", 90), ("anes96", 10), ("randhie", 200), ("digits", 60)]
)
def test_real_tables_end_in_the_likelihood_region(little_room, slow, name, batch, l2):
    x, y, link = real_table(name)
    classes = None if link == "exp" else np.unique(y)
    for seed in range(40 if slow else 2):
        order = np.random.default_rng(seed).permutation(len(y))
        assert_in_region(
            streamed(x[order], y[order], link, batch, l2=l2, classes=classes), x, y, l2
        )


@pytest.mark.parametrize("link", ["sigmoid", "exp"])
def test_one_row_at_a_time(little_room, link):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5))
    y = (
        rng.poisson(np.exp(x.mean(1)))
        if link == "exp"
        else rng.random(600) < special.expit(x.sum(1))
    )
    result = streamed(x, y, link, 1, classes=None if link == "exp" else [0, 1])
    assert result.converged
    assert_in_region(result, x, y)
    assert result.losses[-1] * 600 == pytest.approx(objective(result.model, x, y), rel=0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_that_cannot_all_be_held(little_room, monkeypatch, rng, form):
    monkeypatch.setattr(stream, "MAX_CELLS", 0)
    x = rng.normal(size=(12_000, 60)) * (rng.random((12_000, 60)) < np.geomspace(0.002, 1, 60))
    y = x @ rng.normal(size=60) / 3 + rng.logistic(size=len(x)) > 1
    result = streamed(form(x), y, "sigmoid", 400, l2=1)
    assert len(result.model.history.state.held.targets) < 1000
    assert_in_region(result, x, y, 1)


def test_a_wide_softmax(rng):
    x = rng.normal(size=(3000, 102))
    y = (x @ rng.normal(size=(102, 10)) / 10 + rng.gumbel(size=(3000, 10))).argmax(axis=1)
    assert_in_region(streamed(x, y, "softmax", 750, l2=1), x, y, 1)


@pytest.mark.parametrize(("l2", "bias"), [(0, True), (3, True), (0, False)])
@pytest.mark.parametrize(("width", "batch"), [(3, 1), (40, 33), (256, 200), (300, 1000)])
def test_least_squares_equals_one_fit(little_room, rng, width, batch, l2, bias):
    count = max(4 * width, 3 * batch)
    x = np.cumsum(rng.normal(size=(count, width)), axis=1)
    x[:, 0], x[:, 1] = np.arange(count) > count / 2, x[:, 1] + 1e4 * bias
    y, weights = x @ rng.normal(size=(width, 2)) + rng.normal(size=(count, 2)), rng.random(count)
    result = streamed(x, y, "identity", batch, weights, l2=l2, bias=bias)
    whole = fn.fit(x, y, l2=l2, bias=bias, sample_weight=weights)
    np.testing.assert_allclose(result.model.matrix, whole.model.matrix, rtol=1e-7, atol=1e-7)
    assert result.losses[-1] == pytest.approx(whole.losses[-1], rel=1e-5)


@pytest.mark.parametrize("kind", ["powers", "one-hot", "sparse", "float32"])
def test_awkward_least_squares_equals_one_fit(little_room, rng, kind):
    t, levels = rng.uniform(3, 9, 600), np.eye(5)[rng.integers(0, 5, 600)]
    x = np.vander(t, 10)[:, :-1] if kind == "powers" else np.column_stack([levels, t, t / 3])
    x = {"sparse": sparse.csr_array, "float32": np.float32}.get(kind, np.asarray)(x)
    y = np.sin(t) + levels[:, 0] + rng.normal(size=600) / 10
    ours, whole = streamed(x, y, "identity", 7).model, fn.fit(x, y).model
    np.testing.assert_allclose(ours(x), whole(x), atol=1e-5)
    np.testing.assert_allclose(ours.weights, whole.weights, rtol=1e-3, atol=1e-6)


def test_the_widest_streams(slow, rng):
    if not slow:
        pytest.skip("takes minutes")
    x = rng.standard_normal((48_000, 4096), np.float32)
    z = x @ rng.normal(size=4096) / 64 + rng.logistic(size=len(x))
    ours, whole = streamed(x, z, "identity", 12_000).model, fn.fit(x, z).model
    np.testing.assert_allclose(ours.weights, whole.weights, atol=1e-7)
    assert_in_region(streamed(x, z > 0, "sigmoid", 12_000, l2=1), x, z > 0, 1)


def test_a_stream_past_the_limit_is_refused(rng):
    x, y = rng.normal(size=(20, 5000)), rng.normal(size=20)
    model = fn.fit(x, y, l2=1).model
    with pytest.raises(ValueError, match=r"5,001 parameters.*up to 5,000.*all the rows at once"):
        fn.fit(x, y, l2=1, start=model)
    assert fn.fit(x, y, l2=1, start=model.replace()).converged


def test_a_first_batch_too_costly_to_summarise_says_how_to_begin(monkeypatch, little_room, rng):
    monkeypatch.setattr(stream, "SPARE_NANOSECONDS", 0)
    monkeypatch.setattr(stream, "SPARE_PASSES", 0)
    x, y = rng.normal(size=(500, 4)), rng.random(500) < 0.5
    with pytest.raises(ValueError, match="a batch of up to 40 rows"):
        streamed(x, y, "sigmoid", 250)
    first = fn.fit(x[:40], y[:40], "sigmoid").model
    assert_in_region(fn.fit(x[40:], y[40:], start=first), x, y)


def test_rows_sorted_by_class_are_right_while_they_are_held():
    x, y = datasets.load_iris(return_X_y=True)
    result = streamed(x, y, "softmax", 25, l2=1, classes=[0, 1, 2])
    np.testing.assert_allclose(result.model(x), fn.fit(x, y, "softmax", l2=1).model(x), atol=1e-6)


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("order", ["class", "drift"])
def test_rows_out_of_order_are_refused_once_summarised(little_room, monkeypatch, rng, order, l2):
    monkeypatch.setattr(stream, "MAX_CELLS", 2000)
    x = rng.normal(size=(8000, 3))
    y = x[:, 0] * np.where(np.arange(8000) < 3000, 4, -1) + rng.logistic(size=8000) > 0
    rows = np.argsort(y) if order == "class" else np.arange(8000)
    with pytest.raises(
        ValueError, match=r"sorted by class or drift.*Shuffle|shuffle rows that are sorted"
    ):
        streamed(x[rows], y[rows], "sigmoid", 500, l2=l2, classes=[0, 1])
    rows = rng.permutation(8000)
    assert_in_region(streamed(x[rows], y[rows], "sigmoid", 500, l2=l2), x, y, l2)


@pytest.mark.parametrize("earlier", [0, 2000])
@pytest.mark.parametrize("shape", [(5000, 4), (60_000, 4), (100, 6000)], ids=str)
def test_resuming_counts_no_row_twice(rng, shape, earlier):
    earlier *= shape[1] == 4
    x = rng.normal(size=(shape[0] + earlier, shape[1]))
    y = x[:, :4] @ [3, -2, 1, 0.5] + rng.logistic(size=len(x)) > 0
    model = fn.fit(x[:earlier], y[:earlier], "sigmoid", l2=50).model if earlier else None
    for rows in (np.arange(earlier, len(x)), earlier + rng.permutation(shape[0])):
        result = fn.fit(x[rows], y[rows], "sigmoid", l2=50, epochs=1, start=model)
        assert not result.converged
        model = result.model
    result = fn.fit(x[earlier:], y[earlier:], l2=50, start=model)
    assert result.converged
    whole = fn.fit(x, y, "sigmoid", l2=50).model
    np.testing.assert_allclose(result.model.parameters, whole.parameters, atol=1e-5)


def test_a_batch_that_ran_out_of_epochs_still_counts(rng):
    x = rng.normal(size=(600, 3))
    y = x.sum(1) + rng.logistic(size=600) > 0
    model = streamed(x[:500], y[:500], "sigmoid", 100, epochs=1).model
    assert assert_in_region(fn.fit(x[500:], y[500:], start=model), x, y) < 1e-9


def test_a_reused_buffer_and_a_pickle_lose_nothing(rng):
    x, y, buffer, model = rng.normal(size=(90, 3)), rng.normal(size=90), np.empty((30, 4)), None
    for rows in np.split(np.column_stack([x, y]), 3):
        buffer[:] = rows
        model = pickle.loads(pickle.dumps(fn.fit(buffer[:, :3], buffer[:, 3], start=model).model))
    np.testing.assert_allclose(model.parameters, fn.fit(x, y).model.parameters)


def test_a_saved_model_holds_no_rows_and_will_not_pretend_to(rng, tmp_path):
    x, y = rng.normal(size=(500, 3)), rng.random(500) < 0.5
    fn.save(fn.fit(x, y, "sigmoid").model, tmp_path / "m")
    fn.save(fn.load(tmp_path / "m"), tmp_path / "m")
    for model in (fn.load(tmp_path / "m"), NeuronClassifier().fit(x, y).model_):
        assert len(pickle.dumps(model)) < 1500
        with pytest.raises(ValueError, match=r"Pickle fit\.model.*start=model\.replace\(\)"):
            fn.fit(x, y, start=model)
        assert fn.fit(x, y, start=model.replace()).converged


def test_a_saved_network_warns_that_it_starts_afresh(rng, tmp_path):
    x = rng.normal(size=(100, 3))
    fn.save(fn.fit(x, x[:, 0], hidden=4).model, tmp_path / "m")
    with pytest.warns(UserWarning, match="no record of the rows"):
        fn.fit(x, x[:, 0], start=fn.load(tmp_path / "m"))
    with warnings.catch_warnings(action="error"):
        fn.fit(x, x[:, 0], start=fn.load(tmp_path / "m").replace())


def test_the_bias_cannot_change_midway(rng):
    x = rng.normal(size=(20, 2))
    with pytest.raises(ValueError, match="fitted with bias=True"):
        fn.fit(x, x[:, 0], bias=False, start=fn.fit(x, x[:, 0]).model)


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_targets_and_inputs_are_matched_by_name(rng, hidden):
    x = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = pd.DataFrame({"p": x.a, "q": 5 * x.b})
    model = fn.fit(x[:9].to_numpy(), y[:9], hidden=hidden).model
    model = fn.fit(x[9:99], y[9:99].to_numpy(), start=model).model
    model = fn.fit(x[["b", "a"]][99:], y[["q", "p"]][99:], start=model).model
    assert np.abs(model(x).to_numpy() - y.to_numpy()).mean() < (0.3 if hidden else 1e-9)
    with pytest.raises(ValueError, match="y has no column 'q'"):
        fn.fit(x, y.rename(columns={"q": "r"}), start=model)


def test_resuming_with_another_penalty_or_dtype_counts_no_row_twice(rng):
    x = rng.normal(size=(500, 3))
    y = x @ [3, -3, 1] + rng.logistic(size=500) > 0
    start, whole = fn.fit(x, y, "sigmoid", epochs=2).model, fn.fit(x, y, "sigmoid", l2=10).model
    for rows in (x, x.astype(np.float32)):
        found = fn.fit(rows, y, l2=10, start=start).model
        np.testing.assert_allclose(found.weights, whole.weights, rtol=1e-5)


@pytest.mark.parametrize(("noise", "epochs", "advice"), [(1, 1, "Raise epochs"), (0, None, "l2=1")])
def test_rows_are_summarised_only_at_an_optimum(
    little_room, monkeypatch, rng, noise, epochs, advice
):
    x = rng.normal(size=(8000, 3))
    y = x @ [3, -3, 1] + noise * rng.logistic(size=8000) > 0
    assert not streamed(x, y, "sigmoid", 1000, epochs=epochs).converged
    monkeypatch.setattr(stream, "MAX_CELLS", 0)
    with pytest.raises(ValueError, match=f"only at their optimum.*{advice}"):
        streamed(x, y, "sigmoid", 1000, epochs=epochs)


@pytest.mark.parametrize("kind", ["shares", "money"])
@pytest.mark.parametrize("seed", range(3))
def test_columns_that_add_up_but_for_rounding(little_room, kind, seed):
    rng = np.random.default_rng(seed)
    parts = rng.dirichlet([1, 1, 1], 40_000).round(6)
    if kind == "money":
        parts = (rng.lognormal(9, 1, (40_000, 2)) @ [[1, 0, 1], [0, 1, 1]]).round(2)
    x = np.column_stack([rng.normal(size=(40_000, 3)), parts])
    y = x[:, :3] @ [3, -3, 1] + rng.logistic(size=40_000) > 0
    result = streamed(x, y, "sigmoid", 2000, l2=seed)
    assert result.converged and len(result.losses) < 100
    assert_in_region(result, x, y, seed)


def test_a_signal_that_a_hessian_would_lose_is_refused(little_room, rng):
    t = rng.uniform(3, 9, 20_000)
    y = rng.logistic(size=len(t)) < 2 * np.sin(3.3 * t)
    with pytest.raises(ValueError, match="too nearly collinear"):
        streamed(np.vander(t, 13)[:, :-1], y, "sigmoid", 10_000)


def test_targets_in_named_tuples_are_matched_by_name(rng):
    x = pd.DataFrame(rng.normal(size=(20, 2)), columns=["p", "q"])
    swapped = list(x[["q", "p"]].itertuples(index=False))
    model = fn.fit(x, swapped, start=fn.fit(x, x).model).model
    np.testing.assert_allclose(model.weights, np.eye(2), atol=1e-12)
