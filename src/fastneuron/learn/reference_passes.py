"""The kernels' passes in plain NumPy: the fallback, and what the tests compare the kernels with."""

from typing import Any

import numpy as np

from ..checks import DOUBLE, Array
from ..graph.ops import OPS
from ..inputs.rows import dense
from .examples import or_ones
from .losses import loss_and_slopes, weighted_hessian
from .moments import binary_exponents
from .parameters import MARGIN, Adam, Problem


class ReferencePasses(Problem):
    """They ignore `thin`."""

    def spread(self) -> Array:
        totals = np.zeros((5, self.examples.width))
        for x, _, weights in self.examples.blocks():
            x = self.scaler.rows(x)[:, :-1]
            totals[:2] += weights @ x, weights @ (x * x)
            sizes = np.abs(x[weights > 0])
            totals[2:4] += (sizes > 0).sum(axis=0), binary_exponents(sizes).sum(axis=0)
            totals[4] = np.maximum(totals[4], sizes.max(axis=0, initial=0))
        return totals

    def gradient(self, thin: int) -> tuple[list[Array], float, float]:
        layers = self.parameters.layers()
        totals, loss, errors = [np.zeros(layer.shape) for layer in layers], 0.0, 0.0
        for block in self.examples.blocks():
            gradients, block_loss, block_errors = self._backpropagate(layers, *block)
            totals = [total + part for total, part in zip(totals, gradients, strict=True)]
            loss, errors = loss + block_loss, errors + block_errors
        return totals, loss, errors

    def curvature(self, pair: tuple[int, int] | None, thin: int) -> Array:
        [layer], total = self.parameters.layers(), np.zeros((self.examples.width + 1,) * 2)
        for x, _, weights in self.examples.blocks():
            rows = self.scaler.rows(x)
            if pair:
                weights = weighted_hessian(self.spec.link, rows @ layer.T, pair, weights)
            total += rows.T @ (rows * weights[:, None])
        return total

    def descend(self, order: Array, adam: Adam, rate: float) -> tuple[float, float]:
        """Take Adam steps over these rows, unless the rate is 0. Returns their loss and errors."""
        [(piece, targets, weights)] = self.examples.parts()
        weights, loss, errors = or_ones(weights, len(targets)), 0.0, 0.0
        for start in range(0, len(order), adam.batch_rows):
            rows = order[start : start + adam.batch_rows]
            x = np.concatenate([dense(piece[i : i + 1], DOUBLE) for i in rows])
            layers = self.parameters.layers()
            gradients, *tally = self._backpropagate(layers, x, targets[rows], weights[rows])
            loss, errors = loss + tally[0], errors + tally[1]
            if rate:
                self._adam_step(adam, rate, [g / len(rows) for g in gradients])
        return loss, errors

    def correct(self, first_rows: Array, run: int) -> tuple[float, float]:
        """The perceptron rule on a run from each row. Returns the mistakes' weight and count."""
        [(piece, targets, weights)], [layer] = self.examples.parts(), self.parameters.layers()
        weights, wrong = or_ones(weights, len(targets)), []
        for i in (i for first in first_rows for i in range(first, min(first + run, len(piece)))):
            row, right = self.scaler.rows(dense(piece[i : i + 1], DOUBLE))[0], int(targets[i, 0])
            row[-1] = self.spec.has_bias
            z, signs = layer @ row, np.zeros(len(layer))
            if len(z) == 1:
                signs[0] = 2 * right - 1
            else:
                rival = np.where(np.arange(len(z)) == right, -np.inf, z).argmax()
                signs[right], signs[rival] = 1, -1
            if weights[i] and signs @ z <= MARGIN:
                layer += np.outer(signs * weights[i], row)
                wrong.append(weights[i])
        self.parameters.load(layer)
        return sum(wrong), len(wrong)

    def _backpropagate(
        self, layers: list[Array], x: Array, targets: Array, weights: Array
    ) -> tuple[list[Array], float, float]:
        inputs, sums, hidden = [self.scaler.rows(x)], [], OPS[self.spec.hidden]
        for layer in layers[:-1]:
            sums.append(inputs[-1] @ layer.T)
            inputs.append(np.column_stack([self._each(hidden.define, sums[-1]), np.ones(len(x))]))
        scores = inputs[-1] @ layers[-1].T
        slopes, loss, errors = loss_and_slopes(self.spec.link, scores, targets, weights)
        gradients = [slopes.T @ inputs.pop()]
        for layer, z in zip(layers[:0:-1], sums[::-1], strict=True):
            slopes = slopes @ layer[:, :-1] * self._each(hidden.slope, z)
            gradients.insert(0, slopes.T @ inputs.pop())
        return gradients, loss, errors

    def _each(self, function: Any, z: Array) -> Array:
        alpha = [self.spec.alpha] * (OPS[self.spec.hidden].alpha is not None)
        y: Array = np.vectorize(function, [float])(z, *alpha)
        return y

    def _adam_step(self, adam: Adam, rate: float, gradients: list[Array]) -> None:
        slope = np.zeros(self.parameters.size)
        both = zip(self.parameters.views(slope), self.parameters.views(), gradients, strict=True)
        for (of_weights, of_bias), (weights, _), gradient in both:
            of_weights[:] = gradient[:, :-1] + adam.decay * weights
            of_bias[:] = gradient[:, -1] * self.spec.has_bias
        adam.steps += 1
        adam.mean += 0.1 * (slope - adam.mean)
        adam.square += 0.001 * (slope**2 - adam.square)
        rate *= (1 - 0.999**adam.steps) ** 0.5 / (1 - 0.9**adam.steps)
        self.parameters.vector -= rate * adam.mean / (np.sqrt(adam.square) + 1e-8)
