# A tile is a few rows of values, in one of two layouts. Stored by rows, a vector holds
# neighbouring values of one row. Stored by columns, it holds one value of neighbouring rows,
# so no width needs padding; every column then has room for whole vectors. A step that makes
# one value for each row always stores it by columns.

cdef struct Tile:
    real* data
    Py_ssize_t rows, width
    Py_ssize_t stride  # from one row to the next, or one column to the next
    bint by_columns
    Kind kind  # other than real only where a neuron borrows rows and converts as it reads
    # Where it is borrowed from a source too big for the cache, how many bytes ahead to prefetch.
    int cold


cdef enum:
    QUADS = LANES // QUAD
    LINE = 64
    WHOLE_LINES = LANES // STRIP  # whether a vector is a cache line
    HALF_LINES = 2 * LANES // STRIP - 2 * WHOLE_LINES  # or half of one


cdef inline Py_ssize_t pieces(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return <size_t>(count + size - 1) // <size_t>size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return pieces(count, size) * size


cdef inline Tile row_tile(real* data, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    return Tile(data, rows, width, round_up(width, LANES), False, real_kind(), False)


cdef inline Tile column_tile(real* data, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    return Tile(data, rows, width, round_up(rows, LANES), True, real_kind(), False)


cdef inline Py_ssize_t extent(const Tile* tile) noexcept nogil:
    return tile.stride * (tile.width if tile.by_columns else tile.rows)


cdef inline Py_ssize_t between_rows(const Tile* tile) noexcept nogil:
    return 1 if tile.by_columns else tile.stride


cdef inline void prefetch_span(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset = 0
    while offset < size:
        prefetch(<const char*>start + offset)
        offset += LINE


cdef inline Kind real_kind() noexcept nogil:
    return FLOAT32 if sizeof(real) == 4 else FLOAT64


cdef inline Py_ssize_t size_of(Kind kind) noexcept nogil:
    return 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 2 if kind == FLOAT16 else 1


cdef struct Prefetcher:
    # Part of the next tile, fetched a little at a time so that memory works while we compute.
    const char* next
    const char* end
    double rate  # bytes for each vector FMA
    Prefetcher* then  # what a product goes on to, or NULL


cdef struct Slot:
    Tile tile
    real* buffer


cdef struct Scratch:
    # One thread's.
    real* buffers
    Slot* slots
    Prefetcher inputs, results


cdef inline void aim(Prefetcher* prefetcher, const char* data, Py_ssize_t row_bytes,
                     Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    prefetcher.next = data + start * row_bytes
    prefetcher.end = prefetcher.next + rows * row_bytes


cdef inline Py_ssize_t bytes_per_run(const Prefetcher* prefetcher, Py_ssize_t parts) noexcept nogil:
    return pieces(prefetcher.end - prefetcher.next,
                  parts) if prefetcher.next < prefetcher.end else 0


cdef inline void fetch_lines(Prefetcher* prefetcher, int count, Py_ssize_t gap) noexcept nogil:
    # For a constant count, within a loop that has no time for another.
    cdef int i
    if prefetcher.next < prefetcher.end:
        for i in range(count):
            prefetch_far(prefetcher.next + i * gap)
        prefetcher.next += count * gap


cdef inline void fetch_ahead(Prefetcher* prefetcher, Py_ssize_t size) noexcept nogil:
    cdef const char* position = prefetcher.next
    cdef const char* stop = min(position + size, prefetcher.end)
    while position < stop:
        prefetch_far(position)
        position += LINE
    prefetcher.next = position
