"""The passes where BLAS or SciPy is the faster: wide matrices, sparse rows, and rarer sums."""

from typing import Any

import numpy as np

from ..checks import DOUBLE, Array
from ..inputs.rows import dense
from .examples import or_ones
from .losses import loss_and_slopes, mean_of, weighted_hessian
from .moments import binary_exponents
from .parameters import Problem


class BlasPasses(Problem):
    def sparse_spread(self) -> Array:
        """For sparse rows, whose centre is their offset and whose gain is 1."""
        examples, totals = self.examples, np.zeros((5, self.examples.width))
        x, weights = examples.matrix, or_ones(examples.weights, examples.count)
        totals[:2] = weights @ x, weights @ x.power(2)
        sizes = np.abs(x.data) * np.repeat(weights > 0, np.diff(x.indptr))
        totals[2] = np.bincount(x.indices, sizes > 0, examples.width)
        totals[3] = np.bincount(x.indices, binary_exponents(sizes), examples.width)
        np.maximum.at(totals[4], x.indices, sizes)
        return totals

    def scores(self, layer: Array) -> Array:
        """Every row's z through one layer. This and `sums` centre last, which costs digits."""
        weights = layer[:, :-1] * self.scaler.gain
        z: Array = np.concatenate([x @ weights.T for x in self.examples.matrices()])
        z += layer[:, -1] - weights @ (self.scaler.centre - self.examples.offset)
        return z

    def sums(self, slopes: Array) -> Array:
        """The rows of (inputs, 1), added up with each column of slopes as their weights."""
        by_input, start = np.zeros((slopes.shape[1], self.examples.width)), 0
        for x in self.examples.matrices():
            by_input += slopes[start : (start := start + x.shape[0])].T @ x
        total = slopes.sum(axis=0)[:, None]
        by_input -= total * (self.scaler.centre - self.examples.offset)
        return np.concatenate([by_input * self.scaler.gain, total], axis=1)

    def row_products(self, times: Array) -> Array:
        """The product of every two rows, with (inputs, 1) multiplied by `times` first."""
        examples, factors = self.examples, self.scaler.gain * times[:-1]
        total, step = np.array(times[-1] ** 2), max(min(examples.count, examples.width // 2), 256)
        for start in range(0, examples.width, step):
            cut = slice(start, start + step)
            x = examples.columns(cut)
            x -= self.scaler.centre[cut]
            x *= factors[cut]
            square = x @ x.T
            total = np.add(total, square, out=square)
        return total

    def gradient(self) -> tuple[list[Array], float, float]:
        """Of one layer, as two products with x as it lies."""
        examples, [layer] = self.examples, self.parameters.layers()
        weights = or_ones(examples.weights, examples.count)
        z = self.scores(layer)
        slopes, loss, errors = loss_and_slopes(self.spec.link, z, examples.targets, weights)
        return [self.sums(slopes)], loss, errors

    def curvature_in(
        self, basis: Array | None, pair: tuple[int, int] | None, dtype: Any = DOUBLE
    ) -> Array:
        """A block of the Hessian, with each row times `basis` before any digits are lost."""
        [layer], examples = self.parameters.layers(), self.examples
        # BLAS wants about as many rows at once as there are columns.
        room = min(examples.count, examples.block_rows + min(examples.width, examples.count // 4))
        gathered = np.empty((room, examples.width + 1 if basis is None else basis.shape[1]), dtype)
        total, filled, left = np.zeros((), dtype), 0, examples.count
        for x, _, weights in examples.blocks():
            into = gathered[filled : filled + len(x)]
            filled, left = filled + len(x), left - len(x)
            rows = self.scaler.rows(x, into if basis is None else None)
            if pair and self.spec.link != "identity":
                z = rows @ layer.T.astype(dtype)
                weights = weighted_hessian(self.spec.link, z, pair, weights)
            if basis is not None:
                into[:] = rows @ basis
            if (weights != 1).any():
                into *= np.sqrt(np.abs(weights)).astype(dtype)[:, None]
            if not left or filled + min(left, examples.block_rows) > room:
                square = gathered[:filled].T @ gathered[:filled]
                total, filled = np.add(total, square, out=square), 0
        return -total if pair and pair[0] != pair[1] else total

    def softmax_curvature(self) -> Array:
        """Every block of a softmax's Hessian at once, shaped (class, input, class, input)."""
        [layer], examples = self.parameters.layers(), self.examples
        total = np.zeros((layer.size, layer.size))
        for piece, _, weights in examples.parts(256 + layer.size // 4):
            rows = self.scaler.rows(dense(piece, DOUBLE))
            means = mean_of("softmax", rows @ layer.T)
            means *= np.sqrt(or_ones(weights, len(rows)))[:, None]
            products = (means[:, :, None] * rows[:, None]).reshape(len(rows), -1)
            total -= products.T @ products
        # A class's own block is minus the sum of the others, which avoids cancelling.
        blocks = total.reshape(layer.shape * 2)
        own = np.einsum("kikj->kij", blocks)
        own[:] = 0
        own[:] = -blocks.sum(axis=2)
        return blocks
