"""The perceptron and networks."""

from unittest import mock

import numpy as np
import pytest
from helpers import assert_same_bits
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import fastneuron as fn
from fastneuron.graph.graph import Inputs
from fastneuron.learn.examples import DOUBLE, Examples
from fastneuron.learn.fitting import HIDDEN
from fastneuron.learn.moments import Scaler
from fastneuron.learn.parameters import Adam, ModelSpec
from fastneuron.learn.passes import Passes
from fastneuron.runtime import backend as backends

unfinished = pytest.mark.filterwarnings("ignore::fastneuron.ConvergenceWarning")
GATE = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR = [0, 1, 1, 0]


def both_passes(rng, sizes, link, hidden, dtype, rows=61):
    x = rng.normal(size=(rows, sizes[0]))
    labelled = link in ("softmax", "step")
    y = rng.integers(0, max(2, sizes[-1]), (rows, 1)) if labelled else rng.random((rows, sizes[-1]))
    examples = Examples(Inputs(sizes[0], DOUBLE), [x], y * 1.0, rng.integers(0, 3, rows) * 1.0)
    scaler = Scaler(rng.normal(size=sizes[0]), rng.uniform(1, 2, sizes[0]))
    spec = ModelSpec(sizes, link, True, hidden, 0.3, np.dtype(dtype))
    with mock.patch.object(backends, "current", "python"):
        plain = Passes(examples, scaler, spec)
    pair = Passes(examples, scaler, spec), plain
    layers = [rng.normal(size=(o, i + 1)) / (i + 1) ** 0.5 for o, i in plain.parameters.shapes]
    for passes in pair:
        passes.parameters.load(*layers)
    return pair


@pytest.mark.parametrize("hidden", HIDDEN)
def test_kernels_backpropagate_as_the_fallback_does(compiled, rng, hidden):
    shapes = [(3, 5, 1), (17, 9, 33, 4), (8, 16, 3, 7, 2), (40, 1, 19)]
    for sizes, link in zip(shapes, ["sigmoid", "softmax", "identity", "exp"], strict=True):
        ours, plain = (p.gradient() for p in both_passes(rng, sizes, link, hidden, np.float64))
        for got, expected in zip([*ours[0], *ours[1:]], [*plain[0], *plain[1:]], strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("batch", [1, 7, 61])
def test_kernels_take_the_same_adam_steps(compiled, rng, dtype, batch):
    pair, order = both_passes(rng, (5, 19, 6, 3), "softmax", "tanh", dtype), rng.permutation(61)
    tallies = [
        p.loops.descend(order, Adam(*(p.parameters.zeros() for _ in "mv"), 0, 0.1, batch), 0.01)
        for p in pair
    ]
    np.testing.assert_allclose(*tallies, rtol=1e-5)
    np.testing.assert_allclose(*(p.parameters.vector for p in pair), atol=2e-5)


@pytest.mark.parametrize("sizes", [(3, 1), (21, 1), (9, 4)], ids=str)
def test_kernels_make_the_same_corrections(compiled, rng, sizes):
    pair, firsts = (
        both_passes(rng, sizes, "step", "identity", np.float64),
        np.array([48, 0, 32, 16]),
    )
    assert tuple(pair[0].loops.correct(firsts, 16)) == pair[1].loops.correct(firsts, 16)
    np.testing.assert_allclose(*(p.parameters.vector for p in pair), atol=1e-12)


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 1, 1, 1], ["on", "on", "on", "off"]])
def test_perceptron_learns_gates(backend, y):
    result = fn.fit(GATE, y, "step")
    assert result.converged
    assert result.losses[-1] == 0
    assert result.model.predict(GATE).tolist() == y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
def test_perceptron_ends_with_no_errors_however_narrow_the_gap(rng, form, classes):
    x = rng.normal(size=(5000, 6))
    y = (x @ rng.normal(size=(6, classes))).argmax(axis=1)
    x = form((x * [1, 1e4, 1e-3, 1, 1, 1] + 7)[np.argsort(y)])
    result = fn.fit(x, np.sort(y), "step")
    assert result.converged
    assert (result.model.predict(x) == np.sort(y)).all()


def test_perceptron_on_inseparable_data(rng):
    with pytest.warns(fn.ConvergenceWarning, match=r"not linearly separable.*hidden"):
        assert not fn.fit(GATE, XOR, "step").converged
    x = rng.normal(size=(2000, 4))
    with pytest.warns(fn.ConvergenceWarning, match="not linearly separable"):
        model = fn.fit(x, x[:, 0] + rng.normal(size=2000) / 3 > 0, "step").model
    assert np.mean(model.predict(x) == (x[:, 0] > 0)) > 0.95


@pytest.mark.parametrize(
    ("size", "hidden"), [(2, "tanh"), (3, "relu"), (4, "relu"), (8, "sigmoid")]
)
def test_xor_whatever_the_seed(size, hidden):
    for seed in range(15):
        result = fn.fit(GATE, XOR, "sigmoid", hidden=size, hidden_activation=hidden, seed=seed)
        assert result.model.predict(GATE).tolist() == XOR


def test_xor_on_every_back_end(backend):
    assert fn.fit(GATE, XOR, "sigmoid", hidden=(8,)).model.predict(GATE).tolist() == XOR


def test_matches_mlpclassifier_on_held_out_digits():
    x, y = load_digits(return_X_y=True)
    gaps = []
    for seed in range(3):
        train, test, taught, right = train_test_split(x, y, random_state=seed)
        ours = fn.fit(train, taught, "softmax", hidden=(64,), seed=seed).model.predict(test)
        theirs = MLPClassifier((64,), max_iter=500, random_state=seed).fit(train, taught)
        gaps.append(np.mean(ours == right) - theirs.score(test, right))
    assert np.mean(gaps) >= 0


def test_regression_on_unscaled_data(rng, dtype):
    t = rng.uniform(-3, 3, 1000)
    x, y = (t * 1e3 + 1e5).astype(dtype), np.column_stack([np.sin(t) * 1e6, np.abs(t) / 1e3 + 5])
    model = fn.fit(x, y, hidden=(32, 32)).model
    assert model.dtype == dtype
    assert ((model(x) - y).std(axis=0) < 0.03 * y.std(axis=0)).all()
    again = fn.fit(x, y, start=model, learning_rate=1e-4).model
    assert ((again(x) - y).std(axis=0) < 0.03 * y.std(axis=0)).all()


def test_poisson_network(rng):
    x = rng.uniform(-2, 2, (3000, 1))
    rate = 200 * (1 + x[:, 0] ** 2)
    np.testing.assert_allclose(
        fn.fit(x, rng.poisson(rate), "exp", hidden=16).model(x), rate, rtol=0.1
    )


def ring(rng, rows):
    x = rng.normal(size=(rows, 2))
    return x, np.hypot(*x.T) > 1.2


@unfinished
def test_the_seed_decides_the_model(rng):
    x, y = ring(rng, 500)
    forms = [(x, 1), (np.asfortranarray(x), 1), (x, 2)]
    first, same, other = (fn.fit(f, y, "sigmoid", hidden=9, epochs=5, seed=s) for f, s in forms)
    assert_same_bits(first.model(x), same.model(x))
    assert (first.model(x) != other.model(x)).any()
    assert len(first.losses) == 5


@unfinished
@pytest.mark.parametrize("hidden", [(), (16,)])
def test_streaming(rng, hidden):
    def batch():
        x, y = ring(rng, 100)
        return x * 50 + 900, y if hidden else x[:, 0] > x[:, 1]

    model = None
    for _ in range(200):
        options = {"hidden": hidden, "epochs": 1, "start": model}
        model = fn.fit(*batch(), "sigmoid" if hidden else "step", **options).model
    x, y = batch()
    assert np.mean(fn.fit(x[:1], y[:1], start=model, epochs=1).model.predict(x) == y) >= 0.9


@unfinished
def test_early_stopping_keeps_the_best_epoch(rng):
    x, y = rng.normal(size=(400, 20)), rng.normal(size=400)
    result = fn.fit(x, y, hidden=(64,), early_stopping=True)
    assert len(result.validation_losses) == len(result.losses) < 60
    best = fn.fit(
        x, y, hidden=(64,), early_stopping=True, epochs=result.validation_losses.argmin() + 1
    )
    assert_same_bits(result.model(x), best.model(x))


def test_weights_l2_bias_and_sparse_rows(rng):
    x, y = ring(rng, 600)
    weights = np.arange(600) % 2
    lies = np.where(weights, y, ~y)
    model = fn.fit(sparse.csr_array(x), lies, "sigmoid", hidden=16, sample_weight=weights).model
    assert np.mean(model.predict(x) == y) > 0.95
    with pytest.warns(fn.ConvergenceWarning, match="no better than a constant"):
        shrunk = fn.fit(x, y, "sigmoid", hidden=16, l2=1e3, bias=False).model
    assert np.abs(shrunk.weights[0]).max() < 0.01
    assert shrunk([0, 0]) == 0.5


def test_a_network_that_does_not_converge(rng):
    x, y = ring(rng, 200)
    with pytest.warns(fn.ConvergenceWarning, match="Raise epochs"):
        assert not fn.fit(x, y, "sigmoid", hidden=4, epochs=2).converged
    with pytest.warns(fn.ConvergenceWarning, match="learning_rate"):
        result = fn.fit(x, y, "exp", hidden=(9, 9), learning_rate=1e4)
    assert np.isfinite(result.model(x)).all()


def curved(rng, rows):
    x = rng.normal(size=(rows, 3))
    return x, np.sin(x[:, 0]) + x[:, 1] ** 2


def test_a_network_centres_the_sparse_columns_that_need_it(rng):
    x, y = curved(rng, 1000)
    x = sparse.csr_array(np.column_stack([x + 2000, rng.random(1000) < 0.1]))
    model = fn.fit(x, y, hidden=16).model
    assert (model(x) - y).var() < 0.03 * y.var()
    assert model.scaling.mean[-1] == 0


@unfinished
def test_a_streamed_network_outgrows_its_first_batch(rng):
    x, y = curved(rng, 1000)
    x *= [100, 0.01, 1]
    model = fn.fit(x, y, start=fn.fit(x[:1], y[:1], hidden=16, epochs=1).model).model
    assert (model(x) - y).var() < 0.03 * y.var()


@pytest.mark.parametrize(
    ("rate", "message"), [(1e6, "lower learning_rate"), (1e-6, "still falling")]
)
def test_a_hopeless_learning_rate_does_not_pass_as_converged(rng, rate, message):
    with pytest.warns(fn.ConvergenceWarning, match=message):
        fn.fit(*curved(rng, 1000), hidden=16, learning_rate=rate, epochs=300)
