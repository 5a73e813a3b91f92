from ..kernels.program cimport Task


cpdef int get_limit() noexcept
cdef int threads_worth(double duration) noexcept nogil
cdef int reserve(double duration, int wanted) noexcept
cdef bint provide_scratch(Py_ssize_t size, int count) noexcept
cdef char* scratch_of(int worker) noexcept nogil
cdef void share(Task task, void* context, Py_ssize_t chunks, int count) noexcept nogil
cdef void release(int count) noexcept nogil
