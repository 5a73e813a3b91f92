import numpy as np

import fastneuron as fn

from . import Way


def scoring(model, x):
    yield Way(model, (x,))
    if isinstance(x, np.ndarray) and np.ndim(y := model(x)):
        yield Way(model, (x,), out=np.empty_like(y))


def ways(work):
    model = work.model()
    model = model.layers[0].replace(features=model.features) if len(work.layers) == 1 else model
    yield from scoring(model, work.x)


def pipeline_ways(work):
    yield from scoring(fn.from_sklearn(work.pipeline), work.x)


def onnx_ways(work):
    yield from scoring(fn.from_onnx(work.case.path), work.x)


def load_ways(work):
    def load_and_score(path):
        return fn.load(path)(work.x)  # the first call packs the weights, which is part of loading

    yield Way(load_and_score, (work.saved(fn.save, "model.npz"),))


def fit_ways(work):
    case = work.case
    options = {"l2": 0 if case.last == "step" or case.batch else work.l2, "epochs": work.epochs}
    if case.batch:
        options |= {
            "hidden": case.sizes[1:-1],
            "batch_size": case.batch,
            "learning_rate": work.rate,
        }

    def read(result):
        return [
            (layer.matrix.T, layer.offsets) for layer in result.model.layers
        ], result.model.scaling

    yield Way(lambda x, y: fn.fit(x, y, case.last, **options), (work.x, work.y), read)


def shares_ways(work):
    yield Way(fn.contributions, (work.model().layers[0], work.x))
