from ..kernels.program cimport Task


cdef enum:
    SHORTEST_SHARED = 4500  # nanoseconds of work
    # Bytes between threads' scratch space, or one core prefetches lines that the next is writing.
    SCRATCH_GAP = 16384

cdef int most_seats() noexcept
cdef int reserve(double duration, Py_ssize_t chunks) noexcept
cdef void share(Task task, void* context, Py_ssize_t chunks, int seats) noexcept nogil
cdef void release(int seats) noexcept nogil
