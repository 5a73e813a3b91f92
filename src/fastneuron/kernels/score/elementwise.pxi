# The two loops that carry a formula over many values. Each op's own loop inlines one of them.

ctypedef vec (*Formula1)(vec a) noexcept nogil
ctypedef vec (*Formula2)(vec a, vec b) noexcept nogil
ctypedef vec (*Formula3)(vec a, vec b, vec c) noexcept nogil

cdef enum:
    TOGETHER = 4  # a formula is one long chain of dependent operations, so several are interleaved


cdef inline vec evaluate(int count, void* formula, vec a, vec b, vec c) noexcept nogil:
    if count == 1:
        return (<Formula1>formula)(a)
    return (<Formula2>formula)(a, b) if count == 2 else (<Formula3>formula)(a, b, c)


cdef inline void map_run(int arguments, void* formula, const real* z, real* y, Py_ssize_t count,
                         vec alpha) noexcept nogil:
    # The formula takes a value, or a value and alpha.
    cdef vec several[TOGETHER]
    cdef Py_ssize_t i = 0
    cdef int v
    while i + TOGETHER * LANES <= count:
        for v in range(TOGETHER):
            several[v] = evaluate(arguments, formula, vload(z + i + v * LANES), alpha, alpha)
        for v in range(TOGETHER):
            vstore(y + i + v * LANES, several[v])
        i += TOGETHER * LANES
    while i + LANES <= count:
        vstore(y + i, evaluate(arguments, formula, vload(z + i), alpha, alpha))
        i += LANES
    if i < count:
        several[0] = evaluate(arguments, formula, vload_part(z + i, count - i), alpha, alpha)
        vstore_part(y + i, several[0], count - i)


cdef inline void map_lines(int operands, void* formula, const Broadcast* given) noexcept nogil:
    cdef Broadcast b = given[0]
    cdef real repeated[MAX_OPERANDS][LANES]
    cdef const real* line[MAX_OPERANDS]
    cdef Py_ssize_t advance[MAX_OPERANDS]
    cdef vec values[MAX_OPERANDS]
    cdef Py_ssize_t i, v, whole = <size_t>b.length // LANES, rest = <size_t>b.length % LANES
    cdef real* y
    cdef int k
    for k in range(MAX_OPERANDS):
        values[k] = vset(0)
    for i in range(b.lines):
        y = <real*>b.results + i * b.stride
        for k in range(operands):
            line[k] = <const real*>b.operands[k].values + i * b.operands[k].stride
            advance[k] = LANES
            if b.operands[k].is_scalar:
                vstore(repeated[k], vset(line[k][0]))
                line[k], advance[k] = repeated[k], 0
        for v in range(whole):
            prefetch(<const char*>line[0] + b.lookahead)
            for k in range(operands):
                values[k] = vload(line[k])
                line[k] += advance[k]
            vstore(y + v * LANES, evaluate(operands, formula, values[0], values[1], values[2]))
        if rest:
            prefetch(<const char*>line[0] + b.lookahead)
            for k in range(operands):
                values[k] = vload_part(line[k], rest)
            vstore(y + whole * LANES, evaluate(operands, formula, values[0], values[1], values[2]))
