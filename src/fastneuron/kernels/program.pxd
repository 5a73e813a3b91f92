# The plain structs through which the engine and the kernels talk.
from libc.stdint cimport uint8_t

from .tuning cimport SHARED_LAYER_BYTES, Caches


cdef enum Routine:
    # These work in place.
    ACTIVATION, SOFTMAX, LOG_SOFTMAX, MIRROR, ARGMAX, LAST_ARGMAX
    # These write to another slot.
    BROADCAST, SELECT, CONCAT, SUM, PRODUCTS
    CENTRE  # subtracts a constant, which the DOT that follows can do as it reads
    # Weighted sums, named for the order in which they add (see kernel.pyx).
    CHAIN, DOT, HEAD


cdef enum:
    MAX_OPERANDS = 3
    INPUT_SLOT = 0


cdef struct Lines:
    # An operand's part in each of a tile's rows, or in each of its columns.
    const void* values
    Py_ssize_t stride
    bint is_scalar  # one value for a whole line


cdef struct Broadcast:
    Lines operands[MAX_OPERANDS]
    void* results  # with room for whole vectors in each line
    Py_ssize_t stride, lines, length
    int lookahead  # the bytes by which to prefetch the first operand


ctypedef void (*RunLoop)(const void* z, void* y, Py_ssize_t count, double alpha) noexcept nogil
ctypedef void (*BroadcastLoop)(const Broadcast* lines) noexcept nogil


cdef struct Operand:
    int slot
    bint is_input  # a single row is read where it lies
    Py_ssize_t width
    const void* constant  # in place of a slot, padded to whole strips


cdef struct Step:
    Routine routine
    bint relu  # fused into a CHAIN
    bint frees  # no later step reads its first operand
    int result, spare  # slots: the second holds nothing that is needed during this step
    Py_ssize_t inputs, outputs  # the first operand's width, and the result's
    void* loop  # a RunLoop for ACTIVATION, and a BroadcastLoop for BROADCAST and CENTRE
    double alpha
    int quads  # HEAD: in a group of partial sums, 1 or 2
    int operand_count
    const void* bias  # padded to whole strips
    const void* weights  # [output][input], rows weight_stride apart
    Py_ssize_t weight_stride
    # CHAIN: [output // STRIP][input][output % STRIP]. HEAD: rows of whole strips. The first has
    # a quad (16 bytes) of each output's bias, and each other a group of each output's weights.
    # Under BY_STRIPS, those others are stored as [strip][row].
    const void* strips
    const Py_ssize_t* places  # SELECT
    Operand operands[MAX_OPERANDS]


cdef struct Schedule:
    const Step* steps
    Py_ssize_t count, slots, inputs, outputs
    Py_ssize_t widest  # of the steps' results, but for a first CENTRE's, which is the input's
    Py_ssize_t row_slot_size  # the same, in whole strips
    Py_ssize_t last_writer  # only activations follow this step, so it may write to the target
    bint sums_input  # the input goes into one weighted sum, centred or not, and nowhere else


cdef inline bint is_dense(const Step* step) noexcept nogil:
    return step.routine in (CHAIN, DOT, HEAD)


cdef inline bint is_rowwise(const Step* step) noexcept nogil:
    return step.routine in (SOFTMAX, LOG_SOFTMAX, MIRROR, ARGMAX, LAST_ARGMAX)


cdef enum Kind:
    FLOAT16 = 1
    FLOAT32, FLOAT64, BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BIT  # Arrow's booleans


cdef struct Column:
    const char* data
    Py_ssize_t stride
    Kind kind
    const uint8_t* valid  # a bit a row, or NULL where nothing is missing
    Py_ssize_t first_bit  # of `valid`, and of BIT data


cdef enum Form:
    MATRIX, COLUMNS, SPARSE


cdef struct Source:
    Form form
    Py_ssize_t rows
    # MATRIX, with strides in bytes. SPARSE has its values here.
    const char* data
    Kind kind
    Py_ssize_t row_stride, column_stride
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
    Py_ssize_t row_stride  # in items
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


cdef inline bint is_splittable(const Step* step, Py_ssize_t itemsize) noexcept nogil:
    return step.routine == CHAIN and step.inputs * step.outputs * itemsize >= SHARED_LAYER_BYTES


cdef struct Plan:
    const Schedule* schedule
    const Source* source
    Target target
    const Team* team  # or NULL
    # The rest is filled in by Kernel.plan.
    Py_ssize_t tile_rows
    Py_ssize_t copied_rows  # the most rows of input that a slot has room for
    Py_ssize_t slot_size  # in reals: room for a tile of any step's result, in either layout
    Py_ssize_t scratch_bytes  # for each thread
    Py_ssize_t turn, turn_back  # the steps from the one up to the other run on columns
    bint borrow  # tiles point into the source rather than copy it
    bint input_fits  # in a slot. If not, borrowed rows are summed as they lie
    bint sweeps  # a slot has room for a neuron to sweep borrowed columns
    double fetch_rate  # bytes of the next tile to prefetch for each vector FMA
    bint streams  # rows come from main memory, so the last activation prefetches too


cdef struct Kernel:
    Py_ssize_t itemsize, lanes
    Caches* caches  # which the engine fills in
    void (*fill_strips)(const Step* step, void* strips) noexcept nogil  # but for their padding
    # One row of reals, with row_slot_size of them for each slot.
    const void* (*score_row)(const Schedule* schedule, const void* x, void* slots) noexcept nogil
    void (*plan)(Plan* plan) noexcept nogil
    Fault (*score)(const Plan* plan, Py_ssize_t start, Py_ssize_t stop,
                   void* scratch) noexcept nogil
    const void* training  # a TrainingKernels, from training.pxd
