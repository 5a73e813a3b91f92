import numpy as np
import sklearn
from sklearn.neural_network import MLPRegressor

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
