"""The passes over data that fitting makes, each sent to whatever does it fastest."""

from functools import cached_property

import numpy as np

from ..checks import Array
from ..runtime import backend
from .blas_passes import BlasPasses
from .examples import Examples
from .moments import Scaler
from .native_passes import NativePasses
from .parameters import ModelSpec, Parameters
from .reference_passes import ReferencePasses

WIDEST_GRAM = 256  # BLAS is as fast as the kernels beyond this


class Passes:
    """Over standardised inputs. `thin` asks a pass for about one row in so many."""

    def __init__(self, examples: Examples, scaler: Scaler, spec: ModelSpec) -> None:
        self.examples, self.scaler, self.spec = examples, scaler, spec
        self.parameters = Parameters(spec)
        arguments = examples, scaler, spec, self.parameters
        self.blas = BlasPasses(*arguments)
        kind = ReferencePasses if backend.current == "python" else NativePasses
        self.loops: NativePasses | ReferencePasses = kind(*arguments)

    def spread(self) -> Array:
        """For each input: its weighted sum and sum of squares, and then of the values that are
        not 0 and have a weight, their count, the sum of their binary exponents, and the largest.
        """
        return self.blas.sparse_spread() if self.examples.is_sparse else self.loops.spread()

    @cached_property
    def _multiplies_directly(self) -> bool:
        """Whether a gradient is two products with x as it lies, which suits wide x in the cache."""
        examples = self.examples
        cached = examples.width > 256 and examples.count * examples.width <= 1 << 22
        plain = cached and isinstance(examples.matrices(), list)
        harmless = plain and np.abs(self.scaler.centre * self.scaler.gain).max() < 100
        return len(self.spec.sizes) == 2 and bool(examples.is_sparse or harmless)

    def gradient(self, thin: int = 1) -> tuple[list[Array], float, float]:
        """The summed loss's gradient, that loss, and the count of misclassified rows."""
        return self.blas.gradient() if self._multiplies_directly else self.loops.gradient(thin)

    def curvature(self, pair: tuple[int, int] | None, thin: int = 1) -> Array:
        """The Hessian's block for two outputs of one layer, or with no pair the Gram matrix."""
        if self.examples.width >= WIDEST_GRAM:
            return self.blas.curvature_in(None, pair)
        return self.loops.curvature(pair, thin)
