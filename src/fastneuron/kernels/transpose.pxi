# Moving values between a tile's two layouts, touching nothing outside either matrix.
# A ragged edge is covered by a last block that overlaps the one before it.

cdef inline void transpose_quads(vec* v) noexcept nogil:
    cdef vec mixed[QUAD]
    cdef int i, _round
    for _round in range(QUAD // 2):
        for i in range(QUAD // 2):
            mixed[i] = vevens(v[2 * i], v[2 * i + 1], 1)
            mixed[QUAD // 2 + i] = vodds(v[2 * i], v[2 * i + 1], 1)
        for i in range(QUAD):
            v[i] = mixed[i]


cdef inline void load_columns(const real* x, Py_ssize_t row_step, vec* columns) noexcept nogil:
    # QUAD columns of LANES rows.
    cdef int i
    for i in range(QUAD):
        columns[i] = vload_quads(x + i * row_step, QUAD * row_step)
    transpose_quads(columns)


cdef inline void move_block(bint to_columns, real* by_row, Py_ssize_t row_step, real* by_column,
                            Py_ssize_t column_step) noexcept nogil:
    cdef vec v[QUAD]
    cdef int i
    if to_columns:
        load_columns(by_row, row_step, v)
        for i in range(QUAD):
            vstore(by_column + i * column_step, v[i])
    else:
        for i in range(QUAD):
            v[i] = vload(by_column + i * column_step)
        transpose_quads(v)
        for i in range(QUAD):
            vstore_quads(by_row + i * row_step, QUAD * row_step, v[i])


cdef inline void move_singly(bint to_columns, real* by_row, Py_ssize_t row_step, real* by_column,
                             Py_ssize_t column_step, Py_ssize_t rows,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(rows):
        for k in range(width):
            if to_columns:
                by_column[k * column_step + i] = by_row[i * row_step + k]
            else:
                by_row[i * row_step + k] = by_column[k * column_step + i]


cdef inline void move(bint to_columns, real* by_row, Py_ssize_t row_step, real* by_column,
                      Py_ssize_t column_step, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t group, block, i, k
    # With a constant width the compiler vectorises the plain loop into whole-vector shuffles.
    for k in range(1, 4):
        if width == k and row_step == k:
            move_singly(to_columns, by_row, k, by_column, column_step, rows, k)
            return
    if rows < LANES or width < QUAD:
        move_singly(to_columns, by_row, row_step, by_column, column_step, rows, width)
        return
    for group in range(pieces(rows, LANES)):
        i = min(group * LANES, rows - LANES)
        for block in range(pieces(width, QUAD)):
            k = min(block * QUAD, width - QUAD)
            move_block(to_columns, by_row + i * row_step + k, row_step,
                       by_column + k * column_step + i, column_step)


cdef void write_rows(const Tile* x, real* into, Py_ssize_t row_step) noexcept nogil:
    cdef Py_ssize_t i
    if x.by_columns:
        move(False, into, row_step, x.data, x.step, x.rows, x.width)
    else:
        for i in range(x.rows):
            memcpy(into + i * row_step, x.data + i * x.step, x.width * sizeof(real))


cdef inline void clear_padding(const Tile* tile) noexcept nogil:
    # Called before a tile is filled. Stale bits could be subnormal numbers, which are slow.
    cdef Py_ssize_t i
    if tile.step != (tile.rows if tile.by_columns else tile.width):
        for i in range(tile.width if tile.by_columns else tile.rows):
            vstore(tile.data + (i + 1) * tile.step - LANES, vset(0))


cdef Tile transposed(const Tile* x, real* into) noexcept nogil:
    cdef Tile y
    if x.by_columns:
        y = row_tile(into, x.rows, x.width)
        clear_padding(&y)
        if x.width >= LANES:  # loading quads is cheaper than storing them
            move(True, x.data, x.step, into, y.step, x.width, x.rows)
        else:
            write_rows(x, into, y.step)
    else:
        y = column_tile(into, x.rows, x.width)
        clear_padding(&y)
        move(True, x.data, x.step, into, y.step, x.rows, x.width)
    return y
