# Carrying one row, or one tile after another, through every step.

cdef const real* run_row(const Step* step, const Step* end, const real* x, real* spare,
                         real* other, const Team* team) noexcept nogil:
    # Steps without weights work in place, so x is in `other` if the first step is one of them.
    cdef real* z = other
    cdef Tile given, results
    while step < end:
        if step.op >= PREPARE:
            z, spare = spare, z
            if step.op == DOT:
                dot_row(step, x, z)
            elif step.op == HEAD:
                head_row(step, x, z)
            elif step.op == CHAIN and not is_shared(step, team):
                chain_row(step, x, z)
            elif step.op == PREPARE:
                prepare_row(step, x, z)
            else:
                given, results = row_tile(<real*>x, 1, step.inputs), row_tile(z, 1, step.outputs)
                if step.op == CHAIN:
                    share_chain(step, &given, &results, team)
                else:
                    write_shares(step, &given, &results)
        elif step.op >= SOFTMAX:
            combine_row(step.op, z, step.inputs)
        else:
            activate(step.op, z, z, round_up(step.inputs, LANES), step.alpha)
        x = z
        step += 1
    return x


cdef const void* score_row(const Steps* steps, const void* x, void* a, void* b) noexcept nogil:
    return run_row(steps.items, steps.items + steps.count, <const real*>x, <real*>a, <real*>b, NULL)


cdef enum:
    MAX_RESULT_FETCH = 4096
    FETCH_RUN = 8 * LANES
    MOST_FETCH = 24 * LINE  # about what memory delivers while a run is activated


cdef struct Desk:
    # A thread's two buffers. Each step that cannot work in place writes to the other one.
    real* buffers[2]
    Tile tiles[2]
    int current
    Ahead ahead, results_ahead
    const Team* team


cdef inline Tile* next_tile(Desk* desk, Py_ssize_t rows, Py_ssize_t width,
                            bint by_columns) noexcept nogil:
    desk.current ^= 1
    cdef Tile* tile = desk.tiles + desk.current
    tile.data, tile.rows, tile.width = desk.buffers[desk.current], rows, width
    tile.step = round_up(rows if by_columns else width, LANES)
    tile.by_columns, tile.kind, tile.cold = by_columns, real_kind(), False
    return tile


cdef inline Tile* turned(Desk* desk, Tile* x, bint by_columns) noexcept nogil:
    cdef Tile* y = x
    if x.by_columns != by_columns:
        y = next_tile(desk, x.rows, x.width, by_columns)
        transpose(x, y, &desk.ahead)
    return y


cdef inline Tile* weigh(Desk* desk, const Step* step, Tile* x, bint prefer_columns,
                        real* out) noexcept nogil:
    # Writes straight into `out`, where that is given and the layout allows.
    cdef bint narrow = is_narrow_neuron(step, step.inputs if x.by_columns else x.step) and (
        x.by_columns or x.rows >= LANES)
    cdef Tile* y
    if prefer_columns and not x.by_columns and x.rows >= LANES and is_narrow_layer(step):
        y = next_tile(desk, x.rows, step.outputs, True)
        narrow_layer(step, x, y)
        return y
    if (prefer_columns and not narrow) or step.op != CHAIN:
        x = turned(desk, x, prefer_columns)
    y = next_tile(desk, x.rows, step.outputs, prefer_columns or narrow or step.op != CHAIN)
    if out and not y.by_columns:
        y.data, y.step = out, y.width
    elif out and y.width == 1 and (y.step == y.rows or narrow and not x.by_columns):
        y.data, y.step = out, y.rows
    if narrow:
        clear_padding(y)
        narrow_neuron(step, x, y.data)
    elif is_shared(step, desk.team) and not y.by_columns:
        share_chain(step, x, y, desk.team)
    elif step.op == CHAIN:
        chain(step, x, y, &desk.ahead)
    elif step.op == HEAD:
        head_layer(step, x, y)
    elif x.by_columns and x.cold:
        sweep_neuron(step, x, y, desk.buffers[desk.current] + extent(y))
    elif x.by_columns:
        dot_columns(step, x, y)
    else:
        dot_neuron(step, x, y)
    return y


cdef void apply_and_fetch(Desk* desk, const Step* step, const Tile* tile) noexcept nogil:
    # In short runs with prefetches between them, or memory would stand idle meanwhile.
    cdef bint elementwise = step.op < SOFTMAX
    cdef Py_ssize_t total = extent(tile) if elementwise else tile.step
    cdef Py_ssize_t run = FETCH_RUN if elementwise else TOGETHER * LANES
    cdef Py_ssize_t runs = pieces(total, run), i
    cdef Py_ssize_t input_share = min(share_of(&desk.ahead, runs), MOST_FETCH)
    cdef Py_ssize_t result_share = share_of(&desk.results_ahead, runs)
    cdef Tile part = tile[0]
    for i in range(runs):
        fetch_ahead(&desk.ahead, input_share)
        fetch_ahead(&desk.results_ahead, result_share)
        part.data, part.rows = tile.data + i * run, min(run, total - i * run)
        if elementwise:
            activate(step.op, part.data, part.data, part.rows, step.alpha)
        else:
            combine_columns(step.op, &part)


cdef inline Tile* run_tile(const Plan* plan, Desk* desk, Py_ssize_t first, Tile* tile,
                           real* out) noexcept nogil:
    cdef const Step* step
    cdef Tile* before
    cdef bint prefer_columns
    cdef Py_ssize_t i, row, last = plan.steps.count - 1
    while last > 0 and plan.steps.items[last].op < SOFTMAX:
        last -= 1
    for i in range(first, plan.steps.count):
        step = plan.steps.items + i
        prefer_columns = plan.turn <= i < plan.turn_back
        if step.op >= CHAIN:
            tile = weigh(desk, step, tile, prefer_columns, out if i == last else NULL)
            continue
        if step.op == SHARES:
            before = turned(desk, tile, False)
            tile = next_tile(desk, before.rows, step.outputs, False)
            if out:
                tile.data, tile.step = out, step.outputs
            write_shares(step, before, tile)
            continue
        if (prefer_columns and tile.data != out) or step.op == MIRROR:
            tile = turned(desk, tile, True)
        if step.op == PREPARE:
            before, tile = tile, next_tile(desk, tile.rows, tile.width, tile.by_columns)
            prepare(step, before, tile)
        elif plan.streams and i == plan.steps.count - 1 and (step.op < SOFTMAX or tile.by_columns):
            apply_and_fetch(desk, step, tile)
        elif step.op < SOFTMAX:
            activate(step.op, tile.data, tile.data, extent(tile), step.alpha)
        elif tile.by_columns:
            combine_columns(step.op, tile)
        else:
            for row in range(tile.rows):
                combine_row(step.op, tile.data + row * tile.step, tile.width)
        tile.width = step.outputs
    return tile


cdef inline Fault write_labels_of(Py_ssize_t size, const Tile* tile, const char* labels,
                                  char* into) noexcept nogil:
    cdef Py_ssize_t i, j, rows = tile.rows, width = tile.width
    cdef Py_ssize_t row_step = 1 if tile.by_columns else tile.step
    cdef const real* column
    cdef real choice
    for j in range(width):
        column = tile.data + j * (tile.step if tile.by_columns else 1)
        for i in range(rows):
            choice = column[i * row_step]
            if choice != choice:
                return UNDECIDED
            memcpy(into + (i * width + j) * size, labels + <Py_ssize_t>choice * size, size)
    return NO_FAULT


cdef inline void write_words(int words, const Tile* tile, const char* labels, char* into,
                             Fault* fault) noexcept nogil:
    fault[0] = write_labels_of(4 * words, tile, labels, into)


cdef Fault write_labels(const Tile* tile, const Target* target, Py_ssize_t start) noexcept nogil:
    cdef char* into = target.data + start * target.row_step * target.label_size
    cdef Fault fault = NO_FAULT
    # A copy of a constant size needs no call. Text takes a word for each character.
    if target.label_size == 1:
        return write_labels_of(1, tile, target.labels, into)
    if target.label_size % 4 or not 0 < target.label_size <= 64:
        return write_labels_of(target.label_size, tile, target.labels, into)
    with_constant(target.label_size // 4, 16, write_words, tile, target.labels, into, &fault)
    return fault


cdef inline Fault score_tile(const Plan* plan, Desk* desk, Py_ssize_t start,
                             Py_ssize_t rows, bint borrow) noexcept nogil:
    cdef const Source* source = plan.source
    cdef const Steps* steps = plan.steps
    cdef Py_ssize_t first = 0
    cdef real* out = <real*>plan.target.data + start * plan.target.row_step
    cdef bint direct = not plan.target.labels and plan.target.row_step == steps.outputs
    cdef Tile* tile = next_tile(desk, rows, steps.inputs, True)
    if borrow:
        borrow_matrix(source, start, tile)
    elif source.form == MATRIX:
        load_matrix(source, start, tile)
    elif source.form == COLUMNS:
        load_frame(source, start, tile)
    elif load_sparse(source, steps, start, tile):
        first = source.weights_by_input != NULL
    else:
        return BAD_INDEX

    if rows == 1:
        tile.data = <real*>run_row(steps.items + first, steps.items + steps.count, tile.data,
                                   desk.buffers[desk.current ^ 1], desk.buffers[desk.current],
                                   plan.team)
        tile.width, tile.by_columns = steps.outputs, False
    else:
        tile = run_tile(plan, desk, first, tile, out if direct else NULL)

    if plan.target.labels:
        return write_labels(tile, &plan.target, start)
    if tile.data != out:
        write_rows(tile, out, plan.target.row_step)
    return NO_FAULT


cdef inline Py_ssize_t borrowable(const Plan* plan, Py_ssize_t start,
                                  Py_ssize_t rows) noexcept nogil:
    # How many of these rows can be read in place without a vector passing the source's end.
    cdef const Source* source = plan.source
    if not plan.borrow:
        return 0
    if source.kind != real_kind():
        rows = min(rows, source.rows - 1 - start)  # half a vector fits in the next row
    elif source.column_step != sizeof(real):
        rows -= rows % LANES
    else:
        return rows
    return rows if rows > 1 else 0


cdef Fault score(const Plan* plan, Py_ssize_t start, Py_ssize_t stop, void* scratch) noexcept nogil:
    cdef const Source* source = plan.source
    cdef Fault fault = NO_FAULT
    cdef Py_ssize_t rows, lent, following
    cdef Py_ssize_t result_bytes = plan.target.row_step * (
        plan.target.label_size if plan.target.labels else <Py_ssize_t>sizeof(real))
    cdef Desk desk
    desk.buffers = [<real*>scratch, <real*>(<char*>scratch + plan.scratch_bytes // 2)]
    desk.current, desk.ahead, desk.team = 0, Ahead(NULL, NULL, plan.fetch_rate, NULL), plan.team
    desk.results_ahead = desk.ahead
    if plan.streams and plan.steps.outputs > 1:
        desk.ahead.then = &desk.results_ahead
    while start < stop and not fault:
        rows = min(stop - start, plan.tile_rows)
        lent = borrowable(plan, start, rows)
        rows = lent or (min(rows, LANES) if plan.borrow else rows)
        if plan.fetch_rate:
            following = min(rows, source.rows - start - rows)
            aim(&desk.ahead, source.data, source.row_step, start + rows, following)
            aim(&desk.results_ahead, plan.target.data, result_bytes, start + rows, following)
            if desk.ahead.then:  # or storing them would wait for memory
                prefetch_span(plan.target.data + start * result_bytes,
                              min(rows * result_bytes, MAX_RESULT_FETCH))
        fault = score_tile(plan, &desk, start, rows, lent > 0)
        start += rows
    return fault
