cimport numpy as cnp
from libc.stdint cimport int64_t

from ..kernels.partition cimport Runs
from ..kernels.program cimport Column, Kernel, Plan, Source, Step, Steps


cdef struct Job:
    const Kernel* kernel
    Plan plan
    Py_ssize_t start, stop
    Runs runs
    char* scratch  # the caller's, unless the pool provides everyone's
    int64_t fault


cdef class Described:
    cdef Source source
    cdef Column* columns


cdef class Program:
    cdef const Kernel* kernel
    cdef Step* items
    cdef Steps steps
    cdef double row_nanoseconds, call_nanoseconds  # estimates: for each row, and the least
    cdef double splittable  # the share of the work in layers that threads can split by outputs
    cdef object packed  # owns the memory that `items` points to
    cdef cnp.ndarray labels

    cdef int score(self, const Source* source, char* out) except -1
    cdef int score_matrix(self, cnp.ndarray x, Source source, char* out) except -1
    cdef int score_span(self, Job* job, double duration) except -1
    cdef double sparse_row_nanoseconds(self, const Source* source) noexcept


cdef int kind_of(cnp.ndarray x) noexcept
cdef const void* address(cnp.ndarray x) noexcept
