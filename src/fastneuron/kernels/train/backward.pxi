# Backpropagation through one tile. A linear model is a network of one layer.

cdef struct Workspace:
    real* raw
    Tile inputs[MAX_LAYERS]  # of each layer, by rows
    real* sums[MAX_LAYERS]  # the z behind each of those
    real* strips[MAX_LAYERS]  # a hidden layer's weights, packed as CHAIN reads them
    real* deltas[2]
    real* scores  # the last z by columns, then the loss's derivative
    real* targets  # by columns
    real* row_weights
    real* zeros
    real* gradient
    Prefetcher prefetcher


cdef inline real* allot(real* base, Py_ssize_t* used, Py_ssize_t count) noexcept nogil:
    used[0] += round_up(count, STRIP)
    return base + used[0] - round_up(count, STRIP) if base else NULL


cdef Py_ssize_t lay_out(const TrainingJob* job, real* base, Workspace* space) noexcept nogil:
    # Returns the reals used. With no base it only counts them.
    cdef Py_ssize_t used = 0, rows = job.tile_rows, i, stride, packed, widest = STRIP
    cdef Py_ssize_t outputs = job.layers[job.depth - 1].outputs
    cdef const Step* layer
    for i in range(job.depth):
        layer = job.layers + i
        # The first has room for the 1 that a Gram matrix includes.
        stride = round_up(layer.inputs + (0 if i else 1), STRIP)
        widest = max(widest, stride)
        space.inputs[i] = row_tile(allot(base, &used, rows * stride), rows, layer.inputs)
        space.inputs[i].stride = stride
        space.sums[i] = (allot(base, &used, rows * stride) if i and job.activation
                         else space.inputs[i].data)
        packed = layer.inputs * round_up(layer.outputs, STRIP) if i < job.depth - 1 else 0
        space.strips[i] = allot(base, &used, packed)
        if base and packed and layer.outputs % STRIP:  # the last strip's padding
            memset(space.strips[i] + packed - layer.inputs * STRIP, 0,
                   layer.inputs * STRIP * sizeof(real))
    space.raw = allot(base, &used, round_up(rows, LANES) * space.inputs[0].stride)
    space.deltas[0] = allot(base, &used, rows * widest)
    space.deltas[1] = allot(base, &used, rows * widest if job.depth > 2 else 0)
    rows = round_up(rows, STRIP)
    space.scores = allot(base, &used, rows * outputs)
    space.targets = allot(base, &used, rows * job.target_width)
    space.row_weights = allot(base, &used, rows)
    space.zeros = allot(base, &used, widest)
    space.gradient = allot(base, &used, job.size)
    space.prefetcher = Prefetcher(NULL, NULL, 0, NULL)
    if base:
        memset(space.zeros, 0, widest * sizeof(real))
    return used


cdef Py_ssize_t training_scratch_bytes(const TrainingJob* job) noexcept nogil:
    cdef Workspace space
    return lay_out(job, NULL, &space) * sizeof(real)


cdef inline vec standardised(vec x, vec centre, vec gain) noexcept nogil:
    return vmul(vsub(x, centre), gain)


cdef void load_examples(const TrainingJob* job, Workspace* space, Py_ssize_t start, Py_ssize_t rows,
                        Py_ssize_t place) noexcept nogil:
    # Standardises these rows into the first tile from `place` on, with their targets and weights.
    cdef const Tile* into = space.inputs
    cdef Py_ssize_t i, k, column_stride = round_up(into.rows, LANES)
    cdef Tile x = column_tile(space.raw, rows, into.width)
    cdef Broadcast lines
    lines.results, lines.stride = into.data + place * into.stride, into.stride
    load_tile(job.source, start, has_real_rows(job.source), &x)
    if x.by_columns:
        write_rows(&x, <real*>lines.results, into.stride)
        x.data, x.stride = <real*>lines.results, into.stride
    lines.operands[0] = Lines(x.data, x.stride, False)
    lines.operands[1], lines.operands[2] = Lines(job.centre, 0, False), Lines(job.gain, 0, False)
    lines.lines, lines.length = rows, into.width
    lines.lookahead = LOOKAHEAD if x.cold and rows > 1 else 0
    map_lines(3, <void*>standardised, &lines)
    for k in range(job.target_width):
        for i in range(rows):
            space.targets[k * column_stride + place + i] = (
                <const real*>job.targets)[(start + i) * job.target_width + k]
    for i in range(rows):
        space.row_weights[place + i] = (
            (<const real*>job.row_weights)[start + i] if job.row_weights else 1)


cdef void begin_tile(const TrainingJob* job, Workspace* space, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, stride = round_up(rows, LANES)
    for i in range(job.depth):
        space.inputs[i].rows = rows
    # Lanes past the last row weigh nothing.
    vstore(space.row_weights + stride - LANES, vset(0))
    for i in range(job.target_width):
        vstore(space.targets + (i + 1) * stride - LANES, vset(0))


cdef inline real* gradient_of(const TrainingJob* job, const void* parameter,
                              real* gradient) noexcept nogil:
    return gradient + (<const real*>parameter - <const real*>job.parameters)


cdef inline Product product_with_rows(const Tile* a, bint transposed, const real* b,
                                      Py_ssize_t b_stride, Py_ssize_t columns, real* c,
                                      Py_ssize_t c_stride) noexcept nogil:
    # C += A B, or with A transposed, for a B stored by rows.
    cdef bint runs_down = a.by_columns != transposed
    return Product(rows=a.width if transposed else a.rows, columns=round_up(columns, LANES),
                   depth=a.rows if transposed else a.width, a=a.data, a_row_stride=1 if runs_down
                   else a.stride, a_depth_stride=a.stride if runs_down else 1, b=b,
                   b_strip_stride=STRIP, b_depth_stride=b_stride, c=c, c_stride=c_stride, start=c,
                   start_stride=c_stride, start_is_scalar=False, relu=False, may_spill=False)


cdef void pack_weights(const TrainingJob* job, Workspace* space) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(job.depth - 1):
        fill_strips(job.layers + i, space.strips[i])


cdef Tile forward(const TrainingJob* job, Workspace* space) noexcept nogil:
    # Scoring's own steps, with every layer's z and y kept.
    cdef Py_ssize_t i, last = job.depth - 1
    cdef Step layer
    cdef Tile z
    for i in range(last):
        layer, z = job.layers[i], space.inputs[i + 1]
        layer.strips, z.data = space.strips[i], space.sums[i + 1]
        dense(&layer, space.inputs + i, NULL, &z, &space.prefetcher)
        if job.activation:
            job.activation(z.data, space.inputs[i + 1].data, extent(&z), job.alpha)
    z = column_tile(space.scores, space.inputs[last].rows, job.layers[last].outputs)
    dense(job.layers + last, space.inputs + last, NULL, &z, &space.prefetcher)
    return z


cdef inline vec loss_of(Link link, vec z, vec target, vec* slope) noexcept nogil:
    # The negative log-likelihood but for a constant. For softmax, z is a log-probability.
    cdef vec decay
    if link == IDENTITY_LINK:
        slope[0] = vsub(z, target)
        return vmul(vmul(slope[0], slope[0]), vset(0.5))
    if link == SIGMOID_LINK:
        decay = small_value(split_decay(z))
        slope[0] = vsub(sigmoid_of(z), target)
        return vadd(vsub(relu_of(z), vmul(target, z)), log1p_within_1(decay))
    slope[0] = vsub(exp_of(z), target)
    return vsub(exp_of(z) if link == EXP_LINK else vset(0), vmul(target, z))


cdef interleaved_void differentiate_loss(const TrainingJob* job, const Workspace* space,
                                         const Tile* z, double* tally) noexcept nogil:
    # Replaces z with the weighted loss's derivative.
    cdef vec loss = vset(0), errors = vset(0), wrong, weight, target, slope, term
    cdef Link link = job.link
    cdef mask unused
    cdef real* cell
    cdef Py_ssize_t i, j
    if link == SOFTMAX_LINK:
        combine_columns(LOG_SOFTMAX, z)
    for i in range(z.stride // LANES):
        weight, wrong = vload(space.row_weights + i * LANES), vset(0)
        unused = vequal(weight, vset(0))
        for j in range(z.width):
            cell = z.data + j * z.stride + i * LANES
            if link == SOFTMAX_LINK:
                target = vload(space.targets + i * LANES)
                target = vselect(vequal(target, vset(j)), vset(1), vset(0))
            else:
                target = vload(space.targets + j * z.stride + i * LANES)
            term = loss_of(link, vselect(unused, vset(0), vload(cell)), target, &slope)
            loss = vfma(weight, term, loss)
            wrong = vselect(vless(vabs(slope), vset(0.5)), wrong, vset(1))
            vstore(cell, vmul(weight, slope))
        errors = vadd(errors, vselect(unused, vset(0), wrong))
    tally[0] += vfirst(fold_row(loss))
    tally[1] += vfirst(fold_row(errors))


cdef void backward(const TrainingJob* job, Workspace* space, Tile delta,
                   real* gradient) noexcept nogil:
    # Adds this tile's part to the gradient.
    cdef const Step* layer = job.layers + job.depth - 1
    cdef const Tile* x
    cdef Product p
    cdef Backward tile
    cdef vec total
    cdef Py_ssize_t i, j
    for j in range(delta.width):
        total = vset(0)
        for i in range(delta.stride // LANES):
            total = vadd(total, vload(delta.data + j * delta.stride + i * LANES))
        gradient_of(job, layer.bias, gradient)[j] += vfirst(fold_row(total))
    for i in range(job.depth - 1, -1, -1):
        layer = job.layers + i
        x = space.inputs + i
        p = product_with_rows(&delta, True, x.data, x.stride, x.width,
                              gradient_of(job, layer.weights, gradient), layer.weight_stride)
        multiply(&p, &space.prefetcher)
        if i == 0:
            return
        p = product_with_rows(&delta, False, <const real*>layer.weights,
                              layer.weight_stride, x.width,
                              space.deltas[(job.depth - 1 - i) % 2], x.stride)
        p.start, p.start_stride = space.zeros, 0
        multiply(&p, &space.prefetcher)
        delta = x[0]
        delta.data = p.c
        tile = Backward(space.sums[i], x.data, delta.data,
                        gradient_of(job, (layer - 1).bias, gradient), x.rows, x.width, x.stride,
                        job.alpha)
        job.backward(&tile)
