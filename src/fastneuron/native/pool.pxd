from ..kernels.program cimport Task


cdef enum:
    SHORTEST_SHARED = 2000  # nanoseconds of work
    SHORTEST_SHARED_ROW = 4500  # one row waits for the helpers at every layer
    # Bytes between threads' scratch space, or one core prefetches lines that the next is writing.
    SCRATCH_GAP = 16384

cdef int thread_limit() noexcept
cdef int threads_worth(double duration) noexcept nogil
cdef int reserve(double duration, int wanted) noexcept
cdef bint provide_scratch(Py_ssize_t size, int count) noexcept
cdef char* scratch_of(int worker) noexcept nogil
cdef void share(Task task, void* context, Py_ssize_t chunks, int count) noexcept nogil
cdef void release(int count) noexcept nogil
