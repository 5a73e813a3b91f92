# Sums in DOT order over a tile stored by columns. A group is four partial sums: those that the
# first two halvings join.

cdef enum:
    SWEEP_COLUMNS = 8
    # Four carried sums, and five levels of the tree that adds up MAX_WAYS * STRIP / 4 groups.
    SPARE_COLUMNS = 9
    INLINED_INPUTS = 3


cdef inline bint is_inlined(const Step* step) noexcept nogil:
    # A ReLU layer of few inputs that only the next neuron reads is quicker to sum than to store.
    cdef const Step* neuron = step + 1
    return (step.relu and step.inputs <= INLINED_INPUTS and step.frees and neuron.frees
            and neuron.routine == DOT and neuron.operands[0].slot == step.result)


cdef inline void dot_column_block(int depth, int vectors, int groups, const Step* step,
                                  const real* x, Py_ssize_t stride, real* z) noexcept nogil:
    # With a depth, x has that many columns, which go through the inlined layer before this step.
    cdef vec partial[BLOCK_VECTORS][STRIP]
    cdef vec sums[BLOCK_VECTORS][4]
    cdef vec inputs[INLINED_INPUTS][BLOCK_VECTORS]
    cdef vec value
    cdef const real* w = <const real*>step.weights
    cdef const real* layer = <const real*>(step - 1).weights if depth else NULL
    cdef const real* bias = <const real*>(step - 1).bias if depth else NULL
    cdef Py_ssize_t k, first, width = step.inputs
    cdef int v, i, part
    for i in range(depth):
        for v in range(vectors):
            inputs[i][v] = vload(x + i * stride + v * LANES)
    for first in range(groups):
        for v in range(vectors):
            for part in range(4):
                sums[v][part] = vset(0)
        k = first
        while k < width:
            for part in range(4):
                if k >= width:
                    break
                for v in range(vectors):
                    value = vset(bias[k]) if depth else vload(x + k * stride + v * LANES)
                    for i in range(depth):
                        value = vfma(vset(layer[k * depth + i]), inputs[i][v], value)
                    sums[v][part] = vfma(relu_of(value) if depth else value, vset(w[k]),
                                         sums[v][part])
                k += groups
        for v in range(vectors):
            partial[v][first] = halve(sums[v], 4)
    for v in range(vectors):
        vstore(z + v * LANES, vadd(halve(partial[v], groups), vset((<const real*>step.bias)[0])))


cdef inline void dot_column_rows(int depth, int groups, const Step* step, const Tile* x,
                                 const Tile* y) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + BLOCK_VECTORS * LANES <= y.stride:
        dot_column_block(depth, BLOCK_VECTORS, groups, step, x.data + i, x.stride, y.data + i)
        i += BLOCK_VECTORS * LANES
    while i < y.stride:
        dot_column_block(depth, 1, groups, step, x.data + i, x.stride, y.data + i)
        i += LANES


cdef inline void dot_columns_of(int depth, const Step* step, const Tile* x,
                                const Tile* y) noexcept nogil:
    if ways_of(step) == MAX_WAYS:
        dot_column_rows(depth, STRIP, step, x, y)
    else:
        dot_column_rows(depth, STRIP // 4, step, x, y)


cdef void dot_columns(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    if x.width == step.inputs:
        dot_columns_of(0, step, x, y)
    else:
        with_constant(x.width, INLINED_INPUTS, dot_columns_of, step, x, y)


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
