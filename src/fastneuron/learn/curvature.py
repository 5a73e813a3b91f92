"""The Hessian of a linear model's objective, in the form that suits the data's shape."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np

from ..checks import Array
from .algebra import WORST_CONDITION, Cholesky, Solve, inverse, pseudo_inverse, singular_directions
from .examples import or_ones
from .losses import weighted_hessian
from .passes import Passes

SMALL = 256  # a Hessian with no longer a side is always worth having
LONGEST_SIDE = 5000
MAX_CELLS = 1 << 25
WORST_ROUGH = 1e5
FEW_CLASSES = 6  # with more, one product is quicker than a pass for each two


class Curvature:
    """Outputs come in groups, each with a matrix of its own: (groups, side, side).

    A softmax's outputs are one group where that fits, and least squares shares one matrix.
    """

    def __init__(self, passes: Passes, penalty: Array, free: Array, noise: Array) -> None:
        self.passes, self.penalty, self.free, self.noise = passes, penalty, free, noise
        self.link, self.outputs = passes.spec.link, passes.spec.sizes[-1]
        self.rows, self.width = passes.examples.count, len(penalty)
        joint = self.link == "softmax" and self.outputs * self.width <= LONGEST_SIDE
        self.together = self.outputs if joint else 1
        self.groups = 1 if joint or self.link == "identity" else self.outputs
        self.side = self.together * self.width
        self.latest: Array | None = None  # of the loss alone
        self.earlier: Array | None = None  # of the rows that a summary stands for
        self.condition = np.inf  # of the latest factor, where that is exact
        # A wide Hessian only guides the steps, so float32 does until it proves too coarse.
        self.rough = self.width > SMALL
        self._basis: Array | None = None
        self._required = False
        self.is_singular = False  # or nearly, in any factor so far

    def require_exact(self) -> None:
        self._required, self.rough = True, False

    @cached_property
    def _uneven(self) -> bool:
        """Whether the penalty needs a matrix over the inputs, and there is room for one."""
        own = self.penalty[:-1][self.free[:-1]]
        if self.rows >= self.width or self.side > LONGEST_SIDE or not own.any():
            return False
        dense = not self.passes.examples.is_sparse
        return bool(dense and own.min() < min(self._least_penalty, 1e-3 * own.max()))

    @property
    def _least_penalty(self) -> float:
        """That a matrix over the rows can resolve."""
        return 1e-8 * self.passes.examples.total_weight

    @property
    def exact_gram(self) -> Array | None:
        """Least squares' matrix, if it has been computed in full precision."""
        exact = self.latest is not None and self.latest.dtype == np.float64
        return self.latest[0] if exact and self.latest is not None else None

    def hidden_deviance(self, parameters: Array) -> float:
        """The rows' summed z² along directions that a Gram matrix would lose in rounding."""
        if self._basis is None:
            return 0.0
        squares = np.square(self._basis).sum(axis=0)
        steep = squares * self.passes.examples.total_weight > 1e12
        return float(np.square(parameters @ self._basis[:, steep] / squares[steep]).sum())

    @property
    def needed(self) -> bool:
        """Whether it must be built, whatever it costs."""
        summarised = self._required or self.earlier is not None
        return summarised or (self._uneven and self.nanoseconds() < np.inf)

    @property
    def by_rows(self) -> bool:
        """Whether to work with a matrix over the rows, as there are fewer of them than inputs."""
        plain = not self.passes.examples.is_sparse and self.earlier is None
        return plain and self.rows < self.width and self.width > SMALL and not self._uneven

    def nanoseconds(self) -> float:
        """Roughly, to build and factor it. Infinite where it is too large."""
        side, groups = (self.rows, self.outputs) if self.by_rows else (self.side, self.groups)
        groups = 1 if self.link == "identity" else groups
        if side > LONGEST_SIDE or groups * side**2 > MAX_CELLS:
            return np.inf
        cells = self.rows * self.width
        if self.by_rows:
            building = 0 if "_kernel" in vars(self) else cells * (2 + side / 160)
        else:
            pairs = groups * self.together * (self.together + 1) / 2
            building = pairs * cells * (0.2 + self.width / (200 if self.rough else 120))
        return 1e5 + building + groups * side**2 * (5 + side / 200)

    def diagonal(self, level: Array) -> Solve:
        """For outputs whose loss has this curvature in every standardised direction."""
        total = level[:, None] + self.penalty
        own = self.penalty[:-1][self.free[:-1]]
        if self.rows < self.width and own.any():
            # Steps in the penalty's own units never stray into directions that no row has.
            units = np.maximum(self.penalty[:-1] / np.median(own), 1e-3)
            total[:, :-1] = level[:, None] * units
        return lambda rows: rows / total

    def factor(self, thin: int = 1, ridge: float = 0.0) -> Solve:
        """At the parameters that the passes hold."""
        if self.by_rows:
            return self._by_groups(self._factor_by_rows(), 1)
        rough, self.rough = self.rough and self.earlier is None, False
        passes, weight = self.passes, self.passes.examples.total_weight
        single = partial(passes.blas.curvature_in, None, dtype=np.float32)
        self.latest = self._matrices(single) if rough else self.exact(thin)
        fixed = self.penalty + ridge
        total = self.latest.copy() if self.earlier is None else self.latest + self.earlier
        matrices = self._completed(total, fixed)
        if ridge:
            return self._by_groups([inverse(each, False) for each in matrices], self.together)
        if self.earlier is not None:
            return self._factor_with_summary(matrices, self.earlier)
        if self._basis is None:
            factors = [Cholesky(each) for each in matrices]
            self.condition = np.max([factor.condition() for factor in factors])
            # float32 inputs can be collinear but for their rounding, which must not be fitted.
            worst = WORST_ROUGH if rough else WORST_CONDITION
            if self.condition < min(worst, 0.1 * weight / self.noise.max() ** 2):
                self.rough, self.condition = rough, np.inf if rough else self.condition
                return self._by_groups(factors, self.together)
        self.condition = np.inf
        return self.factor() if rough else self._factor_whitened(self.latest, np.diag(fixed))

    def exact(self, thin: int = 1) -> Array:
        """Of the rows' loss alone, in float64."""
        if self.together <= FEW_CLASSES or thin > 1:
            return self._matrices(lambda pair: self.passes.curvature(pair, thin))
        blocks = self.passes.blas.softmax_curvature()
        blocks *= self.free[:, None, None] * self.free
        return blocks.reshape(1, self.side, self.side)

    def _factor_with_summary(self, matrices: Array, earlier: Array) -> Solve:
        factors = [Cholesky(each) for each in matrices]
        if max(factor.condition() for factor in factors) < WORST_CONDITION:
            return self._by_groups(factors, self.together)
        self.is_singular = True
        # A direction that no row has gets no step, but one whose rows are saturated must get one.
        blocks = earlier.reshape(-1, self.together, self.width, self.together, self.width)
        gram = self.passes.curvature(None) + np.einsum("gkikj->ij", blocks) + np.diag(self.penalty)
        values, vectors = np.linalg.eigh(gram * self.free * self.free[:, None])
        noise = np.square(vectors.T * self.noise).sum(axis=1)
        basis = vectors[:, values > np.maximum(1e-13 * values[-1], noise)] * self.free[:, None]
        whole = np.kron(np.eye(self.together), basis)
        solves = [inverse(whole.T @ each @ whole, True) for each in matrices]
        solve = self._by_groups(solves, self.together)
        return lambda rows: solve(rows @ basis) @ basis.T

    def _matrices(self, block: Callable[[tuple[int, int]], Array], raw: bool = True) -> Array:
        pairs = [(k, k) for k in range(self.groups)]
        if self.together > 1:
            pairs = list(combinations_with_replacement(range(self.outputs), 2))
        blocks, outputs = {pair: block(pair) for pair in pairs}, range(self.outputs)
        for each in blocks.values() if raw and not self.free[-1] else ():
            each[-1] = each[:, -1] = 0
        if self.together == 1:
            return np.array([*blocks.values()]) if pairs[1:] else blocks[0, 0][None]
        return np.block([[blocks[min(j, k), max(j, k)] for k in outputs] for j in outputs])[None]

    def _completed(self, matrices: Array, fixed: Array) -> Array:
        """Adds a matrix, or a diagonal, to each output's own block."""
        size, count = len(fixed), self.together
        blocks = matrices.reshape(-1, count, size, count, size)
        if count > 1:
            # Adding the same to every class changes nothing, so that direction is given a curve.
            level = np.einsum("gkiki->i", blocks) / count**2
            blocks += np.diag(level)[:, None, :]
        own = np.einsum("gkiki->gki" if fixed.ndim == 1 else "gkikj->gkij", blocks)
        own += fixed
        return blocks.reshape(matrices.shape)

    def _factor_whitened(self, matrices: Array, fixed: Array) -> Solve:
        passes, free, self.is_singular = self.passes, self.free[:, None], True
        if self._basis is None:
            is_gram = self.link == "identity"
            gram = matrices[0] if is_gram else passes.curvature(None) * free * free.T
            lengths, directions = singular_directions(
                gram + fixed,
                lambda each: passes.blas.curvature_in(each * free, None) + each.T @ fixed @ each,
                self.noise,
            )
            self._basis = free * directions.T / lengths
        basis, count = self._basis, self.together
        if self.link == "identity":
            return lambda rows: rows @ basis @ basis.T
        # A mild basis can be applied to the matrices. A steep one must be applied to the rows.
        if np.square(basis).sum() * passes.examples.total_weight < WORST_CONDITION:
            whole = np.kron(np.eye(count), basis)
            matrices = whole.T @ matrices @ whole
        else:
            matrices = self._matrices(lambda pair: passes.blas.curvature_in(basis, pair), raw=False)
        matrices = self._completed(matrices, basis.T @ fixed @ basis)
        solve = self._by_groups([inverse(each, True) for each in matrices], count)
        return lambda rows: solve(rows @ basis) @ basis.T

    @cached_property
    def _kernel(self) -> tuple[Array, Array]:
        """1 over a penalty that is never 0, and the rows' products in its units."""
        penalty = self.penalty.copy()
        if 0 < (typical := np.median(penalty)) < self._least_penalty * 100:
            penalty *= self._least_penalty * 100 / typical  # in proportion, to keep its units
        penalty = np.maximum(penalty, self._least_penalty)
        penalty[-1] = max(penalty[-1], np.median(penalty))
        inverse_penalty = self.free / penalty
        return inverse_penalty, self.passes.blas.row_products(np.sqrt(inverse_penalty))

    def _factor_by_rows(self) -> list[Solve]:
        (inverse_penalty, products), passes = self._kernel, self.passes
        weights = or_ones(passes.examples.weights, self.rows)
        z = passes.blas.scores(*passes.parameters.layers())

        def woodbury(output: int) -> Solve:
            roots = np.sqrt(weighted_hessian(self.link, z, (output, output), weights))
            inner = products * roots
            inner *= roots[:, None]
            inner.flat[:: self.rows + 1] += 1
            factor = Cholesky(inner)
            solve = factor if factor.blocks else pseudo_inverse(inner, True)

            def solved(g: Array) -> Array:
                by_row = solve(passes.blas.scores(g * inverse_penalty).T * roots) * roots
                result: Array = inverse_penalty * (g - passes.blas.sums(by_row.T))
                return result

            return solved

        return [woodbury(k) for k in range(1 if self.link == "identity" else self.outputs)]

    @staticmethod
    def _by_groups(solves: Sequence[Solve], together: int) -> Solve:
        if together > 1:
            return lambda rows: solves[0](rows.reshape(1, -1)).reshape(rows.shape)
        if len(solves) == 1:
            return solves[0]
        return lambda rows: np.vstack([s(row[None]) for s, row in zip(solves, rows, strict=True)])
