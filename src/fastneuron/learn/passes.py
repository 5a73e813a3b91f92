"""The passes over data that fitting makes, in NumPy.

These define what the kernels in `native_passes.py` compute, and take over without the extension.
They also serve where BLAS or SciPy is the faster: wide Gram matrices and sparse rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..rows import Array, dense
from .examples import DOUBLE, Examples, or_ones
from .moments import Frame

MARGIN = 0.01  # a perceptron's row must be right by this much, so that rounding cannot undo it


class Design(NamedTuple):
    """The model being learned."""

    sizes: tuple[int, ...]
    link: str
    has_bias: bool = True
    hidden: str = "identity"
    alpha: float = 0.0
    dtype: np.dtype[Any] = DOUBLE


@dataclass
class Adam:
    mean: Array
    square: Array
    steps: int
    decay: float  # the penalty's gradient for a weight of 1
    batch_rows: int


class Shape(NamedTuple):
    """Where a layer lies in the parameter vector."""

    inputs: int
    outputs: int
    weight_step: int
    weights_at: int
    bias_at: int


class Passes:
    """`thin` asks a pass for about one row in so many, which it is free to ignore."""

    def __init__(self, examples: Examples, frame: Frame, design: Design) -> None:
        self.examples, self.design = examples, design
        self.centre, self.gain = frame.centre, frame.gain
        self.strip = strip = 64 // design.dtype.itemsize
        self.shapes, size = [], 0
        for inputs, outputs in zip(design.sizes, design.sizes[1:], strict=False):
            step = inputs + -inputs % strip
            self.shapes.append(Shape(inputs, outputs, step, size, size + outputs * step))
            size += outputs * step + outputs + -outputs % strip
        self.parameters = self.zeros(size)

    def zeros(self, size: int) -> Array:
        return np.zeros(size, self.design.dtype)

    def views(self, vector: Array) -> Iterator[tuple[Array, Array]]:
        for inputs, outputs, _, weights_at, bias_at in self.shapes:
            weights = vector[weights_at:bias_at].reshape(outputs, -1)
            yield weights[:, :inputs], vector[bias_at : bias_at + outputs]

    def layers(self, vector: Array) -> list[Array]:
        return [np.concatenate([w, b[:, None]], axis=1) for w, b in self.views(vector)]

    def load(self, *layers: Array) -> None:
        for (weights, bias), layer in zip(self.views(self.parameters), layers, strict=True):
            weights[:], bias[:] = layer[:, :-1], layer[:, -1]

    def standardised(self, x: Array, out: Array | None = None) -> Array:
        """The rows as (inputs, 1)."""
        rows = np.empty((len(x), x.shape[1] + 1)) if out is None else out
        np.multiply(x - self.centre, self.gain, out=rows[:, :-1], casting="same_kind")
        rows[:, -1] = 1
        return rows

    def spread(self) -> Array:
        """For each input: its weighted sum and sum of squares, and then of the values that are
        not 0 and have a weight, their count, the sum of their binary exponents, and the largest.
        """
        examples, totals = self.examples, np.zeros((5, self.examples.width))
        if examples.is_sparse:  # for which the centre is its offset, and the gain 1
            x, weights = examples.matrix, or_ones(examples.weights, examples.count)
            totals[:2] = weights @ x, weights @ x.power(2)
            sizes = np.abs(x.data) * np.repeat(weights > 0, np.diff(x.indptr))
            totals[2] = np.bincount(x.indices, sizes > 0, examples.width)
            totals[3] = np.bincount(x.indices, _exponents(sizes), examples.width)
            np.maximum.at(totals[4], x.indices, sizes)
            return totals
        for x, _, weights in examples.blocks():
            x = self.standardised(x)[:, :-1]
            totals[:2] += weights @ x, weights @ (x * x)
            sizes = np.abs(x[weights > 0])
            totals[2:4] += (sizes > 0).sum(axis=0), _exponents(sizes).sum(axis=0)
            totals[4] = np.maximum(totals[4], sizes.max(axis=0, initial=0))
        return totals

    def scores(self, layer: Array) -> Array:
        """Every row's z through one layer. This and `sums` centre last, which costs digits."""
        weights = layer[:, :-1] * self.gain
        z: Array = np.concatenate([x @ weights.T for x in self.examples.matrices()])
        z += layer[:, -1] - weights @ (self.centre - self.examples.offset)
        return z

    def sums(self, slopes: Array) -> Array:
        """The rows of (inputs, 1), added up with each column of slopes as their weights."""
        by_input, start = np.zeros((slopes.shape[1], self.examples.width)), 0
        for x in self.examples.matrices():
            by_input += slopes[start : (start := start + x.shape[0])].T @ x
        total = slopes.sum(axis=0)[:, None]
        by_input -= total * (self.centre - self.examples.offset)
        return np.concatenate([by_input * self.gain, total], axis=1)

    def row_products(self, times: Array) -> Array:
        """The product of every two rows, with (inputs, 1) multiplied by `times` first."""
        examples, factors = self.examples, self.gain * times[:-1]
        total, step = np.array(times[-1] ** 2), max(min(examples.count, examples.width // 2), 256)
        for start in range(0, examples.width, step):
            cut = slice(start, start + step)
            x = examples.columns(cut)
            x -= self.centre[cut]
            x *= factors[cut]
            square = x @ x.T
            total = np.add(total, square, out=square)
        return total

    @cached_property
    def multiplies_directly(self) -> bool:
        """Whether a gradient is two products with x as it lies, which suits wide x in the cache."""
        examples = self.examples
        cached = examples.width > 256 and examples.count * examples.width <= 1 << 22
        plain = cached and isinstance(examples.matrices(), list)
        harmless = plain and np.abs(self.centre * self.gain).max() < 100  # to centre last
        return len(self.shapes) == 1 and bool(examples.is_sparse or harmless)

    def gradient(self, thin: int = 1) -> tuple[list[Array], float, float]:
        """The summed loss's gradient, that loss, and the count of misclassified rows."""
        examples, layers = self.examples, self.layers(self.parameters)
        if self.multiplies_directly:
            weights = or_ones(examples.weights, examples.count)
            slopes, *tally = loss_and_slopes(
                self.design.link, self.scores(layers[0]), examples.targets, weights
            )
            return [self.sums(slopes)], tally[0], tally[1]
        totals, loss, errors = [np.zeros(layer.shape) for layer in layers], 0.0, 0.0
        for block in examples.blocks():
            gradients, block_loss, block_errors = self._backpropagate(layers, *block)
            totals = [total + part for total, part in zip(totals, gradients, strict=True)]
            loss, errors = loss + block_loss, errors + block_errors
        return totals, loss, errors

    def curvature(self, pair: tuple[int, int] | None, thin: int = 1) -> Array:
        """The Hessian's block for two outputs of one layer, or with no pair the Gram matrix."""
        return self.curvature_in(None, pair)

    def curvature_in(
        self, basis: Array | None, pair: tuple[int, int] | None, dtype: Any = DOUBLE
    ) -> Array:
        """The same, with each row multiplied by `basis` before any digits are lost."""
        [layer], examples = self.layers(self.parameters), self.examples
        # BLAS wants about as many rows at once as there are columns.
        room = min(examples.count, examples.block_rows + min(examples.width, examples.count // 4))
        gathered = np.empty((room, examples.width + 1 if basis is None else basis.shape[1]), dtype)
        total, filled, left = np.zeros((), dtype), 0, examples.count
        for x, _, weights in examples.blocks():
            into = gathered[filled : filled + len(x)]
            filled, left = filled + len(x), left - len(x)
            rows = self.standardised(x, into if basis is None else None)
            if pair and self.design.link != "identity":
                weights = weights * self.bend(rows @ layer.T.astype(dtype), pair, weights)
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
        [layer], examples = self.layers(self.parameters), self.examples
        total = np.zeros((layer.size, layer.size))
        for piece, _, weights in examples.parts(256 + layer.size // 4):
            rows = self.standardised(dense(piece, DOUBLE))
            shares = mean_and_weights("softmax", rows @ layer.T)[0]
            shares *= np.sqrt(or_ones(weights, len(rows)))[:, None]
            products = (shares[:, :, None] * rows[:, None]).reshape(len(rows), -1)
            total -= products.T @ products
        # A class's own block is minus the sum of the others, which avoids cancelling.
        blocks = total.reshape(layer.shape * 2)
        own = np.einsum("kikj->kij", blocks)
        own[:] = 0
        own[:] = -blocks.sum(axis=2)
        return blocks

    def bend(self, z: Array, pair: tuple[int, int], weights: Array) -> Array:
        """Each row's second derivative of the loss."""
        if self.design.link == "identity":
            return np.ones(len(z))
        y = np.exp(_log_output(self.design.link, np.where(weights[:, None] > 0, z, 0)))
        first, second = pair
        bend: Array = y[:, first]
        return bend if self.design.link == "exp" else bend * ((first == second) - y[:, second])

    def descend(self, order: Array, adam: Adam, rate: float) -> tuple[float, float]:
        """Take Adam steps over these rows, unless the rate is 0. Returns their loss and errors."""
        [(piece, targets, weights)] = self.examples.parts()
        weights, loss, errors = or_ones(weights, len(targets)), 0.0, 0.0
        for start in range(0, len(order), adam.batch_rows):
            rows = order[start : start + adam.batch_rows]
            x = np.concatenate([dense(piece[i : i + 1], DOUBLE) for i in rows])
            layers = self.layers(self.parameters)
            gradients, *tally = self._backpropagate(layers, x, targets[rows], weights[rows])
            loss, errors = loss + tally[0], errors + tally[1]
            if rate:
                self._adam_step(adam, rate, [g / len(rows) for g in gradients])
        return loss, errors

    def correct(self, first_rows: Array, run: int) -> tuple[float, float]:
        """The perceptron rule on a run from each row. Returns the mistakes' weight and count."""
        [(piece, targets, weights)], [layer] = self.examples.parts(), self.layers(self.parameters)
        weights, wrong = or_ones(weights, len(targets)), []
        for i in (i for first in first_rows for i in range(first, min(first + run, len(piece)))):
            row, right = self.standardised(dense(piece[i : i + 1], DOUBLE))[0], int(targets[i, 0])
            row[-1] = self.design.has_bias
            z, signs = layer @ row, np.zeros(len(layer))
            if len(z) == 1:
                signs[0] = 2 * right - 1
            else:
                signs[right], signs[np.where(np.arange(len(z)) == right, -np.inf, z).argmax()] = (
                    1,
                    -1,
                )
            if weights[i] and signs @ z <= MARGIN:
                layer += np.outer(signs * weights[i], row)
                wrong.append(weights[i])
        self.load(layer)
        return sum(wrong), len(wrong)

    def _backpropagate(
        self, layers: list[Array], x: Array, targets: Array, weights: Array
    ) -> tuple[list[Array], float, float]:
        inputs, sums = [self.standardised(x)], []
        for layer in layers[:-1]:
            sums.append(inputs[-1] @ layer.T)
            inputs.append(np.column_stack([self._activate(sums[-1]), np.ones(len(x))]))
        slopes, loss, errors = loss_and_slopes(
            self.design.link, inputs[-1] @ layers[-1].T, targets, weights
        )
        gradients = [slopes.T @ inputs.pop()]
        for layer, z in zip(layers[:0:-1], sums[::-1], strict=True):
            rise = (self._activate(z + 1e-6) - self._activate(z - 1e-6)) / 2e-6
            slopes = slopes @ layer[:, :-1] * rise
            gradients.insert(0, slopes.T @ inputs.pop())
        return gradients, loss, errors

    def _activate(self, z: Array) -> Array:
        from ..reference import ELEMENTWISE

        y: Array = np.vectorize(ELEMENTWISE[self.design.hidden], [float])(z, self.design.alpha)
        return y

    def _adam_step(self, adam: Adam, rate: float, gradients: list[Array]) -> None:
        slope = np.zeros(len(self.parameters))
        both = zip(self.views(slope), self.views(self.parameters), gradients, strict=True)
        for (of_weights, of_bias), (weights, _), gradient in both:
            of_weights[:] = gradient[:, :-1] + adam.decay * weights
            of_bias[:] = gradient[:, -1] * self.design.has_bias
        adam.steps += 1
        adam.mean += 0.1 * (slope - adam.mean)
        adam.square += 0.001 * (slope**2 - adam.square)
        rate *= (1 - 0.999**adam.steps) ** 0.5 / (1 - 0.9**adam.steps)
        self.parameters -= rate * adam.mean / (np.sqrt(adam.square) + 1e-8)


def loss_and_slopes(
    link: str, z: Array, targets: Array, weights: Array
) -> tuple[Array, float, float]:
    """The loss's slope for each z, its sum, and the count of misclassified rows."""
    weights = weights[:, None]
    z = np.where(weights > 0, z, 0)
    if link == "softmax":
        targets = targets == np.arange(z.shape[1])
    if link == "identity":
        slopes = z - targets
        terms = slopes**2 / 2
    else:
        log_y = _log_output(link, z)
        y = np.exp(log_y)
        slopes, terms = y - targets, -log_y * targets
        if link != "softmax":
            terms += y if link == "exp" else (1 - targets) * np.logaddexp(0, z)
    wrong = ((np.abs(slopes) >= 0.5) & (weights > 0)).any(axis=1)
    return weights * slopes, float(np.sum(weights * terms)), float(wrong.sum())


def mean_and_weights(link: str, z: Array) -> tuple[Array, Array]:
    """A likelihood's outputs, and the Hessian's weight of each row for each output alone."""
    mean = np.exp(_log_output(link, z))
    return mean, mean if link == "exp" else mean * (1 - mean)


def _exponents(sizes: Array) -> Array:
    exponents: Array = np.frexp(sizes)[1] - (sizes > 0)
    return exponents


def _log_output(link: str, z: Array) -> Array:
    if link == "softmax":
        z = z - z.max(axis=1, keepdims=True)
        z -= np.log(np.exp(z).sum(axis=1, keepdims=True))
    return -np.logaddexp(0, -z) if link == "sigmoid" else z
