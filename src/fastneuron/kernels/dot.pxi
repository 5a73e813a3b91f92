# Sums in DOT order, for a layer with few outputs and many inputs. The results come by columns.

cdef enum:
    # From this many strips of inputs, a single output has four strips of partial sums: with one,
    # a row would wait on each FMA in turn.
    LONG_STRIPS = 12
    MOST_WAYS = 4
    DOT_ROWS = (PARTS + 3) // PARTS  # four vectors of sums for each output
    DOT_OUTPUTS = REGISTERS // 8 + 1
    FOLD_BUFFER = 4096  # reals


cdef inline int ways_of(const Step* step) noexcept nogil:
    return MOST_WAYS if step.outputs == 1 and step.inputs >= LONG_STRIPS * STRIP else 1


cdef inline vec halve(vec* sums, int count) noexcept nogil:
    cdef int level, i
    for level in range(1, 7):
        for i in range(count >> level):
            sums[i] = vadd(sums[i], sums[i + (count >> level)])
    return sums[0]


cdef inline vec fold_pair(vec a, vec b, int span) noexcept nogil:
    return vadd(vevens(a, b, span), vodds(a, b, span))


cdef inline vec fold_row(vec sums) noexcept nogil:
    cdef int level
    for level in range(1, 5):
        if LANES >> level:
            sums = fold_pair(sums, sums, LANES >> level)
    return sums


cdef inline vec fold_rows(const vec* sums) noexcept nogil:
    # Lane i of the result is the total of sums[i].
    cdef vec v[LANES]
    cdef int level, i
    for i in range(LANES):
        v[i] = sums[i % (LANES // QUAD) * QUAD + i // (LANES // QUAD)]
    for level in range(1, 5):
        for i in range(LANES >> level):
            v[i] = fold_pair(v[2 * i], v[2 * i + 1], LANES >> level)
    return v[0]


cdef inline void dot_block(int rows, int outputs, int ways, const real* x, Py_ssize_t row_step,
                           const real* w, Py_ssize_t weight_step, Py_ssize_t width, vec* results,
                           bint fetch) noexcept nogil:
    # results[output * LANES + row] gets a vector whose lanes are still to be added up.
    cdef vec sums[DOT_ROWS][DOT_OUTPUTS][MOST_WAYS * PARTS]
    cdef vec value
    cdef int i, j, v, vectors = ways * PARTS
    cdef Py_ssize_t k = 0, lanes
    for i in range(rows):
        for j in range(outputs):
            for v in range(vectors):
                sums[i][j][v] = vset(0)
    while k + ways * STRIP <= width:
        for v in range(vectors):
            for i in range(rows):
                if fetch and v % PARTS == 0:
                    prefetch(<const char*>(x + rows * (k + v * LANES) + i * STRIP) + LOOKAHEAD)
                value = vload(x + i * row_step + k + v * LANES)
                for j in range(outputs):
                    sums[i][j][v] = vfma(value, vload(w + j * weight_step + k + v * LANES),
                                         sums[i][j][v])
        k += ways * STRIP
    for v in range(vectors):
        lanes = min(width - k - v * LANES, LANES)
        if lanes > 0:
            for i in range(rows):
                if fetch and v % PARTS == 0:
                    prefetch(<const char*>(x + rows * (k + v * LANES) + i * STRIP) + LOOKAHEAD)
                value = vload_part(x + i * row_step + k + v * LANES, lanes)
                for j in range(outputs):
                    sums[i][j][v] = vfma(value, vload(w + j * weight_step + k + v * LANES),
                                         sums[i][j][v])
    for i in range(rows):
        for j in range(outputs):
            results[j * LANES + i] = halve(sums[i][j], vectors)


cdef inline void dot_group(int outputs, int ways, const Step* step, const Tile* x, const Tile* y,
                           Py_ssize_t first_row, Py_ssize_t first_output) noexcept nogil:
    # One vector of rows.
    cdef vec results[DOT_OUTPUTS * LANES]
    cdef const real* w = <const real*>step.weights + first_output * step.weight_step
    cdef const real* data = x.data + first_row * x.step
    cdef Py_ssize_t i = 0, rows = min(x.rows - first_row, LANES)
    cdef int j, together = DOT_ROWS if ways == 1 else 1
    while i + together <= rows:
        dot_block(together, outputs, ways, data + i * x.step, x.step, w, step.weight_step,
                  step.inputs, results + i, outputs == 1)
        i += together
    while i < LANES:
        if together > 1 and i < rows:
            dot_block(1, outputs, ways, data + i * x.step, 0, w, step.weight_step, step.inputs,
                      results + i, False)
        else:
            for j in range(outputs):
                results[j * LANES + i] = vset(0)
        i += 1
    for j in range(outputs):
        vstore(y.data + (first_output + j) * y.step + first_row,
               vadd(fold_rows(results + j * LANES),
                    vset((<const real*>step.bias)[first_output + j])))


cdef void dot_rows(const Step* step, const Tile* x, const Tile* y, Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t group, j, outputs
    cdef int known
    for group in range(pieces(x.rows, LANES)):
        if ways_of(step) == MOST_WAYS:
            dot_group(1, MOST_WAYS, step, x, y, group * LANES, 0)
            continue
        j = 0
        while j < step.outputs:
            outputs = next_share(step.outputs - j, DOT_OUTPUTS)
            if outputs > 1:
                fetch_ahead(ahead, <Py_ssize_t>(ahead.rate * outputs * step.inputs))
            for known in range(1, DOT_OUTPUTS + 1):
                if outputs == known:
                    dot_group(known, 1, step, x, y, group * LANES, j)
            j += outputs


cdef inline void dot_row_group(int outputs, int ways, const Step* step, const real* x, real* z,
                               Py_ssize_t first) noexcept nogil:
    cdef vec results[DOT_OUTPUTS * LANES]
    cdef int j
    dot_block(1, outputs, ways, x, 0, <const real*>step.weights + first * step.weight_step,
              step.weight_step, step.inputs, results, False)
    for j in range(outputs):
        z[first + j] = vfirst(fold_row(results[j * LANES])) + (<const real*>step.bias)[first + j]


cdef inline void dot_row(const Step* step, const real* x, real* z) noexcept nogil:
    cdef Py_ssize_t j = 0, outputs
    cdef int known
    vstore(z + round_up(step.outputs, LANES) - LANES, vset(0))
    if ways_of(step) == MOST_WAYS:
        dot_row_group(1, MOST_WAYS, step, x, z, 0)
        return
    while j < step.outputs:
        outputs = next_share(step.outputs - j, DOT_OUTPUTS)
        for known in range(1, DOT_OUTPUTS + 1):
            if outputs == known:
                dot_row_group(known, 1, step, x, z, j)
        j += outputs


cdef inline void dot_column_block(int vectors, const real* x, Py_ssize_t column_step,
                                  const real* w, Py_ssize_t width, Py_ssize_t first,
                                  Py_ssize_t stride, real* into) noexcept nogil:
    # The four partial sums that the first two halvings join: first, first + stride and so on.
    cdef vec sums[BLOCK_VECTORS][4]
    cdef Py_ssize_t k = first
    cdef int v, part
    for v in range(vectors):
        for part in range(4):
            sums[v][part] = vset(0)
    while k < width:
        for part in range(4):
            if k < width:
                for v in range(vectors):
                    sums[v][part] = vfma(vload(x + k * column_step + v * LANES), vset(w[k]),
                                         sums[v][part])
            k += stride
    for v in range(vectors):
        vstore(into + v * LANES, halve(sums[v], 4))


cdef inline void dot_column_run(int quarter, const Step* step, const Tile* x, Py_ssize_t output,
                                Py_ssize_t first_row, Py_ssize_t rows, real* z) noexcept nogil:
    cdef real partial[FOLD_BUFFER]
    cdef vec sums[STRIP]
    cdef const real* w = <const real*>step.weights + output * step.weight_step
    cdef const real* data = x.data + first_row
    cdef vec bias = vset((<const real*>step.bias)[output])
    cdef Py_ssize_t i, p
    for p in range(quarter):
        i = 0
        while i + BLOCK_VECTORS * LANES <= rows:
            dot_column_block(BLOCK_VECTORS, data + i, x.step, w, x.width, p, quarter,
                             partial + p * rows + i)
            i += BLOCK_VECTORS * LANES
        while i < rows:
            dot_column_block(1, data + i, x.step, w, x.width, p, quarter, partial + p * rows + i)
            i += LANES
    for i in range(rows // LANES):
        for p in range(quarter):
            sums[p] = vload(partial + p * rows + i * LANES)
        vstore(z + first_row + i * LANES, vadd(halve(sums, quarter), bias))


cdef void dot_columns(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    cdef Py_ssize_t i = 0, j, rows
    while i < y.step:
        rows = min(y.step - i, FOLD_BUFFER // (ways_of(step) * STRIP // 4))
        for j in range(step.outputs):
            if ways_of(step) == MOST_WAYS:
                dot_column_run(STRIP, step, x, j, i, rows, y.data + j * y.step)
            else:
                dot_column_run(STRIP // 4, step, x, j, i, rows, y.data + j * y.step)
        i += rows
