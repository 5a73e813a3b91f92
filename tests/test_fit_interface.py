import datetime
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastneuron as fn
from fastneuron.estimators import NeuronClassifier, NeuronRegressor

X = np.array([[0.0, 1], [1, 0], [2, 2], [3, 5]])
Y = [0, 1, 0, 1]
unfinished = pytest.mark.filterwarnings("ignore::fastneuron.ConvergenceWarning")


@pytest.mark.parametrize(
    "labels",
    [
        ("b", "a"),
        (True, False),
        (-1, 1),
        (0.5, 2.5),
        (1, "one"),
        (("a", 1), ("b", 2)),
        (datetime.date.min, datetime.date.max),
    ],
)
def test_labels_of_any_type(labels):
    y = [labels[0], labels[0], labels[1], labels[1]]
    for given in (y, pd.Series(y), pd.Series(y, dtype="category"), np.fromiter(y, object)[:, None]):
        predicted = fn.fit(X, given, "sigmoid", l2=0.01).model.predict(X).tolist()
        assert [(type(label), label) for label in predicted] == [
            (type(label), label) for label in y
        ]


def test_column_names_carry_into_the_model_and_the_next_batch():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fn.fit(frame, 2 * frame.a - frame.b).model
    assert model({"b": 1, "a": 5}) == pytest.approx(9)
    later = fn.fit(frame.assign(note="x")[["note", "b", "a"]], 2 * frame.a - frame.b, start=model)
    np.testing.assert_allclose(later.model.weights, [2, -1])


@unfinished
def test_classes_that_come_later():
    first = fn.fit(X[:2], ["a", "a"], "softmax", classes=["c", "a", "b"], l2=1).model
    assert first.classes == ("c", "a", "b")
    later = fn.fit(np.tile(X[2:], (9, 1)), ["b", "c"] * 9, start=first, l2=1).model
    assert later.predict(X[2:]).tolist() == ["b", "c"]
    with pytest.raises(ValueError, match="has d at row 1"):
        fn.fit(X[2:], ["b", "d"], start=first)


@pytest.mark.parametrize("options", [{}, {"activation": "step"}, {"hidden": 3}], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_cell_is_named(backend, options, value):
    x = np.ones((1000, 2))
    x[777, 1] = value
    for form, column in [
        (x, 1),
        (sparse.csr_array(x), 1),
        (pd.DataFrame(x, columns=[*"ab"]), "'b'"),
    ]:
        with pytest.raises(ValueError, match=f"row 777, column {column}"):
            fn.fit(form, np.arange(1000) % 2, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [0, 1, 0]}, r"4 rows, but y has shape \(3,\)"),
        ({"y": [0, np.nan, 0, 1]}, "nan at row 1"),
        ({"y": [[0, 0], [0, 0], [0, np.inf], [0, 0]]}, "inf at row 2, column 1"),
        ({"y": ["a", None, "b", "a"], "activation": "step"}, "missing label.*row 1"),
        ({"y": pd.array([1, 0, None, 1]), "activation": "sigmoid"}, "missing label.*row 2"),
        ({"y": np.ma.array(Y, mask=[0, 0, 0, 1]), "activation": "sigmoid"}, "missing label.*row 3"),
        ({"y": [1, 1, 1, 1], "activation": "sigmoid"}, "only one class"),
        ({"sample_weight": [1, 0, 1, 0], "activation": "softmax"}, "only one class"),
        ({"y": [0, 1, 2, 1], "activation": "sigmoid"}, "Use softmax"),
        ({"y": np.eye(4), "activation": "softmax"}, "argmax"),
        ({"x": np.arange(99), "y": np.arange(99) / 7, "activation": "softmax"}, "continuous"),
        ({"y": [0, -1, 2, 1], "activation": "exp"}, "negative"),
        ({"y": ["a", "b", "a", "b"]}, "text"),
        ({"x": np.empty((0, 2)), "y": []}, "no rows"),
        ({"x": [], "y": []}, "no rows"),
        ({"x": np.empty((4, 0))}, "no columns"),
        ({"x": np.ones((4, 2, 2))}, "Reshape"),
        ({"x": X * 1e200}, "too large"),
        ({"y": [0, 1e200, 0, 0]}, "too large"),
        ({"x": pd.DataFrame({"a": [*"wxyz"]})}, "column 'a'"),
        ({"x": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "different indexes"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative.*row 1"),
        ({"sample_weight": [0, 0, 0, 0]}, "zero"),
        ({"sample_weight": [1, 1]}, "sample_weight has shape"),
        ({"activation": "relu"}, "identity, sigmoid"),
        ({"activation": "step", "hidden": (3,)}, "no gradient"),
        ({"activation": "step", "l2": 1}, "perceptron"),
        ({"l2": -1}, "l2"),
        ({"bias": 0.5}, "True or False"),
        ({"hidden": (0,)}, "hidden size"),
        ({"hidden": (10**6, 10**6)}, "limit"),
        ({"hidden": 3, "hidden_activation": "step"}, "relu"),
        ({"hidden": 3, "learning_rate": 0}, "learning_rate"),
        ({"learning_rate": 0.1}, "for networks"),
        ({"epochs": 0}, "epochs"),
        ({"start": "model"}, "Neuron, Layer or Network"),
        ({"start": fn.Neuron([1, 2, 3])}, "takes 3 inputs"),
        ({"start": fn.Neuron([1, 2]), "activation": "exp"}, "start has activation='identity'"),
        (
            {"start": fn.Neuron([1, 2], 0, "step", classes=[0, 1]), "classes": [1, 0]},
            "Leave classes",
        ),
        ({"x": X * 1e-200}, "too small"),
        ({"start": fn.Layer(np.eye(2))}, "start has 2 outputs"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fn.fit(**{"x": X, "y": Y} | changes)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_long_fit_shows_progress_and_stops_on_ctrl_c():
    import signal
    import termios

    code = """
import signal, numpy as np, fastneuron as fn
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
x = np.random.default_rng(0).normal(size=(5000, 30))
fn.fit(x, x[:, 0], hidden=(64, 64), epochs=10**9, patience=10**9)
"""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with subprocess.Popen([sys.executable, "-c", code], stderr=theirs) as process:
        os.close(theirs)
        try:
            shown = b""
            while b"loss" not in shown:
                shown += os.read(ours, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            os.close(ours)


@unfinished
@parametrize_with_checks([NeuronClassifier(), NeuronRegressor(), NeuronRegressor("exp", l2=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def expected_failures(estimator):
    reason = "a weighted row and a repeated one lead the perceptron to different boundaries"
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(names if estimator.activation == "step" else [], reason)


@unfinished
@parametrize_with_checks(
    [
        NeuronClassifier("step"),
        NeuronClassifier(hidden=(8,), epochs=80),
        NeuronRegressor(hidden=(8,), epochs=80),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks_on_stochastic_fits(estimator, check):
    check(estimator)


def test_pipeline_and_search():
    x, y = load_wine(return_X_y=True, as_frame=True)
    grid = {"neuronclassifier__l2": [0.1, 10], "neuronclassifier__hidden": [(), (8,)]}
    search = GridSearchCV(make_pipeline(StandardScaler(), NeuronClassifier()), grid, cv=3).fit(x, y)
    assert search.best_score_ > 0.95
    np.testing.assert_allclose(fn.from_sklearn(search).predict_proba(x), search.predict_proba(x))
