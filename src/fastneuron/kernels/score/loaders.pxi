# Turning a stretch of a source into a tile of reals.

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


cdef inline void convert_numbers(const number* x, Py_ssize_t stride, Py_ssize_t count,
                                 real* into) noexcept nogil:
    cdef Py_ssize_t i
    if stride == 1 and (number is uint8_t or number is int8_t):
        # Compilers widen bytes in more steps than it takes.
        for i in range(count // LANES):
            vstore(into + i * LANES, vload_bytes(x + i * LANES, number is int8_t))
        for i in range(count - count % LANES, count):
            into[i] = <real>x[i]
    elif stride == sizeof(number):
        for i in range(count):
            into[i] = <real>x[i]
    else:
        for i in range(count):
            into[i] = <real>(<const number*>(<const char*>x + i * stride))[0]


cdef inline void convert_halves(const char* x, Py_ssize_t stride, Py_ssize_t count,
                                real* into) noexcept nogil:
    cdef uint16_t gathered[LANES]
    cdef Py_ssize_t i = 0, lane, lanes
    while stride == 2 and i + LANES <= count:
        vstore(into + i, vload_half(<const uint16_t*>x + i))
        i += LANES
    memset(gathered, 0, sizeof(gathered))
    while i < count:
        lanes = min(count - i, LANES)
        for lane in range(lanes):
            gathered[lane] = (<const uint16_t*>(x + (i + lane) * stride))[0]
        vstore_part(into + i, vload_half(gathered), lanes)
        i += LANES


cdef void convert(Kind kind, const char* x, Py_ssize_t stride, Py_ssize_t count,
                  real* into) noexcept nogil:
    cdef Py_ssize_t i
    if kind == FLOAT16:
        convert_halves(x, stride, count, into)
    elif kind == FLOAT32:
        convert_numbers(<const float*>x, stride, count, into)
    elif kind == FLOAT64:
        convert_numbers(<const double*>x, stride, count, into)
    elif kind == INT8:
        convert_numbers(<const int8_t*>x, stride, count, into)
    elif kind == INT16:
        convert_numbers(<const int16_t*>x, stride, count, into)
    elif kind == INT32:
        convert_numbers(<const int32_t*>x, stride, count, into)
    elif kind == INT64:
        convert_numbers(<const int64_t*>x, stride, count, into)
    elif kind == UINT16:
        convert_numbers(<const uint16_t*>x, stride, count, into)
    elif kind == UINT32:
        convert_numbers(<const uint32_t*>x, stride, count, into)
    elif kind == UINT64:
        convert_numbers(<const uint64_t*>x, stride, count, into)
    else:
        convert_numbers(<const uint8_t*>x, stride, count, into)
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


cdef inline void load_run(Kind kind, const char* x, Py_ssize_t stride, Py_ssize_t rows,
                          real* into) noexcept nogil:
    # There are too many columns for the processor's own prefetcher to follow.
    if 0 < stride <= 8:
        prefetch_span(x + max(COLUMN_LOOKAHEAD, rows * stride), rows * stride)
    convert(kind, x, stride, rows, into)


cdef void load_frame(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef const Column* column
    cdef real* into = tile.data
    cdef Py_ssize_t k, rows = tile.rows
    if rows == 1:
        tile.stride = 1
    clear_padding(tile)
    for k in range(tile.width):
        column = source.columns + k
        if column.kind == BIT:
            choose_by_bits(False, <const uint8_t*>column.data, column.first_bit + start, rows, into)
        else:
            load_run(column.kind, column.data + start * column.stride, column.stride, rows, into)
        if column.valid:
            choose_by_bits(True, column.valid, column.first_bit + start, rows, into)
        into += tile.stride


cdef inline bint runs_down_columns(const Source* source, Py_ssize_t width) noexcept nogil:
    return width == 1 or llabs(source.row_stride) < llabs(source.column_stride)


cdef void load_matrix(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef const char* x = source.data + start * source.row_stride
    cdef Py_ssize_t i, rows = tile.rows, width = tile.width
    if rows > 1 and runs_down_columns(source, width):
        clear_padding(tile)
        for i in range(width):
            load_run(source.kind, x + i * source.column_stride, source.row_stride, rows,
                     tile.data + i * tile.stride)
        return
    tile.stride, tile.by_columns = width, False
    if source.row_stride == width * source.column_stride:
        convert(source.kind, x, source.column_stride, rows * width, tile.data)
    else:
        for i in range(rows):
            convert(source.kind, x + i * source.row_stride, source.column_stride, width,
                    tile.data + i * width)


cdef inline bint has_real_rows(const Source* source) noexcept nogil:
    return (source.form == MATRIX and source.kind == real_kind()
            and source.column_stride == sizeof(real))


cdef inline void borrow_matrix(const Source* source, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef Py_ssize_t size = size_of(source.kind)
    tile.data, tile.kind = <real*>(source.data + start * source.row_stride), source.kind
    tile.by_columns = source.column_stride != size
    tile.stride = (source.column_stride if tile.by_columns else source.row_stride) // size
    size *= source.rows * tile.width
    tile.cold = (LOOKAHEAD if 8 * size > 3 * caches.last
                 else NEAR_LOOKAHEAD if 2 * size > caches.second else 0)


cdef inline Py_ssize_t borrowable(const Source* source, Py_ssize_t start,
                                  Py_ssize_t rows) noexcept nogil:
    # How many of these rows can be read in place without a vector passing the source's end.
    if source.kind != real_kind():
        rows = min(rows, source.rows - 1 - start)  # half a vector fits in the next row
    elif source.column_stride != sizeof(real):
        rows -= rows % LANES
    else:
        return rows
    return rows if rows > 1 else 0


cdef inline bint load_tile(const Source* source, Py_ssize_t start, bint borrow,
                           Tile* tile) noexcept nogil:
    # The tile comes set up for columns. Fails if a sparse index is out of range.
    if borrow:
        borrow_matrix(source, start, tile)
    elif source.form == MATRIX:
        load_matrix(source, start, tile)
    elif source.form == COLUMNS:
        load_frame(source, start, tile)
    else:
        tile[0] = row_tile(tile.data, tile.rows, tile.width)
        memset(tile.data, 0, extent(tile) * sizeof(real))
        return add_sparse(source, start, tile.width, tile)
    return True
