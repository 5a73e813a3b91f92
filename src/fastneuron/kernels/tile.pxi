# A tile is a few rows of values, in one of two layouts. Stored by rows, a vector holds
# neighbouring values of one row. Stored by columns, it holds one value of neighbouring rows,
# so no width needs padding; every column then has room for whole vectors.

cdef struct Tile:
    real* data
    Py_ssize_t rows, width
    Py_ssize_t step  # from one row to the next, or one column to the next
    bint by_columns
    Kind kind  # other than real only where a neuron borrows rows and converts as it reads
    # Where it is borrowed from a source too big for the cache, how many bytes ahead to prefetch.
    int cold


cdef enum:
    QUADS = LANES // QUAD
    LINE = 64
    WHOLE_LINES = LANES // STRIP  # whether a vector is a cache line
    # Bytes between a streaming loop's prefetch and its loads: enough to cover a trip to memory.
    LOOKAHEAD = 8192
    NEAR_LOOKAHEAD = 2048  # for a source of up to NEAR_BYTES, which the last-level cache holds
    NEAR_BYTES = 12 * 1024 * 1024
    COLUMN_LOOKAHEAD = 1024  # less, as many columns are read together
    COLD_BYTES = 1024 * 1024  # a bigger source does not stay in the second-level cache


cdef inline Py_ssize_t pieces(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return <size_t>(count + size - 1) // <size_t>size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return pieces(count, size) * size


cdef inline Tile row_tile(real* data, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    return Tile(data, rows, width, round_up(width, LANES), False, real_kind(), False)


cdef inline Tile column_tile(real* data, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    return Tile(data, rows, width, round_up(rows, LANES), True, real_kind(), False)


cdef inline Py_ssize_t extent(const Tile* tile) noexcept nogil:
    return tile.step * (tile.width if tile.by_columns else tile.rows)


cdef inline void prefetch_span(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset = 0
    while offset < size:
        prefetch(<const char*>start + offset)
        offset += LINE


cdef inline Kind real_kind() noexcept nogil:
    return FLOAT32 if sizeof(real) == 4 else FLOAT64


cdef inline Py_ssize_t size_of(Kind kind) noexcept nogil:
    return 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 2 if kind == FLOAT16 else 1


cdef struct Ahead:
    # Part of the next tile, fetched a little at a time so that memory works while we compute.
    const char* next
    const char* end
    double rate  # bytes for each vector FMA
    Ahead* then  # what a product goes on to, or NULL


cdef inline void aim(Ahead* ahead, const char* data, Py_ssize_t row_bytes, Py_ssize_t start,
                     Py_ssize_t rows) noexcept nogil:
    ahead.next = data + start * row_bytes
    ahead.end = ahead.next + rows * row_bytes


cdef inline Py_ssize_t share_of(const Ahead* ahead, Py_ssize_t parts) noexcept nogil:
    return pieces(ahead.end - ahead.next, parts) if ahead.next < ahead.end else 0


cdef inline void fetch_lines(Ahead* ahead, int count, Py_ssize_t gap) noexcept nogil:
    # For a constant count, within a loop that has no time for another.
    cdef int i
    if ahead.next < ahead.end:
        for i in range(count):
            prefetch_far(ahead.next + i * gap)
        ahead.next += count * gap


cdef inline void fetch_ahead(Ahead* ahead, Py_ssize_t size) noexcept nogil:
    cdef const char* position = ahead.next
    cdef const char* stop = min(position + size, ahead.end)
    while position < stop:
        prefetch_far(position)
        position += LINE
    ahead.next = position
