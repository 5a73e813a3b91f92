# Sums in CHAIN order for a neuron of up to half a strip of inputs, with vectors along the rows.

cdef inline void narrow_singly(Py_ssize_t width, const real* x, const real* weights, real bias,
                               real* z, Py_ssize_t rows) noexcept nogil:
    cdef real kept[4]
    cdef real total
    cdef Py_ssize_t i, k
    for k in range(width):
        kept[k] = weights[k]
    for i in range(rows):
        total = bias
        for k in range(width):
            total = scalar_fma(x[i * width + k], kept[k], total)
        z[i] = total


cdef inline vec narrow_lanes(int width, const real* x, Py_ssize_t row_step, const vec* weights,
                             vec total) noexcept nogil:
    cdef vec columns[STRIP]
    cdef int block, first, i
    cdef int count = 2 * QUAD if WHOLE_LINES and width == 2 * QUAD else QUAD
    if WHOLE_LINES and row_step == width < 2 * QUAD:
        pick_columns(width, x, columns)
        for i in range(width):
            total = vfma(columns[i], weights[i], total)
        return total
    for block in range(pieces(width, count)):
        first = min(block * count, width - count)
        load_columns(count, x + first, row_step, columns)
        for i in range(count):
            if first + i >= block * count:
                total = vfma(columns[i], weights[first + i], total)
    return total


cdef inline void narrow_neuron_of(int width, const Step* step, const Tile* x,
                                  real* z) noexcept nogil:
    cdef vec weights[STRIP]
    cdef real bias = (<const real*>step.bias)[0]
    cdef const real* data = x.data
    cdef Py_ssize_t group, i, rows = x.rows, row_step = x.step
    cdef vec total
    cdef int k, cold = x.cold
    for k in range(width):
        weights[k] = vset((<const real*>step.weights)[k])
    if x.by_columns:
        for group in range(pieces(rows, LANES)):
            total = vset(bias)
            for k in range(width):
                total = vfma(vload(data + k * row_step + group * LANES), weights[k], total)
            vstore(z + group * LANES, total)
    elif width < max(QUAD, 3) and row_step == width and not WHOLE_LINES:
        # With a constant width the compiler vectorises this into whole-vector shuffles.
        narrow_singly(width, data, <const real*>step.weights, bias, z, rows)
    elif width >= QUAD or row_step == width:
        for group in range(pieces(rows, LANES)):
            i = min(group * LANES, rows - LANES)
            if cold:
                prefetch_span(<char*>(data + i * row_step) + cold, LANES * width * sizeof(real))
            vstore(z + i, narrow_lanes(width, data + i * row_step, row_step, weights, vset(bias)))


cdef inline bint is_narrow_neuron(const Step* step, Py_ssize_t row_step) noexcept nogil:
    return (step.op == CHAIN and step.outputs == 1
            and (step.inputs >= QUAD or row_step == step.inputs))


cdef void narrow_neuron(const Step* step, const Tile* x, real* z) noexcept nogil:
    # Rows are turned into columns in registers, on their way into the sum.
    with_constant(x.width, STRIP // 2, narrow_neuron_of, step, x, z)
