import copy
import pickle
from functools import partial

import numpy as np
import pytest
from helpers import assert_close, assert_same_bits, network

import fastneuron as fn

pytestmark = pytest.mark.usefixtures("backend")
CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def twice(call, *arguments, **options):
    """A model's first call takes the general path and its second the shortcut."""
    first, second = call(*arguments, **options), call(*arguments, **options)
    assert type(first) is type(second)
    assert_same_bits(second, first)
    return second


def test_threshold_neuron():
    neuron = fn.Neuron.from_threshold([5, 3], 4)
    assert twice(neuron, CORNERS).tolist() == [0, 0, 1, 1]
    assert (neuron.bias, neuron.threshold, neuron.activation) == (-4, 4, "step")


def test_parameters_start_with_the_bias():
    parameters = [10, 5.4, -10.2, -0.1, 101.4, 0, 12]
    neuron = fn.Neuron.from_parameters(parameters)
    assert twice(neuron, [8, 5, 22, -5, 2, -3]) == pytest.approx(-543, abs=1e-12)
    assert neuron.parameters.tolist() == parameters


def test_trading_decision():
    neuron = fn.Neuron([0.5, 0.3, 0.4], -0.5, "sigmoid", classes=("SELL", "BUY"))
    row = (1.2, 0.8, 0.6)
    assert twice(neuron.preactivation, row) == pytest.approx(0.58, abs=1e-15)
    assert twice(neuron, row) == pytest.approx(0.641, abs=1e-4)
    assert twice(neuron.predict, row) == "BUY"
    assert neuron.predict(row, threshold=0.7) == "SELL"
    assert neuron.predict([row, (0, 0, 0)], threshold=0.6).tolist() == ["BUY", "SELL"]
    assert twice(neuron.predict_proba, row) == pytest.approx([0.359, 0.641], abs=1e-4)


def test_single_input_neuron_is_elementwise():
    neuron = fn.Neuron(2.0, 1.0)
    for scalar in (3, 3.0, np.float32(3), np.array(3)):
        assert twice(neuron, scalar) == 7 and type(neuron(scalar)) is float
    grid = np.arange(24.0).reshape(2, 3, 4)
    for x in (grid, grid.T, grid[0, 0], grid[0, :, 1], grid[..., :1], grid[:0]):
        assert_same_bits(twice(neuron, x), 2 * x + 1)


def test_xor():
    hidden = fn.Layer([[1, 1], [1, 1]], [-0.5, -1.5], "step")
    xor = fn.Network([hidden, fn.Neuron([1, -1], -0.5, "step")])
    assert twice(xor, CORNERS).tolist() == [0, 1, 1, 0]
    assert twice(xor.predict, CORNERS).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("batch", [(), (0,), (1,), (5,), (2, 3), (2, 0, 3), (1,) * 10])
def test_shapes(batch, dtype):
    x = np.ones((*batch, 3))
    neuron = fn.Neuron(np.ones(3, dtype), activation="sigmoid")
    layer = fn.Layer(np.ones((4, 3), dtype), activation="softmax")
    assert np.shape(twice(neuron, x)) == np.shape(twice(layer.predict, x)) == batch
    assert twice(layer, x).shape == twice(layer.predict_proba, x).shape == (*batch, 4)
    assert twice(neuron.predict_log_proba, x).shape == (*batch, 2)
    assert twice(fn.Layer(np.ones((1, 3))), x).shape == (*batch, 1)
    assert layer(x).dtype == dtype
    assert type(neuron(x)) is (np.ndarray if batch else float)


def test_an_empty_list_is_an_empty_batch():
    assert twice(fn.Layer(np.ones((2, 3))), []).shape == (0, 2)


@pytest.mark.parametrize(
    ("weights", "expected"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i1", "f8"), (">f4", "f4")]
)
def test_dtype_follows_the_weights(weights, expected):
    assert fn.Neuron(np.ones(2, weights)).dtype == expected
    assert fn.Neuron(np.ones(2, weights), dtype="float32").dtype == np.float32


def test_a_network_takes_its_widest_dtype():
    narrow, wide = fn.Layer(np.ones((2, 2), np.float32)), fn.Neuron([1.0, 1.0])
    assert [layer.dtype for layer in fn.Network([narrow, wide]).layers] == [np.float64] * 2
    assert fn.Network([narrow, wide], dtype=np.float32)([[1, 2]]).dtype == np.float32


def test_out(rng):
    layer, x = fn.Layer(rng.normal(size=(2, 3))), rng.normal(size=(20, 3))
    table = np.c_[x, np.zeros((20, 2))]
    for out in (np.empty((20, 2)), np.empty((20, 2)), np.empty((2, 20)).T, table[:, 3:]):
        assert layer(table[:, :3] if out.base is table else x, out=out) is out
        assert_same_bits(out, layer(x))
    single = np.empty(())
    assert twice(partial(fn.Neuron([1, 2]), out=single), np.ones(2)) is single and single == 3


def test_decisions():
    eye, x = np.eye(3), [[0, 2, 2], [-1, -2, -3]]
    assert twice(fn.Layer(eye, activation="softmax").predict, x).tolist() == [1, 0]
    assert twice(fn.Layer(eye, classes=["a", "bb", "c"]).predict, x).tolist() == ["bb", "a"]
    assert twice(fn.Layer(eye, activation="sigmoid").predict, x).tolist() == [[0, 1, 1], [0, 0, 0]]
    assert twice(fn.Layer(eye, activation="sigmoid").predict, x[0]).tolist() == [0, 1, 1]
    assert twice(fn.Layer(eye, activation="relu").predict, x).tolist() == [[0, 2, 2], [0, 0, 0]]
    assert fn.Neuron(1.0, 0, "sigmoid").predict([-1, 0, 1e-30]).tolist() == [0, 0, 1]
    assert fn.Neuron(1.0, 0, "unit_step").predict([-1, 0]).tolist() == [0, 1]
    pair = fn.Layer(np.eye(2), activation="softmax", classes=["no", "yes"])
    assert pair.predict([[0, 1], [0, 3]], threshold=0.9).tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    "classes",
    [(False, True), (-1, 1), (0.5, 2.5), (None, "x"), (1, "1"), ((1, 2), (3, 4)), (0, 2**70)],
)
def test_labels_keep_their_type(classes):
    neuron = fn.Neuron([1.0], activation="step", classes=classes)
    assert repr(neuron.classes) == repr(classes)
    assert repr(tuple(neuron.predict([[-1], [1]]).tolist())) == repr(classes)
    assert repr((neuron.predict([-1]), neuron.predict([1]))) == repr(classes)


def test_one_against_the_rest_probabilities_add_up_to_one():
    layer = fn.Layer(np.eye(3), activation="sigmoid", classes=[1, 2, 3])
    y = layer([0.5, -1, 2])
    assert_close(layer.predict_proba([0.5, -1, 2]), y / y.sum(), np.float64)
    assert layer.predict_proba([-2000, -2000, -9000]).tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("x", [[np.nan, 0], [[0, 0]] * 40 + [[0, np.nan]]])
def test_predict_gives_nan_no_class(x):
    for model in (fn.Neuron([1, 1], 0, "step"), fn.Layer(np.eye(2), activation="softmax")):
        for _ in range(2):
            with pytest.raises(ValueError, match="NaN"):
                model.predict(x)


def test_scaling(dtype):
    scaling = fn.Scaling([10, 0], [2, 4], fill=[12, np.nan], high=[20, np.inf])
    layer = fn.Layer(np.eye(2, dtype=dtype), scaling=scaling)
    assert twice(layer, [[14, 8], [np.nan, 2], [99, 0]]).tolist() == [[2, 2], [1, 0.5], [5, 0]]
    assert np.isnan(layer([0, np.nan])).all()


def test_scaling_keeps_the_digits_of_a_timestamp():
    neuron = fn.Neuron([0.1], scaling=fn.Scaling(1.7e15, 3.0))
    assert neuron([1.7e15 + 1]) == pytest.approx(0.1 / 3, rel=1e-15)


def test_models_own_their_weights_and_cannot_change():
    weights = np.ones(3)
    neuron = fn.Neuron(weights)
    weights[0] = 100
    assert neuron([1, 1, 1]) == 3
    with pytest.raises(ValueError):
        neuron.weights.flags.writeable = True
    with pytest.raises(AttributeError, match="replace"):
        neuron.activation = "relu"
    assert neuron.replace(bias=1)([1, 1, 1]) == 4


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_pickling(rng, dtype, clone):
    options = {"features": ["a", "b"], "classes": ["x", "y", "z"], "scaling": fn.Scaling(1, [2, 3])}
    x = rng.normal(size=(5, 2))
    for model in (
        network(rng, (2, 4, 3), dtype, "elu", "softmax", **options),
        fn.Neuron(2.0, 1.0, "leaky_relu", alpha=0.3, dtype=dtype),
        fn.Layer(np.eye(2), activation=np.sin),
    ):
        expected, twin = model(x), clone(model)
        assert_same_bits(twin(x), expected)
        assert repr(twin) == repr(model)


def test_repr():
    neuron = fn.Neuron([0.5, 2], -1, "sigmoid", classes=["no", "yes"])
    assert (
        repr(neuron) == "Neuron([0.5, 2. ], bias=-1.0, activation='sigmoid', classes=['no', 'yes'])"
    )
    layer = fn.Layer(np.ones((2, 500), np.float32), activation="relu")
    assert repr(layer) == "Layer(500 -> 2, activation='relu', dtype='float32')"
    assert (
        repr(fn.Network([layer, neuron]))
        == "Network(500 -> 2 relu -> 1 sigmoid, classes=['no', 'yes'])"
    )


def test_a_subclass_can_override_the_call():
    class Doubled(fn.Neuron):
        def __call__(self, x):
            return 2 * super().__call__(x)

    assert twice(Doubled([1, 1]), [1, 2]) == 6
    assert twice(fn.Neuron([1, 1]), x=[1, 2]) == 3


def test_repeated_calls_keep_their_own_threshold_and_labels(backend):
    model = fn.Neuron([1.0], 0, "sigmoid", classes=[None, ("a", 1)])
    for _ in range(3):
        assert model.predict([np.float32(1)], threshold=0.7) == ("a", 1)
        assert model.predict([np.float32(1)], threshold=0.8) is None
        assert model.predict(np.array([[1.0], [-1.0]])).tolist() == [("a", 1), None]


@pytest.mark.parametrize("length", [1, 3, 16, 17])
def test_text_labels_of_any_length(backend, rng, length):
    classes, x = ["n" * length, "y"], rng.normal(size=(70, 1))
    predicted = fn.Neuron([1.0], classes=classes).predict(x)
    assert predicted.tolist() == [classes[int(value > 0)] for value in x[:, 0]]


def test_conventions(backend):
    layer = fn.Layer(np.eye(3), None, "modified_huber", classes=[*"abc"])
    x = [[1, 1, 0], [-2, -2, -2]]
    last = layer.replace(conventions=fn.Conventions(ties="last", all_zero="zero"))
    assert (layer.predict(x).tolist(), last.predict(x).tolist()) == ([*"aa"], [*"bc"])
    assert (layer.predict_proba(x[1]).sum(), last.predict_proba(x[1]).sum()) == (1, 0)
    with pytest.raises(ValueError, match="'first' or 'last'"):
        layer.replace(conventions=fn.Conventions(ties="middle"))
