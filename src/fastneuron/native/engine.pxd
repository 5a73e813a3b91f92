cimport numpy as cnp

from ..kernels.program cimport Column, Kernel, Source, Step, Steps


cdef class Described:
    cdef Source source
    cdef Column* columns


cdef class Program:
    cdef const Kernel* kernel
    cdef Step* items
    cdef Steps steps
    cdef double row_nanoseconds, call_nanoseconds  # estimates: for each row, and the least
    cdef bint heavy  # most weights are in layers that threads can share by outputs
    cdef object packed  # owns the memory that `items` points to
    cdef cnp.ndarray labels

    cdef int score(self, const Source* source, char* out) except -1
    cdef int score_matrix(self, cnp.ndarray x, Source source, char* out) except -1
    cdef double sparse_row_nanoseconds(self, const Source* source) noexcept


cdef int kind_of(cnp.ndarray x) noexcept
cdef const void* address(cnp.ndarray x) noexcept
