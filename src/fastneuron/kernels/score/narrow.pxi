# Sums in CHAIN order for a small neuron or layer, with vectors along the rows. Rows are turned
# into columns in registers, on their way into the sums.

cdef enum:
    NARROW_OUTPUTS = 8  # at most: their sums and a block of columns fit in the registers
    SMALL_INPUTS = 8  # a layer of up to this many has a loop for its exact shape


cdef inline void narrow_singly(Py_ssize_t width, const real* x, Py_ssize_t row_stride,
                               const real* weights, real bias, real* z,
                               Py_ssize_t rows) noexcept nogil:
    cdef real total
    cdef Py_ssize_t i, k
    for i in range(rows):
        total = bias
        for k in range(width):
            total = scalar_fma(x[i * row_stride + k], weights[k], total)
        z[i] = total


cdef inline void load_all_columns(int width, const real* x, Py_ssize_t row_stride,
                                  vec* columns) noexcept nogil:
    # Rows of less than a quad must have no gaps between them, and rows of three need vpick.
    cdef int block, count = 2 * QUAD if WHOLE_LINES and width == 2 * QUAD else QUAD
    if row_stride == width and (WHOLE_LINES and width < 2 * QUAD or HALF_LINES and width in (3, 5)):
        pick_columns(width, x, columns)
    elif width == 1:
        columns[0] = vload(x)
    elif width < QUAD or width == row_stride == 2 * HALF_LINES:
        columns[0], columns[1] = vload(x), vload(x + LANES)
        if HALF_LINES:
            swap_runs(columns, columns + 1, QUAD)
        swap_runs(columns, columns + 1, 1)
    else:
        for block in range(pieces(width, count) - 1, -1, -1):
            load_columns(count, x + min(block * count, width - count), row_stride,
                         columns + min(block * count, width - count))


cdef inline vec narrow_lanes(int width, const real* x, Py_ssize_t row_stride, const vec* weights,
                             vec total) noexcept nogil:
    cdef vec columns[STRIP]
    cdef int k
    load_all_columns(width, x, row_stride, columns)
    for k in range(width):
        total = vfma(columns[k], weights[k], total)
    return total


cdef inline void narrow_rows(int width, const real* x, Py_ssize_t row_stride, Py_ssize_t rows,
                             Py_ssize_t i, int cold, const vec* weights, vec bias,
                             real* z) noexcept nogil:
    # A first and a last vector overlap those from row i on.
    cdef int v, count = 4 if width <= 2 else 1
    if i:
        vstore(z, narrow_lanes(width, x, row_stride, weights, bias))
    while i + count * LANES <= rows:
        if cold:
            prefetch_span(<char*>(x + i * row_stride) + cold, count * LANES * width * sizeof(real))
        for v in range(count):
            vstore(z + i + v * LANES,
                   narrow_lanes(width, x + (i + v * LANES) * row_stride, row_stride, weights, bias))
        i += count * LANES
    while i < rows:
        i = min(i, rows - LANES)
        vstore(z + i, narrow_lanes(width, x + i * row_stride, row_stride, weights, bias))
        i += LANES


cdef inline void narrow_neuron_of(int width, const Step* step, const Tile* x,
                                  real* z) noexcept nogil:
    cdef vec weights[STRIP]
    cdef real bias = (<const real*>step.bias)[0]
    cdef const real* data = x.data
    cdef Py_ssize_t group, rows = x.rows, row_stride = x.stride
    # A store across two cache lines is slow, so most begin at this row.
    cdef Py_ssize_t i = (-<size_t>z % sizeof(vec)) // sizeof(real) if rows >= 8 * LANES else 0
    cdef vec total
    cdef int k, cold = x.cold
    for k in range(width):
        weights[k] = vset((<const real*>step.weights)[k])
    if x.by_columns:
        for group in range(pieces(rows, LANES)):
            total = vset(bias)
            for k in range(width):
                total = vfma(vload(data + k * row_stride + group * LANES), weights[k], total)
            vstore(z + group * LANES, total)
    elif rows < LANES or width < QUAD and row_stride != width:
        narrow_singly(width, data, row_stride, <const real*>step.weights, bias, z, rows)
    elif QUADS == 1 and width == 3 == row_stride:  # the compiler has its own shuffles for these
        narrow_singly(3, data, 3, <const real*>step.weights, bias, z, rows)
    elif row_stride == width:
        narrow_rows(width, data, width, rows, i, cold, weights, vset(bias), z)
    else:
        narrow_rows(width, data, row_stride, rows, i, cold, weights, vset(bias), z)


cdef void narrow_neuron(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    clear_padding(y)
    with_constant(x.width, STRIP // 2, narrow_neuron_of, step, x, y.data)


cdef inline void add_columns(int count, int outputs, const real* x, Py_ssize_t row_stride,
                             const real* w, Py_ssize_t skipped, vec* sums) noexcept nogil:
    cdef vec columns[2 * QUAD]
    cdef int i, j
    load_columns(count, opaque(x), row_stride, columns)
    for i in range(count):
        if i >= skipped:
            for j in range(outputs):
                sums[j] = vfma(columns[i], vset(w[i * STRIP + j]), sums[j])


cdef inline void small_layer(int inputs, int outputs, const Step* step, const Tile* x,
                             const Tile* y) noexcept nogil:
    # x's rows have no gaps. y is by columns, or with two outputs may be by rows without gaps.
    cdef vec weights[NARROW_OUTPUTS][SMALL_INPUTS]
    cdef vec bias[NARROW_OUTPUTS]
    cdef vec columns[STRIP]
    cdef vec sums[NARROW_OUTPUTS]
    cdef const real* data = x.data
    cdef real* z = y.data
    cdef Py_ssize_t group, i, rows = x.rows, z_stride = y.stride
    cdef int j, k, cold = x.cold
    cdef bint relu = step.relu, in_pairs = outputs == 2 and not y.by_columns
    for j in range(outputs):
        bias[j] = vset((<const real*>step.bias)[j])
        for k in range(inputs):
            weights[j][k] = vset((<const real*>step.strips)[k * STRIP + j])
    for group in range(pieces(rows, LANES)):
        i = min(group * LANES, rows - LANES)
        if cold:
            prefetch_span(<char*>(data + i * inputs) + cold, inputs * sizeof(vec))
        load_all_columns(inputs, data + i * inputs, inputs, columns)
        for j in range(outputs):
            sums[j] = bias[j]
            for k in range(inputs):
                sums[j] = vfma(columns[k], weights[j][k], sums[j])
            sums[j] = relu_of(sums[j]) if relu else sums[j]
            if not in_pairs:
                vstore(z + j * z_stride + i, sums[j])
        if in_pairs:  # each round of swaps is one step of interleaving the two
            for k in range(QUAD // 2):
                swap_runs(sums, sums + 1, 1)
            for j in range(2):
                vstore_quads(z + 2 * i + j * QUAD, 2 * QUAD, sums[j])


cdef inline void narrow_layer_of(int outputs, const Step* step, const Tile* given,
                                 const Tile* y) noexcept nogil:
    cdef vec sums[NARROW_OUTPUTS]
    cdef Tile x = given[0]
    cdef const real* w = <const real*>step.strips
    cdef const real* bias = <const real*>step.bias
    cdef const real* row
    cdef real* z = y.data
    cdef Py_ssize_t group, i, k, z_stride = y.stride, last = x.width - QUAD
    cdef int j, count = QUAD << WHOLE_LINES
    cdef bint relu = step.relu
    if QUADS > 1 and x.stride == x.width <= SMALL_INPUTS:
        with_constant(x.width, SMALL_INPUTS, small_layer, outputs, step, given, y)
        return
    for group in range(pieces(x.rows, LANES)):
        i = min(group * LANES, x.rows - LANES)
        row, k = x.data + i * x.stride, 0
        if x.cold:
            prefetch_span(<char*>row + x.cold, LANES * x.width * sizeof(real))
        for j in range(outputs):
            sums[j] = vset(bias[j])
        while k + count <= x.width:
            add_columns(count, outputs, row + k, x.stride, w + k * STRIP, 0, sums)
            k += count
        if WHOLE_LINES and k <= last:
            add_columns(QUAD, outputs, row + k, x.stride, w + k * STRIP, 0, sums)
            k += QUAD
        if k < x.width:  # a last block overlaps the one before it
            add_columns(QUAD, outputs, row + last, x.stride, w + last * STRIP, k - last, sums)
        for j in range(outputs):
            vstore(z + j * z_stride + i, relu_of(sums[j]) if relu else sums[j])


cdef inline bint is_narrow_layer(const Step* step, const Tile* x) noexcept nogil:
    return step.outputs <= NARROW_OUTPUTS and x.rows >= LANES and (
        step.inputs >= (2 * QUAD if WHOLE_LINES else 6) or QUADS > 1 and x.stride == x.width)


cdef void narrow_layer(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    clear_padding(y)
    with_constant(step.outputs, NARROW_OUTPUTS, narrow_layer_of, step, x, y)
