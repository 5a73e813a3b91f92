# Sums in CHAIN order, as the matrix product C = start + A B. A's values are broadcast and B's
# are loaded as vectors, so one register block serves both layouts: A is the rows and B the
# weights, or A is the weights and B the columns.

cdef enum:
    # A block's sums, one row of B and a broadcast value fill the registers.
    BLOCK_ROWS = 6
    BLOCK_VECTORS = REGISTERS // 8
    # A single row needs this many sums under way to hide the latency of an FMA.
    ROW_VECTORS = 8
    SHALLOW = 5  # inputs: up to this many, a block of weights and their bias fit in the registers
    MAX_KEPT = 16  # the same for a block of one vector
    # A pass over this much depth keeps its part of B in the second-level cache.
    PASS_DEPTH = 1024
    # For a single row, looking for zeros pays in a layer with more inputs and outputs than these.
    FEW_INPUTS = 64
    FEW_OUTPUTS = 4 * STRIP
    MAX_PICKS = 4096  # on the stack


cdef struct Product:
    Py_ssize_t rows, columns, depth
    const real* a
    Py_ssize_t a_row_stride, a_depth_stride
    const real* b
    Py_ssize_t b_strip_stride, b_depth_stride
    real* c
    Py_ssize_t c_stride
    const real* start
    Py_ssize_t start_stride  # from row to row
    bint start_is_scalar  # one value for a whole row
    bint relu
    # C is written once and its rows lie end to end, so a row's last vector may run into the next
    # rows, which are written later. Storing part of a vector is slow.
    bint may_spill


cdef inline void multiply_block(int rows, int vectors, const Product* p, Py_ssize_t i,
                                Py_ssize_t j, const char* fetch, Py_ssize_t fetch_stride,
                                const uint16_t* picks) noexcept nogil:
    # `picks`, where given, lists the places along the depth to use.
    cdef vec sums[BLOCK_ROWS][ROW_VECTORS]
    cdef vec loaded[ROW_VECTORS]
    cdef vec value
    cdef const real* a = p.a + i * p.a_row_stride
    cdef const real* b = p.b + <size_t>j // STRIP * p.b_strip_stride + <size_t>j % STRIP
    cdef const real* first_a = a
    cdef const real* first_b = b
    cdef const real* start = p.start + i * p.start_stride
    cdef real* c = p.c + i * p.c_stride + j
    cdef Py_ssize_t c_stride = p.c_stride, k
    cdef Py_ssize_t last_lanes = p.columns - j - (vectors - 1) * LANES
    cdef int m, v

    if p.start_is_scalar:
        for m in range(rows):
            for v in range(vectors):
                sums[m][v] = vset(start[m * p.start_stride])
    else:
        for m in range(rows):
            for v in range(vectors):
                if v == vectors - 1 and last_lanes < LANES and p.start_stride:  # a bias is padded
                    sums[m][v] = vload_part(start + m * p.start_stride + j + v * LANES, last_lanes)
                else:
                    sums[m][v] = vload(start + m * p.start_stride + j + v * LANES)

    for k in range(p.depth):
        if picks:
            a, b = first_a + picks[k] * p.a_depth_stride, first_b + picks[k] * p.b_depth_stride
        for v in range(vectors):
            loaded[v] = vload(b + v // PARTS * p.b_strip_stride + v % PARTS * LANES)
            if rows > 1:
                loaded[v] = pin(loaded[v])
        for m in range(rows):
            value = vset(a[m * p.a_row_stride])
            for v in range(vectors):
                sums[m][v] = vfma(value, loaded[v], sums[m][v])
        a += p.a_depth_stride
        b += p.b_depth_stride
        if rows > 1:
            prefetch_far(fetch)
            fetch += fetch_stride

    if p.relu:
        for m in range(rows):
            for v in range(vectors):
                sums[m][v] = relu_of(sums[m][v])
    if rows > 1 and p.may_spill and (p.rows - i - rows) * c_stride >= LANES:
        last_lanes = LANES
    for m in range(rows):
        for v in range(vectors):
            if v == vectors - 1 and last_lanes < LANES:
                vstore_part(c + m * c_stride + v * LANES, sums[m][v], last_lanes)
            else:
                vstore(c + m * c_stride + v * LANES, sums[m][v])


cdef inline Py_ssize_t next_count(Py_ssize_t left, Py_ssize_t most) noexcept nogil:
    # The last two groups share evenly, since a very small one would leave the FMA units idle.
    return most if left >= 2 * most else left if left <= most else (left + 1) // 2


cdef inline void multiply_shallow(int depth, int vectors, const Product* given, Py_ssize_t j,
                                  Py_ssize_t* rows_done) noexcept nogil:
    # With so few inputs B stays in registers, and a block would cost more to set up than to sum.
    cdef Product p = given[0]
    cdef vec kept[MAX_KEPT][BLOCK_VECTORS]
    cdef vec start[BLOCK_VECTORS]
    cdef vec sums[4][BLOCK_VECTORS]
    cdef vec value
    cdef const real* b = p.b + <size_t>j // STRIP * p.b_strip_stride + <size_t>j % STRIP
    cdef const real* a
    cdef int k, v, m, rows = 4 // vectors  # so that several sums are under way
    # Only rows that have room to spill.
    cdef Py_ssize_t i = 0, stop = p.rows - pieces(-p.columns & (LANES - 1), p.c_stride)
    for v in range(vectors):
        start[v] = vset(0) if p.start_is_scalar else vload(p.start + j + v * LANES)
        for k in range(depth):
            kept[k][v] = vload(b + k * p.b_depth_stride + v // PARTS * p.b_strip_stride
                               + v % PARTS * LANES)
    while i + rows <= stop:
        for m in range(rows):
            for v in range(vectors):
                sums[m][v] = vset(p.start[i + m]) if p.start_is_scalar else start[v]
        a = p.a
        for k in range(depth):
            for m in range(rows):
                value = vset(a[m * p.a_row_stride])
                for v in range(vectors):
                    sums[m][v] = vfma(value, kept[k][v], sums[m][v])
            a = opaque(a + p.a_depth_stride) if depth > SHALLOW else a + p.a_depth_stride
        for m in range(rows):
            for v in range(vectors):
                vstore(p.c + j + v * LANES, relu_of(sums[m][v]) if p.relu else sums[m][v])
            p.c += p.c_stride
        p.a, i = p.a + rows * p.a_row_stride, i + rows
    rows_done[0] = i


cdef inline void multiply_group(int vectors, const Product* p, Py_ssize_t j,
                                Prefetcher* prefetcher) noexcept nogil:
    cdef int tallest = min(BLOCK_ROWS, BLOCK_ROWS * BLOCK_VECTORS // vectors)
    cdef Py_ssize_t i = 0, rows, fmas = tallest * vectors
    cdef Py_ssize_t fetch_stride = min(<Py_ssize_t>(prefetcher.rate * fmas) + 1, LINE)
    # A few weights that spill to the stack still cost less than setting up blocks.
    cdef int deepest = SHALLOW if vectors > 2 else max(min((REGISTERS - 5) // vectors, MAX_KEPT), 8)
    if p.may_spill and p.depth <= deepest and vectors <= BLOCK_VECTORS:
        with_constant(p.depth, deepest, multiply_shallow, vectors, p, j, &i)
    while i < p.rows:
        rows = next_count(p.rows - i, tallest)
        if prefetcher.next >= prefetcher.end and prefetcher.then:
            prefetcher = prefetcher.then
        if prefetcher.next >= prefetcher.end:
            prefetcher.next, prefetcher.end, fetch_stride = <const char*>p.a, NULL, 0
        with_constant(rows, tallest, multiply_block, vectors, p, i, j, prefetcher.next,
                      fetch_stride, NULL)
        prefetcher.next += fetch_stride * p.depth
        i += rows


cdef void multiply_pass(const Product* p, Prefetcher* prefetcher) noexcept nogil:
    # From the last columns back, so that those which a last vector spills into come after it.
    cdef Py_ssize_t left = pieces(p.columns, LANES), vectors
    while left:
        # A group may not straddle strips unevenly.
        vectors = next_count(left, BLOCK_VECTORS) if PARTS == 1 else (left - 1) % BLOCK_VECTORS + 1
        if HALF_LINES and vectors == 1 and left > 1 and p.depth > SHALLOW:
            vectors = 3  # one alone would wait on its own sums
        left -= vectors
        with_constant(vectors, BLOCK_VECTORS + HALF_LINES, multiply_group, p, left * LANES,
                      prefetcher)


cdef void multiply(Product* p, Prefetcher* prefetcher) noexcept nogil:
    cdef Py_ssize_t left = p.depth
    cdef bint relu = p.relu
    while left:
        p.depth = next_count(left, PASS_DEPTH)
        left -= p.depth
        p.relu = relu and not left
        multiply_pass(p, prefetcher)
        p.a += p.depth * p.a_depth_stride
        p.b += p.depth * p.b_depth_stride
        p.start, p.start_stride, p.start_is_scalar = p.c, p.c_stride, False


cdef void fill_strips(const Step* step, void* strips) noexcept nogil:
    cdef Prefetcher nothing = Prefetcher(NULL, NULL, 0, NULL)
    cdef Py_ssize_t j
    for j in range(pieces(step.outputs, STRIP)):
        move(True, <real*>step.weights + j * STRIP * step.weight_stride, step.weight_stride,
             <real*>strips + j * STRIP * step.inputs, STRIP, min(step.outputs - j * STRIP, STRIP),
             step.inputs, &nothing)


cdef inline Product rows_product(const Step* step, const Tile* x, const Tile* y,
                                 Py_ssize_t columns) noexcept nogil:
    return Product(
        rows=x.rows, columns=columns, depth=step.inputs, a=x.data,
        a_row_stride=between_rows(x), a_depth_stride=x.stride if x.by_columns else 1,
        b=<const real*>step.strips, b_strip_stride=step.inputs * STRIP, b_depth_stride=STRIP,
        c=y.data, c_stride=y.stride, start=<const real*>step.bias, start_stride=0,
        start_is_scalar=False, relu=step.relu,
        may_spill=y.stride in (step.outputs, round_up(step.outputs, LANES))
        and step.inputs <= PASS_DEPTH)


cdef void chain(const Step* step, const Tile* x, const Tile* y,
                Prefetcher* prefetcher) noexcept nogil:
    # A y by columns needs an x by columns; a y by rows takes either.
    cdef Product p
    if y.by_columns:
        p = Product(
            rows=step.outputs, columns=y.stride, depth=step.inputs, a=<const real*>step.weights,
            a_row_stride=step.weight_stride, a_depth_stride=1, b=x.data, b_strip_stride=STRIP,
            b_depth_stride=x.stride, c=y.data, c_stride=y.stride, start=<const real*>step.bias,
            start_stride=1, start_is_scalar=True, relu=step.relu,
            may_spill=step.inputs <= PASS_DEPTH)
    else:
        # Padding, where rows have it, is cheaper to write than to skip.
        p = rows_product(step, x, y, y.width if y.stride % LANES else round_up(y.width, LANES))
    multiply(&p, prefetcher)


cdef inline void multiply_row(int vectors, const Product* p, Py_ssize_t j,
                              const uint16_t* picks) noexcept nogil:
    multiply_block(1, vectors, p, 0, j, NULL, 0, picks)


cdef inline void sum_row(const Step* step, const real* values, real* into, Py_ssize_t terms,
                         const uint16_t* picks) noexcept nogil:
    cdef Tile x = row_tile(<real*>values, 1, step.inputs), y = row_tile(into, 1, step.outputs)
    cdef Product p = rows_product(step, &x, &y, y.stride)
    cdef Py_ssize_t group, j, groups = pieces(y.stride, ROW_VECTORS * LANES), size = y.stride
    # Weights that outgrow the cache are read to and fro, so that each call begins with what the
    # last one left there.
    cdef bint backwards = step.inputs * y.stride * sizeof(real) > caches.second // 2 and flip()
    p.depth = terms
    if groups > 1:  # evenly, since a small last group would wait on its own sums
        size = round_up(pieces(y.stride, groups), min(STRIP, ROW_VECTORS * LANES))
    for group in range(groups):
        j = (groups - 1 - group if backwards else group) * size
        with_constant(<size_t>min(y.stride - j, size) // LANES, ROW_VECTORS, multiply_row, &p, j,
                      picks)


cdef bint sum_nonzeros(const Step* step, const real* values, real* into) noexcept nogil:
    # One row waits on its weights, and those of a zero input need not be read. Leaving a zero out
    # can only keep a sum at -0 where it would have become 0, so such a row is summed again.
    cdef uint16_t picks[MAX_PICKS]
    cdef real minus_zero = -0.0
    cdef Py_ssize_t k, terms = 0
    cdef int zeros = 0, doubtful = 0
    for k in range(step.inputs):
        zeros += values[k] == 0
    if 4 * zeros < step.inputs:
        return False
    for k in range(step.inputs):
        picks[terms] = k
        terms += values[k] != 0
    sum_row(step, values, into, terms, picks)
    for k in range(step.outputs):
        doubtful |= not memcmp(into + k, &minus_zero, sizeof(real))
    return not doubtful


cdef inline void chain_row(const Step* step, const real* values, real* into) noexcept nogil:
    if not (step.outputs > FEW_OUTPUTS and FEW_INPUTS < step.inputs <= MAX_PICKS
            and sum_nonzeros(step, values, into)):
        sum_row(step, values, into, step.inputs, NULL)


cdef struct SharedChain:
    const Step* step
    const Tile* x
    const Tile* y
    Grid grid


cdef void chain_chunk(void* context, Py_ssize_t chunk, int _worker) noexcept nogil:
    cdef const SharedChain* whole = <const SharedChain*>context
    cdef Py_ssize_t down = whole.grid.row_parts, across = whole.grid.strip_parts
    cdef Step step = whole.step[0]
    cdef Tile x = whole.x[0], y = whole.y[0]
    cdef Py_ssize_t strips = pieces(step.outputs, STRIP), row = x.rows * (chunk % down) // down
    cdef Py_ssize_t first = strips * (chunk // down) // across * STRIP
    cdef Prefetcher nothing = Prefetcher(NULL, NULL, 0, NULL)
    x.rows = y.rows = x.rows * (chunk % down + 1) // down - row
    x.data += row * between_rows(&x)
    y.data += row * y.stride + first
    y.width = min(strips * (chunk // down + 1) // across * STRIP, step.outputs) - first
    step.outputs = y.width
    step.bias = <const real*>step.bias + first
    step.strips = <const real*>step.strips + first * step.inputs
    if whole.y.rows == 1:
        chain_row(&step, x.data, y.data)
    else:
        chain(&step, &x, &y, &nothing)


cdef inline bint is_shared(const Step* step, const Team* team) noexcept nogil:
    return team and is_splittable(step, sizeof(real))


cdef void share_chain(const Step* step, const Tile* x, const Tile* y,
                      const Team* team) noexcept nogil:
    cdef Grid grid = even_grid(x.rows, pieces(step.outputs, STRIP), team.threads)
    cdef SharedChain whole = SharedChain(step, x, y, grid)
    team.share(chain_chunk, &whole, grid.row_parts * grid.strip_parts, team.threads)
