# Sums in HEAD order, for a layer of few outputs such as a classifier's head.
# A vector holds a group of partial sums for each of several outputs, and a group of inputs is
# broadcast to it. So hardly a lane is wasted, and rows are read once, from start to end. A group is
# 16 bytes, or 32 for the fewest outputs, where the broadcasts would otherwise set the pace.

cdef enum:
    MAX_SEGMENTS = 4
    MAX_HEAD_ROWS = 8
    MAX_HEAD_VECTORS = 6
    MAX_ROW_VECTORS = 12  # of sums, for a single row
    MAX_TERMS = STRIP // 2
    LONG_ROW = 40 * STRIP
    # Where a pass over a block of rows takes just one strip of each group's weights, those lie
    # together. Otherwise it would read the second-level cache in strides, a third slower.
    BY_STRIPS = HALF_LINES


cdef struct Head:
    const real* bias  # a quad for each output
    const real* w
    Py_ssize_t w_stride, strip_stride  # from one group of inputs to the next, and within a group
    Py_ssize_t width, segment  # inputs in all, and in each segment but the last
    int segments


cdef inline Head head_of(const Step* step) noexcept nogil:
    # Segments let a single row have enough sums under way, and cost a batch little.
    cdef Head head
    cdef size_t groups = <size_t>step.inputs // (STRIP // 4) >> (step.quads - 1)
    cdef int halvings = (groups >= 32) + (groups >= 64)
    head.bias, head.width, head.segments = <const real*>step.strips, step.inputs, 1 << halvings
    head.w_stride = round_up(step.outputs * terms_in(step.quads), STRIP)
    head.w, head.segment = head.bias + head.w_stride, (groups >> halvings) * terms_in(step.quads)
    head.strip_stride = round_up(step.inputs, STRIP) * 4 >> (step.quads - 1)
    return head


cdef inline Py_ssize_t weight_place(const Head* head, size_t k) noexcept nogil:
    # Of a group's weight k.
    return k // STRIP * head.strip_stride + k % STRIP if BY_STRIPS else k


cdef inline Py_ssize_t group_stride(const Head* head) noexcept nogil:
    return STRIP if BY_STRIPS else head.w_stride


cdef inline int terms_in(int quads) noexcept nogil:
    return quads * (STRIP // 4)


cdef inline vec spread(int quads, int v, const real* x, Py_ssize_t left) noexcept nogil:
    # The inputs for vector v of a group's weights. A vector of one quad may be half a group.
    cdef int skipped = v % quads * QUAD if QUADS == 1 else 0
    if left >= quads * QUAD:
        return vspread(x + skipped, quads)
    return vspread_part(x + skipped, quads, max(min(left - skipped, LANES), 0))


cdef inline vec as_quads(int quads, vec first, vec second) noexcept nogil:
    # Two quads for each output in two vectors become one quad for each in one.
    if quads == 1:
        return first
    return vadd(first, second) if QUADS == 1 else fold_pair(first, second, QUAD)


cdef inline Py_ssize_t segment_length(const Head* head, int segment) noexcept nogil:
    return head.segment if segment < head.segments - 1 else head.width - segment * head.segment


cdef inline void head_block(int vectors, int rows, int quads, const Head* head, const Tile* given,
                            Py_ssize_t done, const char** fetching, Py_ssize_t fetch_stride,
                            const Tile* y) noexcept nogil:
    # `done` vectors of weights come before these. A fetch_stride below 0 prefetches along rows.
    cdef vec sums[MAX_HEAD_VECTORS][MAX_HEAD_ROWS]
    cdef vec earlier[REGISTERS]
    cdef vec weights[MAX_HEAD_VECTORS]
    cdef vec joined[QUAD]
    cdef vec value
    cdef const real* x = opaque(given.data)
    cdef const real* row_end = x + head.width
    cdef const real* ahead
    cdef real* kept
    cdef const real* w = opaque(head.w + weight_place(head, done * LANES))
    cdef const char* fetch = fetching[0]
    cdef Py_ssize_t left, x_stride = given.stride, w_stride = group_stride(head), at, z_stride
    cdef int i, v, group, first, segment = 0, terms = quads * QUAD
    while True:
        for v in range(vectors):
            for i in range(rows):
                sums[v][i] = vset(0)
        left = segment_length(head, segment)
        while left >= terms:
            if fetch_stride < 0:
                ahead = x + ROW_LOOKAHEAD // sizeof(real)
                if ahead >= row_end:  # on to the next block's rows
                    ahead = opaque(ahead + rows * x_stride - head.width)
                for i in range(rows):
                    prefetch(ahead + i * x_stride)
            elif fetch_stride:
                for i in range(pieces(rows * quads, 4)):
                    prefetch(fetch + i * LINE)
            for v in range(vectors):
                weights[v] = pin(vload(w + weight_place(head, v * LANES)))
            for i in range(rows):
                for v in range(vectors):
                    if v == 0 or QUADS == 1 and quads == 2:
                        value = pin(spread(quads, v, x + i * x_stride, terms))
                    sums[v][i] = vfma(value, weights[v], sums[v][i])
            x, w, fetch, left = opaque(x + terms), w + w_stride, fetch + fetch_stride, left - terms
        if left:
            for i in range(rows):
                for v in range(vectors):
                    sums[v][i] = vfma(spread(quads, v, x + i * x_stride, left),
                                      vload(w + weight_place(head, v * LANES)), sums[v][i])
        kept = <real*>opaque(<real*>earlier)  # or the compiler tries to hold these in registers
        if segment:
            for v in range(vectors):
                for i in range(rows):
                    sums[v][i] = vadd(vload(kept + (v * rows + i) * LANES), sums[v][i])
        segment += 1
        if segment == head.segments:
            break
        for v in range(vectors):
            for i in range(rows):
                vstore(kept + (v * rows + i) * LANES, sums[v][i])
    z_stride = y.stride
    for v in range(pieces(vectors, quads)):
        at = <size_t>done // quads + v
        for group in range(pieces(rows, QUAD)):
            first = min(group * QUAD, rows - QUAD)
            for i in range(QUAD):
                joined[i] = as_quads(quads, sums[v * quads][first + i],
                                     sums[min(v * quads + 1, vectors - 1)][first + i])
            vstore_quads(<real*>opaque(y.data + at * QUADS * z_stride + first), z_stride,
                         vadd(fold_quads(joined), vload(head.bias + at * LANES)))
    fetching[0] = fetch


cdef inline int head_vectors(int rows) noexcept nogil:
    # The sums, one row of weights and a broadcast group fill the registers.
    return (REGISTERS - 1) // (rows + 1)


cdef inline Py_ssize_t next_vectors(int quads, Py_ssize_t left, int most) noexcept nogil:
    # Only the last pass may end in the middle of a pair.
    if left <= most or quads == 1 and not BY_STRIPS:
        return next_count(left, most)
    return round_up(next_count(left, most // 2 * 2), 2) if quads == 1 else most // 2 * 2


cdef inline void head_rows(int rows, int quads, const Head* head, const Tile* x, const Tile* y,
                           Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t total = pieces(y.width * quads, QUADS), done = 0, vectors, fetch_stride = 0
    cdef int most = head_vectors(rows)
    cdef Tile block = x[0], results = y[0]
    block.data += row * x.stride
    results.data += row
    cdef const char* fetch = <const char*>block.data
    if x.cold:  # in address order, evenly over the block's steps
        fetch += rows * x.stride * sizeof(real) + HEAD_LOOKAHEAD
        fetch_stride = pieces(rows * quads * QUAD * sizeof(real), pieces(total, most)) + 1
        if total <= most and x.width >= LONG_ROW:  # a whole block would not stay in the cache
            fetch_stride = -1
    while done < total:
        vectors = next_vectors(quads, total - done, most)
        with_constant(vectors, most, head_block, rows, quads, head, &block, done, &fetch,
                      fetch_stride, &results)
        done += vectors


cdef inline void head_row_group(int vectors, int together, int quads, const Head* head,
                                const real* x, Py_ssize_t done, real* totals) noexcept nogil:
    # Takes this many segments at a time.
    cdef vec sums[MAX_SEGMENTS][MAX_ROW_VECTORS]
    cdef vec earlier[MAX_ROW_VECTORS]
    cdef vec value
    cdef const real* w = head.w + weight_place(head, done * LANES)
    cdef real* kept = <real*>opaque(<real*>earlier)
    cdef bint is_last
    cdef int s, v, first = 0, last = together - 1, terms = quads * QUAD
    cdef Py_ssize_t k = 0, stop, w_stride = group_stride(head)
    cdef Py_ssize_t w_gap = <size_t>head.segment // terms * w_stride
    while True:
        for s in range(together):
            for v in range(vectors):
                sums[s][v] = vset(0)
        stop = k + head.segment
        while k < stop:
            for s in range(together):
                for v in range(vectors):
                    sums[s][v] = vfma(spread(quads, v, x + s * head.segment + k, terms),
                                      vload(w + s * w_gap + weight_place(head, v * LANES)),
                                      sums[s][v])
            k, w = k + terms, w + w_stride
        k, w = k + last * head.segment, w + last * w_gap
        is_last = together == MAX_SEGMENTS or first + together == head.segments
        while is_last and k < head.width:
            for v in range(vectors):
                sums[last][v] = vfma(spread(quads, v, x + k, head.width - k),
                                     vload(w + weight_place(head, v * LANES)), sums[last][v])
            k, w = k + terms, w + w_stride
        for v in range(vectors):
            if first:
                sums[0][v] = vadd(vload(kept + v * LANES), sums[0][v])
            for s in range(1, together):
                sums[0][v] = vadd(sums[0][v], sums[s][v])
        if is_last:
            break
        first += together
        for v in range(vectors):
            vstore(kept + v * LANES, sums[0][v])
    for v in range(pieces(vectors, quads)):
        value = as_quads(quads, sums[0][v * quads], sums[0][min(v * quads + 1, vectors - 1)])
        vstore(totals + v * LANES, vadd(fold_four(value, value, value, value, QUAD, 1),
                                        vload(head.bias + (<size_t>done // quads + v) * LANES)))


cdef inline void head_row_groups(int together, int quads, const Head* head, Py_ssize_t outputs,
                                 const real* x, real* z, Py_ssize_t z_stride) noexcept nogil:
    cdef real totals[MAX_ROW_VECTORS * LANES]
    cdef Py_ssize_t total = pieces(outputs * quads, QUADS), done = 0, vectors, first, j
    cdef int most = MAX_ROW_VECTORS // together
    while done < total:
        vectors, first = next_vectors(quads, total - done, most), <size_t>done // quads * QUADS
        with_constant(vectors, most, head_row_group, together, quads, head, x, done, totals)
        for j in range(min(pieces(vectors, quads) * QUADS, outputs - first)):
            z[(first + j) * z_stride] = totals[j * QUAD]
        done += vectors


cdef inline void head_column_block(int outputs, int terms, const Head* head, const real* x,
                                   Py_ssize_t x_stride, Py_ssize_t first, real* z,
                                   Py_ssize_t z_stride) noexcept nogil:
    # One vector of rows, stored by columns.
    cdef vec sums[MAX_HEAD_VECTORS][MAX_TERMS]
    cdef vec totals[MAX_HEAD_VECTORS][MAX_TERMS]
    cdef vec value
    cdef const real* w = head.w if BY_STRIPS else head.w + first * terms
    cdef Py_ssize_t left
    cdef Py_ssize_t places[MAX_HEAD_VECTORS]
    cdef int j, term, segment
    for j in range(outputs):
        places[j] = weight_place(head, (first + j) * terms) if BY_STRIPS else j * terms
    for segment in range(head.segments):
        for j in range(outputs):
            for term in range(terms):
                sums[j][term] = vset(0)
        left = segment_length(head, segment)
        while left > 0:
            for term in range(terms):
                value = pin(vload(x + term * x_stride)) if term < left else vset(0)
                for j in range(outputs):
                    sums[j][term] = vfma(value, vset(w[places[j] + term]), sums[j][term])
            x, w, left = x + terms * x_stride, w + group_stride(head), left - terms
        for j in range(outputs):
            for term in range(terms):
                totals[j][term] = vadd(totals[j][term], sums[j][term]) if segment else sums[j][term]
    for j in range(outputs):
        vstore(z + (first + j) * z_stride,
               vadd(halve(totals[j], terms), vset(head.bias[(first + j) * terms_in(1)])))


cdef inline void head_lanes(int quads, const Head* head, Py_ssize_t outputs, const real* x,
                            Py_ssize_t x_stride, real* z, Py_ssize_t z_stride) noexcept nogil:
    cdef Py_ssize_t done = 0, count
    cdef int most = min(MAX_HEAD_VECTORS, (REGISTERS - 4) // terms_in(quads))
    while done < outputs:
        count = next_count(outputs - done, most)
        with_constant(count, most, head_column_block, terms_in(quads), head, x, x_stride, done, z,
                      z_stride)
        done += count


cdef inline void head_row_of(int quads, const Head* head, Py_ssize_t outputs, const real* x,
                             real* z, Py_ssize_t z_stride) noexcept nogil:
    # As many segments at once as leaves the weights to be read in one pass.
    cdef Py_ssize_t total = pieces(outputs * quads, QUADS)
    if LANES == 1:
        head_lanes(quads, head, outputs, x, 1, z, z_stride)
    elif head.segments == 4 and 4 * total <= MAX_ROW_VECTORS:
        head_row_groups(4, quads, head, outputs, x, z, z_stride)
    elif head.segments > 1 and 2 * total <= MAX_ROW_VECTORS:
        head_row_groups(2, quads, head, outputs, x, z, z_stride)
    else:
        head_row_groups(1, quads, head, outputs, x, z, z_stride)


cdef void head_row_into(const Step* step, const real* x, real* z,
                        Py_ssize_t z_stride) noexcept nogil:
    cdef Head head = head_of(step)
    with_constant(step.quads, 2, head_row_of, &head, step.outputs, x, z, z_stride)


cdef inline void head_row(const Step* step, const real* x, real* z) noexcept nogil:
    vstore(z + round_up(step.outputs, LANES) - LANES, vset(0))
    head_row_into(step, x, z, 1)


cdef inline void head_tile(int quads, const Step* step, const Tile* x,
                           const Tile* y) noexcept nogil:
    # A last block overlaps the one before it.
    cdef Head head = head_of(step)
    cdef Py_ssize_t row = 0, total = pieces(step.outputs * quads, QUADS)
    cdef int tallest = 8 if total <= head_vectors(8) else 6
    if head_vectors(6) < total <= head_vectors(4):  # one pass rather than two
        tallest = 4
    if x.cold == LOOKAHEAD and total <= 3 and quads == 2 and 8 * STRIP <= x.width < LONG_ROW:
        tallest = 4  # memory sets the pace, and a smaller block keeps its reads closer to in order
    while row < x.rows:
        if x.by_columns:
            head_lanes(quads, &head, step.outputs, x.data + row, x.stride, y.data + row, y.stride)
            row += LANES
        elif LANES == 1 or x.rows < 4:
            head_row_into(step, x.data + row * x.stride, y.data + row, y.stride)
            row += 1
        elif tallest == 8 and x.rows - row > 6 and x.rows >= 8:
            head_rows(8, quads, &head, x, y, min(row, x.rows - 8))
            row += 8
        elif tallest > 4 and x.rows - row > 4 and x.rows >= 6:
            head_rows(6, quads, &head, x, y, min(row, x.rows - 6))
            row += 6
        else:
            head_rows(4, quads, &head, x, y, min(row, x.rows - 4))
            row += 4


cdef void head_layer(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    # y is by columns, with room for four outputs at a time.
    clear_padding(y)
    with_constant(step.quads, 2, head_tile, step, x, y)
