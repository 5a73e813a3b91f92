"""Runs the kernels' passes for fitting over one piece of rows, without the GIL."""
cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from ..kernels.program cimport CHAIN, DOT, RunLoop, Step
from ..kernels.training cimport *
from ..kernels.tuning cimport SCRATCH_GAP
from . cimport pool
from .engine cimport function_of, kernel_of
from .sources cimport Described, address

import numpy as np

from .aligned import aligned_zeros

cnp.import_array()

TOTALS = {"spread": SPREAD, "curvature": CURVATURE, "gradient": GRADIENT}
LINKS = {
    "identity": IDENTITY_LINK, "sigmoid": SIGMOID_LINK, "softmax": SOFTMAX_LINK, "exp": EXP_LINK,
    "step": STEP_LINK,
}


cdef struct Parts:
    const TrainingKernels* training
    const TrainingJob* job
    Total what
    const int64_t* spans  # (start, stop) pairs
    Py_ssize_t span_count, parts
    char* scratch
    char* totals
    Py_ssize_t scratch_stride, totals_stride


cdef void add_part(void* context, Py_ssize_t part, int worker) noexcept nogil:
    cdef const Parts* work = <const Parts*>context
    cdef Py_ssize_t i, spans = work.span_count
    for i in range(spans * part // work.parts, spans * (part + 1) // work.parts):
        work.training.accumulate(work.job, work.what, work.spans[2 * i], work.spans[2 * i + 1],
                                 work.scratch + worker * work.scratch_stride,
                                 work.totals + part * work.totals_stride)


@cython.final
cdef class Learner:
    """Of a ModelSpec and its Parameters. The arrays are in the kernel's dtype, and padded."""
    cdef const TrainingKernels* training
    cdef TrainingJob job
    cdef object owned
    cdef Described rows
    cdef cnp.ndarray scratch
    cdef Py_ssize_t scratch_stride

    def __cinit__(self, kernels, spec, parameters, centre, gain, target_width, tile_rows):
        cdef TrainingJob* job = &self.job
        cdef Step* step
        cdef Py_ssize_t i
        self.training = <const TrainingKernels*>kernel_of(kernels).training
        layers, hidden = parameters.views(), spec.hidden
        assert len(layers) <= MAX_LAYERS
        self.owned = parameters, centre, gain
        job.depth, job.size = len(layers), parameters.size
        for i, (weights, bias) in enumerate(layers):
            step = job.layers + i
            step.routine = CHAIN if i < job.depth - 1 else DOT
            step.relu = step.routine == CHAIN and hidden == "relu"
            step.outputs, step.inputs = weights.shape
            step.weights, step.bias = address(weights), address(bias)
            step.weight_stride = weights.strides[0] // weights.itemsize
        if hidden not in ("relu", "identity"):
            job.activation = <RunLoop>function_of(kernels, f"{hidden}_loop")
        job.backward = <BackwardLoop>function_of(kernels, f"{hidden}_backward")
        job.parameters = <void*>address(parameters.vector)
        job.centre, job.gain = address(centre), address(gain)
        job.link, job.alpha, job.has_bias = LINKS[spec.link], spec.alpha, spec.has_bias
        job.target_width, job.tile_rows = target_width, tile_rows
        self.scratch_stride = self.training.scratch_bytes(job) + SCRATCH_GAP
        self.scratch = aligned_zeros((self.scratch_stride,), np.dtype(np.uint8))

    cdef int take(self, examples) except -1:
        piece, targets, row_weights = examples
        self.rows = Described(piece)
        self.job.source = &self.rows.source
        self.job.targets, self.job.row_weights = address(targets), address(row_weights)
        return 0

    def accumulate(self, examples, what, pair, const int64_t[:, ::1] spans, cnp.ndarray totals,
                   double duration):
        """Add the spans of rows into the rows of `totals`, which threads do not share."""
        self.take(examples)
        cdef Py_ssize_t parts = min(len(totals), len(spans))
        cdef Py_ssize_t room = min(parts, pool.get_limit())
        cdef int threads
        if len(self.scratch) < room * self.scratch_stride:
            self.scratch = aligned_zeros((room * self.scratch_stride,), np.dtype(np.uint8))
        self.job.pair = pair
        cdef Parts work = Parts(self.training, &self.job, TOTALS[what], &spans[0, 0], len(spans),
                                parts, <char*>cnp.PyArray_DATA(self.scratch),
                                <char*>cnp.PyArray_DATA(totals), self.scratch_stride,
                                cnp.PyArray_STRIDE(totals, 0))
        threads = pool.reserve(duration, min(room, pool.threads_worth(duration)))
        with nogil:
            pool.share(add_part, &work, parts, threads)
            pool.release(threads)

    def descend(self, examples, const int64_t[::1] order, state, double rate):
        """Take Adam steps over the rows in this order. Returns their summed loss and errors."""
        self.take(examples)
        cdef void* scratch = cnp.PyArray_DATA(self.scratch)
        cdef double[2] tally = [0, 0]
        cdef Adam adam = Adam(<void*>address(state.mean), <void*>address(state.square), state.steps,
                              rate, state.decay, state.batch_rows)
        with nogil:
            self.training.descend(&self.job, &adam, &order[0], len(order), scratch, tally)
        state.steps = adam.steps
        return tally

    def correct(self, examples, const int64_t[::1] first_rows):
        """The perceptron rule on a tile from each row. Returns the mistakes' weight and count."""
        self.take(examples)
        cdef void* scratch = cnp.PyArray_DATA(self.scratch)
        cdef double[2] tally = [0, 0]
        with nogil:
            self.training.correct(&self.job, &first_rows[0], len(first_rows), scratch, tally)
        return tally
