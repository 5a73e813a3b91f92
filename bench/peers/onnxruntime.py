import onnxruntime

from . import Way, on_arrays
from .graph import serialized


def session_for(model, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def ways(work):
    if work.case.form == "csr":
        return
    model, native = serialized(work)
    try:
        session = session_for(model, work.case.threads)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return  # some operators have no float64 kernel
    run, outputs = session.run, [session.get_outputs()[0].name]

    def call(x):
        return run(outputs, {"x": x})[0]

    yield from [Way(call, (work.x,))] if native else on_arrays(work, call, batch_only=True)
