# Backpropagation through one tile. A linear model is a network of one layer.

cdef struct Workspace:
    real* raw
    Tile inputs[MOST_LAYERS]  # of each layer, by rows
    real* sums[MOST_LAYERS]  # the z behind each of those
    real* transposed[MOST_LAYERS]  # a hidden layer's weights as [input][output]
    real* deltas[2]
    real* scores  # the last z by columns, then the loss's derivative
    real* targets  # by columns
    real* row_weights
    real* zeros
    real* gradient
    Ahead ahead


cdef inline real* allot(real* base, Py_ssize_t* used, Py_ssize_t count) noexcept nogil:
    used[0] += round_up(count, STRIP)
    return base + used[0] - round_up(count, STRIP) if base else NULL


cdef Py_ssize_t lay_out(const Lesson* lesson, real* base, Workspace* space) noexcept nogil:
    # Returns the reals used. With no base it only counts them.
    cdef Py_ssize_t used = 0, rows = lesson.tile_rows, i, step, widest = STRIP
    cdef Py_ssize_t outputs = lesson.layers[lesson.depth - 1].outputs
    cdef const Shape* layer
    for i in range(lesson.depth):
        layer = lesson.layers + i
        # The first has room for the 1 that a Gram matrix includes.
        step = round_up(layer.inputs + (0 if i else 1), STRIP)
        widest = max(widest, step)
        space.inputs[i] = row_tile(allot(base, &used, rows * step), rows, layer.inputs)
        space.inputs[i].step = step
        space.sums[i] = allot(base, &used, rows * step if i else 0)
        space.transposed[i] = allot(base, &used, layer.inputs * round_up(layer.outputs, STRIP)
                                    if i < lesson.depth - 1 else 0)
    space.raw = allot(base, &used, round_up(rows, LANES) * space.inputs[0].step)
    space.deltas[0] = allot(base, &used, rows * widest)
    space.deltas[1] = allot(base, &used, rows * widest if lesson.depth > 2 else 0)
    rows = round_up(rows, STRIP)
    space.scores = allot(base, &used, rows * outputs)
    space.targets = allot(base, &used, rows * lesson.target_width)
    space.row_weights = allot(base, &used, rows)
    space.zeros = allot(base, &used, widest)
    space.gradient = allot(base, &used, lesson.size)
    space.ahead = Ahead(NULL, NULL, 0, NULL)
    if base:
        memset(space.zeros, 0, widest * sizeof(real))
    return used


cdef Py_ssize_t lesson_scratch_bytes(const Lesson* lesson) noexcept nogil:
    cdef Workspace space
    return lay_out(lesson, NULL, &space) * sizeof(real)


cdef inline void standardise(vec x, const real* centre, const real* gain, real* into,
                             Py_ssize_t at) noexcept nogil:
    vstore(into + at, vmul(vsub(x, vload(centre + at)), vload(gain + at)))


cdef void load_examples(const Lesson* lesson, Workspace* space, Py_ssize_t start, Py_ssize_t rows,
                        Py_ssize_t place) noexcept nogil:
    # Standardises these rows into the first tile from `place` on, with their targets and weights.
    cdef const Source* source = lesson.source
    cdef const real* centre = <const real*>lesson.centre
    cdef const real* gain = <const real*>lesson.gain
    cdef Py_ssize_t i, k, width = space.inputs[0].width, step = space.inputs[0].step
    cdef Py_ssize_t column_step = round_up(space.inputs[0].rows, LANES)
    cdef real* into = space.inputs[0].data + place * step
    cdef Tile x = column_tile(space.raw, rows, width)
    cdef const real* row
    cdef Py_ssize_t whole, lookahead
    if source.form == SPARSE:
        x = row_tile(space.raw, rows, width)
        memset(x.data, 0, extent(&x) * sizeof(real))
        add_sparse(source, start, width, &x)
    elif source.form == COLUMNS:
        load_frame(source, start, &x)
    elif source.kind == real_kind() and source.column_step == sizeof(real):
        borrow_matrix(source, start, &x)
    else:
        load_matrix(source, start, &x)
    if x.by_columns:
        write_rows(&x, into, step)
        x.data, x.step = into, step
    whole, lookahead = width - width % LANES, LOOKAHEAD if x.cold and rows > 1 else 0
    for i in range(rows):
        row = x.data + i * x.step
        for k in range(whole // LANES):
            prefetch(<const char*>(row + k * LANES) + lookahead)
            standardise(vload(row + k * LANES), centre, gain, into, k * LANES)
        if whole < width:
            prefetch(<const char*>(row + whole) + lookahead)
            standardise(vload_part(row + whole, width - whole), centre, gain, into, whole)
        into += step
    for k in range(lesson.target_width):
        for i in range(rows):
            space.targets[k * column_step + place + i] = (
                <const real*>lesson.targets)[(start + i) * lesson.target_width + k]
    for i in range(rows):
        space.row_weights[place + i] = (
            (<const real*>lesson.row_weights)[start + i] if lesson.row_weights else 1)


cdef void begin_tile(const Lesson* lesson, Workspace* space, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, step = round_up(rows, LANES)
    for i in range(lesson.depth):
        space.inputs[i].rows = rows
    # Lanes past the last row weigh nothing.
    vstore(space.row_weights + step - LANES, vset(0))
    for i in range(lesson.target_width):
        vstore(space.targets + (i + 1) * step - LANES, vset(0))


cdef inline Step last_step(const Lesson* lesson) noexcept nogil:
    cdef const Shape* layer = lesson.layers + lesson.depth - 1
    cdef const real* parameters = <const real*>lesson.parameters
    return Step(op=DOT, relu=False, inputs=layer.inputs, outputs=layer.outputs, alpha=0, quads=0,
                bias=parameters + layer.bias_at, weights=parameters + layer.weights_at,
                weight_step=layer.weight_step, strips=NULL)


cdef inline Product product_with_rows(const Tile* a, bint transposed, const real* b,
                                      Py_ssize_t b_step, Py_ssize_t columns, real* c,
                                      Py_ssize_t c_step) noexcept nogil:
    # C += A B, or with A transposed, for a B stored by rows.
    cdef bint runs_down = a.by_columns != transposed
    return Product(
        rows=a.width if transposed else a.rows, columns=round_up(columns, LANES),
        depth=a.rows if transposed else a.width, a=a.data, a_row_step=1 if runs_down else a.step,
        a_depth_step=a.step if runs_down else 1, b=b, b_strip_step=STRIP, b_depth_step=b_step, c=c,
        c_step=c_step, start=c, start_step=c_step, start_is_scalar=False, relu=False,
        may_spill=False)


cdef void transpose_weights(const Lesson* lesson, Workspace* space) noexcept nogil:
    cdef const Shape* layer
    cdef Tile weights, turned_weights
    cdef Py_ssize_t i
    for i in range(lesson.depth - 1):
        layer = lesson.layers + i
        weights = row_tile(<real*>lesson.parameters + layer.weights_at, layer.outputs, layer.inputs)
        weights.step = layer.weight_step
        turned_weights = column_tile(space.transposed[i], layer.outputs, layer.inputs)
        transpose(&weights, &turned_weights, &space.ahead)


cdef Tile forward(const Lesson* lesson, Workspace* space) noexcept nogil:
    cdef Step last = last_step(lesson)
    cdef const Tile* x = space.inputs + lesson.depth - 1
    cdef Tile z = column_tile(space.scores, x.rows, last.outputs)
    cdef bint relu = lesson.hidden == RELU
    cdef Product p
    cdef Tile* y
    cdef Py_ssize_t i
    for i in range(lesson.depth - 1):
        y = space.inputs + i + 1
        p = product_with_rows(space.inputs + i, False, space.transposed[i],
                              round_up(y.width, LANES), y.width,
                              y.data if relu else space.sums[i + 1], y.step)
        p.start, p.start_step = <const real*>lesson.parameters + lesson.layers[i].bias_at, 0
        p.relu = relu
        multiply(&p, &space.ahead)
        if not relu:
            activate(lesson.hidden, space.sums[i + 1], y.data, extent(y), lesson.alpha)
    if z.width == 1:
        dot_neuron(&last, x, &z)
    else:
        dot_layer(&last, x, &z, &space.ahead)
    return z


cdef inline vec loss_of(Op link, vec z, vec target, vec* slope) noexcept nogil:
    # The negative log-likelihood but for a constant. For softmax, z is a log-probability.
    cdef vec decay
    if link == IDENTITY:
        slope[0] = vsub(z, target)
        return vmul(vmul(slope[0], slope[0]), vset(0.5))
    if link == SIGMOID:
        decay = small_value(split_decay(z))
        slope[0] = vsub(sigmoid_of(z), target)
        return vadd(vsub(relu_of(z), vmul(target, z)), log1p_within_1(decay))
    slope[0] = vsub(exp_of(z), target)
    return vsub(exp_of(z) if link == EXP else vset(0), vmul(target, z))


cdef interleaved_void differentiate_loss(const Lesson* lesson, const Workspace* space,
                                         const Tile* z, double* tally) noexcept nogil:
    # Replaces z with the weighted loss's derivative.
    cdef vec loss = vset(0), errors = vset(0), wrong, weight, target, slope, term
    cdef Op link = lesson.link
    cdef mask unused
    cdef real* cell
    cdef Py_ssize_t i, j
    if link == SOFTMAX:
        combine_columns(LOG_SOFTMAX, z)
    for i in range(z.step // LANES):
        weight, wrong = vload(space.row_weights + i * LANES), vset(0)
        unused = vequal(weight, vset(0))
        for j in range(z.width):
            cell = z.data + j * z.step + i * LANES
            if link == SOFTMAX:
                target = vload(space.targets + i * LANES)
                target = vselect(vequal(target, vset(j)), vset(1), vset(0))
            else:
                target = vload(space.targets + j * z.step + i * LANES)
            term = loss_of(link, vselect(unused, vset(0), vload(cell)), target, &slope)
            loss = vfma(weight, term, loss)
            wrong = vselect(vless(vabs(slope), vset(0.5)), wrong, vset(1))
            vstore(cell, vmul(weight, slope))
        errors = vadd(errors, vselect(unused, vset(0), wrong))
    tally[0] += vfirst(fold_row(loss))
    tally[1] += vfirst(fold_row(errors))


cdef inline vec slope_of(Op op, vec z, vec y, vec alpha) noexcept nogil:
    cdef vec one = vset(1), gate = vselect(vequal(z, vset(0)), vset(0.5), vdiv(y, z))
    cdef mask positive = vless(vset(0), y if op == RELU else z)
    if op == RELU or op == LEAKY_RELU or op == ELU:
        return vselect(positive, one, vset(0) if op == RELU else alpha if op == LEAKY_RELU
                       else vadd(y, alpha))
    if op == SIGMOID:
        return vmul(y, vsub(one, y))
    if op == TANH:
        return vsub(one, vmul(y, y))
    if op == SOFTPLUS:
        return sigmoid_of(z)
    if op == SILU:
        return vfma(y, vsub(one, gate), gate)
    if op == GELU:
        return vfma(vmul(z, vset(0.3989422804014327)), exp_of(vmul(vmul(z, z), vset(-0.5))), gate)
    if op == GELU_TANH:
        z = vfma(vmul(z, z), vset(0.21406444881780073), vset(1.5957691216057308))
        return vfma(vmul(y, z), vsub(one, gate), gate)
    return one


cdef inline void pass_back(int op_plus_1, const real* z, const Tile* y, real alpha, real* delta,
                           real* bias_gradient) noexcept nogil:
    # Takes the derivative through the activation, and sums it for the bias.
    cdef Py_ssize_t i, j, at, rows = y.rows, step = y.step
    cdef const real* outputs = y.data
    cdef vec total, value
    for j in range(pieces(y.width, LANES)):
        total = vload(bias_gradient + j * LANES)
        for i in range(rows):
            at = i * step + j * LANES
            value = slope_of(<Op>(op_plus_1 - 1), vload(z + at), vload(outputs + at), vset(alpha))
            value = vmul(value, vload(delta + at))
            vstore(delta + at, value)
            total = vadd(total, value)
        vstore(bias_gradient + j * LANES, total)


cdef void backward(const Lesson* lesson, Workspace* space, Tile delta,
                   real* gradient) noexcept nogil:
    # Adds this tile's share to the gradient.
    cdef const Shape* layer = lesson.layers + lesson.depth - 1
    cdef const Tile* x
    cdef Product p
    cdef vec total
    cdef Py_ssize_t i, j
    for j in range(delta.width):
        total = vset(0)
        for i in range(delta.step // LANES):
            total = vadd(total, vload(delta.data + j * delta.step + i * LANES))
        gradient[layer.bias_at + j] += vfirst(fold_row(total))
    for i in range(lesson.depth - 1, -1, -1):
        layer = lesson.layers + i
        x = space.inputs + i
        p = product_with_rows(&delta, True, x.data, x.step, x.width, gradient + layer.weights_at,
                              layer.weight_step)
        multiply(&p, &space.ahead)
        if i == 0:
            return
        p = product_with_rows(&delta, False, <const real*>lesson.parameters + layer.weights_at,
                              layer.weight_step, x.width,
                              space.deltas[(lesson.depth - 1 - i) % 2], x.step)
        p.start, p.start_step = space.zeros, 0
        multiply(&p, &space.ahead)
        delta = x[0]
        delta.data = p.c
        with_constant(lesson.hidden + 1, GELU_TANH + 1, pass_back, space.sums[i], x,
                      lesson.alpha, delta.data, gradient + lesson.layers[i - 1].bias_at)
