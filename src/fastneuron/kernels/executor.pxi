# Carrying one row, or one tile after another, through every step.

cdef const real* run_row(const Step* step, const Step* end, const real* x, real* spare,
                         real* other) noexcept nogil:
    # Steps without weights work in place, so x is in `other` if the first step is one of them.
    cdef real* z = other
    while step < end:
        if step.op >= PREPARE:
            z, spare = spare, z
            if step.op == DOT:
                dot_row(step, x, z)
            elif step.op == CHAIN:
                chain_row(step, x, z)
            else:
                prepare_row(step, x, z)
        elif step.op >= SOFTMAX:
            combine_row(step.op, z, step.inputs)
        else:
            activate(step.op, z, z, round_up(step.inputs, LANES), step.alpha)
        x = z
        step += 1
    return x


cdef const void* score_row(const Steps* steps, const void* x, void* a, void* b) noexcept nogil:
    return run_row(steps.items, steps.items + steps.count, <const real*>x, <real*>a, <real*>b)


cdef struct Buffers:
    real* spare
    real* used


cdef inline real* claim(Buffers* buffers) noexcept nogil:
    buffers.spare, buffers.used = buffers.used, buffers.spare
    return buffers.used


cdef inline void turn(Tile* tile, bint by_columns, Buffers* buffers) noexcept nogil:
    if tile.by_columns != by_columns:
        tile[0] = transposed(tile, claim(buffers))


cdef inline Tile weigh(const Step* step, Tile x, bint prefer_columns, Buffers* buffers, real* out,
                       Ahead* ahead) noexcept nogil:
    # Writes straight into `out`, where that is given and the layout allows.
    cdef bint narrow = step.op == CHAIN and is_narrow_neuron(step, &x)
    cdef Tile y
    if (prefer_columns and not narrow) or step.op == DOT:
        turn(&x, prefer_columns, buffers)
    if prefer_columns or narrow or step.op == DOT:
        y = column_tile(claim(buffers), x.rows, step.outputs)
        if out and y.width == 1 and y.step == y.rows:
            y.data = out
    elif out:
        y = Tile(out, x.rows, step.outputs, step.outputs, False)
    else:
        y = row_tile(claim(buffers), x.rows, step.outputs)
    if narrow:
        clear_padding(&y)
        narrow_neuron(step, &x, y.data)
    elif step.op == CHAIN:
        chain(step, &x, &y, ahead)
    elif x.by_columns:
        dot_columns(step, &x, &y)
    else:
        dot_rows(step, &x, &y, ahead)
    return y


cdef inline Tile run_tile(const Plan* plan, Py_ssize_t first, Tile tile, Buffers* buffers,
                          real* out, Ahead* ahead) noexcept nogil:
    cdef const Step* step
    cdef Py_ssize_t i, row, last = plan.steps.count - 1
    while last > 0 and plan.steps.items[last].op < SOFTMAX:
        last -= 1
    for i in range(first, plan.steps.count):
        step = plan.steps.items + i
        if step.op >= CHAIN:
            tile = weigh(step, tile, i >= plan.turn, buffers, out if i == last else NULL, ahead)
        elif step.op == PREPARE:
            if i >= plan.turn:
                turn(&tile, True, buffers)
            tile = prepare(step, &tile, claim(buffers))
        elif step.op < SOFTMAX:
            if i == plan.turn and tile.data != out:
                turn(&tile, True, buffers)
            activate(step.op, tile.data, tile.data, extent(&tile), step.alpha)
        else:
            if i >= plan.turn or step.op == MIRROR:
                turn(&tile, True, buffers)
            if tile.by_columns:
                combine_columns(step.op, &tile)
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


cdef Fault write_labels(const Tile* tile, const Target* target, Py_ssize_t start) noexcept nogil:
    cdef char* into = target.data + start * target.row_step * target.label_size
    cdef int power
    for power in range(5):  # a copy of a constant size needs no call
        if target.label_size == 1 << power:
            return write_labels_of(1 << power, tile, target.labels, into)
    return write_labels_of(target.label_size, tile, target.labels, into)


cdef Fault score_tile(const Plan* plan, Py_ssize_t start, Py_ssize_t rows, Buffers buffers,
                      Ahead* ahead) noexcept nogil:
    cdef const Source* source = plan.source
    cdef const Steps* steps = plan.steps
    cdef Py_ssize_t first = 0
    cdef real* out = <real*>plan.target.data + start * plan.target.row_step
    cdef bint direct = not plan.target.labels and plan.target.row_step == steps.outputs
    cdef Tile tile
    if plan.borrow and (source.column_step == sizeof(real) or (rows > 1 and rows % LANES == 0)):
        tile = borrow_matrix(source, start, rows, steps.inputs)
    elif source.form == MATRIX:
        tile = load_matrix(source, start, rows, steps.inputs, claim(&buffers))
    elif source.form == COLUMNS:
        tile = load_frame(source, start, rows, steps.inputs, claim(&buffers))
    elif load_sparse(source, steps, start, rows, claim(&buffers), &tile):
        first = source.weights_by_input != NULL
    else:
        return BAD_INDEX

    if rows == 1:
        tile = row_tile(<real*>run_row(steps.items + first, steps.items + steps.count,
                                       tile.data, buffers.spare, buffers.used), 1, steps.outputs)
    else:
        tile = run_tile(plan, first, tile, &buffers, out if direct else NULL, ahead)

    if plan.target.labels:
        return write_labels(&tile, &plan.target, start)
    if tile.data != out:
        write_rows(&tile, out, plan.target.row_step)
    return NO_FAULT


cdef inline Ahead look_ahead(const Plan* plan) noexcept nogil:
    cdef const Source* source = plan.source
    cdef Ahead ahead = Ahead(NULL, NULL, 0)
    cdef Py_ssize_t i, products = 1
    if source.form == MATRIX and 0 < source.row_step <= 2 * plan.steps.inputs * source.column_step:
        if not runs_down_columns(source, plan.steps.inputs) and source.rows > plan.tile_rows:
            for i in range(plan.steps.count):
                if plan.steps.items[i].op >= CHAIN:
                    products += plan.steps.items[i].inputs * plan.steps.items[i].outputs
            ahead.rate = 1.1 * source.row_step * LANES / products
    return ahead


cdef Fault score(const Plan* plan, Py_ssize_t start, Py_ssize_t stop, void* scratch) noexcept nogil:
    cdef const Source* source = plan.source
    cdef real* halfway = <real*>(<char*>scratch + plan.scratch_bytes // 2)
    cdef Buffers buffers = Buffers(<real*>scratch, halfway)
    cdef Ahead ahead = look_ahead(plan)
    cdef Fault fault = NO_FAULT
    cdef Py_ssize_t rows
    while start < stop and not fault:
        rows = min(stop - start, plan.tile_rows)
        if plan.borrow and source.column_step != sizeof(real) and rows > LANES:
            rows -= rows % LANES  # borrowed columns have no room for a ragged vector
        if ahead.rate:
            ahead.next = source.data + (start + rows) * source.row_step
            ahead.end = ahead.next + min(rows, source.rows - start - rows) * source.row_step
        fault = score_tile(plan, start, rows, buffers, &ahead)
        start += rows
    return fault
