# Moving values between a tile's two layouts, touching nothing outside either matrix.
# A ragged edge is covered by a last block that overlaps the one before it.

cdef inline void swap_runs(vec* a, vec* b, int span) noexcept nogil:
    a[0], b[0] = vevens(a[0], b[0], span), vodds(a[0], b[0], span)


cdef inline void transpose_quads(vec* v) noexcept nogil:
    if QUAD >= 2:
        swap_runs(v, v + 1, 1)
    if QUAD == 4:
        swap_runs(v + 2, v + 3, 1)
        swap_runs(v, v + 2, 1)
        swap_runs(v + 1, v + 3, 1)


cdef inline void load_columns(int count, const real* x, Py_ssize_t row_stride,
                              vec* columns) noexcept nogil:
    # QUAD columns of LANES rows, or where WHOLE_LINES twice as many, with half the loads for each.
    cdef int i
    for i in range(QUAD):
        if count == QUAD:
            columns[i] = vload_quads(x + i * row_stride, QUAD * row_stride)
        else:
            columns[i] = vload_halves(x + i * row_stride, QUAD * row_stride)
            columns[QUAD + i] = vload_halves(x + (2 * QUAD + i) * row_stride, QUAD * row_stride)
            swap_runs(columns + i, columns + QUAD + i, QUAD)
    for i in range(count // QUAD):
        transpose_quads(columns + i * QUAD)


cdef inline uint32_t lanes_of(int width, int first) noexcept nogil:
    # The lanes whose place, counting from `first`, is a multiple of the width.
    cdef uint64_t every = ((<uint64_t>1 << (8 * width)) - 1) // ((1 << width) - 1)
    return <uint32_t>(every << (width - first % width) % width)


cdef inline void pick_columns(int width, const real* x, vec* columns) noexcept nogil:
    # Every column of LANES short rows that have no gaps between them. See vpick.
    cdef vec loaded[STRIP]
    cdef vec part
    cdef int k, j
    for k in range(width):
        loaded[k] = pin(vload(x + k * LANES))
    for k in range(width):
        if width % 2:  # no two of a column's values share a lane, so one vector can take them all
            part = loaded[0]
            for j in range(1, width):
                part = vselect(vbits(lanes_of(width, j * LANES - k)), loaded[j], part)
            columns[k] = vpick(part, part, k, width)
            continue
        for j in range(width // 2):
            part = vpick(loaded[2 * j], loaded[2 * j + 1], k, width)
            columns[k] = part if j == 0 else vselect(
                vbits(<uint32_t>-1 << pieces(2 * j * LANES - k, width)), part, columns[k])


cdef inline void move_block(int count, bint to_columns, real* by_row, Py_ssize_t row_stride,
                            real* by_column, Py_ssize_t column_stride) noexcept nogil:
    cdef vec v[2 * QUAD]
    cdef int i
    if to_columns:
        load_columns(count, opaque(by_row), row_stride, v)
        for i in range(count):
            vstore(by_column + i * column_stride, v[i])
    else:
        for i in range(QUAD):
            v[i] = pin(vload(by_column + i * column_stride))
        transpose_quads(v)
        for i in range(QUAD):
            vstore_quads(by_row + i * row_stride, QUAD * row_stride, v[i])


cdef inline void pick_rows(int width, const real* by_row, real* by_column, Py_ssize_t column_stride,
                           Py_ssize_t rows, Prefetcher* prefetcher) noexcept nogil:
    cdef vec columns[STRIP]
    cdef Py_ssize_t group, i
    cdef int k
    for group in range(pieces(rows, LANES)):
        i = min(group * LANES, rows - LANES)
        fetch_lines(prefetcher, width, LINE)
        pick_columns(width, by_row + i * width, columns)
        for k in range(width):
            vstore(by_column + k * column_stride + i, columns[k])


cdef inline void move_singly(Py_ssize_t width, bint to_columns, real* by_row, Py_ssize_t row_stride,
                             real* by_column, Py_ssize_t column_stride,
                             Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(rows):
        for k in range(width):
            if to_columns:
                by_column[k * column_stride + i] = by_row[i * row_stride + k]
            else:
                by_row[i * row_stride + k] = by_column[k * column_stride + i]


cdef inline void move_short_rows(int width, bint to_columns, real* by_row, real* by_column,
                                 Py_ssize_t column_stride, Py_ssize_t rows) noexcept nogil:
    # With a constant width the compiler vectorises the plain loop into whole-vector shuffles.
    move_singly(width, to_columns, by_row, width, by_column, column_stride, rows)


cdef inline void move(bint to_columns, real* by_row, Py_ssize_t row_stride, real* by_column,
                      Py_ssize_t column_stride, Py_ssize_t rows, Py_ssize_t width,
                      Prefetcher* prefetcher) noexcept nogil:
    cdef Py_ssize_t group, i, k, gap
    cdef Prefetcher own
    if WHOLE_LINES and to_columns and 1 < width == row_stride < STRIP // 2 and rows >= LANES:
        with_constant(width, STRIP // 2 - 1, pick_rows, by_row, by_column, column_stride, rows,
                      prefetcher)
        return
    if width < 4 and row_stride == width:
        with_constant(width, 3, move_short_rows, to_columns, by_row, by_column, column_stride, rows)
        return
    if rows < LANES or width < QUAD:
        move_singly(width, to_columns, by_row, row_stride, by_column, column_stride, rows)
        return
    if to_columns:
        own = prefetcher[0]
        gap = LINE if own.rate > 4 else LINE // 2  # the products may fetch the rest
    for group in range(pieces(rows, LANES)):
        i, k = min(group * LANES, rows - LANES), 0
        while WHOLE_LINES and to_columns and width >= 2 * QUAD and width - k > QUAD:
            fetch_lines(&own, 2 * QUAD * sizeof(vec) // LINE, gap)
            k = min(k, width - 2 * QUAD)
            move_block(2 * QUAD, True, by_row + i * row_stride + k, row_stride,
                       by_column + k * column_stride + i, column_stride)
            k += 2 * QUAD
        while k < width:
            if to_columns:
                fetch_lines(&own, pieces(QUAD * sizeof(vec), LINE), gap)
            k = min(k, width - QUAD)
            move_block(QUAD, to_columns, by_row + i * row_stride + k, row_stride,
                       by_column + k * column_stride + i, column_stride)
            k += QUAD
    if to_columns:
        prefetcher.next = own.next


cdef void write_rows(const Tile* x, real* into, Py_ssize_t row_stride) noexcept nogil:
    cdef Py_ssize_t i
    if x.by_columns:
        move(False, into, row_stride, x.data, x.stride, x.rows, x.width, NULL)
    else:
        for i in range(x.rows):
            memcpy(into + i * row_stride, x.data + i * x.stride, x.width * sizeof(real))


cdef inline void clear_padding(const Tile* tile) noexcept nogil:
    # Called before a tile is filled. Stale bits could be subnormal numbers, which are slow.
    cdef Py_ssize_t i
    if tile.stride != (tile.rows if tile.by_columns else tile.width):
        for i in range(tile.width if tile.by_columns else tile.rows):
            vstore(tile.data + (i + 1) * tile.stride - LANES, vset(0))


cdef void transpose(const Tile* x, const Tile* y, Prefetcher* prefetcher) noexcept nogil:
    clear_padding(y)
    if y.by_columns:
        move(True, x.data, x.stride, y.data, y.stride, x.rows, x.width, prefetcher)
    elif x.width >= LANES:  # loading quads is cheaper than storing them
        move(True, x.data, x.stride, y.data, y.stride, x.width, x.rows, prefetcher)
    else:
        write_rows(x, y.data, y.stride)
