"""Workloads on models that come from elsewhere."""

import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

import fastneuron as fn

from .workload import Workload


class Pipeline(Workload):
    ways = "pipeline_ways"

    @cached_property
    def pipeline(self):
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        x = Workload(replace(self.case, rows=1000)).x
        y = x @ self.layers[0][0][0] > np.random.default_rng(0).logistic(size=len(x))
        return make_pipeline(StandardScaler(), LogisticRegression()).fit(x * 2 + 1, y)

    def folded(self):
        """As an expert would write it: one neuron with the scaler folded in, and one column."""
        scaler, logistic = self.pipeline
        weights, work = logistic.coef_ / scaler.scale_, Workload(self.case)
        bias = logistic.intercept_ - weights @ scaler.mean_
        work.layers = [(weights.astype(self.dtype), bias.astype(self.dtype), "sigmoid")]
        work.x, work.case = self.x, replace(self.case, form="array")
        return work

    def check(self, result, tolerance=None):
        """The second class's probability, with or without the first's."""
        self.folded().check(np.reshape(result, (self.case.rows, -1))[:, -1], tolerance)


class OnnxFile(Workload):
    ways = "onnx_ways"

    def batched(self):
        """The file and its input, with a fixed batch size changed to ours. None if it cannot be."""
        import onnx

        from .peers.onnxruntime import session_for

        model = onnx.load(self.case.path)
        constants = {tensor.name for tensor in model.graph.initializer}
        [given] = (each for each in model.graph.input if each.name not in constants)
        shape = given.type.tensor_type.shape.dim
        for value in (given, *model.graph.output):
            for rows in value.type.tensor_type.shape.dim[:1]:
                rows.dim_value = self.case.rows
        # Weights that are listed as inputs too would not be treated as constants.
        given, model.ir_version = (
            type(given).FromString(given.SerializeToString()),
            max(4, model.ir_version),
        )
        x = self.x.reshape([each.dim_value or -1 for each in shape])
        del model.graph.input[:], model.graph.value_info[:]
        model.graph.input.append(given)
        try:
            session_for(model.SerializeToString(), 1).run(None, {given.name: x})
        except Exception:  # the batch size is also written into a Reshape
            return None
        return model.SerializeToString(), x

    def check(self, result, tolerance=None):
        """Each peer is compared with us, which checks us as well."""
        ours = np.ravel(fn.from_onnx(self.case.path)(self.x))
        np.testing.assert_allclose(np.ravel(result), ours, atol=1e-4 * np.abs(ours).max())


class Loading:
    ways = "load_ways"

    def __init__(self, case):
        self.case, self.row = case, Workload(replace(case, rows=1))
        self.x, self.check = self.row.x, self.row.check
        self.folder = tempfile.TemporaryDirectory()

    def saved(self, save, name):
        path = str(Path(self.folder.name, name))
        save(self.row.model(), path)
        return path
