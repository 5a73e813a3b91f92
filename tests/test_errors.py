import numpy as np
import pytest

import fastneuron as fn

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def neuron():
    model = fn.Neuron([1.0, 2.0, 3.0])
    model([0, 0, 0])  # from here on the shortcut sees each input first
    return model


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.ones((2, 4)), ValueError, r"takes 3 inputs.*\(2, 4\)"),
        (np.ones((3, 2)), ValueError, "Transpose"),
        ([1, 2, 3, 4], ValueError, "takes 3 inputs"),
        (1.0, ValueError, "single number"),
        ([[1, 2, 3], [1, 2]], ValueError, "ragged"),
        ([[1, 2, 3], [1, 2, 3, 4]], ValueError, "ragged"),
        ([["1", "2", "3"]] * 2, TypeError, "text"),
        ("123", TypeError, "text"),
        (np.array([[1, 2, "3"]] * 2, object), TypeError, "'3'"),
        (None, ValueError, "takes 3 inputs"),
        ([[1, 2, 3], [1, "n/a", 3]], TypeError, r"x\[1, 1\].*'n/a'"),
        (np.ones((2, 3), complex), TypeError, "complex"),
        (np.ones((2, 3), "M8[s]"), TypeError, "dates"),
        ([10**400, 0, 0], ValueError, "too large"),
    ],
)
def test_bad_input(neuron, x, error, message):
    out = np.full(2, 7.0)
    for options in ({}, {"out": out}):
        with pytest.raises(error, match=message):
            neuron(x, **options)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(3), ValueError, r"shape \(2,\)"),
        (np.zeros((2, 1)), ValueError, r"shape \(2,\)"),
        (np.zeros(2, np.float32), TypeError, "dtype float64"),
        (np.zeros(2, ">f8"), TypeError, "dtype float64"),
        (np.frombuffer(bytes(16)), ValueError, "read-only"),
        ([0, 0], TypeError, "NumPy array"),
    ],
)
def test_bad_out(neuron, out, error, message):
    with pytest.raises(error, match=message):
        neuron(np.ones((2, 3)), out=out)
    assert not np.any(out)


def test_out_overlapping_the_input(neuron):
    x = np.ones((2, 3))
    for out in (x[:, 0], x[1, 1:]):
        with pytest.raises(ValueError, match="overlaps"):
            neuron(x, out=out)
    assert (x == 1).all()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: fn.Neuron([1, np.nan]), ValueError, r"weights must be finite.*nan at \[1\]"),
        (lambda: fn.Neuron([1], np.inf), ValueError, "bias must be finite"),
        (lambda: fn.Neuron([1e60], dtype="f4"), ValueError, "finite in float32"),
        (lambda: fn.Neuron([]), ValueError, "empty"),
        (lambda: fn.Neuron([1j]), TypeError, "complex"),
        (lambda: fn.Neuron([[1, 2]]), ValueError, "Layer"),
        (lambda: fn.Neuron([1], "sigmoid"), TypeError, "bias.*text"),
        (lambda: fn.Neuron([1], 0, "sigmod"), ValueError, "unknown.*sigmoid, tanh"),
        (lambda: fn.Neuron([1], 0, None), TypeError, "sigmoid, tanh"),
        (lambda: fn.Neuron([1], 0, "softmax"), ValueError, "several outputs"),
        (lambda: fn.Neuron([1], 0, "relu", alpha=1), ValueError, "alpha"),
        (lambda: fn.Neuron([1], dtype=int), ValueError, "float32 or float64"),
        (lambda: fn.Neuron([1, 2], features=["a"]), ValueError, "expected 2 features"),
        (lambda: fn.Neuron([1, 2], features="ab"), TypeError, "list or tuple"),
        (lambda: fn.Neuron([1, 2], features=["a", "a"]), ValueError, "'a' is repeated"),
        (lambda: fn.Neuron([1], classes=[1, 2, 3]), ValueError, "expected 2 classes"),
        (lambda: fn.Neuron([1], 0, "exp", classes=[1, 2]), ValueError, "decides"),
        (lambda: fn.Neuron([1], scaling=fn.Scaling([1, 2])), ValueError, "scaling has 2"),
        (lambda: fn.Scaling(scale=[1, 0]), ValueError, "not be 0"),
        (lambda: fn.Scaling(mean=np.nan), ValueError, "mean must be finite"),
        (lambda: fn.Layer([1, 2]), ValueError, r"\(outputs, inputs\)"),
        (lambda: fn.Layer(np.ones((2, 3)), [1, 2, 3]), ValueError, "Transpose"),
        (lambda: fn.Network([]), ValueError, "at least one"),
        (lambda: fn.Network([np.eye(2)]), TypeError, "layer 0"),
        (lambda: fn.Network([fn.Layer(np.eye(2)), fn.Neuron([1])]), ValueError, "takes 1.*gives 2"),
        (lambda: fn.Neuron([1]).predict_proba([1]), ValueError, "sigmoid or softmax"),
        (lambda: fn.Neuron([1], 0, "step").predict([1], 0.5), ValueError, "sigmoid or softmax"),
        (lambda: fn.Neuron([1], 0, "sigmoid").predict([1], 50), ValueError, "from 0 to 1"),
        (lambda: fn.set_num_threads(0), ValueError, "at least 1"),
        (lambda: fn.set_num_threads(1.5), TypeError, "whole number"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_a_second_argument_is_never_written(neuron):
    action = np.full(2, 7.0)
    with pytest.raises(TypeError, match=r"one x.*concatenate.*out="):
        neuron(np.ones((2, 3)), action)
    assert action.tolist() == [7, 7]
    assert neuron(x=np.ones((2, 3)), **{"".join("out"): action}) is action
