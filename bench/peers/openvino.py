import numpy as np
import openvino

from . import Way, on_arrays
from .graph import serialized

CORE = openvino.Core()


def ways(work):
    if work.dtype == np.float64 or work.case.form == "csr":
        return  # it computes float64 models in float32
    model, native = serialized(work)
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": work.case.threads,
    }
    infer = CORE.compile_model(CORE.read_model(model), "CPU", settings).create_infer_request().infer

    def call(x):
        return infer(x, share_inputs=True, share_outputs=True)[0]

    yield from [Way(call, (work.x,))] if native else on_arrays(work, call, batch_only=True)
