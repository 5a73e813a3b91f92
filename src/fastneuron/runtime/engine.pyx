"""Runs a packed schedule over rows: sizes the work, finds scratch space and shares it out."""
cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_RawFree, PyMem_RawMalloc
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport uint64_t, uintptr_t

from ..kernels.partition cimport *
from ..kernels.program cimport *
from ..kernels.tuning cimport *
from . cimport pool
from .sources cimport Described, address
from .system cimport (cache_bytes, has_avx2, has_avx512, has_neon, nanoseconds, shared_read,
                      shared_swap)

import numpy as np

from .errors import MalformedSparseError, undecided

cnp.import_array()

ROUTINES = {
    "activation": ACTIVATION, "softmax": SOFTMAX, "log_softmax": LOG_SOFTMAX, "mirror": MIRROR,
    "argmax": ARGMAX, "last_argmax": LAST_ARGMAX, "broadcast": BROADCAST, "select": SELECT,
    "concat": CONCAT, "sum": SUM, "products": PRODUCTS, "centre": CENTRE, "chain": CHAIN,
    "dot": DOT, "head": HEAD,
}


cdef enum:
    # In nanoseconds of estimated work.
    FIRST_SPAN = 5000000
    SIGNAL_INTERVAL = 100000000
    SPAN_UNIT = 384  # rows
    STACK_SCRATCH = 16384 + 256  # bytes


def cpu_features():
    return {"avx2": has_avx2(), "avx512": has_avx512(), "neon": has_neon()}


def tell_cache_sizes(kernels):
    """Where the system does not know one, or reports a whole socket's, a common size stands in."""
    cdef Caches* caches = kernel_of(kernels).caches
    caches.first = min(cache_bytes(1), 64 << 10) if cache_bytes(1) > 0 else 32 << 10
    caches.second = min(cache_bytes(2), 2 << 20) if cache_bytes(2) > 0 else 1 << 20
    caches.last = min(cache_bytes(3), 32 << 20) if cache_bytes(3) > 0 else 32 << 20


cdef const Kernel* kernel_of(kernels) except NULL:
    return <const Kernel*>PyCapsule_GetPointer(kernels.entry_points, NULL)


cdef void* function_of(kernels, str name) except NULL:
    """One that a kernel module declares with `cdef api`."""
    capsule = kernels.__pyx_capi__[name]
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def fill_strips(kernels, cnp.ndarray weights, cnp.ndarray strips):
    """From C-ordered weights, as a CHAIN reads them."""
    cdef Step step
    step.weights, step.weight_stride = address(weights), weights.shape[1]
    step.outputs, step.inputs = weights.shape[0], weights.shape[1]
    kernel_of(kernels).fill_strips(&step, cnp.PyArray_DATA(strips))


cdef int fill_step(Step* step, kernels, packed) except -1:
    cdef Py_ssize_t k
    step.routine, step.relu, step.alpha = ROUTINES[packed.routine], packed.relu, packed.alpha
    step.result, step.spare, step.operand_count = packed.result, packed.spare, len(packed.operands)
    for k, (slot, is_input, width, constant) in enumerate(packed.operands):
        step.operands[k] = Operand(slot, is_input, width, address(constant))
    step.inputs, step.outputs, step.frees = step.operands[0].width, packed.width, packed.frees
    step.places = <const Py_ssize_t*>address(packed.places)
    if packed.loop:
        step.loop = function_of(kernels, packed.loop)
    if (layer := packed.layer) is not None:
        step.bias, step.strips, step.quads = address(layer.bias), address(layer.strips), layer.quads
        step.weights, step.weight_stride = address(layer.weights), layer.weights.shape[1]
    return 0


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
cdef class Program:
    """A `packing.Packed`, ready to run. With `labels`, each result picks one of them."""

    def __cinit__(self, kernels, packed, cnp.ndarray labels):
        cdef Py_ssize_t i, count = len(packed.steps), strip
        self.kernel, self.packed, self.labels = kernel_of(kernels), packed, labels
        self.steps = <Step*>PyMem_Calloc(count, sizeof(Step))
        if not self.steps:
            raise MemoryError()
        for i in range(count):
            fill_step(self.steps + i, kernels, packed.steps[i])
        strip = 64 // self.kernel.itemsize
        self.schedule = Schedule(
            steps=self.steps, count=count, slots=packed.slots, inputs=packed.inputs,
            outputs=self.steps[count - 1].outputs, widest=packed.widest,
            row_slot_size=(packed.widest + strip - 1) // strip * strip,
            last_writer=packed.last_writer, sums_input=packed.sums_input)
        self.estimate()

    cdef void estimate(self) noexcept:
        cdef const Step* step
        cdef double work = 0, weight_bytes = 0, splittable = 0, moved
        cdef Py_ssize_t i
        for i in range(self.schedule.count):
            step = self.steps + i
            if is_dense(step):
                weight_bytes += step.inputs * step.outputs * self.kernel.itemsize
                if is_splittable(step, self.kernel.itemsize):
                    splittable += step.outputs * (step.inputs + 3.0)
                work += step.outputs * (step.inputs + 3.0)
            else:
                work += step.outputs * (12 if step.routine == ACTIVATION or is_rowwise(step) else 3)
        self.splittable = splittable / work
        moved = self.schedule.inputs + self.schedule.outputs
        # Roughly, on a fast core: two vector FMAs a cycle, and weights from the second-level cache.
        self.row_nanoseconds = (work + MOVING_WORK * moved) / (8 * self.kernel.lanes)
        self.call_nanoseconds = weight_bytes / 200

    def __dealloc__(self):
        PyMem_Free(self.steps)

    cdef int score(self, const Source* source, char* out) except -1:
        cdef Job job
        cdef double span, row_time = self.row_nanoseconds, call_time = self.call_nanoseconds
        cdef uint64_t began
        if source.rows == 0:
            return 0
        job.kernel, job.fault, job.stop = self.kernel, NO_FAULT, 0
        job.plan.schedule, job.plan.source = &self.schedule, source
        job.plan.target = Target(out, self.schedule.outputs, <const char*>address(self.labels),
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
        cdef double shortest = SHORTEST_SHARED if rows > 1 else SHORTEST_SHARED_ROW
        cdef bint shared = duration >= shortest and pool.get_limit() > 1
        cdef bint by_layers = False, has_room = True
        cdef Team team = Team(pool.share, 1)
        cdef char stack[STACK_SCRATCH]
        cdef char* memory = NULL
        if shared:
            team.threads = min(pool.get_limit(), pool.threads_worth(duration))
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
            raise undecided() if job.fault == UNDECIDED else MalformedSparseError(
                "a sparse matrix has an index or a row pointer out of range")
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
        for i in range(self.schedule.count):
            if is_splittable(self.steps + i, self.kernel.itemsize):
                strips = (self.steps[i].outputs + strip - 1) // strip
                grid = even_grid(rows, strips, threads)
                down = np.diff(rows * np.arange(grid.row_parts + 1) // grid.row_parts)
                across = np.diff(strips * np.arange(grid.strip_parts + 1) // grid.strip_parts)
                jobs.append(np.outer(down, across).ravel())
        return jobs

    cdef double sparse_row_nanoseconds(self, const Source* source) noexcept:
        cdef const Step* first = self.steps
        cdef double dense_work = first.inputs * (first.outputs + <double>MOVING_WORK)
        cdef double entries = <double>source.stored / source.rows
        return (self.row_nanoseconds - dense_work / (8 * self.kernel.lanes)
                + (entries + 4) * (0.5 + first.outputs / 32.0))

    def run(self, piece, cnp.ndarray out):
        """Fill the C-ordered `out` with the results for one piece of rows."""
        cdef Described rows = Described(piece)
        if rows.source.form == SPARSE and self.schedule.sums_input and is_dense(self.steps):
            rows.source.weights_by_input = address(self.packed.steps[0].layer.by_input())
        self.score(&rows.source, <char*>cnp.PyArray_DATA(out))
