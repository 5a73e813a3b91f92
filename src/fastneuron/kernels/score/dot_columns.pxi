# Sums in DOT order over a tile stored by columns. A group is four partial sums: those that the
# first two halvings join.

cdef enum:
    SWEEP_COLUMNS = 8
    # Four carried sums, and five levels of the tree that adds up MAX_WAYS * STRIP / 4 groups.
    SPARE_COLUMNS = 9


cdef inline void dot_column_block(int vectors, int groups, const real* x, Py_ssize_t column_stride,
                                  const real* w, Py_ssize_t width, real bias,
                                  real* z) noexcept nogil:
    cdef vec partial[BLOCK_VECTORS][STRIP]
    cdef vec sums[BLOCK_VECTORS][4]
    cdef Py_ssize_t k, first
    cdef int v, part
    for first in range(groups):
        for v in range(vectors):
            for part in range(4):
                sums[v][part] = vset(0)
        k = first
        while k < width:
            for part in range(4):
                if k < width:
                    for v in range(vectors):
                        sums[v][part] = vfma(vload(x + k * column_stride + v * LANES), vset(w[k]),
                                             sums[v][part])
                k += groups
        for v in range(vectors):
            partial[v][first] = halve(sums[v], 4)
    for v in range(vectors):
        vstore(z + v * LANES, vadd(halve(partial[v], groups), vset(bias)))


cdef inline void dot_column_rows(int vectors, const Step* step, const Tile* x, const Tile* y,
                                 Py_ssize_t i) noexcept nogil:
    cdef const real* w = <const real*>step.weights
    cdef real bias = (<const real*>step.bias)[0]
    if ways_of(step) == MAX_WAYS:
        dot_column_block(vectors, STRIP, x.data + i, x.stride, w, x.width, bias, y.data + i)
    else:
        dot_column_block(vectors, STRIP // 4, x.data + i, x.stride, w, x.width, bias, y.data + i)


cdef void dot_columns(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + BLOCK_VECTORS * LANES <= y.stride:
        dot_column_rows(BLOCK_VECTORS, step, x, y, i)
        i += BLOCK_VECTORS * LANES
    while i < y.stride:
        dot_column_rows(1, step, x, y, i)
        i += LANES


cdef struct Sweep:
    # Far from the cache, a neuron reads a few of a group's columns from top to bottom, each with
    # an instruction of its own. Hardware prefetchers follow that far better than they do blocks.
    const real* x
    const real* w
    Py_ssize_t x_stride, w_stride, rows
    bint is_first, is_last
    real* carried  # the four sums, from one sweep to the next
    real* total


cdef inline void sweep_columns(int count, const Sweep* given) noexcept nogil:
    cdef Sweep s = given[0]
    cdef vec weights[SWEEP_COLUMNS]
    cdef vec sums[4]
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(count):
        weights[k] = vset(s.w[k * s.w_stride])
    while i < s.rows:
        for k in range(4):
            sums[k] = vset(0) if s.is_first else vload(s.carried + 4 * i + k * LANES)
        for k in range(count):
            sums[k % 4] = vfma(vload(s.x + k * s.x_stride + i), weights[k], sums[k % 4])
        if s.is_last:
            vstore(s.total + i, halve(sums, 4))
        else:
            for k in range(4):
                vstore(s.carried + 4 * i + k * LANES, sums[k])
        i += LANES


cdef inline void add_runs(real* into, const real* other, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows // LANES):
        vstore(into + i * LANES, vadd(vload(into + i * LANES), vload(other + i * LANES)))


cdef void sweep_neuron(const Step* step, const Tile* x, const Tile* y, real* spare) noexcept nogil:
    cdef const real* w = <const real*>step.weights
    cdef vec bias = vset((<const real*>step.bias)[0])
    cdef Py_ssize_t rows = y.stride, groups = ways_of(step) * STRIP // 4
    cdef Sweep s = Sweep(NULL, NULL, groups * x.stride, groups, rows, True, True, spare, NULL)
    cdef Py_ssize_t i, left
    cdef int _done, bit, group = 0
    s.total = spare + 3 * rows
    for _done in range(groups):
        s.x, s.w, s.total = x.data + group * x.stride, w + group, s.total + rows
        left, s.is_first = pieces(x.width - group, groups), True
        while left > 0:
            s.is_last = left <= SWEEP_COLUMNS
            with_constant(min(left, SWEEP_COLUMNS), SWEEP_COLUMNS, sweep_columns, &s)
            s.x += SWEEP_COLUMNS * s.x_stride
            s.w += SWEEP_COLUMNS * groups
            left, s.is_first = left - SWEEP_COLUMNS, False
        # Counting with the bits reversed takes groups in the order in which halving joins them.
        bit = groups // 2
        while group & bit:
            s.total -= rows
            add_runs(s.total, s.total + rows, rows)
            group, bit = group ^ bit, bit // 2
        group |= bit
    for i in range(rows // LANES):
        vstore(y.data + i * LANES, vadd(vload(s.total + i * LANES), bias))
