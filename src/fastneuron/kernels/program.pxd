# The plain structs through which the engine and the kernels talk.
from libc.stdint cimport uint8_t


cdef enum Op:
    # Each value on its own.
    IDENTITY, STEP, UNIT_STEP, SIGMOID, TANH, RELU, LEAKY_RELU, ELU, SOFTPLUS, SILU, GELU
    GELU_TANH, EXP, MODIFIED_HUBER, LOG_SIGMOID, SQUARE
    # A row's values together.
    SOFTMAX, LOG_SOFTMAX, MIRROR, ARGMAX, PREPARE, SHARES
    # Weighted sums, named for the order in which they add (see kernel.pyx).
    CHAIN, DOT, HEAD


cdef struct Step:
    Op op
    bint relu  # fused into a CHAIN
    Py_ssize_t inputs, outputs
    double alpha
    int quads  # HEAD: in a group of partial sums, 1 or 2
    const void* bias  # padded to whole strips
    # [output][input], rows weight_step apart. PREPARE has the rows fill, low, high and mean.
    const void* weights
    Py_ssize_t weight_step
    # CHAIN: [output // STRIP][input][output % STRIP]. HEAD: rows of whole strips. The first has
    # a quad (16 bytes) of each output's bias, and each other a group of each output's weights.
    const void* strips


cdef struct Steps:
    const Step* items
    Py_ssize_t count, inputs, outputs
    Py_ssize_t widest  # of the steps' outputs


cdef enum Kind:
    FLOAT16 = 1
    FLOAT32, FLOAT64, BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BIT  # Arrow's booleans


cdef struct Column:
    const char* data
    Py_ssize_t step
    Kind kind
    const uint8_t* valid  # a bit a row, or NULL where nothing is missing
    Py_ssize_t first_bit  # of `valid`, and of BIT data


cdef enum Form:
    MATRIX, COLUMNS, SPARSE


cdef struct Source:
    Form form
    Py_ssize_t rows
    # MATRIX, with steps in bytes. SPARSE has its values here.
    const char* data
    Kind kind
    Py_ssize_t row_step, column_step
    # COLUMNS
    const Column* columns
    # SPARSE
    const void* row_starts
    const void* indices
    bint wide_indices
    Py_ssize_t stored
    const void* weights_by_input  # the first step's, or NULL to make the rows dense


cdef struct Target:
    char* data
    Py_ssize_t row_step  # in items
    const char* labels  # where not NULL, each result is an index into these
    Py_ssize_t label_size


cdef enum Fault:
    NO_FAULT = 0
    UNDECIDED = 1  # a NaN where a label was wanted
    BAD_INDEX = 2


ctypedef void (*Task)(void* context, Py_ssize_t chunk, int worker) noexcept nogil


cdef struct Team:
    # Runs a task on every chunk. It lets a few rows through a big layer be split by outputs too.
    void (*share)(Task task, void* context, Py_ssize_t chunks, int threads) noexcept nogil
    int threads


cdef enum:
    SHARED_LAYER_BYTES = 256 * 1024  # of weights: a smaller layer is not worth splitting


cdef inline bint is_splittable(const Step* step, Py_ssize_t itemsize) noexcept nogil:
    return step.op == CHAIN and step.inputs * step.outputs * itemsize >= SHARED_LAYER_BYTES


cdef struct Plan:
    const Steps* steps
    const Source* source
    Target target
    const Team* team  # or NULL
    # The rest is filled in by Kernel.plan.
    Py_ssize_t tile_rows
    Py_ssize_t scratch_bytes  # for each thread
    Py_ssize_t turn, turn_back  # the steps from the one up to the other run on columns
    bint borrow  # tiles point into the source rather than copy it
    double fetch_rate  # bytes of the next tile to prefetch for each vector FMA
    bint streams  # rows come from main memory, so the last activation prefetches too


cdef struct Kernel:
    Py_ssize_t itemsize, lanes
    # One row of reals. `a` and `b` each hold the widest row, rounded up to whole strips.
    const void* (*score_row)(const Steps* steps, const void* x, void* a, void* b) noexcept nogil
    void (*plan)(Plan* plan) noexcept nogil
    Fault (*score)(const Plan* plan, Py_ssize_t start, Py_ssize_t stop,
                   void* scratch) noexcept nogil
    const void* teacher  # a Teacher, from lesson.pxd
