"""The passes over data that fitting makes, each sent to whatever does it fastest."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..checks import Array
from ..runtime import backend
from .blas_passes import BlasPasses
from .examples import Examples
from .moments import Standardizer
from .parameters import Adam, Architecture, Parameters
from .reference_passes import ReferencePasses

if TYPE_CHECKING:
    from .native_passes import NativePasses

WIDEST_GRAM = 256  # BLAS is as fast as the kernels beyond this


class Passes:
    """Over standardised inputs. `thin` asks a pass for about one row in so many."""

    def __init__(
        self, examples: Examples, standardizer: Standardizer, architecture: Architecture
    ) -> None:
        self.examples, self.architecture, self.parameters = (
            examples,
            architecture,
            Parameters(architecture),
        )
        arguments = examples, standardizer, architecture, self.parameters
        self.blas = BlasPasses(*arguments)
        self._loops: NativePasses | ReferencePasses
        if backend.current == "python":
            self._loops = ReferencePasses(*arguments)
        else:
            from . import native_passes

            self._loops = native_passes.NativePasses(*arguments)

    def spread(self) -> Array:
        """For each input: its weighted sum and sum of squares, and then of the values that are
        not 0 and have a weight, their count, the sum of their binary exponents, and the largest.
        """
        return self.blas.sparse_spread() if self.examples.is_sparse else self._loops.spread()

    @cached_property
    def _multiplies_directly(self) -> bool:
        """Whether a gradient is two products with x as it lies, which suits wide x in the cache."""
        examples = self.examples
        cached = examples.width > 256 and examples.count * examples.width <= 1 << 22
        plain = cached and isinstance(examples.matrices(), list)
        harmless = plain and np.abs(self.blas.centre * self.blas.gain).max() < 100  # to centre last
        return len(self.architecture.sizes) == 2 and bool(examples.is_sparse or harmless)

    def gradient(self, thin: int = 1) -> tuple[list[Array], float, float]:
        """The summed loss's gradient, that loss, and the count of misclassified rows."""
        return self.blas.gradient() if self._multiplies_directly else self._loops.gradient(thin)

    def curvature(self, pair: tuple[int, int] | None, thin: int = 1) -> Array:
        """The Hessian's block for two outputs of one layer, or with no pair the Gram matrix."""
        if self.examples.width >= WIDEST_GRAM:
            return self.blas.curvature_in(None, pair)
        return self._loops.curvature(pair, thin)

    def descend(self, order: Array, adam: Adam, rate: float) -> tuple[float, float]:
        """Take Adam steps over these rows, unless the rate is 0. Returns their loss and errors."""
        return self._loops.descend(order, adam, rate)

    def correct(self, first_rows: Array, run: int) -> tuple[float, float]:
        """The perceptron rule on a run from each row. Returns the mistakes' weight and count."""
        return self._loops.correct(first_rows, run)
