"""The Hessian of a linear model's objective, in the form that suits the data's shape."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ..rows import Array
from .algebra import WORST_CONDITION, Cholesky, Solve, inverse, pseudo_inverse, whitening
from .passes import Passes

SMALL = 256  # a Hessian with no longer a side is always worth having
LONGEST_SIDE = 4096
MOST_CELLS = 1 << 25
WORST_ROUGH = 1e5


class Curvature:
    """Outputs come in groups, each with a matrix of its own: (groups, side, side).

    A softmax's outputs are one group where that fits, and least squares shares one matrix.
    """

    def __init__(self, passes: Passes, penalty: Array, free: Array, noise: Array) -> None:
        self.passes, self.penalty, self.free, self.noise = passes, penalty, free, noise
        self.link, self.outputs = passes.design.link, passes.design.sizes[-1]
        self.rows, self.width = passes.examples.count, len(penalty)
        joint = self.link == "softmax" and self.outputs * self.width <= LONGEST_SIDE
        self.together = self.outputs if joint else 1
        self.groups = 1 if joint or self.link == "identity" else self.outputs
        self.side = self.together * self.width
        self.latest: Array | None = None  # of the loss alone
        self.earlier: Array | float = 0.0  # of earlier batches: matrices, or a multiple of identity
        self.condition = np.inf  # of the latest factor, where that is exact
        # A wide Hessian only guides the steps, so float32 does until it proves too coarse.
        self.rough = self.width > SMALL
        self._basis: Array | None = None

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
    def needed(self) -> bool:
        """Whether a fit would be wrong without it, and not just slow."""
        return np.ndim(self.earlier) > 0 or (self._uneven and self.nanoseconds() < np.inf)

    @property
    def by_rows(self) -> bool:
        """Whether to work with a matrix over the rows, as there are fewer of them than inputs."""
        plain = not self.passes.examples.is_sparse and np.ndim(self.earlier) == 0
        return plain and self.rows < self.width and self.width > SMALL and not self._uneven

    def nanoseconds(self) -> float:
        """Roughly, to build and factor it. Infinite where it is too large."""
        side, groups = (self.rows, self.outputs) if self.by_rows else (self.side, self.groups)
        groups = 1 if self.link == "identity" else groups
        if side > LONGEST_SIDE or groups * side**2 > MOST_CELLS:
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
        past = self.earlier if np.ndim(self.earlier) == 0 else 0
        total = level[:, None] + past + self.penalty
        own = self.penalty[:-1][self.free[:-1]]
        if self.rows < self.width and own.any():
            # Steps in the penalty's own units never stray into directions that no row has.
            units = np.maximum(self.penalty[:-1] / np.median(own), 1e-3)
            total[:, :-1] = (level[:, None] + past) * units
        return lambda rows: rows / total

    def factor(self, thin: int = 1, ridge: float = 0.0) -> Solve:
        """At the parameters that the passes hold."""
        if self.by_rows:
            return self._by_groups(self._factor_by_rows(), 1)
        rough, self.rough = self.rough and not np.any(self.earlier), False
        passes, weight = self.passes, self.passes.examples.total_weight
        if rough:
            self.latest = self._matrices(lambda pair: passes.curvature_in(None, pair, np.float32))
        else:
            self.latest = self._matrices(lambda pair: passes.curvature(pair, thin))
        plain = isinstance(self.earlier, float)
        fixed = self.penalty + ridge + (self.earlier if plain else 0)
        matrices = self._completed(
            self.latest.copy() if plain else self.latest + self.earlier, fixed
        )
        if ridge or not plain or self.earlier:
            return self._by_groups([inverse(each, False) for each in matrices], self.together)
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
        passes, free = self.passes, self.free[:, None]
        if self._basis is None:
            gram = (
                matrices[0] if self.link == "identity" else passes.curvature(None) * free * free.T
            )
            self._basis = free * whitening(
                gram + fixed,
                lambda basis: passes.curvature_in(basis * free, None) + basis.T @ fixed @ basis,
                self.noise,
            )
        basis, count = self._basis, self.together
        if self.link == "identity":
            return lambda rows: rows @ basis @ basis.T
        # A mild basis can be applied to the matrices. A steep one must be applied to the rows.
        if np.square(basis).sum() * passes.examples.total_weight < WORST_CONDITION:
            whole = np.kron(np.eye(count), basis)
            matrices = whole.T @ matrices @ whole
        else:
            matrices = self._matrices(lambda pair: passes.curvature_in(basis, pair), raw=False)
        matrices = self._completed(matrices, basis.T @ fixed @ basis)
        solve = self._by_groups([inverse(each, True) for each in matrices], count)
        return lambda rows: solve(rows @ basis) @ basis.T

    @cached_property
    def _kernel(self) -> tuple[Array, Array]:
        """1 over a penalty that is never 0, and the rows' products in its units."""
        penalty = self.penalty + self.earlier
        if 0 < (typical := np.median(penalty)) < self._least_penalty * 100:
            penalty *= self._least_penalty * 100 / typical  # in proportion, to keep its units
        penalty = np.maximum(penalty, self._least_penalty)
        penalty[-1] = max(penalty[-1], np.median(penalty))
        give = self.free / penalty
        return give, self.passes.row_products(np.sqrt(give))

    def _factor_by_rows(self) -> list[Solve]:
        (give, products), passes = self._kernel, self.passes
        weights = np.ones(self.rows) if passes.examples.weights is None else passes.examples.weights
        z = passes.scores(*passes.layers(passes.parameters))

        def woodbury(output: int) -> Solve:
            lean = np.sqrt(weights * passes.bend(z, (output, output), weights))
            inner = products * lean
            inner *= lean[:, None]
            inner.flat[:: self.rows + 1] += 1
            factor = Cholesky(inner)
            solve = factor if factor.blocks else pseudo_inverse(inner, True)
            return lambda g: (
                give * (g - passes.sums((solve(passes.scores(g * give).T * lean) * lean).T))
            )

        return [woodbury(k) for k in range(1 if self.link == "identity" else self.outputs)]

    @staticmethod
    def _by_groups(solves: Sequence[Solve], together: int) -> Solve:
        if together > 1:
            return lambda rows: solves[0](rows.reshape(1, -1)).reshape(rows.shape)
        if len(solves) == 1:
            return solves[0]
        return lambda rows: np.vstack([s(row[None]) for s, row in zip(solves, rows, strict=True)])
