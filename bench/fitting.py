"""A table to learn from, and the loss by which every fit is judged."""

from functools import cached_property

import numpy as np


class Fitting:
    ways = "fit_ways"
    l2, rate = 1.0, 0.001

    def __init__(self, case):
        self.case, self.dtype = case, np.dtype(case.dtype)
        # The iterative fits all do the same number of epochs. The others run until they are done.
        self.epochs = 5 if case.last == "step" else 1 if case.batch else None

    @cached_property
    def x(self):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.case.rows, self.case.sizes[0]), self.dtype)
        if self.case.form == "correlated":
            for k in range(1, x.shape[1]):
                x[:, k] = 0.9 * x[:, k - 1] + 0.19**0.5 * x[:, k]
        return x

    @cached_property
    def y(self):
        rng, case = np.random.default_rng(1), self.case
        z = self.x @ rng.normal(size=case.sizes[0])
        z = 2 * z / z.std() + (self.x[:, 0] * self.x[:, 1] if case.batch else 0)
        z += rng.logistic(size=case.rows)
        return z.astype(self.dtype) if case.last == "identity" else (z > 0).astype(int)

    def check(self, result, _tolerance=None):
        """The loss, and by what share ours may be above another's and still count as the same."""
        (*hidden, last), scaling = result
        z = scaling.transform(self.x) if scaling else self.x
        for weights, bias in hidden:
            z = np.maximum(z @ weights + bias, 0)
        z = (z @ last[0] + last[1])[:, 0].astype(float)
        if self.case.last == "step":
            return {"loss": float(np.mean((z > 0) != self.y)), "slack": 0.05}
        squares = self.case.last == "identity"
        loss = np.mean((z - self.y) ** 2 / 2 if squares else np.logaddexp(0, z) - self.y * z)
        if hidden:  # one seed differs from another by about this much
            return {"loss": float(loss), "slack": 0.01 if self.case.rows >= 100_000 else 0.1}
        penalty = self.l2 / 2 * np.square(last[0], dtype=float).sum() / len(z)
        return {"loss": float(loss + penalty), "slack": 1e-9}
