"""A case's weights, input and right answer, the same in every process."""

from functools import cached_property
from itertools import pairwise

import numpy as np

import fastneuron as fn

NONZEROS = 40  # in an average sparse row
FRAME_TYPES = ("f8", "i8", "f4", "i4", "?", "f8", "u1")


class Workload:
    ways = "ways"  # the function in each peer's module that does this kind of work

    def __init__(self, case):
        self.case, self.dtype = case, np.dtype(case.dtype)
        self.single = case.rows == 1
        self.features = [f"x{k}" for k in range(case.sizes[0])]
        rng = np.random.default_rng(0)
        # Weights are sized so that z is about 1, as in a trained model.
        spread = {"uint8": 150, "int8": 75, "csr": (NONZEROS / case.sizes[0]) ** 0.5}
        shrink = spread.get(case.form, 1)
        self.layers = []
        for place, (inputs, outputs) in enumerate(pairwise(case.sizes), 2):
            weights = rng.normal(size=(outputs, inputs)) / np.sqrt(inputs) / shrink
            shrink = 8 if case.hidden == "exp" else 1
            name = case.last if place == len(case.sizes) else case.hidden
            bias = rng.normal(size=outputs) / 4
            self.layers.append((weights.astype(self.dtype), bias.astype(self.dtype), name))

    def model(self):
        *hidden, (weights, bias, name) = self.layers
        last = (
            fn.Neuron(weights[0], bias, name) if len(bias) == 1 else fn.Layer(weights, bias, name)
        )
        features = self.features if self.case.form in ("dict", "pandas", "polars") else None
        return fn.Network([*(fn.Layer(*layer) for layer in hidden), last], features=features)

    @cached_property
    def x(self):
        rng, form = np.random.default_rng(1), self.case.form
        rows, width = self.case.rows, self.case.sizes[0]
        if form == "csr":
            from scipy.sparse import random_array

            density = min(1, NONZEROS / width)
            return random_array((rows, width), density=density, dtype=self.dtype, rng=rng).tocsr()
        if form in ("pandas", "polars"):
            columns = {
                name: (rng.random(rows) * 2).astype(FRAME_TYPES[k % len(FRAME_TYPES)])
                for k, name in enumerate(self.features)
            }
            return __import__(form).DataFrame(columns)
        shape = (width,) if self.single else (rows, width)
        if form in ("uint8", "int8"):
            return rng.integers(0, 256, shape, np.uint8).view(form)
        x = rng.random(shape, self.dtype)
        x -= 0.5
        x *= 3
        if form == "dict":
            return dict(zip(self.features, x.tolist(), strict=True))
        if form == "list":
            return x.tolist()
        return np.asarray(x, "f2" if form == "float16" else None, "F" if form == "fortran" else "C")

    def refresh(self):
        """Change every value of an array x, in place."""
        np.negative(self.x, self.x)

    def to_array(self):
        """A function that makes the input a float array, or None if it is one."""
        dtype, features = self.dtype, self.features
        return {
            "array": None,
            "fortran": None,
            "pandas": lambda x: x.to_numpy(dtype),
            "polars": lambda x: x.cast(self.polars_type).to_numpy(),
            "dict": lambda x: np.array([x[name] for name in features], dtype),
        }.get(self.case.form, lambda x: np.asarray(x, dtype))

    @property
    def polars_type(self):
        import polars

        return polars.Float32 if self.dtype == np.float32 else polars.Float64

    def traffic(self):
        """The bytes that any method must read or write."""
        x, case = self.x, self.case
        if case.form == "csr":
            size = x.data.nbytes + x.indices.nbytes
        elif case.form in ("pandas", "polars"):
            size = x.estimated_size() if case.form == "polars" else x.memory_usage().sum()
        else:
            size = getattr(x, "nbytes", 0)
        return int(size) + (case.weights + case.rows * case.sizes[-1]) * self.dtype.itemsize

    def flops(self):
        case = self.case
        skipped = (case.sizes[0] - NONZEROS) * case.sizes[1] if case.form == "csr" else 0
        return 2 * case.rows * (case.weights - skipped)

    def check(self, result, tolerance=None):
        """Compare rows from all over the batch with plain float64 arithmetic."""
        from .peers.numpy import ACTIVATE

        picked = np.linspace(0, self.case.rows - 1, min(self.case.rows, 50)).astype(int)
        if self.case.form == "csr":
            z = self.x[picked].toarray()
        else:
            z = np.atleast_2d((self.to_array() or np.asarray)(self.x))[picked]
        for weights, bias, name in self.layers:
            z = ACTIVATE[name](z.astype(np.float64) @ weights.T + bias)
        got = np.asarray(result).reshape(self.case.rows, -1)[picked]
        tolerance = tolerance or (1e-4 if self.dtype == np.float32 else 1e-10)
        wrong = ~np.isclose(got, z, rtol=tolerance, atol=tolerance)
        # A step turns a rounding error next to 0 into a whole unit.
        steps = any("step" in name for _, _, name in self.layers)
        if wrong.mean() > (0.02 if steps else 0):
            raise ValueError(f"wrong result: off by {np.abs(got - z).max():.1e}")


class Shares(Workload):
    ways = "shares_ways"

    def flops(self):
        return self.case.rows * self.case.weights

    def traffic(self):
        return self.x.nbytes + self.flops() * self.dtype.itemsize

    def check(self, result, _tolerance=None):
        expected = self.x[::97, None] * self.layers[0][0]
        np.testing.assert_array_equal(result[::97].reshape(expected.shape), expected)
