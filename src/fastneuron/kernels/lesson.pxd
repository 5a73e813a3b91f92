# The plain structs through which the learner and the kernels talk.
from libc.stdint cimport int64_t

from .program cimport Op, Source


cdef enum:
    MOST_LAYERS = 64


cdef struct Shape:
    # Where a layer lies in the parameter vector. Its weights are [output][input].
    Py_ssize_t inputs, outputs, weight_step, weights_at, bias_at


cdef struct Lesson:
    const Source* source
    const void* centre  # each input becomes (x - centre) * gain; both are padded with zeros
    const void* gain
    const void* targets  # [row][target_width]; a softmax or perceptron target is a class's place
    Py_ssize_t target_width
    const void* row_weights  # or NULL
    Shape layers[MOST_LAYERS]
    Py_ssize_t depth
    Op hidden, link
    double alpha
    bint has_bias
    void* parameters
    Py_ssize_t size  # of the parameter vector, in whole strips
    Py_ssize_t tile_rows
    Py_ssize_t pair[2]  # the two outputs whose block of the Hessian CURVATURE gives


cdef enum Total:
    SPREAD  # the five rows that Passes.spread describes
    CURVATURE  # the upper triangle of products of (inputs, 1), times the second derivative
    GRADIENT  # laid out as the parameters, then the loss and the count of misclassified rows


cdef struct Adam:
    void* mean  # of the gradient
    void* square
    int64_t steps
    double rate  # 0 measures the loss and changes nothing
    double decay  # the penalty's gradient for a weight of 1
    Py_ssize_t batch_rows


cdef struct Teacher:
    Py_ssize_t (*scratch_bytes)(const Lesson* lesson) noexcept nogil
    # Adds the rows from start to stop into `totals`.
    void (*accumulate)(const Lesson* lesson, Total what, Py_ssize_t start, Py_ssize_t stop,
                       void* scratch, void* totals) noexcept nogil
    # Both take rows in the given order, and add their loss and their errors into `tally`.
    void (*descend)(const Lesson* lesson, Adam* adam, const int64_t* order, Py_ssize_t count,
                    void* scratch, double* tally) noexcept nogil
    void (*correct)(const Lesson* lesson, const int64_t* first_rows, Py_ssize_t count,
                    void* scratch, double* tally) noexcept nogil
