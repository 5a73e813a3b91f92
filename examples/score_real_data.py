"""Score two real tables with weights that scikit-learn fits, beside hand-written NumPy."""

import timeit

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import fastneuron as fn


def microseconds(call, x):
    timer = timeit.Timer("call(x)", globals={"call": call, "x": x})
    number = max(1, int(0.02 / min(timer.repeat(3, 1))))
    return min(timer.repeat(5, number)) / number * 1e6


def report(title, source, model, in_numpy, x):
    agreed = np.sum(model.predict(x) == source.predict(x))
    gap = np.abs(model.predict_proba(x) - source.predict_proba(x)).max()
    print(f"\n{title}")
    print(
        f"  agrees with scikit-learn on {agreed} of {len(x)} rows; probabilities within {gap:.0e}"
    )
    np.testing.assert_allclose(model(x), in_numpy(x), atol=1e-12)
    for label, rows in (("one row", x[0]), (f"{len(x)} rows", x)):
        ours, theirs = microseconds(model, rows), microseconds(in_numpy, rows)
        print(f"  {label:>9}: {ours:8.2f} µs, NumPy {theirs:8.2f} µs, {theirs / ours:5.1f}x")


def breast_cancer():
    x, y = load_breast_cancer(return_X_y=True)
    x = scale(x)
    source = LogisticRegression().fit(x, y)
    w, b = source.coef_[0], source.intercept_[0]

    def in_numpy(x):
        return 1 / (1 + np.exp(-b - x.dot(w)))

    report("Breast cancer, logistic regression", source, fn.Neuron(w, b, "sigmoid"), in_numpy, x)


def digits():
    x, y = load_digits(return_X_y=True)
    source = MLPClassifier((32,), max_iter=500, random_state=0).fit(x, y)
    (w1, w2), (b1, b2) = source.coefs_, source.intercepts_

    def in_numpy(x):
        hidden = x.dot(w1)
        hidden += b1
        z = np.maximum(hidden, 0, out=hidden).dot(w2)
        z += b2
        z -= z.max(axis=-1, keepdims=True)
        np.exp(z, out=z)
        z /= z.sum(axis=-1, keepdims=True)
        return z

    model = fn.Network([fn.Layer(w1.T, b1, "relu"), fn.Layer(w2.T, b2, "softmax")])
    report("Handwritten digits, 64-32-10 network", source, model, in_numpy, x)


if __name__ == "__main__":
    print(f"Back end: {fn.info().backend}, threads: {fn.info().threads}")
    breast_cancer()
    digits()
