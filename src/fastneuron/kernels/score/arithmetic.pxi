# The elementwise ops whose operands are broadcast along a row. All round once or not at all.
# A NaN operand gives NaN, except where an op is there to find or replace one.

cdef inline vec unless_nan(vec a, vec result) noexcept nogil:
    return vselect(vequal(a, a), result, a)


cdef inline vec flag(mask holds) noexcept nogil:
    return vselect(holds, vset(1), vset(0))


cdef inline vec identity_of(vec a) noexcept nogil:
    return a


cdef api void identity_loop(const Broadcast* lines) noexcept nogil:
    map_lines(1, <void*>identity_of, lines)


cdef api void add_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>vadd, lines)


cdef api void subtract_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>vsub, lines)


cdef api void multiply_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>vmul, lines)


cdef api void divide_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>vdiv, lines)


cdef api void abs_loop(const Broadcast* lines) noexcept nogil:
    map_lines(1, <void*>vabs, lines)


cdef inline vec maximum_of(vec a, vec b) noexcept nogil:
    return unless_nan(b, vmax(b, a))


cdef api void maximum_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>maximum_of, lines)


cdef inline vec minimum_of(vec a, vec b) noexcept nogil:
    return unless_nan(b, vmin(b, a))


cdef api void minimum_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>minimum_of, lines)


cdef inline vec clip_of(vec a, vec low, vec high) noexcept nogil:
    return minimum_of(maximum_of(a, low), high)


cdef api void clip_loop(const Broadcast* lines) noexcept nogil:
    map_lines(3, <void*>clip_of, lines)


cdef inline vec greater_of(vec a, vec b) noexcept nogil:
    return unless_nan(a, unless_nan(b, flag(vless(b, a))))


cdef api void greater_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>greater_of, lines)


cdef inline vec greater_equal_of(vec a, vec b) noexcept nogil:
    return vsub(vset(1), greater_of(b, a))


cdef api void greater_equal_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>greater_equal_of, lines)


cdef inline vec where_of(vec condition, vec a, vec b) noexcept nogil:
    return unless_nan(condition, vselect(vequal(condition, vset(0)), b, a))


cdef api void where_loop(const Broadcast* lines) noexcept nogil:
    map_lines(3, <void*>where_of, lines)


cdef inline vec is_nan_of(vec a) noexcept nogil:
    return vselect(vequal(a, a), vset(0), vset(1))


cdef api void is_nan_loop(const Broadcast* lines) noexcept nogil:
    map_lines(1, <void*>is_nan_of, lines)


cdef inline vec fill_of(vec a, vec instead) noexcept nogil:
    return vselect(vequal(a, a), a, instead)


cdef api void fill_loop(const Broadcast* lines) noexcept nogil:
    map_lines(2, <void*>fill_of, lines)
