cimport numpy as cnp
from libc.stdint cimport int64_t

from ..kernels.partition cimport Runs
from ..kernels.program cimport Kernel, Plan, Schedule, Source, Step


cdef struct Job:
    const Kernel* kernel
    Plan plan
    Py_ssize_t start, stop
    Runs runs
    char* scratch  # the caller's, unless the pool provides everyone's
    int64_t fault


cdef class Program:
    cdef const Kernel* kernel
    cdef Step* steps
    cdef Schedule schedule
    cdef double row_nanoseconds, call_nanoseconds  # estimates: for each row, and the least
    cdef double splittable  # the fraction of the work in layers that threads can split by outputs
    cdef object packed  # owns the memory that `steps` points to
    cdef cnp.ndarray labels

    cdef void estimate(self) noexcept
    cdef int score(self, const Source* source, char* out) except -1
    cdef int score_span(self, Job* job, double duration) except -1
    cdef double sparse_row_nanoseconds(self, const Source* source) noexcept


cdef const Kernel* kernel_of(kernels) except NULL
cdef void* function_of(kernels, str name) except NULL
