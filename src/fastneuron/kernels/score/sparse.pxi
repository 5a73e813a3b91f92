# Compressed sparse rows. Every pointer and index is checked before it is followed.

ctypedef fused index:
    int32_t
    int64_t


cdef enum:
    ENTRY_RUN = 1024  # entries are checked and converted this many at a time


cdef inline bint copy_checked(const index* columns, Py_ssize_t count, Py_ssize_t width,
                              int32_t* into) noexcept nogil:
    cdef index column, least = 0, most = 0
    cdef Py_ssize_t i
    for i in range(count):
        column = columns[i]
        into[i], least, most = <int32_t>column, min(least, column), max(most, column)
    return least >= 0 and most < width and most <= INT32_MAX


cdef inline vec row_products(const int32_t* places, const real* values, Py_ssize_t count,
                             const real* weights, const index* later_columns) noexcept nogil:
    cdef vec sums = vset(0)
    while True:
        prefetch(values + ENTRY_RUN)
        prefetch(later_columns)
        if count <= LANES:
            return vfma(vload_part(values, count), vgather(weights, places, count), sums)
        sums = vfma(vload(values), vgather(weights, places, LANES), sums)
        places, values, later_columns = places + LANES, values + LANES, later_columns + LANES
        count -= LANES


cdef inline void add_products(const index* starts, Py_ssize_t rows, Py_ssize_t first,
                              Py_ssize_t count, const index* columns, const int32_t* places,
                              const real* values, const real* weights, real* totals) noexcept nogil:
    # For a neuron, over the `count` entries from `first` on.
    cdef vec sums[LANES]
    cdef Py_ssize_t i, lanes, done = 0, stop
    while rows > 0:
        lanes = min(rows, LANES)
        for i in range(LANES):
            sums[i] = pin(vset(0))
        for i in range(lanes):
            stop = max(done, min(starts[i + 1] - first, count))
            sums[i] = row_products(places + done, values + done, stop - done, weights,
                                   columns + ENTRY_RUN + done)
            done = stop
        vstore_part(totals, vadd(vload_part(totals, lanes), fold_rows(sums)), lanes)
        starts, totals, rows = starts + lanes, totals + lanes, rows - lanes


cdef inline void add_weight_rows(int vectors, const int32_t* columns, const real* values,
                                 Py_ssize_t count, const real* weights, Py_ssize_t outputs,
                                 real* totals) noexcept nogil:
    cdef vec sums[ROW_VECTORS]
    cdef Py_ssize_t i
    cdef int v
    for v in range(vectors):
        sums[v] = vload(totals + v * LANES)
    for i in range(count):
        for v in range(vectors):
            sums[v] = vfma(vset(values[i]), vload(weights + columns[i] * outputs + v * LANES),
                           sums[v])
    for v in range(vectors):
        vstore(totals + v * LANES, sums[v])


cdef inline void add_entries(const int32_t* columns, const real* values, Py_ssize_t count,
                             const real* weights, Py_ssize_t outputs, real* totals) noexcept nogil:
    cdef Py_ssize_t j = 0
    if not weights:
        for j in range(count):
            totals[columns[j]] += values[j]
        return
    while j < outputs:
        with_constant(min(pieces(outputs - j, LANES), ROW_VECTORS), ROW_VECTORS, add_weight_rows,
                      columns, values, count, weights + j, outputs, totals + j)
        j += ROW_VECTORS * LANES


cdef bint add_sparse_rows(const index* starts, const Source* source, size_t width,
                          const Tile* tile) noexcept nogil:
    cdef real converted[ENTRY_RUN]
    cdef int32_t places[ENTRY_RUN + LANES]
    cdef const real* weights = <const real*>source.weights_by_input
    cdef const real* values
    cdef const index* columns
    cdef Py_ssize_t i, last, row, done, stop, count, first = starts[0], end = starts[tile.rows]
    cdef bint falls = first < 0 or end > source.stored
    for i in range(tile.rows):
        falls |= starts[i] > starts[i + 1]
    if falls:
        return False
    i = 0
    while first < end:
        # Whole rows where they fit, so that a row's sum does not depend on its neighbours.
        last = i
        while last + 1 < tile.rows and starts[last + 2] - first <= ENTRY_RUN:
            last += 1
        count = min(starts[last + 1] - first, ENTRY_RUN)
        columns, values = <const index*>source.indices + first, <const real*>source.data + first
        if source.kind != real_kind():
            values = converted
            convert(source.kind, source.data + first * source.column_stride, source.column_stride,
                    count, converted)
        if not copy_checked(columns, count, width, places):
            return False
        if tile.by_columns:
            add_products(starts + i, last + 1 - i, first, count, columns, places, values, weights,
                         tile.data + i)
        else:
            done = 0
            for row in range(i, last + 1):
                stop = min(starts[row + 1] - first, count)
                add_entries(places + done, values + done, stop - done, weights, tile.width,
                            tile.data + row * tile.stride)
                done = stop
        first += count
        i = last + (first == starts[last + 1])
    return True


cdef bint add_sparse(const Source* source, Py_ssize_t start, size_t width,
                     const Tile* tile) noexcept nogil:
    if source.wide_indices:
        return add_sparse_rows(<const int64_t*>source.row_starts + start, source, width, tile)
    return add_sparse_rows(<const int32_t*>source.row_starts + start, source, width, tile)


cdef bint sum_sparse(const Source* source, const Step* step, Py_ssize_t start,
                     const Tile* y) noexcept nogil:
    # The first step's results, from the weights that the source has. y is by rows, or one column.
    cdef const real* bias = <const real*>step.bias
    cdef Py_ssize_t i, j
    cdef bint sound
    for i in range(1 if y.by_columns else y.rows):
        for j in range(y.stride // LANES):
            vstore(y.data + i * y.stride + j * LANES,
                   vset(bias[0]) if y.by_columns else vload(bias + j * LANES))
    sound = add_sparse(source, start, step.inputs, y)
    if step.relu:
        relu_loop(y.data, y.data, extent(y), 0)
    return sound
