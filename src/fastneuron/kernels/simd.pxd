# What every header in simd/ provides.
from libc.stdint cimport int32_t, uint16_t, uint32_t


cdef extern from "simd/simd.h" nogil:
    ctypedef double real  # float or double, as the build says
    # As a return type, makes GCC interleave independent work. It would spill a product's sums.
    ctypedef void interleaved_void
    ctypedef struct vec:
        pass
    ctypedef struct mask:
        pass

    enum:
        LANES  # reals in a vector
        QUAD  # reals in 128 bits, within which shuffles are cheap
        STRIP  # reals in 64 bytes: the same for every instruction set
        PARTS  # vectors in a strip
        REGISTERS

    real BY_PRECISION(double single, double twice)
    # with_constant(n, most, f, *arguments) calls f(n, *arguments) for 1 <= n <= most <= 16, and
    # aborts for any other. f is inlined for each n, so its loops unroll and its arrays become
    # registers.
    void with_constant(Py_ssize_t n, int most, ...)
    bint flip()  # true and false in turn, on each thread
    void prefetch(const void* p)
    void prefetch_far(const void* p)  # into the second-level cache

    vec pin(vec a)  # a in a register: GCC would otherwise load it again for each use
    const real* opaque(const real* p)  # p, or GCC keeps a pointer for each offset from it
    vec vset(real a)
    vec vload(const real* p)
    vec vload_part(const real* p, Py_ssize_t n)  # touches n <= LANES reals; the rest are 0
    vec vload_quads(const real* p, Py_ssize_t stride)  # quad i comes from p + i * stride
    vec vspread(const real* p, int quads)  # one or two quads (at most a vector), over and over
    vec vspread_part(const real* p, int quads, Py_ssize_t n)  # with 0 after the first n reals
    # From the first n <= LANES of these places, and then 0. It may read LANES places.
    vec vgather(const real* p, const int32_t* places, Py_ssize_t n)
    vec vload_half(const uint16_t* p)
    vec vload_bytes(const void* p, bint is_signed)
    vec vload_other(const void* p)  # from doubles if real is float, and the reverse
    void vstore(real* p, vec a)
    void vstore_part(real* p, vec a, Py_ssize_t n)
    void vstore_quads(real* p, Py_ssize_t stride, vec a)
    real vfirst(vec a)

    vec vadd(vec a, vec b)
    vec vsub(vec a, vec b)
    vec vmul(vec a, vec b)
    vec vdiv(vec a, vec b)
    vec vsqrt(vec a)
    vec vfma(vec a, vec b, vec c)  # a * b + c
    vec vfms_exact(vec a, vec b, vec c)  # a * b - c, rounded once even in portable C
    real scalar_fma(real a, real b, real c)  # rounds as vfma does
    vec vmin(vec a, vec b)  # b where either is NaN
    vec vmax(vec a, vec b)  # b where either is NaN
    vec vabs(vec a)
    vec vwith_sign(vec a, vec b)  # a >= 0 with the sign of b
    # a * 2**n, rounded once. a * 2**(n - last) must be exact and 2**last normal.
    vec vscale(vec a, vec n, vec last)
    vec vexponent(vec a)  # floor(log2(a)) of a positive normal number

    # Only where a vector has several quads; elsewhere these are never called.
    # Both number the places of a and then b, wrapping round. With two quads, b must be a.
    vec vpermute(vec a, vec b, vec order)  # each 32-bit word of `order` has the number of a word
    vec vpick(vec a, vec b, int first, int stride)  # lane i takes lane first + i * stride
    vec vload_halves(const real* p, Py_ssize_t stride)  # four quads: the upper two from p + stride

    mask vless(vec a, vec b)
    mask vequal(vec a, vec b)
    mask vbits(uint32_t bits)  # lane i from bit i
    vec vselect(mask m, vec a, vec b)  # a where m, otherwise b

    # The even or odd runs of `span` lanes: those of a, then those of b. Runs shorter
    # than a quad are gathered within each quad.
    vec vevens(vec a, vec b, int span)
    vec vodds(vec a, vec b, int span)
