# Sums in DOT order, for a neuron with many inputs. Training also sums a last layer of several
# outputs this way, from its weights as they lie. The results come by columns.

cdef enum:
    # From this many strips of inputs, a single output has four strips of partial sums: with one,
    # a row would wait on each FMA in turn.
    LONG_STRIPS = 12
    MAX_WAYS = 4
    SHORT_VECTORS = LONG_STRIPS - 1
    DOT_ROWS = (PARTS + 3) // PARTS  # four vectors of sums for each output
    NEURON_ROWS = 4
    DOT_OUTPUTS = REGISTERS // 8 + 1


cdef inline int ways_of(const Step* step) noexcept nogil:
    return MAX_WAYS if step.outputs == 1 and step.inputs >= LONG_STRIPS * STRIP else 1


cdef inline vec halve(vec* sums, int count) noexcept nogil:
    # One flat loop, since compilers leave nested ones of varying length rolled up.
    cdef int i, half = count // 2
    for i in range(count - 1, 0, -1):
        sums[i - half] = vadd(sums[i - half], sums[i])
        half = half // 2 if i == half else half
    return sums[0]


cdef inline vec fold_pair(vec a, vec b, int span) noexcept nogil:
    return vadd(vevens(a, b, span), vodds(a, b, span))


cdef inline vec fold_row(vec sums) noexcept nogil:
    cdef int level
    for level in range(1, 5):
        if LANES >> level:
            sums = fold_pair(sums, sums, LANES >> level)
    return sums


cdef inline vec fold_four(vec a, vec b, vec c, vec d, int count, int span) noexcept nogil:
    # The first `count` vectors into one, by halvings that end with this span.
    if count == 4:
        return fold_pair(fold_pair(a, b, 2 * span), fold_pair(c, d, 2 * span), span)
    return fold_pair(a, b, span) if count == 2 else a


cdef inline vec fold_into_quads(const vec* sums, int stride) noexcept nogil:
    # Quad i of the result has what is left of sums[i * stride].
    return fold_four(sums[0], sums[1 % QUADS * stride], sums[2 % QUADS * stride],
                     sums[3 % QUADS * stride], QUADS, QUAD)


cdef inline vec fold_quads(const vec* quads) noexcept nogil:
    # Lane i of each quad of the result is the total of that quad in quads[i].
    return fold_four(quads[0], quads[1 % QUAD], quads[2 % QUAD], quads[3 % QUAD], QUAD, 1)


cdef inline vec fold_rows(const vec* sums) noexcept nogil:
    # Lane i of the result is the total of sums[i].
    cdef vec quads[QUAD]
    cdef int i
    for i in range(QUAD):
        quads[i] = fold_into_quads(sums + i, QUAD)
    return fold_quads(quads)


cdef inline vec load_cells(Kind kind, const char* row, Py_ssize_t k,
                           Py_ssize_t lanes) noexcept nogil:
    # For kinds other than `real`, a whole vector must be there to read.
    cdef vec value
    if kind == real_kind():
        return (vload(<const real*>row + k) if lanes == LANES
                else vload_part(<const real*>row + k, lanes))
    if kind == UINT8 or kind == INT8:
        value = vload_bytes(row + k, kind == INT8)
    elif kind == FLOAT16:
        value = vload_half(<const uint16_t*>row + k)
    else:
        value = vload_other(row + k * size_of(kind))
    return value if lanes == LANES else vselect(vbits((1 << lanes) - 1), value, vset(0))


cdef inline vec centred(vec x, const real* centre, Py_ssize_t k) noexcept nogil:
    return vsub(x, vload(centre + k)) if centre else x


cdef inline void dot_block(int rows, int outputs, int ways, Kind kind, const Step* step,
                           const real* w, const real* centre, const char* x, Py_ssize_t row_bytes,
                           const char* fetch, Py_ssize_t fetch_stride, vec* results) noexcept nogil:
    # results[output * LANES + row] gets a vector whose lanes are still to be added up.
    cdef vec sums[NEURON_ROWS][DOT_OUTPUTS][MAX_WAYS * PARTS]
    cdef vec weights[DOT_OUTPUTS]
    cdef vec value
    cdef int i, j, v, vectors = ways * PARTS
    cdef Py_ssize_t k = 0, lanes, width = step.inputs, weight_stride = step.weight_stride
    for i in range(rows):
        for j in range(outputs):
            for v in range(vectors):
                sums[i][j][v] = vset(0)
    while k + ways * STRIP <= width:
        prefetch_span(fetch, fetch_stride)
        fetch += fetch_stride
        for v in range(vectors):
            for j in range(outputs):
                weights[j] = vload(w + j * weight_stride + k + v * LANES)
            if outputs == 1 and rows > 1:
                weights[0] = pin(weights[0])
            for i in range(rows):
                value = load_cells(kind, x + i * row_bytes, k + v * LANES, LANES)
                value = centred(value, centre, k + v * LANES)
                value = pin(value) if outputs > 1 else value
                for j in range(outputs):
                    sums[i][j][v] = vfma(value, weights[j], sums[i][j][v])
        k += ways * STRIP
    prefetch_span(fetch, fetch_stride if k < width else 0)
    for v in range(vectors):
        lanes = min(width - k - v * LANES, LANES)
        if lanes > 0:
            for i in range(rows):
                value = load_cells(kind, x + i * row_bytes, k + v * LANES, lanes)
                value = centred(value, centre, k + v * LANES)
                for j in range(outputs):
                    sums[i][j][v] = vfma(value, vload(w + j * weight_stride + k + v * LANES),
                                         sums[i][j][v])
    for i in range(rows):
        for j in range(outputs):
            results[j * LANES + i] = halve(sums[i][j], vectors)


cdef inline void dot_group(int outputs, int ways, Kind kind, const Step* step, const Tile* x,
                           const real* centre, const Tile* y, Py_ssize_t first_row,
                           Py_ssize_t first_output, Prefetcher* prefetcher) noexcept nogil:
    # One vector of rows.
    cdef vec results[DOT_OUTPUTS * LANES]
    cdef vec total
    cdef const real* w = <const real*>step.weights + first_output * step.weight_stride
    cdef Py_ssize_t i = 0, rows = min(x.rows - first_row, LANES)
    cdef Py_ssize_t row_bytes = x.stride * size_of(kind)
    cdef const char* data = <const char*>x.data + first_row * row_bytes
    cdef int j, together = NEURON_ROWS if outputs == 1 and PARTS < 4 else DOT_ROWS
    cdef Py_ssize_t turns = pieces(step.inputs, ways * STRIP), fetch_stride = 0
    cdef const char* fetch
    together = together if ways == 1 else 1
    while i + together <= rows:
        if outputs == 1 and x.cold:  # in address order, however many rows are read at once
            fetch = data + i * row_bytes + max(together * row_bytes * (together > 1), x.cold)
            dot_block(together, 1, ways, kind, step, w, centre, data + i * row_bytes, row_bytes,
                      fetch, together * ways * STRIP * size_of(kind), results + i)
        else:
            if outputs > 1 and prefetcher.next < prefetcher.end:
                fetch_stride = <Py_ssize_t>(prefetcher.rate * (together * outputs * PARTS)) + 1
            fetch = prefetcher.next if outputs > 1 else NULL
            dot_block(together, outputs, ways, kind, step, w, centre, data + i * row_bytes,
                      row_bytes, fetch, fetch_stride, results + i)
            if outputs > 1:
                prefetcher.next += turns * fetch_stride
        i += together
    while i < LANES:
        if together > 1 and i < rows:
            dot_block(1, outputs, ways, kind, step, w, centre, data + i * row_bytes, 0, NULL, 0,
                      results + i)
        else:
            for j in range(outputs):
                results[j * LANES + i] = pin(vset(0))  # pinned, or it becomes a slow memset
        i += 1
    for j in range(outputs):
        total = vset((<const real*>step.bias)[first_output + j])
        total = vadd(fold_rows(results + j * LANES), total)
        if first_row + LANES > y.stride:  # the caller's own result has no padding
            vstore_part(y.data + first_row, total, rows)
        else:
            vstore(y.data + (first_output + j) * y.stride + first_row, total)


cdef inline bint converts_in_dot(Kind kind) noexcept nogil:
    # A neuron does so little with each value that storing a converted tile would double its time.
    return kind in (FLOAT16, FLOAT32, FLOAT64, INT8, UINT8)


cdef inline void dot_streams(int ways, Kind kind, const Step* step, const Tile* x,
                             const real* centre, real* z, Py_ssize_t apart) noexcept nogil:
    # The first QUADS * apart rows, in as many streams.
    cdef vec sums[QUADS]
    cdef vec quads[QUAD]
    cdef vec bias = vset((<const real*>step.bias)[0])
    cdef Py_ssize_t group, row_bytes = x.stride * size_of(kind)
    cdef const char* row = <const char*>x.data
    cdef int i
    for group in range(apart // QUAD):
        for i in range(QUAD):
            dot_block(QUADS, 1, ways, kind, step, <const real*>step.weights, centre, row,
                      apart * row_bytes, NULL, 0, sums)
            quads[i], row = fold_into_quads(sums, 1), row + row_bytes
        vstore_quads(z + group * QUAD, apart, vadd(fold_quads(quads), bias))


cdef inline void neuron_of(int ways, Kind kind, const Step* step, const Tile* x, const real* centre,
                           const Tile* y) noexcept nogil:
    # Four streams from beyond the cache are slower than one that is prefetched.
    cdef bint streams = HALF_LINES or WHOLE_LINES and not x.cold
    cdef Py_ssize_t group, streamed = x.rows // LANES if streams else 0
    dot_streams(ways, kind, step, x, centre, y.data, streamed * QUAD)
    for group in range(streamed, pieces(x.rows, LANES)):
        dot_group(1, ways, kind, step, x, centre, y, group * LANES, 0, NULL)


cdef inline void any_neuron(Kind kind, const Step* step, const Tile* x, const real* centre,
                            const Tile* y) noexcept nogil:
    if ways_of(step) == MAX_WAYS:
        neuron_of(MAX_WAYS, kind, step, x, centre, y)
    else:
        neuron_of(1, kind, step, x, centre, y)


cdef inline vec short_dot(int vectors, const real* x, const vec* centre, const vec* weights,
                          Py_ssize_t last_lanes) noexcept nogil:
    cdef vec sums[PARTS]
    cdef vec value
    cdef int v
    for v in range(PARTS):
        sums[v] = vset(0)
    for v in range(vectors):
        value = vload(x + v * LANES) if v < vectors - 1 else vload_part(x + v * LANES, last_lanes)
        value = vsub(value, centre[v]) if centre else value
        sums[v % PARTS] = vfma(value, weights[v], sums[v % PARTS])
    return halve(sums, PARTS)


cdef inline vec short_quads(int vectors, const real* x, Py_ssize_t row_stride, const vec* centre,
                            const vec* weights, Py_ssize_t last_lanes) noexcept nogil:
    cdef vec a, b, c, d
    a = short_dot(vectors, x, centre, weights, last_lanes)
    b = short_dot(vectors, x + 1 % QUADS * row_stride, centre, weights, last_lanes)
    c = short_dot(vectors, x + 2 % QUADS * row_stride, centre, weights, last_lanes)
    d = short_dot(vectors, x + 3 % QUADS * row_stride, centre, weights, last_lanes)
    return fold_four(a, b, c, d, QUADS, QUAD)


cdef inline void short_neuron(int vectors, bint centres, const Step* step, const Tile* x,
                              const real* centre, real* z) noexcept nogil:
    # With so few vectors in a row, the weights stay in registers.
    cdef vec weights[SHORT_VECTORS]
    cdef vec means[SHORT_VECTORS]
    cdef vec quads[QUAD]
    cdef vec bias = vset((<const real*>step.bias)[0])
    cdef Py_ssize_t group, first, rows = x.rows, row_stride = x.stride
    cdef Py_ssize_t last_lanes = x.width - (vectors - 1) * LANES
    cdef const real* data = x.data
    cdef int cold = x.cold
    cdef int i
    for i in range(vectors):
        weights[i] = vload(<const real*>step.weights + i * LANES)
        means[i] = vload(centre + i * LANES) if centres else vset(0)
    for group in range(pieces(rows, LANES)):
        first = min(group * LANES, rows - LANES)
        for i in range(QUAD):
            if cold:
                prefetch_span(<char*>(data + (first + i * QUADS) * row_stride) + cold,
                              QUADS * vectors * sizeof(vec))
            quads[i] = short_quads(vectors, data + (first + i) * row_stride, QUAD * row_stride,
                                   &means[0] if centres else NULL, weights, last_lanes)
        vstore(z + first, vadd(fold_quads(quads), bias))


cdef void dot_neuron(const Step* step, const Tile* x, const real* centre,
                     const Tile* y) noexcept nogil:
    # Each branch builds the loops anew for what it knows. Only reals are centred.
    cdef Py_ssize_t vectors = pieces(x.width, LANES)
    if x.kind == real_kind() and vectors <= SHORT_VECTORS and x.rows >= LANES:
        clear_padding(y)
        if centre:
            with_constant(vectors, SHORT_VECTORS, short_neuron, True, step, x, centre, y.data)
        else:
            with_constant(vectors, SHORT_VECTORS, short_neuron, False, step, x, NULL, y.data)
    elif centre:
        any_neuron(real_kind(), step, x, centre, y)
    elif x.kind == FLOAT32:
        any_neuron(FLOAT32, step, x, NULL, y)
    elif x.kind == FLOAT64:
        any_neuron(FLOAT64, step, x, NULL, y)
    elif x.kind == FLOAT16:
        any_neuron(FLOAT16, step, x, NULL, y)
    elif x.kind == INT8:
        any_neuron(INT8, step, x, NULL, y)
    else:
        any_neuron(UINT8, step, x, NULL, y)


cdef void dot_layer(const Step* step, const Tile* x, const Tile* y,
                    Prefetcher* prefetcher) noexcept nogil:
    cdef Py_ssize_t group, j, outputs
    for group in range(pieces(x.rows, LANES)):
        j = 0
        while j < step.outputs:
            outputs = next_count(step.outputs - j, DOT_OUTPUTS)
            with_constant(outputs, DOT_OUTPUTS, dot_group, 1, real_kind(), step, x, NULL, y,
                          group * LANES, j, prefetcher)
            j += outputs


cdef inline void dot_row(const Step* step, const real* x, const real* centre,
                         real* z) noexcept nogil:
    cdef const real* w = <const real*>step.weights
    cdef vec sums
    if ways_of(step) == MAX_WAYS:
        dot_block(1, 1, MAX_WAYS, real_kind(), step, w, centre, <const char*>x, 0, NULL, 0, &sums)
    else:
        dot_block(1, 1, 1, real_kind(), step, w, centre, <const char*>x, 0, NULL, 0, &sums)
    vstore(z, vadd(fold_row(sums), vset((<const real*>step.bias)[0])))
