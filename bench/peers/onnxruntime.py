import numpy as np
import onnxruntime

import fastneuron as fn

from . import Way, on_arrays
from .graph import serialized


def session_for(model, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def bound(session, x):
    """With the input and a preallocated output bound once."""
    given, wanted = session.get_inputs()[0].name, session.get_outputs()[0].name
    y, binding = np.empty_like(session.run([wanted], {given: x})[0]), session.io_binding()
    binding.bind_cpu_input(given, x)
    binding.bind_output(wanted, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return Way(session.run_with_iobinding, (binding,), lambda _, x=x: y)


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
    if native or work.case.form == "array":
        yield bound(session, np.atleast_2d(work.x))


def pipeline_ways(work):
    from skl2onnx import to_onnx

    # Its own operators for this pipeline are float32 alone, and may be the faster.
    for x in (np.atleast_2d(work.x), np.atleast_2d(work.x).astype(np.float32)):
        model = to_onnx(work.pipeline, x[:1], options={"zipmap": False}).SerializeToString()
        run = session_for(model, work.case.threads).run
        yield Way(run, (["probabilities"], {"X": x}), lambda result: result[0], 1e-4)


def onnx_ways(work):
    if batched := work.batched():
        session = session_for(batched[0], work.case.threads)
        feed, outputs = {session.get_inputs()[0].name: batched[1]}, [session.get_outputs()[0].name]
        yield Way(session.run, (outputs, feed), lambda result: result[0])
        yield bound(session, batched[1])


def load_ways(work):
    def read(session):
        return session.run(None, {session.get_inputs()[0].name: work.x[None]})[0]

    yield Way(session_for, (work.saved(fn.to_onnx, "model.onnx"), work.case.threads), read)
