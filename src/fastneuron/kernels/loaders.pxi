# Turning a stretch of a dense source into a tile of reals.

ctypedef fused number:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void convert_numbers(const number* x, Py_ssize_t step, Py_ssize_t count,
                                 real* into) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1 and (number is uint8_t or number is int8_t):
        # Compilers widen bytes in more steps than it takes.
        for i in range(count // LANES):
            vstore(into + i * LANES, vload_bytes(x + i * LANES, number is int8_t))
        for i in range(count - count % LANES, count):
            into[i] = <real>x[i]
    elif step == sizeof(number):
        for i in range(count):
            into[i] = <real>x[i]
    else:
        for i in range(count):
            into[i] = <real>(<const number*>(<const char*>x + i * step))[0]


cdef inline void convert_halves(const char* x, Py_ssize_t step, Py_ssize_t count,
                                real* into) noexcept nogil:
    cdef uint16_t gathered[LANES]
    cdef Py_ssize_t i = 0, lane, lanes
    while step == 2 and i + LANES <= count:
        vstore(into + i, vload_half(<const uint16_t*>x + i))
        i += LANES
    memset(gathered, 0, sizeof(gathered))
    while i < count:
        lanes = min(count - i, LANES)
        for lane in range(lanes):
            gathered[lane] = (<const uint16_t*>(x + (i + lane) * step))[0]
        vstore_part(into + i, vload_half(gathered), lanes)
        i += LANES


cdef void convert(Kind kind, const char* x, Py_ssize_t step, Py_ssize_t count,
                  real* into) noexcept nogil:
    cdef Py_ssize_t i
    if kind == FLOAT16:
        convert_halves(x, step, count, into)
    elif kind == FLOAT32:
        convert_numbers(<const float*>x, step, count, into)
    elif kind == FLOAT64:
        convert_numbers(<const double*>x, step, count, into)
    elif kind == INT8:
        convert_numbers(<const int8_t*>x, step, count, into)
    elif kind == INT16:
        convert_numbers(<const int16_t*>x, step, count, into)
    elif kind == INT32:
        convert_numbers(<const int32_t*>x, step, count, into)
    elif kind == INT64:
        convert_numbers(<const int64_t*>x, step, count, into)
    elif kind == UINT16:
        convert_numbers(<const uint16_t*>x, step, count, into)
    elif kind == UINT32:
        convert_numbers(<const uint32_t*>x, step, count, into)
    elif kind == UINT64:
        convert_numbers(<const uint64_t*>x, step, count, into)
    else:
        convert_numbers(<const uint8_t*>x, step, count, into)
        if kind == BOOL:  # any byte but 0 is true
            for i in range(count):
                into[i] = 1 if into[i] > 0 else 0


cdef inline bint bit_at(const uint8_t* bits, size_t index) noexcept nogil:
    return bits[index >> 3] >> (index & 7) & 1


cdef inline void choose_by_bits(bint nulls, const uint8_t* bits, Py_ssize_t first,
                                Py_ssize_t count, real* values) noexcept nogil:
    # Either turns the values whose bit is 0 into NaN, or writes the bits as 0 and 1.
    cdef vec unset = vset(NAN if nulls else 0), chosen
    cdef Py_ssize_t i = 0
    cdef uint32_t word
    while i + 32 <= count:
        memcpy(&word, bits + ((first + i) >> 3), 4)
        chosen = vload(values + i) if nulls else vset(1)
        vstore(values + i, vselect(vbits(word >> ((first + i) & 7)), chosen, unset))
        i += LANES
    while i < count:
        values[i] = (values[i] if nulls else 1) if bit_at(bits, first + i) else vfirst(unset)
        i += 1


cdef inline void load_run(Kind kind, const char* x, Py_ssize_t step, Py_ssize_t rows,
                          real* into) noexcept nogil:
    # There are too many columns for the processor's own prefetcher to follow.
    if 0 < step <= 8:
        prefetch_span(x + max(COLUMN_LOOKAHEAD, rows * step), rows * step)
    convert(kind, x, step, rows, into)


cdef void load_frame(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef const Column* column
    cdef real* into = tile.data
    cdef Py_ssize_t k, rows = tile.rows
    if rows == 1:
        tile.step = 1
    clear_padding(tile)
    for k in range(tile.width):
        column = source.columns + k
        if column.kind == BIT:
            choose_by_bits(False, <const uint8_t*>column.data, column.first_bit + start, rows, into)
        else:
            load_run(column.kind, column.data + start * column.step, column.step, rows, into)
        if column.valid:
            choose_by_bits(True, column.valid, column.first_bit + start, rows, into)
        into += tile.step


cdef inline bint runs_down_columns(const Source* source, Py_ssize_t width) noexcept nogil:
    return width == 1 or llabs(source.row_step) < llabs(source.column_step)


cdef void load_matrix(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    # The tile comes set up for columns.
    cdef const char* x = source.data + start * source.row_step
    cdef Py_ssize_t i, rows = tile.rows, width = tile.width
    if rows > 1 and runs_down_columns(source, width):
        clear_padding(tile)
        for i in range(width):
            load_run(source.kind, x + i * source.column_step, source.row_step, rows,
                     tile.data + i * tile.step)
        return
    tile.step, tile.by_columns = width, False
    if source.row_step == width * source.column_step:
        convert(source.kind, x, source.column_step, rows * width, tile.data)
    else:
        for i in range(rows):
            convert(source.kind, x + i * source.row_step, source.column_step, width,
                    tile.data + i * width)


cdef inline void borrow_matrix(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef Py_ssize_t size = size_of(source.kind)
    tile.data, tile.kind = <real*>(source.data + start * source.row_step), source.kind
    tile.by_columns = source.column_step != size
    tile.step = (source.column_step if tile.by_columns else source.row_step) // size
    size *= source.rows * tile.width
    tile.cold = LOOKAHEAD if size > NEAR_BYTES else NEAR_LOOKAHEAD if 2 * size > COLD_BYTES else 0
