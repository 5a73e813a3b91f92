# The elementwise ops whose operands are broadcast along a row. All round once or not at all.
# A NaN operand gives NaN, except where an op is there to find or replace one.

cdef extern from * nogil:
    vec add_of "vadd"(vec a, vec b)
    vec subtract_of "vsub"(vec a, vec b)
    vec multiply_of "vmul"(vec a, vec b)
    vec divide_of "vdiv"(vec a, vec b)
    vec abs_of "vabs"(vec a)


cdef inline vec unless_nan(vec a, vec result) noexcept nogil:
    return vselect(vequal(a, a), result, a)


cdef inline vec flag(mask holds) noexcept nogil:
    return vselect(holds, vset(1), vset(0))


cdef inline vec identity_of(vec a) noexcept nogil:
    return a


cdef inline vec maximum_of(vec a, vec b) noexcept nogil:
    return unless_nan(b, vmax(b, a))


cdef inline vec minimum_of(vec a, vec b) noexcept nogil:
    return unless_nan(b, vmin(b, a))


cdef inline vec clip_of(vec a, vec low, vec high) noexcept nogil:
    return minimum_of(maximum_of(a, low), high)


cdef inline vec greater_of(vec a, vec b) noexcept nogil:
    return unless_nan(a, unless_nan(b, flag(vless(b, a))))


cdef inline vec greater_equal_of(vec a, vec b) noexcept nogil:
    return vsub(vset(1), greater_of(b, a))


cdef inline vec where_of(vec condition, vec a, vec b) noexcept nogil:
    return unless_nan(condition, vselect(vequal(condition, vset(0)), b, a))


cdef inline vec is_nan_of(vec a) noexcept nogil:
    return vselect(vequal(a, a), vset(0), vset(1))


cdef inline vec fill_of(vec a, vec instead) noexcept nogil:
    return vselect(vequal(a, a), a, instead)
