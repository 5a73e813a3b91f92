# Sums in CHAIN order for a layer so small that a vector holds all the outputs of several rows,
# just as they lie in the result. Rows then never become columns.

cdef struct TinyLayer:
    vec bias
    vec weights[SMALL_INPUTS]
    vec orders[SMALL_INPUTS]  # each gives every lane one input of its row
    Py_ssize_t rows, outputs  # in a vector, and in a row
    bint relu


cdef inline int rows_in_vector(const Step* step) noexcept nogil:
    return min(LANES // step.outputs,
               2 * LANES // step.inputs if WHOLE_LINES else (LANES - 1) // step.inputs + 1)


cdef inline bint is_tiny(const Step* step) noexcept nogil:
    if QUADS == 1 or step.routine != CHAIN or step.outputs == 1 or step.inputs > SMALL_INPUTS:
        return False
    return step.outputs == 2 or rows_in_vector(step) > 1


cdef inline vec order_of(vec lanes) noexcept nogil:
    # Puts the number of each word of these lanes into the low bits of a word.
    return vfma(lanes, vset(BY_PRECISION(1, 2 + 2.0**33)),
                vset(BY_PRECISION(2.0**23, 2.0**52 + 2.0**32)))


cdef inline vec load_before(const real* end, const real* x) noexcept nogil:
    return vload_part(x, max(min(end - x, LANES), 0)) if end else vload(x)


cdef inline void tiny_vectors(int count, int inputs, const TinyLayer* layer, const real* x,
                              const real* end, real* z) noexcept nogil:
    # Without an `end`, loads and stores run on into the next rows.
    cdef vec sums[TOGETHER]
    cdef vec low[TOGETHER]
    cdef vec high[TOGETHER]
    cdef const real* first
    cdef int v, k
    for k in range(inputs):
        for v in range(count):
            if k == 0 or not WHOLE_LINES:  # shorter vectors are loaded anew for each input
                first = x + v * layer.rows * inputs + k
                low[v] = pin(load_before(end, first))
                high[v] = load_before(end, first + LANES) if WHOLE_LINES and inputs > 2 else low[v]
            sums[v] = vfma(vpermute(low[v], high[v], layer.orders[k * WHOLE_LINES]),
                           layer.weights[k], sums[v] if k else layer.bias)
    for v in range(count):
        sums[v] = relu_of(sums[v]) if layer.relu else sums[v]
        if end:
            vstore_part(z, sums[v], min((end - x) // inputs, layer.rows) * layer.outputs)
        else:
            vstore(z + v * layer.rows * layer.outputs, sums[v])


cdef inline void tiny_layer_of(int inputs, const Step* step, const Tile* tile,
                               real* z) noexcept nogil:
    cdef real rows_of[LANES]
    cdef real outputs_of[LANES]
    cdef const real* x = tile.data
    cdef const real* end = x + tile.rows * inputs
    cdef int k, row = 0, cold = tile.cold, count = TOGETHER if inputs > 2 else 2
    cdef TinyLayer layer
    cdef vec by_output, value = vload(<const real*>step.bias)
    layer.rows, layer.outputs, layer.relu = rows_in_vector(step), step.outputs, step.relu
    for k in range(LANES):
        row += k == (row + 1) * layer.outputs
        rows_of[k], outputs_of[k] = row, k - row * layer.outputs
    by_output = order_of(vload(outputs_of))
    layer.bias = vpermute(value, value, by_output)
    for k in range(inputs):
        value = vload(<const real*>step.strips + k * STRIP)
        layer.weights[k] = vpermute(value, value, by_output)
        layer.orders[k] = order_of(vfma(vload(rows_of), vset(inputs), vset(k)))
    # Stores across two cache lines are slow, so where rows allow it, begin at a line.
    k = -<size_t>z % sizeof(vec) // sizeof(real)
    if k and layer.rows * layer.outputs == LANES and k % layer.outputs == 0:
        tiny_vectors(1, inputs, &layer, x, NULL, z)
        x, z = x + k // layer.outputs * inputs, z + k
    while end - x >= (LANES + count * layer.rows) * inputs:
        if cold:
            prefetch_span(<const char*>x + cold, count * layer.rows * inputs * sizeof(real))
        tiny_vectors(count, inputs, &layer, x, NULL, z)
        x, z = x + count * layer.rows * inputs, z + count * layer.rows * layer.outputs
    while x < end:
        tiny_vectors(1, inputs, &layer, x, end, z)
        x, z = x + layer.rows * inputs, z + layer.rows * layer.outputs


cdef inline bint is_tiny_layer(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    return (not x.by_columns and not y.by_columns and x.stride == x.width and y.stride == y.width
            and x.rows >= 2 * STRIP and is_tiny(step))


cdef void tiny_layer(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    if step.outputs == 2 and 2 * rows_in_vector(step) < LANES:  # columns take fewer shuffles
        narrow_layer(step, x, y)
    else:
        with_constant(step.inputs, SMALL_INPUTS, tiny_layer_of, step, x, y.data)
