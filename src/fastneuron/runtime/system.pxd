from libc.stdint cimport int64_t, uint64_t


cdef extern from "system.h" nogil:
    # Atomic. shared_add and shared_swap return the old value.
    int64_t shared_read(int64_t* p)
    int64_t shared_add(int64_t* p, int64_t n)
    int64_t shared_swap(int64_t* p, int64_t n)
    bint shared_replace(int64_t* p, int64_t old, int64_t n)

    void spin_pause()
    void yield_core()
    uint64_t nanoseconds()  # on a clock that never goes back
    uint64_t float_mode()  # this thread's rounding, and whether it flushes subnormal numbers
    void set_float_mode(uint64_t mode)
    int64_t cache_bytes(int level)  # at most 0 where the system does not say
    bint has_avx2()
    bint has_avx512()
    bint has_neon()
