ctypedef void (*Task)(void* context, Py_ssize_t chunk, int seat) noexcept nogil

cdef enum:
    # Work shorter than this many nanoseconds is done by the caller, holding the GIL.
    SHORT_WORK = 6000

cdef public int fastneuron_get_num_threads() noexcept nogil
cdef int reserve(double duration, Py_ssize_t chunks) noexcept
cdef void spread(Task task, void* context, Py_ssize_t chunks, int seats) noexcept nogil
cdef void release(int seats) noexcept nogil
