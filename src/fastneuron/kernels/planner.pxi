# Choosing a call's tile size, and the step at which tiles turn from rows into columns.
# Neither changes a result. Costs are in vector FMAs.

cdef enum:
    TILE_UNIT = 4 * STRIP  # rows: whole register blocks on every instruction set
    TILE_BYTES = 28 * 1024  # a step's input and output, to stay in the first-level cache
    MOST_TILE_ROWS = 512
    # Weights beyond this come from the last-level cache for each tile, so tiles are taller.
    HEAVY_WEIGHT_BYTES = 512 * 1024
    TALL_TILE_ROWS = 192
    MOST_BUFFER_BYTES = 4 * 1024 * 1024  # each of a thread's two buffers
    TRANSPOSE_COST = 5


cdef inline double row_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(step.outputs, LANES)
    if step.op == CHAIN:
        # A block one vector wide waits on its own FMAs.
        return rows * (vectors if vectors > 1 else 1.5) * (step.inputs + 4)
    if step.op == DOT:
        return rows * step.outputs * (pieces(step.inputs, LANES) * 1.2 + 5)
    if step.op < SOFTMAX or step.op == PREPARE:
        return rows * vectors * (4 if step.op == PREPARE else 12)
    return rows * (40 + 8 * step.inputs)


cdef inline double column_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(rows, LANES)
    if step.op == CHAIN:
        # Unpacked weights stream a little worse.
        return step.outputs * (vectors if vectors > 1 else 1.5) * (step.inputs * 1.03 + 4)
    if step.op == DOT:
        return vectors * step.outputs * (step.inputs * 1.6 + 16)
    return vectors * step.inputs * (4 if step.op == PREPARE else 12 if step.op < SOFTMAX else 20)


cdef Py_ssize_t cheapest_turn(const Steps* steps, Py_ssize_t first, Py_ssize_t rows,
                              bint from_columns) noexcept nogil:
    cdef double turning = TRANSPOSE_COST * pieces(rows, LANES)
    # Relative to staying in rows throughout, working back from the last step.
    cdef double gain = -turning * steps.outputs if steps.outputs > 1 else 0
    cdef double best_gain = 0, total
    cdef Py_ssize_t i, best = steps.count
    cdef const Step* step
    for i in range(steps.count - 1, first - 1, -1):
        step = steps.items + i
        gain += row_cost(step, rows) - column_cost(step, rows)
        total = gain - turning * step.inputs
        if i == first and from_columns:
            total = gain + (turning * step.inputs if step.op == DOT else 0)
        if total > best_gain:
            best, best_gain = i, total
    return best


cdef void make_plan(Plan* plan) noexcept nogil:
    cdef const Steps* steps = plan.steps
    cdef const Source* source = plan.source
    cdef const Step* first = steps.items
    cdef Py_ssize_t size = sizeof(real), i, weights = 0, rows, width
    cdef bint from_columns = source.form == COLUMNS or (
        source.form == MATRIX and runs_down_columns(source, steps.inputs))
    cdef bint presummed = source.form == SPARSE and source.weights_by_input != NULL
    cdef bint neuron = first.op >= CHAIN and first.outputs == 1
    cdef bint read_in_place

    plan.borrow = source.form == MATRIX and source.kind == real_kind() and (
        source.column_step == size or (source.row_step == size and neuron))
    if plan.borrow:
        from_columns = source.column_step != size
    plan.turn = cheapest_turn(steps, presummed, min(source.rows, TILE_UNIT), from_columns)
    if first.op == DOT and not from_columns:
        plan.turn = max(plan.turn, 1)
    elif neuron:
        plan.turn = 0
    read_in_place = presummed or (plan.borrow and first.op == DOT) or (
        plan.borrow and first.op == CHAIN and plan.turn > 0)
    width = round_up(max(steps.widest, 1 if read_in_place else steps.inputs), STRIP)

    for i in range(steps.count):
        if steps.items[i].op >= CHAIN:
            weights += steps.items[i].inputs * steps.items[i].outputs
    rows = min(TILE_BYTES // (2 * width * size), MOST_TILE_ROWS) // TILE_UNIT * TILE_UNIT
    if from_columns:
        # Long runs down each column, for as long as the tile stays in the second-level cache.
        rows = max(rows, min(16 * TILE_BYTES // (width * size), MOST_TILE_ROWS // 2)
                   // TILE_UNIT * TILE_UNIT)
    rows = max(rows, TALL_TILE_ROWS if weights * size > HEAVY_WEIGHT_BYTES else TILE_UNIT)
    rows = min(rows, MOST_BUFFER_BYTES // (width * size) // STRIP * STRIP)
    if read_in_place and from_columns:
        # The ragged last rows are copied, so there must be room for a strip of them.
        rows = min(rows, MOST_BUFFER_BYTES // (steps.inputs * size) // STRIP * rows)
    if rows == 0 or source.rows == 1:
        plan.tile_rows = 1
        plan.borrow = plan.borrow and not from_columns
        width = max(width, 1 if presummed or plan.borrow else round_up(steps.inputs, STRIP))
        plan.scratch_bytes = 2 * width * size
        return
    plan.tile_rows = min(rows, round_up(source.rows, STRIP))
    width *= plan.tile_rows
    if read_in_place and from_columns:
        width = max(width, steps.inputs * STRIP)
    plan.scratch_bytes = 2 * width * size
