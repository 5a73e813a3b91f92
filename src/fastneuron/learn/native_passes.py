"""The passes that the kernels make. `reference_passes.py` defines them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..checks import Array
from ..inputs.rows import Sparse
from ..runtime import backend
from ..runtime.aligned import aligned_zeros, padded
from .examples import Part
from .parameters import MARGIN, Adam, ModelSpec, Problem

TILE_BYTES = 24 << 10  # of inputs, so that a tile stays in the first-level cache
SPAN_ROWS = 384
LONGEST_CALL = 5e7  # nanoseconds of estimated work between looks for Ctrl-C
# Rows are summed in a fixed number of parts, so that the thread count changes no result.
MAX_PARTS = 32
PARTS_BYTES = 8 << 20


class NativePasses(Problem):
    def _learner(self, spec: ModelSpec, tile_rows: int) -> Any:
        from ..runtime.learner import Learner  # which may not be built

        kernels, scaler = backend.kernels(backend.current, spec.dtype), self.scaler
        centre, gain = (padded(each.astype(spec.dtype)) for each in (scaler.centre, scaler.gain))
        target_width = self.examples.targets.shape[1]
        return Learner(kernels, spec, self.parameters, centre, gain, target_width, tile_rows)

    @cached_property
    def _tile_rows(self) -> int:
        row_bytes = self.examples.width * self.spec.dtype.itemsize
        if len(self.spec.sizes) > 2 or self.spec.sizes[-1] > 2:
            return 48 if row_bytes < 40_000 else 12
        if row_bytes * 96 <= TILE_BYTES:
            return 96
        return 48 if row_bytes * 48 <= 16 * TILE_BYTES else 8

    @cached_property
    def _own(self) -> Any:
        return self._learner(self.spec, self._tile_rows)

    @cached_property
    def _parts(self) -> list[Part]:
        cast = partial(np.asarray, dtype=self.spec.dtype)
        return [(x, cast(y), w if w is None else cast(w)) for x, y, w in self.examples.parts()]

    def _totals(self, what: str, size: int, row_work: int, thin: int, pair: Any = (0, 0)) -> Array:
        """One row of totals for each part."""
        linear = self.spec._replace(link="identity")
        learner = self._own if pair else self._learner(linear, self._tile_rows)
        row_time = row_work / 50 + self.examples.width / 8 + 2
        span_rows = min(SPAN_ROWS, self._tile_rows * (1 + int(20_000 / row_time / self._tile_rows)))
        count, duration = self.examples.count // thin, self.examples.count / thin * row_time
        # Clearing and adding up a part must cost little beside filling it.
        worthwhile = min(count // span_rows, duration // (8 * size))
        parts = min(MAX_PARTS, PARTS_BYTES // (8 * size), worthwhile)
        totals = aligned_zeros((max(2, int(parts)), self.parameters.padded(size)), self.spec.dtype)
        in_call = max(len(totals), int(LONGEST_CALL / row_time / span_rows))
        for part in self._parts:
            starts = np.arange(0, len(part[0]), span_rows * thin, dtype=np.int64)
            spans = np.array([starts, np.minimum(starts + span_rows, len(part[0]))]).T.copy()
            for first in range(0, len(spans), in_call):
                some = spans[first : first + in_call]
                duration = min(len(some) * span_rows, len(part[0])) * row_time
                learner.accumulate(part, what, pair or (0, 0), some, totals, duration)
        return totals

    def spread(self) -> Array:
        width, stride = self.examples.width, self.parameters.padded(self.examples.width + 1)
        totals = self._totals("spread", 5 * stride, width, 1).reshape(-1, 5, stride)
        return np.vstack([totals[:, :4, :width].sum(axis=0), totals[:, 4, :width].max(axis=0)])

    def gradient(self, thin: int) -> tuple[list[Array], float, float]:
        size = self.parameters.size
        total = self._totals("gradient", size + 2, 2 * size, thin).sum(axis=0) * thin
        return self.parameters.layers(total), float(total[size]), float(total[size + 1])

    def curvature(self, pair: tuple[int, int] | None, thin: int) -> Array:
        size, stride = self.examples.width + 1, self.parameters.padded(self.examples.width + 1)
        totals = self._totals("curvature", size * stride, size * size // 2, thin, pair)
        upper = totals.sum(axis=0).reshape(size, stride)[:, :size] * thin
        places = np.arange(size)
        both: Array = np.where(places[:, None] <= places, upper, upper.T)
        return both

    def descend(self, order: Array, adam: Adam, rate: float) -> tuple[float, float]:
        batch_time = self.parameters.size * (adam.batch_rows / 10 + 1)
        step = adam.batch_rows * (1 + int(LONGEST_CALL / batch_time))
        learner, part = self._own, self._parts[0]
        return _in_steps(lambda rows: learner.descend(part, rows, adam, rate), order, step)

    def correct(self, first_rows: Array, run: int) -> tuple[float, float]:
        learner, part = self._learner(self.spec._replace(alpha=MARGIN), run), self._scaled_part
        row_work = part[0].values.size // len(part[0]) if isinstance(part[0], Sparse) else 0
        run_time = run * ((row_work or self.examples.width) + 20) * self.spec.sizes[-1]
        step = 1 + int(LONGEST_CALL / run_time)
        return _in_steps(lambda rows: learner.correct(part, rows), first_rows, step)

    @cached_property
    def _scaled_part(self) -> Part:
        piece, targets, weights = self._parts[0]
        if self.examples.is_sparse:
            x = self.examples.matrix
            starts, indices = x.indptr.astype(np.int64), x.indices.astype(np.int64)
            centred = x.data + (self.examples.offset - self.scaler.centre)[indices]
            piece = Sparse(starts, indices, centred * self.scaler.gain[indices], x.shape[1])
        return piece, targets, weights


def _in_steps(call: Callable[[Array], list[float]], rows: Array, step: int) -> tuple[float, float]:
    tallies = [call(rows[start : start + step]) for start in range(0, len(rows), step)]
    return sum(tally[0] for tally in tallies), sum(tally[1] for tally in tallies)
