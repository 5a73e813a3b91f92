import numpy as np
import openvino

from . import Way, on_arrays
from .graph import serialized

CORE = openvino.Core()


def inference(model, threads):
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    infer = CORE.compile_model(CORE.read_model(model), "CPU", settings).create_infer_request().infer
    return lambda x: infer(x, share_inputs=True, share_outputs=True)[0]


def ways(work):
    if work.dtype == np.float64 or work.case.form == "csr":
        return  # it computes float64 models in float32
    model, native = serialized(work)
    call = inference(model, work.case.threads)
    yield from [Way(call, (work.x,))] if native else on_arrays(work, call, batch_only=True)


def onnx_ways(work):
    if work.dtype == np.float64:
        return  # as above
    if (batched := work.batched()) and b"ai.onnx.ml" not in batched[0]:
        yield Way(inference(batched[0], work.case.threads), (batched[1],))
