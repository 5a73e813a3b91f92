"""Runs a packed list of steps over rows: sizes the work, finds scratch space and shares it out."""
cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_RawFree, PyMem_RawMalloc
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t, uint64_t, uintptr_t

from ..kernels.partition cimport *
from ..kernels.program cimport *
from . cimport pool
from .system cimport has_avx2, has_avx512, has_neon, nanoseconds, shared_read, shared_swap

import numpy as np

from ..errors import malformed_sparse, undecided
from ..rows import Columns, Sparse

cnp.import_array()

OPS = {
    "identity": IDENTITY, "step": STEP, "unit_step": UNIT_STEP, "sigmoid": SIGMOID, "tanh": TANH,
    "relu": RELU, "leaky_relu": LEAKY_RELU, "elu": ELU, "softplus": SOFTPLUS, "silu": SILU,
    "gelu": GELU, "gelu_tanh": GELU_TANH, "exp": EXP, "modified_huber": MODIFIED_HUBER,
    "log_sigmoid": LOG_SIGMOID, "softmax": SOFTMAX, "log_softmax": LOG_SOFTMAX, "mirror": MIRROR,
    "argmax": ARGMAX, "prepare": PREPARE, "chain": CHAIN, "dot": DOT, "square": SQUARE,
    "shares": SHARES, "head": HEAD,
}


cdef enum:
    # In nanoseconds of estimated work.
    SHORTEST_WITHOUT_GIL = 20000  # taking it back can mean waiting for another thread
    SHORTEST_RUN = 3000
    LONGEST_RUN = 50000
    FIRST_SPAN = 5000000
    SIGNAL_INTERVAL = 100000000
    # Counts.
    RUNS_A_THREAD = 16
    MOVING_WORK = 5  # multiply-adds that reading an input or writing an output is worth
    MAX_TEAM_ROWS = 48  # for each thread
    SPAN_UNIT = 384  # rows
    STACK_SCRATCH = 16384 + 64  # bytes


def cpu_features():
    return {"avx2": has_avx2(), "avx512": has_avx512(), "neon": has_neon()}


cdef int kind_of(cnp.ndarray x) noexcept:
    """The kind of an array that the kernels can read where it lies, or else -1."""
    cdef int number = cnp.PyArray_TYPE(x), size = cnp.PyArray_ITEMSIZE(x)
    cdef int doublings = (size > 1) + (size > 2) + (size > 4)
    if not cnp.PyArray_ISBEHAVED_RO(x):
        return -1
    if number == cnp.NPY_FLOAT or number == cnp.NPY_DOUBLE or number == cnp.NPY_FLOAT16:
        return FLOAT16 + doublings - 1
    if cnp.PyTypeNum_ISINTEGER(number):
        return (INT8 if cnp.PyTypeNum_ISSIGNED(number) else UINT8) + doublings
    return BOOL if number == cnp.NPY_BOOL else -1


cdef Kind readable_kind(cnp.ndarray x) except *:
    if kind_of(x) < 0:
        raise TypeError(f"the kernels cannot read an array of {x.dtype} where it lies")
    return <Kind>kind_of(x)


cdef const void* address(cnp.ndarray x) noexcept:
    return NULL if x is None else cnp.PyArray_DATA(x)


cdef void score_run(void* context, Py_ssize_t run, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Fault fault
    if not shared_read(&job.fault):
        fault = job.kernel.score(&job.plan, job.start + run_start(&job.runs, run),
                                 job.start + run_start(&job.runs, run + 1), pool.scratch_of(worker))
        if fault:
            shared_swap(&job.fault, fault)


cdef Runs runs_for(Py_ssize_t rows, Py_ssize_t tile_rows, double duration,
                   int threads) noexcept nogil:
    # Several for each thread, so that one which starts late or runs slowly can be helped.
    cdef double each = duration / threads
    cdef double count = max(min(each / SHORTEST_RUN, RUNS_A_THREAD), each / LONGEST_RUN)
    return even_runs(rows, tile_rows, threads, <Py_ssize_t>count)


cdef void run_span(Job* job, double duration, int threads) noexcept nogil:
    if job.scratch:
        job.fault = job.kernel.score(&job.plan, job.start, job.stop, job.scratch)
    else:
        job.runs = runs_for(job.stop - job.start, job.plan.tile_rows, duration, threads)
        pool.share(score_run, job, job.runs.count, threads)


cdef bint splits_layers(double splittable, Py_ssize_t rows, int threads) noexcept:
    # With few rows, it is better for each thread to read part of the weights than all of them.
    cdef double by_rows = rows / <double>row_threads(rows, threads) + WEIGHT_ROWS
    cdef double by_layers = (rows + WEIGHT_ROWS) * (splittable / threads + 1 - splittable)
    return by_layers < 0.9 * by_rows and rows <= MAX_TEAM_ROWS * threads


cdef inline int row_threads(Py_ssize_t rows, int threads) noexcept:
    return max(1, min(threads, rows // MIN_SHARE_ROWS))


@cython.final
cdef class Described:
    """A piece of rows as the kernels take it. The piece must outlive this."""

    def __cinit__(self, piece):
        cdef Source* source = &self.source
        cdef Py_ssize_t k
        source.rows = len(piece)
        if isinstance(piece, Columns):
            self.columns = <Column*>PyMem_Calloc(len(piece.columns), sizeof(Column))
            if not self.columns:
                raise MemoryError()
            source.form, source.columns = COLUMNS, self.columns
            for k, (values, _, valid, first_bit, packed) in enumerate(piece.columns):
                self.columns[k] = Column(
                    <const char*>address(values), cnp.PyArray_STRIDE(values, 0),
                    BIT if packed else readable_kind(values), <const uint8_t*>address(valid),
                    first_bit)
            return
        values = piece.values if isinstance(piece, Sparse) else piece
        source.data, source.kind = <const char*>address(values), readable_kind(values)
        if isinstance(piece, Sparse):
            source.form, source.column_step, source.stored = SPARSE, values.itemsize, len(values)
            source.row_starts, source.indices = address(piece.starts), address(piece.indices)
            source.wide_indices = piece.indices.itemsize == 8
        else:
            source.form = MATRIX
            source.row_step, source.column_step = piece.strides

    def __dealloc__(self):
        PyMem_Free(self.columns)


@cython.final
cdef class Program:
    """Steps from `packing.pack`, ready to run. With `labels`, each result picks one of them."""

    def __cinit__(self, entry_points, packed, cnp.ndarray labels):
        cdef Step* step
        cdef double work = 0, size, weight_bytes = 0, splittable = 0, moved
        self.kernel = <const Kernel*>PyCapsule_GetPointer(entry_points, NULL)
        self.packed, self.labels = packed, labels
        self.items = <Step*>PyMem_Calloc(len(packed), sizeof(Step))
        if not self.items:
            raise MemoryError()
        self.steps = Steps(self.items, len(packed), packed[0].inputs, outputs=0, widest=1)
        for i, item in enumerate(packed):
            step = self.items + <Py_ssize_t>i
            step.op, step.relu, step.alpha = OPS[item.op], item.relu, item.alpha
            step.inputs, step.outputs, step.quads = item.inputs, item.outputs, item.quads
            step.bias, step.strips = address(item.bias), address(item.strips)
            if item.weights is not None:
                step.weights, step.weight_step = address(item.weights), item.weights.shape[1]
            self.steps.outputs = step.outputs
            self.steps.widest = max(self.steps.widest, step.outputs)
            if step.op >= CHAIN:
                size = step.inputs * step.outputs * self.kernel.itemsize
                weight_bytes += size
                if is_splittable(step, self.kernel.itemsize):
                    splittable += step.outputs * (step.inputs + 3.0)
                work += step.outputs * (step.inputs + 3.0)
            else:
                work += step.outputs * (3.0 if step.op >= PREPARE else 12.0)
        self.splittable = splittable / work
        moved = self.steps.inputs + self.steps.outputs
        # Roughly, on a fast core: two vector FMAs a cycle, and weights from the second-level cache.
        self.row_nanoseconds = (work + MOVING_WORK * moved) / (8 * self.kernel.lanes)
        self.call_nanoseconds = weight_bytes / 200

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef int score(self, const Source* source, char* out) except -1:
        cdef Job job
        cdef double span, row_time = self.row_nanoseconds, call_time = self.call_nanoseconds
        cdef uint64_t began
        if source.rows == 0:
            return 0
        job.kernel, job.fault, job.stop = self.kernel, NO_FAULT, 0
        job.plan.steps, job.plan.source = &self.steps, source
        job.plan.target = Target(out, self.steps.outputs, <const char*>address(self.labels),
                                 0 if self.labels is None else cnp.PyArray_ITEMSIZE(self.labels))
        if source.form == SPARSE and source.weights_by_input:
            row_time, call_time = self.sparse_row_nanoseconds(source), 0
        if source.rows * row_time <= FIRST_SPAN:
            job.start, job.stop = 0, source.rows
            return self.score_span(&job, max(source.rows * row_time, call_time))
        # A long call stops now and then to look for Ctrl-C. Spans are sized by the clock, since
        # the estimate knows nothing of threads, or of rows that are still on disk.
        span = FIRST_SPAN / row_time
        while job.stop < source.rows:
            job.start = job.stop
            job.stop = min(job.start + (<Py_ssize_t>span // SPAN_UNIT + 1) * SPAN_UNIT, source.rows)
            began = nanoseconds()
            self.score_span(&job, (job.stop - job.start) * row_time)
            span *= min(SIGNAL_INTERVAL / (1.0 + (nanoseconds() - began)), 50)
            PyErr_CheckSignals()
        return 0

    cdef int score_span(self, Job* job, double duration) except -1:
        cdef Py_ssize_t rows = job.stop - job.start, size
        cdef double shortest = pool.SHORTEST_SHARED if rows > 1 else pool.SHORTEST_SHARED_ROW
        cdef bint shared = duration >= shortest and pool.thread_limit() > 1
        cdef bint by_layers = False, has_room = True
        cdef Team team = Team(pool.share, 1)
        cdef char stack[STACK_SCRATCH]
        cdef char* memory = NULL
        if shared:
            team.threads = min(pool.thread_limit(), pool.threads_worth(duration))
            by_layers = splits_layers(self.splittable, rows, team.threads)
            team.threads = pool.reserve(
                duration, team.threads if by_layers else row_threads(rows, team.threads))
        job.plan.team = &team if by_layers and team.threads > 1 else NULL
        job.kernel.plan(&job.plan)
        size = job.plan.scratch_bytes
        if team.threads > 1:
            has_room = pool.provide_scratch(size, 1 if by_layers else team.threads)
            job.scratch = pool.scratch_of(0) if by_layers else NULL
        else:
            memory = &stack[0] if size + 64 <= STACK_SCRATCH else <char*>PyMem_RawMalloc(size + 64)
            job.scratch, has_room = memory + (-<uintptr_t>memory & 63), memory != NULL
        if has_room and duration < SHORTEST_WITHOUT_GIL:
            run_span(job, duration, team.threads)
        elif has_room:
            with nogil:
                run_span(job, duration, team.threads)
        if shared:
            pool.release(team.threads)
        if memory != stack:
            PyMem_RawFree(memory)
        if not has_room:
            raise MemoryError(f"no room for {size} bytes of scratch space")
        if job.fault:
            raise undecided() if job.fault == UNDECIDED else malformed_sparse()
        return 0

    def partition(self, Py_ssize_t rows, int threads, Py_ssize_t tile_rows):
        """For tests: the work of each thread that a call would wake, for each job in turn."""
        cdef double duration = max(rows * self.row_nanoseconds, self.call_nanoseconds)
        cdef Py_ssize_t i, strip = 64 // self.kernel.itemsize
        cdef Runs runs
        cdef Grid grid
        threads = min(threads, pool.threads_worth(duration))
        if not splits_layers(self.splittable, rows, threads):
            threads = row_threads(rows, threads)
            runs = runs_for(rows, tile_rows, duration, threads)
            starts = [run_start(&runs, runs.count * i // threads) for i in range(threads + 1)]
            return [np.diff(starts)]
        jobs = []
        for i in range(self.steps.count):
            if is_splittable(self.items + i, self.kernel.itemsize):
                strips = (self.items[i].outputs + strip - 1) // strip
                grid = even_grid(rows, strips, threads)
                down = np.diff(rows * np.arange(grid.row_parts + 1) // grid.row_parts)
                across = np.diff(strips * np.arange(grid.strip_parts + 1) // grid.strip_parts)
                jobs.append(np.outer(down, across).ravel())
        return jobs

    cdef double sparse_row_nanoseconds(self, const Source* source) noexcept:
        cdef const Step* first = self.items
        cdef double dense_work = first.inputs * (first.outputs + <double>MOVING_WORK)
        cdef double entries = <double>source.stored / source.rows
        return (self.row_nanoseconds - dense_work / (8 * self.kernel.lanes)
                + (entries + 4) * (0.5 + first.outputs / 32.0))

    cdef int score_matrix(self, cnp.ndarray x, Source source, char* out) except -1:
        """Score the rows of x that `source` describes."""
        cdef const uint8_t[:, :, :] cells
        cdef cnp.npy_intp shape[3]
        cdef cnp.npy_intp strides[3]
        if self.steps.inputs == 1:
            source.column_step = cnp.PyArray_ITEMSIZE(x)
        if source.rows * self.row_nanoseconds >= SHORTEST_WITHOUT_GIL:
            # A view of each cell's bytes serves every dtype. Short calls cannot afford one.
            shape = [source.rows, self.steps.inputs, cnp.PyArray_ITEMSIZE(x)]
            strides = [source.row_step, source.column_step, 1]
            cells = cnp.PyArray_New(np.ndarray, 3, shape, cnp.NPY_UINT8, strides,
                                    <void*>source.data, 0, 0, None)
            source.data = <const char*>&cells[0, 0, 0]
        return self.score(&source, out)

    def run(self, piece, cnp.ndarray out):
        """Fill the C-ordered `out` with the results for one piece of rows."""
        cdef Described rows = Described(piece)
        if rows.source.form == MATRIX:
            self.score_matrix(piece, rows.source, <char*>cnp.PyArray_DATA(out))
            return
        if rows.source.form == SPARSE and self.items.op >= CHAIN:
            rows.source.weights_by_input = address(self.packed[0].by_input())
        self.score(&rows.source, <char*>cnp.PyArray_DATA(out))
