"""Runs the kernels' passes for fitting over one piece of rows, without the GIL."""
cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

from ..kernels.lesson cimport *
from ..kernels.program cimport Kernel, Op
from . cimport pool
from .engine cimport Described, address

import numpy as np

from .engine import OPS
from .packing import aligned_zeros

cnp.import_array()

TOTALS = {"spread": SPREAD, "curvature": CURVATURE, "gradient": GRADIENT}


cdef struct Job:
    const Teacher* teacher
    const Lesson* lesson
    Total what
    const int64_t* spans  # (start, stop) pairs
    Py_ssize_t span_count, parts
    char* scratch
    char* totals
    Py_ssize_t scratch_step, totals_step


cdef void add_part(void* context, Py_ssize_t part, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Py_ssize_t i
    for i in range(job.span_count * part // job.parts, job.span_count * (part + 1) // job.parts):
        job.teacher.accumulate(job.lesson, job.what, job.spans[2 * i], job.spans[2 * i + 1],
                               job.scratch + worker * job.scratch_step,
                               job.totals + part * job.totals_step)


@cython.final
cdef class Learner:
    """The arrays are in the kernel's dtype, padded as kernels/lesson.pxd says."""
    cdef const Teacher* teacher
    cdef Lesson lesson
    cdef object owned
    cdef Described rows
    cdef cnp.ndarray scratch
    cdef Py_ssize_t scratch_step

    def __cinit__(self, entry_points, shapes, cnp.ndarray parameters, centre, gain, link, hidden,
                  alpha, has_bias, target_width, tile_rows):
        cdef Lesson* lesson = &self.lesson
        cdef Py_ssize_t i
        cdef const Kernel* kernel = <const Kernel*>PyCapsule_GetPointer(entry_points, NULL)
        self.teacher = <const Teacher*>kernel.teacher
        assert len(shapes) <= MOST_LAYERS
        self.owned = parameters, centre, gain
        for i, shape in enumerate(shapes):
            lesson.layers[i] = shape._asdict()
        lesson.depth, lesson.size = len(shapes), len(parameters)
        lesson.parameters = cnp.PyArray_DATA(parameters)
        lesson.centre, lesson.gain = address(centre), address(gain)
        lesson.link, lesson.hidden, lesson.alpha = <Op>OPS[link], <Op>OPS[hidden], alpha
        lesson.has_bias, lesson.target_width, lesson.tile_rows = has_bias, target_width, tile_rows
        self.scratch_step = self.teacher.scratch_bytes(lesson) + pool.SCRATCH_GAP
        self.scratch = aligned_zeros((self.scratch_step,), np.dtype(np.uint8))

    cdef int take(self, examples) except -1:
        piece, targets, row_weights = examples
        self.rows = Described(piece)
        self.lesson.source = &self.rows.source
        self.lesson.targets, self.lesson.row_weights = address(targets), address(row_weights)
        return 0

    def accumulate(self, examples, what, pair, const int64_t[:, ::1] spans, cnp.ndarray totals,
                   double duration):
        """Add the spans of rows into the rows of `totals`, which threads do not share."""
        self.take(examples)
        cdef Py_ssize_t parts = min(len(totals), len(spans))
        cdef Py_ssize_t room = min(parts, pool.thread_limit())
        cdef int threads
        if len(self.scratch) < room * self.scratch_step:
            self.scratch = aligned_zeros((room * self.scratch_step,), np.dtype(np.uint8))
        self.lesson.pair = pair
        cdef Job job = Job(self.teacher, &self.lesson, TOTALS[what], &spans[0, 0], len(spans),
                           parts, <char*>cnp.PyArray_DATA(self.scratch),
                           <char*>cnp.PyArray_DATA(totals), self.scratch_step,
                           cnp.PyArray_STRIDE(totals, 0))
        threads = pool.reserve(duration, min(room, pool.threads_worth(duration)))
        with nogil:
            pool.share(add_part, &job, parts, threads)
            pool.release(threads)

    def descend(self, examples, const int64_t[::1] order, state, double rate):
        """Take Adam steps over the rows in this order. Returns their summed loss and errors."""
        self.take(examples)
        cdef void* scratch = cnp.PyArray_DATA(self.scratch)
        cdef double[2] tally = [0, 0]
        cdef Adam adam = Adam(<void*>address(state.mean), <void*>address(state.square), state.steps,
                              rate, state.decay, state.batch_rows)
        with nogil:
            self.teacher.descend(&self.lesson, &adam, &order[0], len(order), scratch, tally)
        state.steps = adam.steps
        return tally

    def correct(self, examples, const int64_t[::1] first_rows):
        """The perceptron rule on a tile from each row. Returns the mistakes' weight and count."""
        self.take(examples)
        cdef void* scratch = cnp.PyArray_DATA(self.scratch)
        cdef double[2] tally = [0, 0]
        with nogil:
            self.teacher.correct(&self.lesson, &first_rows[0], len(first_rows), scratch, tally)
        return tally
