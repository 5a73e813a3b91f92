"""Solving with a Hessian, however it is conditioned."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..checks import Array

Solve = Callable[[Array], Array]  # multiplies each row by a matrix's inverse
BLOCK = 64
# Forming a Gram matrix squares its condition number, so past this it hides what the rows hold.
WORST_CONDITION = 1e10


def dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b))


class Cholesky:
    """A Solve. NumPy has no triangular solver, so the factor's diagonal blocks are inverted."""

    def __init__(self, matrix: Array) -> None:
        self.scale = np.sqrt(matrix.diagonal())
        self.blocks: list[tuple[slice, Array]] = []
        with suppress(np.linalg.LinAlgError):
            self.lower = np.linalg.cholesky(matrix.T)  # LAPACK's order, which saves turning it
            cuts = [slice(at, at + BLOCK) for at in range(0, len(matrix), BLOCK)]
            self.blocks = [(cut, np.linalg.inv(self.lower[cut, cut])) for cut in cuts]

    def __call__(self, rows: Array) -> Array:
        if len(self.blocks) == 1:
            return rows.dot(self.blocks[0][1].T).dot(self.blocks[0][1])  # type: ignore[no-any-return]
        size = np.abs(rows).max() or 1  # a float32 factor has less range than the rows
        work, lower = (rows / size).astype(self.lower.dtype), self.lower
        for cut, inverse in self.blocks:
            work[:, cut] -= work[:, : cut.start] @ lower[cut, : cut.start].T
            work[:, cut] = work[:, cut] @ inverse.T
        for cut, inverse in reversed(self.blocks):
            work[:, cut] = work[:, cut] @ inverse
            work[:, : cut.start] -= work[:, cut] @ lower[cut, : cut.start]
        return work.astype(np.float64) * size

    def condition(self) -> float:
        """About 1 / the least eigenvalue, with the matrix scaled to a unit diagonal."""
        if len(self.blocks) <= 1:
            return float(np.square(self.blocks[0][1] * self.scale).sum()) if self.blocks else np.inf
        probe = np.sin(np.arange(1.0, len(self.scale) + 1) ** 2)[None]
        for _ in range(2):
            probe = self(probe * (self.scale / np.linalg.norm(probe))) * self.scale
        return float(np.linalg.norm(probe))


def inverse(matrix: Array, keep_flat: bool) -> Solve:
    factor = Cholesky(matrix)
    return factor if factor.condition() < WORST_CONDITION else pseudo_inverse(matrix, keep_flat)


def pseudo_inverse(matrix: Array, keep_flat: bool) -> Solve:
    """Directions whose curvature is lost in rounding get the least there could be, or no step."""
    values, vectors = np.linalg.eigh(matrix)
    least = 1e-14 * values[-1] + 1e-300
    values = np.where(values > least, values, least if keep_flat else np.inf)
    return lambda rows: (rows @ vectors / values) @ vectors.T


def singular_directions(
    gram: Array, gram_in: Callable[[Array], Array], noise: Array
) -> tuple[Array, Array]:
    """The rows' singular values and right singular vectors, without those that are only noise.

    `gram_in(basis)` is the Gram matrix of the rows times a basis. A second one, in the basis that
    the first suggests, recovers the digits that the first lost.
    """
    values, vectors = np.linalg.eigh(gram)
    lengths = np.sqrt(np.maximum(values, 1e-15 * values[-1]))
    values, second = np.linalg.eigh(gram_in(vectors / lengths))
    root = (second * np.sqrt(np.maximum(values, 0))).T @ (vectors * lengths).T
    _, singular, directions = np.linalg.svd(root)
    real = singular > np.maximum(np.linalg.norm(directions * noise, axis=1), 1e-13 * singular[0])
    return singular[real], directions[real]
