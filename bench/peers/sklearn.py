import numpy as np
import sklearn
from sklearn import linear_model
from sklearn.neural_network import MLPClassifier, MLPRegressor

from . import Way, on_arrays

NAMES = {"identity": "identity", "sigmoid": "logistic", "tanh": "tanh", "relu": "relu"}
sklearn.set_config(assume_finite=True)


def ways(work):
    case, last_names = work.case, NAMES | {"softmax": "softmax", "exp": "exp"}
    if case.hidden not in NAMES or case.last not in last_names:
        return
    model = MLPRegressor(activation=NAMES[case.hidden])
    model.coefs_ = [np.ascontiguousarray(weights.T) for weights, _, _ in work.layers]
    model.intercepts_ = [bias for _, bias, _ in work.layers]
    model.n_layers_, model.out_activation_ = len(case.sizes), last_names[case.last]
    if case.form == "csr":
        yield Way(model.predict, (work.x,))
    yield from on_arrays(work, model.predict, batch_only=True)


def pipeline_ways(work):
    yield Way(work.pipeline.predict_proba, (np.atleast_2d(work.x),))


def estimators(work):
    case = work.case
    if case.batch:
        options = {
            "batch_size": case.batch,
            "learning_rate_init": work.rate,
            "max_iter": work.epochs,
        }
        yield MLPClassifier(case.sizes[1:-1], alpha=0, random_state=0, **options)
    elif case.last == "step":
        yield linear_model.Perceptron(max_iter=work.epochs, tol=None)
    elif case.last == "identity":
        yield linear_model.Ridge(work.l2, solver="cholesky")
        yield from [linear_model.LinearRegression()] * (case.rows > case.sizes[0])
    else:
        for solver in ("lbfgs", "newton-cholesky"):
            yield linear_model.LogisticRegression(C=1 / work.l2, solver=solver, max_iter=1000)


def fit_ways(work):
    def read(fitted):
        if work.case.batch:
            return zip(fitted.coefs_, fitted.intercepts_, strict=True), None
        return [(fitted.coef_.reshape(-1, 1), fitted.intercept_)], None

    for estimator in estimators(work):
        yield Way(estimator.fit, (work.x, work.y), read)
