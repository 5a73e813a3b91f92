# Writing each result as the label at that place.

cdef inline Fault write_labels_of(Py_ssize_t size, const Tile* tile, const char* labels,
                                  char* into) noexcept nogil:
    cdef Py_ssize_t i, j, rows = tile.rows, width = tile.width
    cdef Py_ssize_t row_stride = between_rows(tile)
    cdef const real* column
    cdef real choice
    for j in range(width):
        column = tile.data + j * (tile.stride if tile.by_columns else 1)
        for i in range(rows):
            choice = column[i * row_stride]
            if choice != choice:
                return UNDECIDED
            memcpy(into + (i * width + j) * size, labels + <Py_ssize_t>choice * size, size)
    return NO_FAULT


cdef inline void write_words(int words, const Tile* tile, const char* labels, char* into,
                             Fault* fault) noexcept nogil:
    fault[0] = write_labels_of(4 * words, tile, labels, into)


cdef Fault write_labels(const Tile* tile, const Target* target, Py_ssize_t start) noexcept nogil:
    cdef char* into = target.data + start * target.row_stride * target.label_size
    cdef Fault fault = NO_FAULT
    # A copy of a constant size needs no call. Text takes a word for each character.
    if target.label_size == 1:
        return write_labels_of(1, tile, target.labels, into)
    if target.label_size % 4 or not 0 < target.label_size <= 64:
        return write_labels_of(target.label_size, tile, target.labels, into)
    with_constant(target.label_size // 4, 16, write_words, tile, target.labels, into, &fault)
    return fault
