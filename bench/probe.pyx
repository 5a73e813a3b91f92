"""The two loops that find a machine's limits, in the kernels' own vector operations."""
from fastneuron.kernels.simd cimport LANES, real, vadd, vec, vfirst, vfma, vload, vset


def multiply(Py_ssize_t turns, double factor):
    """Returns the floating-point operations done, and a result that keeps them from being cut."""
    cdef vec sums[12]
    cdef vec same = vset(factor)
    cdef Py_ssize_t _turn
    cdef int i
    with nogil:
        for i in range(12):
            sums[i] = vset(factor + i)
        for _turn in range(turns):
            for i in range(12):
                sums[i] = vfma(same, same, sums[i])
        for i in range(1, 12):
            sums[0] = vadd(sums[0], sums[i])
    return turns * 24 * LANES, vfirst(sums[0])


def read(const unsigned char[::1] memory, Py_ssize_t turns):
    """Returns the bytes read, likewise."""
    cdef vec sums[8]
    cdef const real* values = <const real*>&memory[0]
    cdef Py_ssize_t _turn, block, blocks = len(memory) // (8 * sizeof(vec))
    cdef int i
    with nogil:
        for i in range(8):
            sums[i] = vset(0)
        for _turn in range(turns):
            for block in range(blocks):
                for i in range(8):
                    sums[i] = vadd(sums[i], vload(values + (8 * block + i) * LANES))
        for i in range(1, 8):
            sums[0] = vadd(sums[0], sums[i])
    return turns * blocks * 8 * sizeof(vec), vfirst(sums[0])
