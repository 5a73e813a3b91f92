# The plain structs through which the learner and the kernels talk.
from libc.stdint cimport int64_t

from .program cimport RunLoop, Source, Step


cdef enum:
    MAX_LAYERS = 64


cdef enum Link:
    IDENTITY_LINK, SIGMOID_LINK, SOFTMAX_LINK, EXP_LINK, STEP_LINK


cdef struct Backward:
    # Tiles by rows. The deltas are multiplied by the activation's slope, and summed for the bias.
    const void* z
    const void* y
    void* deltas
    void* bias_gradient
    Py_ssize_t rows, width, stride
    double alpha


ctypedef void (*BackwardLoop)(const Backward* tile) noexcept nogil


cdef struct TrainingJob:
    const Source* source
    const void* centre  # each input becomes (x - centre) * gain; both are padded with zeros
    const void* gain
    const void* targets  # [row][target_width]; a softmax or perceptron target is a class's place
    Py_ssize_t target_width
    const void* row_weights  # or NULL
    Step layers[MAX_LAYERS]  # their weights and biases lie in `parameters`
    Py_ssize_t depth
    Link link
    RunLoop activation  # of the hidden layers, or NULL where they have no step for it
    BackwardLoop backward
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


cdef struct TrainingKernels:
    Py_ssize_t (*scratch_bytes)(const TrainingJob* job) noexcept nogil
    # Adds the rows from start to stop into `totals`.
    void (*accumulate)(const TrainingJob* job, Total what, Py_ssize_t start, Py_ssize_t stop,
                       void* scratch, void* totals) noexcept nogil
    # Both take rows in the given order, and add their loss and their errors into `tally`.
    void (*descend)(const TrainingJob* job, Adam* adam, const int64_t* order, Py_ssize_t count,
                    void* scratch, double* tally) noexcept nogil
    void (*correct)(const TrainingJob* job, const int64_t* first_rows, Py_ssize_t count,
                    void* scratch, double* tally) noexcept nogil
