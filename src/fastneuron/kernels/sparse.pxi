# Compressed sparse rows. Every pointer and index is checked before it is followed.

ctypedef fused index:
    int32_t
    int64_t


cdef enum:
    ENTRY_RUN = 1024  # values of another dtype are converted this many at a time


cdef inline real value_or_zero(real value, bint wanted) noexcept nogil:
    # Through the bits, which no compiler turns back into a branch.
    cdef uint64_t bits = 0
    memcpy(&bits, &value, sizeof(real))
    bits &= -<uint64_t>wanted
    memcpy(&value, &bits, sizeof(real))
    return value


cdef inline bint sparse_dot(const index* columns, const real* values, Py_ssize_t count,
                            const real* weights, size_t width, real* total) noexcept nogil:
    cdef real sums[4]
    cdef Py_ssize_t i = 0, place
    cdef size_t column
    cdef int j
    for j in range(4):
        sums[j] = 0
    while i + 4 < count:
        for j in range(4):
            column = columns[i + j]
            if column >= width:
                return False
            sums[j] = scalar_fma(values[i + j], weights[column], sums[j])
        i += 4
    # The last one to four, without a branch that would be mispredicted for most rows.
    for j in range(4 if count else 0):
        place = min(i + j, count - 1)
        column = columns[place]
        if column >= width:
            return False
        sums[j] = scalar_fma(value_or_zero(values[place], place == i + j), weights[column], sums[j])
    total[0] += (sums[0] + sums[1]) + (sums[2] + sums[3])
    return True


cdef inline void add_weight_rows(int vectors, const index* columns, const real* values,
                                 Py_ssize_t count, const real* weights, Py_ssize_t outputs,
                                 size_t width, real* totals, bint* sound) noexcept nogil:
    cdef vec sums[ROW_VECTORS]
    cdef Py_ssize_t i
    cdef size_t column
    cdef int v
    for v in range(vectors):
        sums[v] = vload(totals + v * LANES)
    for i in range(count):
        column = columns[i]
        if column >= width:
            sound[0] = False
            return
        for v in range(vectors):
            sums[v] = vfma(vset(values[i]), vload(weights + column * outputs + v * LANES), sums[v])
    for v in range(vectors):
        vstore(totals + v * LANES, sums[v])


cdef inline bint add_entries(const index* columns, const real* values, Py_ssize_t count,
                             const real* weights, size_t width, const Tile* tile,
                             Py_ssize_t row) noexcept nogil:
    cdef real* totals = tile.data + row * tile.step
    cdef Py_ssize_t j = 0, outputs = tile.width
    cdef bint sound = True
    if tile.by_columns:
        return sparse_dot(columns, values, count, weights, width, tile.data + row)
    if not weights:
        for j in range(count):
            if <size_t>columns[j] >= width:
                return False
            totals[columns[j]] += values[j]
        return True
    while j < outputs:
        with_constant(min(pieces(outputs - j, LANES), ROW_VECTORS), ROW_VECTORS,
                      add_weight_rows[index], columns, values, count, weights + j, outputs, width,
                      totals + j, &sound)
        j += ROW_VECTORS * LANES
    return sound


cdef bint add_sparse_rows(const index* starts, const Source* source, size_t width,
                          const Tile* tile) noexcept nogil:
    cdef real converted[ENTRY_RUN]
    cdef const real* weights = <const real*>source.weights_by_input
    cdef const real* values
    cdef const index* columns
    cdef Py_ssize_t i, done, stop, count, first = starts[0], end = starts[tile.rows]
    cdef bint falls = first < 0 or end > source.stored
    for i in range(tile.rows):
        falls |= starts[i] > starts[i + 1]
    if falls:
        return False
    i = 0
    while first < end:
        count = end - first
        columns, values = <const index*>source.indices + first, <const real*>source.data + first
        if source.kind != real_kind():
            values, count = converted, min(count, ENTRY_RUN)
            convert(source.kind, source.data + first * source.column_step, source.column_step,
                    count, converted)
        done = 0
        while done < count:
            stop = min(starts[i + 1] - first, count)
            if not add_entries(columns + done, values + done, stop - done, weights, width, tile, i):
                return False
            i += stop < count
            done = stop
        first += count
    return True


cdef bint add_sparse(const Source* source, Py_ssize_t start, size_t width,
                     const Tile* tile) noexcept nogil:
    if source.wide_indices:
        return add_sparse_rows(<const int64_t*>source.row_starts + start, source, width, tile)
    return add_sparse_rows(<const int32_t*>source.row_starts + start, source, width, tile)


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
    sound = add_sparse(source, start, steps.inputs, tile)
    if source.weights_by_input and step.relu:
        activate(RELU, into, into, extent(tile), 0)
    return sound
