# Choosing a call's tile size, the step at which tiles turn from rows into columns, and the size of
# the slots. No choice changes a result. Costs are in vector FMAs.

cdef enum:
    TILE_UNIT = 4 * STRIP  # rows: whole register blocks on every instruction set


cdef inline double row_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(step.outputs, LANES)
    if step.routine == CHAIN:
        if step.inputs <= SHALLOW:
            return rows * (vectors * (step.inputs + 1) + 0.5)
        # A block one vector wide waits on its own FMAs.
        return rows * (vectors if vectors > 1 else 1.3) * (step.inputs + 5)
    if step.routine == HEAD:
        vectors = pieces(step.outputs * step.quads, QUADS)
        return rows * (vectors + 0.4) * (pieces(step.inputs, step.quads * QUAD) + 3)
    if step.routine == DOT:
        # A long neuron's weights do not stay in registers.
        vectors = pieces(step.inputs, LANES)
        return rows * (vectors * (1.2 if vectors <= SHORT_VECTORS else 2.2) + 5)
    if step.routine == ACTIVATION:
        return rows * vectors * 12
    if step.routine in (BROADCAST, CENTRE):
        return rows * vectors * 4
    return rows * (40 + 8 * step.inputs)


cdef inline double column_cost(const Step* step, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t vectors = pieces(rows, LANES)
    if step.routine == CHAIN:
        if step.inputs <= SHALLOW:
            return step.outputs * (vectors * (step.inputs + 1) + 1)
        # Unpacked weights stream a little worse.
        return step.outputs * (vectors if vectors > 1 else 1.3) * (step.inputs * 1.03 + 4)
    if step.routine == HEAD:
        return step.outputs * vectors * (step.inputs * 1.5 + 8 * step.quads)
    if step.routine == DOT:
        return vectors * (step.inputs * 1.6 + 16)
    return vectors * max(step.inputs, step.outputs) * (12 if step.routine == ACTIVATION else 20
                                                       if is_rowwise(step) else 4)


cdef void choose_layouts(Plan* plan, Py_ssize_t first, bint from_columns,
                         bint cold) noexcept nogil:
    cdef const Schedule* schedule = plan.schedule
    cdef Py_ssize_t i, rows = min(plan.source.rows, TILE_UNIT), back = schedule.count
    cdef double vectors = pieces(rows, LANES), best_gain = 0, total
    # The gain of columns over rows from step i on. Results must end up in rows.
    cdef double leaving = SHUFFLE_COST if schedule.outputs < 4 else LEAVING_COST
    cdef double gain = -vectors * leaving * schedule.outputs if schedule.outputs > 1 else 0
    cdef double turning = TURNING_COST if WHOLE_LINES else SHORT_TURNING_COST
    cdef double cold_turning = COLD_TURNING_COST if WHOLE_LINES else SHORT_COLD_TURNING_COST
    cdef const Step* step
    cdef bint is_cheap
    for i in range(schedule.count - 1, first - 1, -1):
        step = schedule.steps + i
        gain += row_cost(step, rows) - column_cost(step, rows)
        if step.routine == CHAIN and gain < 0:  # it can take columns and give rows at no cost
            gain, back = 0, i
        if i == first and from_columns:
            total = gain + (vectors * turning * step.inputs if step.routine in (DOT, HEAD) else 0)
        else:
            is_cheap = step.inputs < 4 or not i and step.routine == CHAIN and step.outputs == 2
            total = gain - vectors * step.inputs * (
                SHUFFLE_COST if is_cheap else cold_turning if cold and not i else turning)
        if total > best_gain:
            plan.turn, plan.turn_back, best_gain = i, back, total


cdef inline double count_weights(const Schedule* schedule) noexcept nogil:
    cdef double count = 0
    cdef Py_ssize_t i
    for i in range(schedule.count):
        if is_dense(schedule.steps + i):
            count += schedule.steps[i].inputs * schedule.steps[i].outputs
    return count


cdef inline Py_ssize_t rows_within(Py_ssize_t size, Py_ssize_t width, int unit) noexcept nogil:
    return size // (width * <Py_ssize_t>sizeof(real)) // unit * unit


cdef inline const Step* first_sum(const Schedule* schedule) noexcept nogil:
    return schedule.steps + (schedule.steps.routine == CENTRE)


cdef inline bint is_direct(const Plan* plan) noexcept nogil:
    # Whether a shallow layer can go straight from the source's rows to the target's.
    cdef const Schedule* schedule = plan.schedule
    return (schedule.last_writer == 0 and schedule.steps.routine == CHAIN and not plan.target.labels
            and schedule.inputs <= SMALL_INPUTS and has_real_rows(plan.source)
            and plan.source.row_stride == schedule.inputs * sizeof(real))


cdef inline bint keeps_rows(const Plan* plan) noexcept nogil:
    cdef const Schedule* schedule = plan.schedule
    return (schedule.steps[schedule.count - 1].routine == PRODUCTS
            or is_direct(plan) and is_tiny(schedule.steps))


cdef inline Py_ssize_t best_rows(const Schedule* schedule, Py_ssize_t width, bint from_columns,
                                 bint presummed, bint borrowed) noexcept nogil:
    cdef const Step* first = schedule.steps if from_columns else first_sum(schedule)
    cdef double reused = count_weights(schedule)
    cdef Py_ssize_t room = 7 * <size_t>caches.first // 12  # for a step's input and its output
    cdef Py_ssize_t rows = max(rows_within(room // 2, width, TILE_UNIT), TILE_UNIT)
    if from_columns:
        rows = min(rows, <Py_ssize_t>(COLUMN_RUN_BYTES // sizeof(real)) * (4 if borrowed else 1))
    elif first.routine == DOT and schedule.widest <= 2:
        # No weights to reuse: all that matters is that a converted tile stays near.
        rows = max(rows_within(room, width, LANES), LANES)
    elif first.routine == HEAD and borrowed:
        rows, reused = rows // HEAD_TILE_ROWS * HEAD_TILE_ROWS or HEAD_TILE_ROWS, 0
    elif first.routine in (DOT, HEAD) and not presummed:
        reused -= first.inputs * first.outputs  # it reads them again for each vector of rows
        # So that the next tile, which is prefetched, is still near.
        rows = min(rows, max(rows_within(4 * <size_t>caches.first // 3, schedule.inputs, STRIP),
                             STRIP))
    if 2 * reused * sizeof(real) > caches.second:
        rows = max(rows, TALL_TILE_ROWS)
    return min(rows, MAX_TILE_ROWS)


cdef inline bint can_borrow(const Source* source, const Schedule* schedule) noexcept nogil:
    cdef const Step* first = schedule.steps
    if has_real_rows(source):
        return True
    # Otherwise only a neuron gains by it, and a slot must have room for the last few rows.
    if not (schedule.sums_input and is_dense(first) and first.outputs == 1 and source.rows > 1):
        return False
    if not rows_within(MAX_SCRATCH_BYTES // schedule.slots, round_up(first.inputs, STRIP), STRIP):
        return False
    if source.kind == real_kind():
        return source.row_stride == sizeof(real)
    return (first.routine == DOT and converts_in_dot(source.kind)
            and source.column_stride == size_of(source.kind)
            and source.row_stride >= first.inputs * source.column_stride)


cdef inline void size_slots(Plan* plan, bint from_columns, bint presummed) noexcept nogil:
    # Any slot can hold any step's result in either layout, whichever loops the executor picks.
    cdef const Schedule* schedule = plan.schedule
    cdef const Source* source = plan.source
    cdef Py_ssize_t rows, room, used, inputs = round_up(schedule.inputs, STRIP)
    cdef Py_ssize_t width = schedule.widest
    plan.sweeps = plan.borrow and from_columns and schedule.steps.routine == DOT
    if width > 1:
        width = round_up(width, max(LANES, 4))  # a head writes four outputs at a time
    if plan.input_fits:
        width = max(width, inputs)
    used = width
    if plan.input_fits and plan.turn == 0 and plan.turn_back == schedule.count:
        used = max(schedule.widest, schedule.inputs)  # columns have no padding
    rows = best_rows(schedule, used, from_columns, presummed, plan.borrow)
    if is_direct(plan) and plan.turn and (schedule.count == 1 or keeps_rows(plan)):
        rows = max(rows, rows_within(DIRECT_TILE_BYTES, width, TILE_UNIT))
    if plan.team:  # so that there are enough rows to split
        rows = max(rows, round_up(source.rows, STRIP))
    if plan.sweeps:
        rows = <Py_ssize_t>(SWEEP_RUN_BYTES // sizeof(real)) if schedule.widest <= 2 else rows
        width = max(width, 1 + SPARE_COLUMNS)
    rows = min(rows, round_up(source.rows, STRIP))
    if rows * width * schedule.slots * sizeof(real) > MAX_SCRATCH_BYTES:
        rows = rows_within(MAX_SCRATCH_BYTES // schedule.slots, width, LANES)
    plan.tile_rows = plan.copied_rows = rows = 1 if rows == 0 or source.rows == 1 else rows
    room = width * round_up(rows, LANES) if rows > 1 else width
    if plan.borrow and (from_columns or source.kind != real_kind()):  # the last few rows are copied
        plan.copied_rows = min(rows, LANES)
        room = max(room, inputs * plan.copied_rows)
    plan.slot_size = round_up(room, STRIP)
    plan.scratch_bytes = schedule.slots * (plan.slot_size * sizeof(real) + sizeof(Slot))


cdef void make_plan(Plan* plan) noexcept nogil:
    cdef const Schedule* schedule = plan.schedule
    cdef const Source* source = plan.source
    cdef const Step* first = first_sum(schedule)
    cdef Py_ssize_t given = source.rows * source.row_stride if source.form == MATRIX else 0
    cdef Py_ssize_t result_bytes = schedule.outputs * sizeof(real), place = first - schedule.steps
    cdef bint from_columns = source.form == COLUMNS or (
        source.form == MATRIX and runs_down_columns(source, schedule.inputs))
    cdef bint presummed = source.form == SPARSE and source.weights_by_input != NULL, is_neuron

    plan.borrow = source.form == MATRIX and can_borrow(source, schedule)
    if plan.borrow:
        from_columns = source.column_stride != size_of(source.kind)
    plan.turn = plan.turn_back = schedule.count
    is_neuron = schedule.widest == 1 and schedule.sums_input and not from_columns
    if source.rows > 1 and not (is_neuron or plan.team or keeps_rows(plan)):
        choose_layouts(plan, presummed, from_columns, plan.borrow and 4 * given > 3 * caches.last)
    if first.routine in (DOT, HEAD) and not from_columns:
        plan.turn = max(plan.turn, place + 1)
    elif is_dense(first) and first.outputs == 1 and plan.turn > place:
        plan.turn, plan.turn_back = place, place + 1
    plan.input_fits = not presummed and not (
        plan.borrow and schedule.sums_input and (plan.turn > place or first.outputs == 1))
    size_slots(plan, from_columns, presummed)

    plan.fetch_rate, plan.streams = 0, False
    if from_columns or given <= caches.second:
        return
    if source.row_stride <= 2 * schedule.inputs * source.column_stride:
        plan.streams = 4 * (given + source.rows * result_bytes) > caches.last
        plan.fetch_rate = (1.1 * (source.row_stride + plan.streams * result_bytes) * LANES
                           / (1 + count_weights(schedule)))
