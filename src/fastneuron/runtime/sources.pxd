cimport numpy as cnp

from ..kernels.program cimport Column, Source


cdef class Described:
    cdef Source source
    cdef Column* columns


cdef int kind_of(cnp.ndarray x) noexcept
cdef const void* address(cnp.ndarray x) noexcept
