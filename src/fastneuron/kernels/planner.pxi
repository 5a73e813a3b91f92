# Choosing a call's tile size, and the step at which tiles turn from rows into columns.
# Neither changes a result. Costs are in vector FMAs.

cdef enum:
    TILE_UNIT = 4 * STRIP  # rows: whole register blocks on every instruction set
    TILE_BYTES = 28 * 1024  # a step's input and output, to stay in the first-level cache
    DOT_TILE_BYTES = 64 * 1024  # of input, so that the prefetched next tile is still near
    HEAD_TILE_ROWS = 48  # whole blocks of any height, and whole vectors
    MOST_TILE_ROWS = 2048
    COLUMN_RUN = 4 * TILE_UNIT  # at most: short turns keep every column's prefetches flowing
    SWEEP_RUN = 256 * STRIP  # rows: hardware prefetchers need long runs
    # Weights beyond this come from the last-level cache for each tile, so tiles are taller.
    HEAVY_WEIGHT_BYTES = 512 * 1024
    TALL_TILE_ROWS = 192
    MOST_BUFFER_BYTES = 4 * 1024 * 1024  # each of a thread's two buffers
    # For each vector transposed.
    TURNING_COST = 6 - 2 * WHOLE_LINES
    COLD_TURNING_COST = 8 + 6 * WHOLE_LINES  # it waits on memory, which a product would hide
    LEAVING_COST = 10
    SHUFFLE_COST = 3  # either way, for rows of two or three values


cdef inline double row_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(step.outputs, LANES)
    if step.op == CHAIN:
        if step.inputs <= SHALLOW:
            return rows * (vectors * (step.inputs + 1) + 0.5)
        # A block one vector wide waits on its own FMAs.
        return rows * (vectors if vectors > 1 else 1.3) * (step.inputs + 5)
    if step.op == HEAD:
        vectors = pieces(step.outputs * step.quads, QUADS)
        return rows * (vectors + 0.4) * (pieces(step.inputs, step.quads * QUAD) + 3)
    if step.op == DOT:
        # A long neuron's weights do not stay in registers.
        vectors = pieces(step.inputs, LANES)
        return rows * (vectors * (1.2 if vectors <= SHORT_VECTORS else 2.2) + 5)
    if step.op < SOFTMAX or step.op >= PREPARE:
        return rows * vectors * (4 if step.op >= PREPARE else 12)
    return rows * (40 + 8 * step.inputs)


cdef inline double column_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(rows, LANES)
    if step.op == CHAIN:
        if step.inputs <= SHALLOW:
            return step.outputs * (vectors * (step.inputs + 1) + 1)
        # Unpacked weights stream a little worse.
        return step.outputs * (vectors if vectors > 1 else 1.3) * (step.inputs * 1.03 + 4)
    if step.op == HEAD:
        return step.outputs * vectors * (step.inputs * 1.5 + 8 * step.quads)
    if step.op == DOT:
        return vectors * (step.inputs * 1.6 + 16)
    return vectors * step.inputs * (4 if step.op == PREPARE else 12 if step.op < SOFTMAX else 20)


cdef void choose_layouts(Plan* plan, Py_ssize_t first, bint from_columns,
                         bint cold) noexcept nogil:
    cdef const Steps* steps = plan.steps
    cdef Py_ssize_t i, rows = min(plan.source.rows, TILE_UNIT), back = steps.count
    cdef double vectors = pieces(rows, LANES), best_gain = 0, total
    # The gain of columns over rows from step i on. Results must end up in rows.
    cdef double leaving = SHUFFLE_COST if steps.outputs < 4 else LEAVING_COST
    cdef double gain = -vectors * leaving * steps.outputs if steps.outputs > 1 else 0
    cdef const Step* step
    for i in range(steps.count - 1, first - 1, -1):
        step = steps.items + i
        gain += row_cost(step, rows) - column_cost(step, rows)
        if step.op == CHAIN and gain < 0:  # it can take columns and give rows at no cost
            gain, back = 0, i
        if i == first and from_columns:
            total = gain + (vectors * TURNING_COST * step.inputs if step.op > CHAIN else 0)
        else:
            total = gain - vectors * step.inputs * (
                SHUFFLE_COST if step.inputs < 4
                else COLD_TURNING_COST if cold and not i else TURNING_COST)
        if total > best_gain:
            plan.turn, plan.turn_back, best_gain = i, back, total


cdef inline double count_weights(const Steps* steps) noexcept nogil:
    cdef double count = 0
    cdef Py_ssize_t i
    for i in range(steps.count):
        if steps.items[i].op >= CHAIN:
            count += steps.items[i].inputs * steps.items[i].outputs
    return count


cdef inline Py_ssize_t rows_within(Py_ssize_t size, Py_ssize_t width, int unit) noexcept nogil:
    return size // (width * <Py_ssize_t>sizeof(real)) // unit * unit


cdef inline Py_ssize_t best_rows(const Steps* steps, Py_ssize_t width, bint from_columns,
                                 bint presummed, bint borrowed) noexcept nogil:
    cdef const Step* first = steps.items
    cdef double reused = count_weights(steps)
    cdef Py_ssize_t rows = max(rows_within(TILE_BYTES // 2, width, TILE_UNIT), TILE_UNIT)
    if from_columns:
        rows = min(rows, COLUMN_RUN)
    elif first.op == DOT and steps.widest <= 2:
        # No weights to reuse: all that matters is that a converted tile stays near.
        rows = max(rows_within(TILE_BYTES, width, LANES), LANES)
    elif first.op == HEAD and borrowed:
        rows, reused = rows // HEAD_TILE_ROWS * HEAD_TILE_ROWS or HEAD_TILE_ROWS, 0
    elif first.op > CHAIN and not presummed:
        reused -= first.inputs * first.outputs  # it reads them again for each vector of rows
        rows = min(rows, max(rows_within(DOT_TILE_BYTES, steps.inputs, STRIP), STRIP))
    if reused * sizeof(real) > HEAVY_WEIGHT_BYTES:
        rows = max(rows, TALL_TILE_ROWS)
    return min(rows, MOST_TILE_ROWS)


cdef inline bint can_borrow(const Source* source, const Step* first) noexcept nogil:
    if source.kind == real_kind() and source.column_step == sizeof(real):
        return True
    # Otherwise only a neuron gains by it, and a buffer must have room for the last few rows.
    if first.op < CHAIN or first.outputs > 1 or source.rows == 1:
        return False
    if not rows_within(MOST_BUFFER_BYTES, round_up(first.inputs, STRIP), STRIP):
        return False
    if source.kind == real_kind():
        return source.row_step == sizeof(real)
    return (first.op == DOT and converts_in_dot(source.kind)
            and source.column_step == size_of(source.kind)
            and source.row_step >= first.inputs * source.column_step)


cdef void make_plan(Plan* plan) noexcept nogil:
    cdef const Steps* steps = plan.steps
    cdef const Source* source = plan.source
    cdef const Step* first = steps.items
    cdef Py_ssize_t size = sizeof(real), rows, width, inputs = round_up(steps.inputs, STRIP)
    cdef bint from_columns = source.form == COLUMNS or (
        source.form == MATRIX and runs_down_columns(source, steps.inputs))
    cdef bint presummed = source.form == SPARSE and source.weights_by_input != NULL
    cdef bint cold = source.form == MATRIX and source.rows * source.row_step > 2 * NEAR_BYTES
    cdef bint neuron = first.op >= CHAIN and first.outputs == 1

    plan.borrow = source.form == MATRIX and can_borrow(source, first)
    if plan.borrow:
        from_columns = source.column_step != size_of(source.kind)
    plan.turn = plan.turn_back = steps.count
    if source.rows > 1 and not plan.team and steps.items[steps.count - 1].op != SHARES:
        choose_layouts(plan, presummed, from_columns, plan.borrow and cold)
    if first.op > CHAIN and not from_columns:
        plan.turn = max(plan.turn, 1)
    elif neuron and plan.turn > 0:
        plan.turn, plan.turn_back = 0, 1

    # The widest that a tile gets in a buffer.
    width = steps.widest
    if not neuron or steps.widest > 1:
        width = round_up(width, max(LANES, 4))
    if not presummed and not (plan.borrow and first.op >= CHAIN and (
            plan.turn > 0 or from_columns or is_narrow_neuron(first, source.row_step // size))):
        width = max(width, inputs)
    rows = best_rows(steps, width, from_columns, presummed, plan.borrow)
    if plan.team:  # so that there are enough rows to split
        rows = max(rows, round_up(source.rows, STRIP))
    if plan.borrow and from_columns and first.op == DOT:  # which may be swept
        rows = SWEEP_RUN if steps.widest <= 2 else rows
        width = max(width, 1 + SPARE_COLUMNS)
    plan.tile_rows = min(rows, round_up(source.rows, STRIP),
                         rows_within(MOST_BUFFER_BYTES, width, LANES))
    if plan.tile_rows == 0 or source.rows == 1:
        plan.tile_rows = 1
    # A last few rows may be copied even where whole tiles are not.
    width = max(round_up(width * plan.tile_rows, STRIP), round_up(steps.widest, STRIP),
                inputs * LANES if plan.borrow and neuron
                and (plan.turn == 0 or source.kind != real_kind()) else 0)
    plan.scratch_bytes = 2 * width * size

    plan.fetch_rate, plan.streams = 0, False
    if (source.form == MATRIX and not from_columns and source.rows * source.row_step > COLD_BYTES
            and source.row_step <= 2 * steps.inputs * source.column_step):
        plan.streams = source.rows * (source.row_step + steps.outputs * size) > 8 * COLD_BYTES
        plan.fetch_rate = (1.1 * (source.row_step + plan.streams * steps.outputs * size) * LANES
                           / (1 + count_weights(steps)))
