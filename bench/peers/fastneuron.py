import numpy as np

from . import Way


def ways(work):
    model = work.model()
    model = model.layers[0].replace(features=model.features) if len(work.layers) == 1 else model
    yield Way(model, (work.x,))
    if isinstance(work.x, np.ndarray) and np.ndim(y := model(work.x)):
        yield Way(model, (work.x, np.empty_like(y)))
