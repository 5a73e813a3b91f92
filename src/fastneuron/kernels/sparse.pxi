# Compressed sparse rows. Every pointer and index is checked before it is followed.

ctypedef fused index:
    int32_t
    int64_t


cdef enum:
    VALUE_RUN = 1024  # values of another dtype are converted this many at a time


cdef inline bint sparse_dot(const index* columns, const real* values, Py_ssize_t count,
                            const real* weights, size_t width, real* total) noexcept nogil:
    cdef real even = 0, odd = 0
    cdef Py_ssize_t i = 0
    while i + 2 <= count:
        if <size_t>columns[i] >= width or <size_t>columns[i + 1] >= width:
            return False
        even = scalar_fma(values[i], weights[columns[i]], even)
        odd = scalar_fma(values[i + 1], weights[columns[i + 1]], odd)
        i += 2
    if i < count:
        if <size_t>columns[i] >= width:
            return False
        even = scalar_fma(values[i], weights[columns[i]], even)
    total[0] += even + odd
    return True


cdef inline void add_weight_rows(int vectors, const index* columns, const real* values,
                                 Py_ssize_t count, const real* weights, Py_ssize_t outputs,
                                 size_t width, real* totals, bint* sound) noexcept nogil:
    cdef vec sums[ROW_VECTORS]
    cdef Py_ssize_t i
    cdef int v
    for v in range(vectors):
        sums[v] = vload(totals + v * LANES)
    for i in range(count):
        if <size_t>columns[i] >= width:
            sound[0] = False
            return
        for v in range(vectors):
            sums[v] = vfma(vset(values[i]), vload(weights + columns[i] * outputs + v * LANES),
                           sums[v])
    for v in range(vectors):
        vstore(totals + v * LANES, sums[v])


cdef inline bint add_entries(const index* columns, const real* values, Py_ssize_t count,
                             const real* weights, Py_ssize_t outputs, size_t width,
                             real* row) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef bint sound = True
    if not weights:
        for j in range(count):
            if <size_t>columns[j] >= width:
                return False
            row[columns[j]] += values[j]
        return True
    if outputs == 1:
        return sparse_dot(columns, values, count, weights, width, row)
    while j < outputs:
        with_constant(min(pieces(outputs - j, LANES), ROW_VECTORS), ROW_VECTORS,
                      add_weight_rows[index], columns, values, count, weights + j, outputs, width,
                      row + j, &sound)
        j += ROW_VECTORS * LANES
    return sound


cdef bint add_sparse_rows(const index* starts, const Source* source, size_t width,
                          const Tile* tile) noexcept nogil:
    cdef real converted[VALUE_RUN]
    cdef const index* columns = <const index*>source.indices
    cdef const real* weights = <const real*>source.weights_by_input
    cdef Py_ssize_t row_step = 1 if tile.by_columns else tile.step
    cdef Py_ssize_t i, first, stop, count, run_start = 0, run_stop = 0
    cdef const real* run = converted
    if source.kind == real_kind():
        run, run_stop = <const real*>source.data, source.stored
    for i in range(tile.rows):
        first, stop = starts[i], starts[i + 1]
        if not 0 <= first <= stop <= source.stored:
            return False
        while first < stop:
            if stop > run_stop and (first >= run_stop or first > run_start):
                run_start, run_stop = first, min(first + VALUE_RUN, source.stored)
                convert(source.kind, source.data + first * source.column_step, source.column_step,
                        run_stop - first, converted)
            count = min(stop, run_stop) - first
            if not add_entries(columns + first, run + (first - run_start), count, weights,
                               tile.width, width, tile.data + i * row_step):
                return False
            first += count
    return True


cdef bint load_sparse(const Source* source, const Steps* steps, Py_ssize_t start,
                      Tile* tile) noexcept nogil:
    # Gives the first step's results where the source has its weights, and otherwise dense rows.
    cdef const Step* step = steps.items
    cdef const real* bias = <const real*>step.bias
    cdef real* into = tile.data
    cdef Py_ssize_t i, j, rows = tile.rows
    cdef bint sound
    if not source.weights_by_input:
        tile[0] = row_tile(into, rows, steps.inputs)
        memset(into, 0, extent(tile) * sizeof(real))
    elif step.outputs == 1:
        tile[0] = column_tile(into, rows, 1)
        for i in range(tile.step // LANES):
            vstore(into + i * LANES, vset(bias[0]))
    else:
        tile[0] = row_tile(into, rows, step.outputs)
        for i in range(rows):
            for j in range(tile.step // LANES):
                vstore(into + i * tile.step + j * LANES, vload(bias + j * LANES))
    if source.wide_indices:
        sound = add_sparse_rows(<const int64_t*>source.row_starts + start, source, steps.inputs,
                                tile)
    else:
        sound = add_sparse_rows(<const int32_t*>source.row_starts + start, source, steps.inputs,
                                tile)
    if source.weights_by_input and step.relu:
        activate(RELU, into, into, extent(tile), 0)
    return sound
