import math

import numpy as np
import pytest
from accuracy import BOUNDS, samples, worst_errors
from helpers import assert_close, assert_same_bits, network, on

import fastneuron as fn
from fastneuron.graph.ops import ACTIVATIONS, SOFTMAXES

COMPILED = [name for name in fn.info().available if name != "python"]
INF = math.inf


@pytest.mark.parametrize("name", BOUNDS)
def test_error_is_within_the_documented_bound(name, dtype):
    z = samples(dtype, 50_000 if dtype == np.float32 else 400)
    for backend, (error, at) in zip(COMPILED, worst_errors(name, z, COMPILED), strict=True):
        assert error <= BOUNDS[name], (backend, at)


def test_every_elementwise_activation_has_a_bound():
    assert {*BOUNDS, "identity", *SOFTMAXES} == {*ACTIVATIONS}


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "exp"])
def test_the_python_back_end_is_within_3_ulp(name, dtype):
    [(error, at)] = worst_errors(name, samples(dtype, 200), ["python"])
    assert error <= 3, at


@pytest.mark.parametrize("name", BOUNDS)
def test_instruction_sets_agree_on_every_bit(name, dtype):
    neuron, z = fn.Neuron(1.0, activation=name, dtype=dtype), samples(dtype, 20_000)
    results = [on(backend, neuron)(z) for backend in COMPILED if backend != "portable"]
    if len(results) < 2:
        pytest.skip("needs two vector instruction sets")
    assert_same_bits(results[1], results[0])


@pytest.mark.parametrize(
    ("name", "lowest", "at_zero", "highest"),
    [
        ("sigmoid", 0, 0.5, 1), ("tanh", -1, 0, 1), ("exp", 0, 1, INF), ("elu", -1, 0, INF),
        ("relu", 0, 0, INF), ("silu", 0, 0, INF), ("gelu", 0, 0, INF), ("gelu_tanh", 0, 0, INF),
        ("step", 0, 0, 1), ("unit_step", 0, 1, 1), ("modified_huber", 0, 0.5, 1),
    ],
)  # fmt: skip
def test_limits_are_exact(backend, dtype, name, lowest, at_zero, highest):
    neuron = fn.Neuron(1.0, activation=name, dtype=dtype)
    assert neuron([-INF, -1e30, 0, INF]).tolist() == [lowest, lowest, at_zero, highest]


@pytest.mark.parametrize(
    ("name", "low", "high"), [("sigmoid", 0, 1), ("tanh", -1, 1), ("exp", 0, INF)]
)
def test_results_stay_in_range(compiled, dtype, name, low, high):
    y = fn.Neuron(1.0, activation=name, dtype=dtype)(samples(dtype, 50_000))
    assert low <= y.min() and y.max() <= high


def test_alpha(backend):
    assert fn.Neuron(1.0, 0, "leaky_relu", alpha=3)([-2, 2]).tolist() == [-6, 2]
    assert fn.Neuron(1.0, 0, "leaky_relu")(-100) == -1
    assert fn.Neuron(1.0, 0, "elu", alpha=0.5)(-1) == pytest.approx(0.5 * math.expm1(-1), rel=1e-15)


@pytest.mark.parametrize("rows", [1, 40])
def test_softmax_of_huge_scores(backend, dtype, rows):
    layer = fn.Layer(np.eye(3, dtype=dtype), activation="softmax")
    x = np.tile([1e30, -1e30, 1e30], (rows, 1))
    assert layer(x)[-1].tolist() == [0.5, 0, 0.5]
    expected = [-math.log(2), -2e30, -math.log(2)]
    assert_close(layer.predict_log_proba(x)[-1], expected, dtype, slack=2)
    sure = layer.predict_log_proba(np.tile([0, -60, -1000], (rows, 1)))[-1]
    np.testing.assert_allclose(sure, [-math.exp(-60), -60, -1000], rtol=4 * np.finfo(dtype).eps)


def test_binary_probabilities_keep_their_digits_in_both_tails(backend, dtype):
    neuron, tolerance = fn.Neuron(1.0, 0, "sigmoid", dtype=dtype), 4 * np.finfo(dtype).eps
    tiny = math.exp(-50)
    np.testing.assert_allclose(neuron.predict_proba([50, -50]), [[tiny, 1], [1, tiny]], tolerance)
    expected = [[-50, -tiny], [0, -1e6]]
    np.testing.assert_allclose(neuron.predict_log_proba([50, -1e6]), expected, tolerance)


def test_a_callable_anywhere_in_a_network(backend, dtype, rng):
    named = network(rng, (4, 9, 5, 3), dtype, "tanh", "softmax")
    layers = [layer.replace(activation=np.tanh) for layer in named.layers[:2]]
    own = fn.Network([*layers, named.layers[2]])
    x = rng.normal(size=(30, 4))
    assert_close(own(x), named(x), dtype)
    assert_close(own.predict_log_proba(x), named.predict_log_proba(x), dtype)
    assert np.array_equal(own.predict(x), named.predict(x))
    assert own(x[0]).dtype == dtype


def test_a_callable_cannot_hide_nan(backend):
    neuron = fn.Neuron([1, 1], activation=lambda z: z > 0)
    assert_same_bits(neuron([[1, 2], [np.nan, 0], [-1, 0]]), np.array([1, np.nan, 0]))
    assert type(neuron([1, 2])) is float


def test_a_callable_sees_bounded_pieces(compiled):
    sizes = []
    neuron = fn.Neuron(2.0, activation=lambda z: sizes.append(z.nbytes) or z)
    x = np.arange(1e6)
    assert np.array_equal(neuron(x), 2 * x)
    assert max(sizes) <= 2**20


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [(np.sum, ValueError, "same shape"), (lambda z: z * 1j, TypeError, "complex")],
)
def test_a_callable_with_a_wrong_result(backend, function, error, message):
    out = np.full(2, 7.0)
    with pytest.raises(error, match=message):
        fn.Neuron([1.0], activation=function)([[1], [2]], out=out)
    assert out.tolist() == [7, 7]
