"""Fused dot product, bias and activation, a cache-sized tile of rows at a time.

The order of each sum follows from the layer's shape alone, so a row has the same bits
whichever loop or instruction set computes it:

CHAIN  starts at the bias and adds each input's product in turn.
DOT    keeps a strip of partial sums (four strips for one very wide output), gives input k to
       sum k modulo their number, adds the upper half to the lower until one is left, then
       adds the bias.
HEAD   cuts the inputs into one, two or four segments, and keeps 16 or 32 bytes of partial sums for
       each. It adds the segments' in turn, and then goes on as DOT does.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN, pow, sqrt
from libc.stdint cimport (INT32_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                          uint32_t, uint64_t)
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memcpy, memset

from .partition cimport *
from .program cimport *
from .simd cimport *
from .training cimport *
from .tuning cimport *

cdef Caches caches

include "score/tile.pxi"
include "score/elementwise.pxi"
include "score/coefficients.pxi"
include "score/formulas.pxi"
include "score/arithmetic.pxi"
include "score/transpose.pxi"
include "score/rowwise.pxi"
include "score/chain.pxi"
include "score/narrow.pxi"
include "score/tiny.pxi"
include "score/dot.pxi"
include "score/dot_columns.pxi"
include "score/heads.pxi"
include "score/dense.pxi"
include "score/sparse.pxi"
include "score/loaders.pxi"
include "score/labels.pxi"
include "score/planner.pxi"
include "score/executor.pxi"
include "train/slopes.pxi"
include "train/backward.pxi"
include "train/learning.pxi"
include "loops.pxi"

cdef TrainingKernels training = TrainingKernels(training_scratch_bytes, accumulate, descend,
                                                correct)
cdef Kernel table = Kernel(itemsize=sizeof(real), lanes=LANES, caches=&caches,
                           fill_strips=fill_strips, score_row=score_row, plan=make_plan,
                           score=score, training=&training)
entry_points = PyCapsule_New(&table, NULL, NULL)
heads_by_strips = BY_STRIPS != 0
