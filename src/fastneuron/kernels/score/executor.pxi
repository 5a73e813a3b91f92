# Carrying one row, or one tile after another, through a schedule's steps.

cdef inline const real* row_operand(const Step* step, int k, const real* x, real* slots,
                                    Py_ssize_t slot_size) noexcept nogil:
    cdef const Operand* operand = step.operands + k
    return x if operand.is_input else slots + operand.slot * slot_size


cdef inline void apply_other(const Step* step, const Tile* operands, const Tile* y) noexcept nogil:
    if step.routine in (BROADCAST, CENTRE):
        broadcast(step, operands, y)
    elif step.routine == PRODUCTS:
        write_products(step, operands, y)
    else:
        rearrange(step, operands, y)


cdef void other_row_step(const Step* step, const real* x, real* slots, Py_ssize_t slot_size,
                         const Team* team) noexcept nogil:
    # The rarer steps take a row as a tile of one row.
    cdef Tile operands[MAX_OPERANDS]
    cdef Tile y = row_tile(slots + step.result * slot_size, 1, step.outputs)
    cdef int k
    for k in range(step.operand_count):
        if not step.operands[k].constant:
            operands[k] = row_tile(<real*>row_operand(step, k, x, slots, slot_size), 1,
                                   step.operands[k].width)
    if step.routine == CHAIN:
        share_chain(step, operands, &y, team)
        return
    if step.routine in (SELECT, CONCAT, SUM):  # one row is also a tile of very short columns
        clear_padding(&y)
        operands[0].stride = operands[1].stride = y.stride = 1
    apply_other(step, operands, &y)


cdef inline const real* run_row(const Step* step, const Step* end, const real* x, real* slots,
                                Py_ssize_t slot_size, const Team* team) noexcept nogil:
    cdef real* y = slots + (end - 1).result * slot_size
    cdef const real* a
    while step < end:
        a, y = row_operand(step, 0, x, slots, slot_size), slots + step.result * slot_size
        if step.routine == ACTIVATION:
            (<RunLoop>step.loop)(y, y, round_up(step.inputs, LANES), step.alpha)
        elif step.routine == DOT:
            dot_row(step, a, NULL, y)
        elif step.routine == CHAIN and not is_shared(step, team):
            chain_row(step, a, y)
        elif step.routine == HEAD:
            head_row(step, a, y)
        elif step.routine == CENTRE:
            y = slots + step[1].result * slot_size
            dot_row(step + 1, a, <const real*>step.operands[1].constant, y)
            step += 1
        elif is_rowwise(step):
            combine_row(step.routine, y, step.inputs)
        else:
            other_row_step(step, x, slots, slot_size, team)
        step += 1
    return y


cdef const void* score_row(const Schedule* schedule, const void* x, void* slots) noexcept nogil:
    return run_row(schedule.steps, schedule.steps + schedule.count, <const real*>x, <real*>slots,
                   schedule.row_slot_size, NULL)


cdef inline void assign_buffers(const Plan* plan, Scratch* scratch) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(plan.schedule.slots):
        scratch.slots[i].buffer = scratch.buffers + i * plan.slot_size


cdef inline Tile* new_tile(Slot* slot, Py_ssize_t rows, Py_ssize_t width,
                           bint by_columns) noexcept nogil:
    slot.tile = (column_tile(slot.buffer, rows, width) if by_columns or width == 1
                 else row_tile(slot.buffer, rows, width))
    return &slot.tile


cdef inline Tile* operand_by(bint by_columns, Scratch* scratch, const Step* step,
                             int k) noexcept nogil:
    # All buffers are the same size, so a transposed value trades its own for the spare slot's.
    cdef Slot* slot = scratch.slots + step.operands[k].slot
    cdef Slot* spare = scratch.slots + step.spare
    cdef Tile before
    if slot.tile.by_columns != by_columns and (by_columns or slot.tile.width > 1):
        before = slot.tile
        slot.buffer, spare.buffer = spare.buffer, slot.buffer
        transpose(&before, new_tile(slot, before.rows, before.width, by_columns), &scratch.inputs)
    return &slot.tile


cdef inline void run_dense(const Plan* plan, Scratch* scratch, const Step* step, bint by_columns,
                           bint may_transpose, const real* centre, real* out) noexcept nogil:
    cdef Slot* result = scratch.slots + step.result
    cdef Tile* x = &scratch.slots[step.operands[0].slot].tile
    cdef Tile* y
    if may_transpose and not takes_any_layout(step, x, by_columns):
        x = operand_by(by_columns, scratch, step, 0)
    y = new_tile(result, x.rows, step.outputs, step.routine != CHAIN or by_columns and (
        x.by_columns or is_narrow_layer(step, x)))
    if out and not y.by_columns:
        y.data, y.stride = out, y.width
    elif out and y.width == 1 and (y.stride == y.rows or not x.by_columns):
        y.data, y.stride = out, y.rows
    if plan.sweeps and x.by_columns and x.cold:
        sweep_neuron(step, x, y, result.buffer + extent(y))
    elif is_shared(step, plan.team) and not y.by_columns:
        share_chain(step, x, y, plan.team)
    else:
        dense(step, x, centre, y, &scratch.inputs)


cdef inline void apply_in_place(const Step* step, Tile* tile) noexcept nogil:
    cdef Py_ssize_t row
    if step.routine == ACTIVATION:
        (<RunLoop>step.loop)(tile.data, tile.data, extent(tile), step.alpha)
    elif tile.by_columns:
        combine_columns(step.routine, tile)
    else:
        for row in range(tile.rows):
            combine_row(step.routine, tile.data + row * tile.stride, tile.width)


cdef void apply_and_fetch(Scratch* scratch, const Step* step, const Tile* tile) noexcept nogil:
    # In short runs with prefetches between them, or memory would stand idle meanwhile.
    cdef bint elementwise = step.routine == ACTIVATION
    cdef Py_ssize_t total = extent(tile) if elementwise else tile.stride
    cdef Py_ssize_t run = (2 if elementwise else 1) * TOGETHER * LANES, runs = pieces(total, run), i
    cdef Py_ssize_t input_bytes = min(bytes_per_run(&scratch.inputs, runs), MAX_ACTIVATION_FETCH)
    cdef Py_ssize_t result_bytes = bytes_per_run(&scratch.results, runs)
    cdef Tile part = tile[0]
    for i in range(runs):
        fetch_ahead(&scratch.inputs, input_bytes)
        fetch_ahead(&scratch.results, result_bytes)
        part.data, part.rows = tile.data + i * run, min(run, total - i * run)
        if elementwise:
            (<RunLoop>step.loop)(part.data, part.data, part.rows, step.alpha)
        else:
            combine_columns(step.routine, &part)


cdef inline void run_in_place(Scratch* scratch, const Step* step, bint by_columns,
                              bint fetches) noexcept nogil:
    cdef Tile* tile = &scratch.slots[step.result].tile
    if by_columns or step.routine == MIRROR:
        operand_by(True, scratch, step, 0)
    if fetches and (step.routine == ACTIVATION or tile.by_columns):
        apply_and_fetch(scratch, step, tile)
    else:
        apply_in_place(step, tile)
    tile.width = step.outputs


cdef void run_other(Scratch* scratch, const Step* step, Py_ssize_t rows, bint by_columns,
                    real* out) noexcept nogil:
    cdef Tile operands[MAX_OPERANDS]
    cdef Tile* y
    cdef int k
    if step.routine == BROADCAST or step.routine == CENTRE:
        for k in range(step.operand_count):  # it is never worth going back to rows for
            if not step.operands[k].constant and step.operands[k].width == step.outputs:
                by_columns |= scratch.slots[step.operands[k].slot].tile.by_columns
        by_columns |= step.outputs == 1
    else:
        by_columns = step.routine != PRODUCTS
    for k in range(step.operand_count):
        if not step.operands[k].constant:
            operands[k] = operand_by(by_columns, scratch, step, k)[0]
    y = new_tile(scratch.slots + step.result, rows, step.outputs, by_columns)
    if out and step.routine == PRODUCTS:
        y.data, y.stride, y.by_columns = out, step.outputs, False
    apply_other(step, operands, y)


cdef inline void pass_on(Slot* slots, const Step* step) noexcept nogil:
    # The next step does this one's work too, so it gets this one's operand.
    cdef int operand = step.operands[0].slot
    slots[step.result], slots[operand] = slots[operand], slots[step.result]


cdef inline void run_tile(const Plan* plan, Scratch* scratch, Py_ssize_t first, Py_ssize_t rows,
                          bint may_transpose, real* out) noexcept nogil:
    cdef const Schedule* schedule = plan.schedule
    cdef const Step* step
    cdef const real* centre = NULL
    cdef Slot* slots = scratch.slots
    cdef Py_ssize_t i
    cdef bint by_columns
    for i in range(first, schedule.count):
        step, by_columns = schedule.steps + i, plan.turn <= i < plan.turn_back
        if by_columns and i + 1 < plan.turn_back and is_inlined(step):
            operand_by(True, scratch, step, 0)
            pass_on(slots, step)
        elif is_dense(step):
            run_dense(plan, scratch, step, by_columns, may_transpose and not centre, centre,
                      out if i == schedule.last_writer else NULL)
            centre, may_transpose = NULL, True
        elif step.routine == ACTIVATION or is_rowwise(step):
            run_in_place(scratch, step, by_columns and slots[step.result].tile.data != out,
                         plan.streams and i == schedule.count - 1)
        elif step.routine == CENTRE and not slots[step.operands[0].slot].tile.by_columns:
            centre = <const real*>step.operands[1].constant
            pass_on(slots, step)
        else:
            run_other(scratch, step, rows, by_columns, out if i == schedule.last_writer else NULL)


cdef inline Fault score_tile(const Plan* plan, Scratch* scratch, Py_ssize_t start, Py_ssize_t rows,
                             bint borrow) noexcept nogil:
    cdef const Source* source = plan.source
    cdef const Schedule* schedule = plan.schedule
    cdef const Step* end = schedule.steps + schedule.count
    cdef Py_ssize_t first = source.form == SPARSE and source.weights_by_input != NULL
    cdef real* out = <real*>plan.target.data + start * plan.target.row_stride
    cdef bint direct = not plan.target.labels and plan.target.row_stride == schedule.outputs
    cdef Slot* slots = scratch.slots
    cdef Tile* tile
    if rows == 1:  # which finds its slots by their number
        assign_buffers(plan, scratch)
    if first:
        tile = new_tile(slots + schedule.steps.result, rows, schedule.steps.outputs, False)
        if not sum_sparse(source, schedule.steps, start, tile):
            return BAD_INDEX
    else:
        tile = new_tile(slots + INPUT_SLOT, rows, schedule.inputs, True)
        if not load_tile(source, start, borrow, tile):
            return BAD_INDEX

    if rows == 1:
        tile.data = <real*>run_row(schedule.steps + first, end, tile.data, scratch.buffers,
                                   plan.slot_size, plan.team)
        tile.width, tile.by_columns = schedule.outputs, False
    else:
        run_tile(plan, scratch, first, rows, not borrow or plan.input_fits, out if direct else NULL)
        tile = &slots[(end - 1).result].tile

    if plan.target.labels:
        return write_labels(tile, &plan.target, start)
    if tile.data != out:
        write_rows(tile, out, plan.target.row_stride)
    return NO_FAULT


cdef Fault score(const Plan* plan, Py_ssize_t start, Py_ssize_t stop, void* memory) noexcept nogil:
    cdef const Source* source = plan.source
    cdef Fault fault = NO_FAULT
    cdef Py_ssize_t rows, lent, following
    cdef Py_ssize_t result_bytes = plan.target.row_stride * (
        plan.target.label_size if plan.target.labels else <Py_ssize_t>sizeof(real))
    cdef Scratch scratch
    scratch.buffers = <real*>memory
    scratch.slots = <Slot*>(scratch.buffers + plan.schedule.slots * plan.slot_size)
    assign_buffers(plan, &scratch)
    scratch.inputs = scratch.results = Prefetcher(NULL, NULL, plan.fetch_rate, NULL)
    if plan.streams and plan.schedule.outputs > 1:
        scratch.inputs.then = &scratch.results
    while start < stop and not fault:
        rows = min(stop - start, plan.tile_rows)
        lent = borrowable(source, start, rows) if plan.borrow else 0
        rows = lent or min(rows, plan.copied_rows)
        if plan.fetch_rate:
            following = min(rows, source.rows - start - rows)
            aim(&scratch.inputs, source.data, source.row_stride, start + rows, following)
            aim(&scratch.results, plan.target.data, result_bytes, start + rows, following)
            if scratch.inputs.then:  # or storing them would wait for memory
                prefetch_span(plan.target.data + start * result_bytes,
                              min(rows * result_bytes, MAX_RESULT_FETCH))
        fault = score_tile(plan, &scratch, start, rows, lent > 0)
        start += rows
    return fault
