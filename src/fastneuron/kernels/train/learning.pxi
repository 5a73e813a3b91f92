# The passes over data that fitting makes: totals for the linear solvers, Adam and the perceptron.

cdef void add_spread(Workspace* space, real* totals) noexcept nogil:
    cdef const Tile* x = space.inputs
    cdef Py_ssize_t i, k, at
    cdef vec value, size, weight, total, squares, largest, present, exponents
    cdef vec tiny = vset(BY_PRECISION(1e-37, 1e-307))
    for k in range(pieces(x.width, LANES)):
        at = k * LANES
        total, squares, largest = vset(0), vset(0), vload(totals + 4 * x.stride + at)
        present, exponents = vset(0), vset(0)
        for i in range(x.rows):
            value, weight = vload(x.data + i * x.stride + at), vset(space.row_weights[i])
            size = vabs(value)
            total = vfma(value, weight, total)
            squares = vfma(vmul(value, weight), value, squares)
            if space.row_weights[i]:
                largest = vmax(largest, size)
                present = vadd(present, vselect(vless(tiny, size), vset(1), vset(0)))
                exponents = vadd(exponents, vselect(vless(tiny, size), vexponent(size), vset(0)))
        vstore(totals + at, vadd(total, vload(totals + at)))
        vstore(totals + x.stride + at, vadd(squares, vload(totals + x.stride + at)))
        vstore(totals + 2 * x.stride + at, vadd(present, vload(totals + 2 * x.stride + at)))
        vstore(totals + 3 * x.stride + at, vadd(exponents, vload(totals + 3 * x.stride + at)))
        vstore(totals + 4 * x.stride + at, largest)


cdef void scale_by_hessian(const TrainingJob* job, Workspace* space) noexcept nogil:
    cdef Tile y = forward(job, space)
    cdef real first, second
    cdef Py_ssize_t i
    if job.link == SOFTMAX_LINK:
        combine_columns(SOFTMAX, &y)
    elif job.link == EXP_LINK:
        exp_loop(y.data, y.data, extent(&y), 0)
    else:
        sigmoid_loop(y.data, y.data, extent(&y), 0)
    for i in range(y.rows):
        first, second = y.data[job.pair[0] * y.stride + i], y.data[job.pair[1] * y.stride + i]
        if job.link != EXP_LINK:
            first *= (job.pair[0] == job.pair[1]) - second
        space.row_weights[i] *= first if space.row_weights[i] else 0


cdef void add_gram(Workspace* space, bint weighted, real* totals) noexcept nogil:
    cdef Tile x = space.inputs[0]
    cdef Py_ssize_t i, k, width = x.width + 1, first = 0
    cdef real* other = space.deltas[0] if weighted else x.data
    cdef real* row
    cdef Product p
    for i in range(x.rows):
        row = x.data + i * x.stride
        for k in range(pieces(x.width, LANES), pieces(width, LANES)):
            vstore(row + k * LANES, vset(0))
        row[x.width] = 1
    for i in range(x.rows if weighted else 0):
        for k in range(i * x.stride // LANES, i * x.stride // LANES + pieces(width, LANES)):
            vstore(other + k * LANES, vmul(vload(x.data + k * LANES), vset(space.row_weights[i])))
    while first < width:
        x.width = min(first + 2 * STRIP, width)
        p = product_with_rows(&x, True, other + first, x.stride, x.width - first, totals + first,
                              x.stride)
        multiply(&p, &space.prefetcher)
        first += 2 * STRIP


cdef void look_ahead(const TrainingJob* job, Total what, Py_ssize_t start,
                     Prefetcher* prefetcher) noexcept nogil:
    # Has the products on this tile fetch the one from `start`.
    cdef const Source* source = job.source
    cdef double inputs = job.layers[0].inputs
    cdef double work = inputs * (inputs / 2 if what == CURVATURE else job.layers[0].outputs)
    if source.form == MATRIX and 0 < source.column_stride < source.row_stride and work > inputs:
        aim(prefetcher, source.data, source.row_stride, start,
            min(job.tile_rows, source.rows - start))
        prefetcher.rate = source.row_stride * LANES / work


cdef void accumulate(const TrainingJob* job, Total what, Py_ssize_t start, Py_ssize_t stop,
                     void* scratch, void* into) noexcept nogil:
    cdef real* totals = <real*>into
    cdef double[2] tally = [0, 0]
    cdef Py_ssize_t rows
    cdef Workspace space
    cdef Tile z
    lay_out(job, <real*>scratch, &space)
    pack_weights(job, &space)
    while start < stop:
        rows = min(stop - start, job.tile_rows)
        begin_tile(job, &space, rows)
        load_examples(job, &space, start, rows, 0)
        start += rows
        look_ahead(job, what, start, &space.prefetcher)
        if what == SPREAD:
            add_spread(&space, totals)
        elif what == CURVATURE:
            if job.link != IDENTITY_LINK:
                scale_by_hessian(job, &space)
            add_gram(&space, job.link != IDENTITY_LINK or job.row_weights != NULL, totals)
        else:
            z = forward(job, &space)
            differentiate_loss(job, &space, &z, tally)
            backward(job, &space, z, totals)
    if what == GRADIENT:
        totals[job.size] += tally[0]
        totals[job.size + 1] += tally[1]


cdef inline vec unless_tiny(vec a, real least) noexcept nogil:
    # A dead unit's averages would otherwise decay into subnormal numbers, which are slow.
    return vselect(vless(vabs(a), vset(least)), vset(0), a)


cdef void adam_update(const TrainingJob* job, const Adam* adam, real* gradient, Py_ssize_t first,
                      Py_ssize_t stop, real scale, real decay, real rate) noexcept nogil:
    # Leaves the gradient at 0 for the next batch.
    cdef real* parameters = <real*>job.parameters
    cdef real* means = <real*>adam.mean
    cdef real* squares = <real*>adam.square
    cdef vec value, slope, mean, square
    cdef Py_ssize_t i = first
    while i < stop:
        value = vload(parameters + i)
        slope = vfma(vload(gradient + i), vset(scale), vmul(value, vset(decay)))
        slope = unless_tiny(slope, 1e-15)
        mean = unless_tiny(vfma(vload(means + i), vset(0.9), vmul(slope, vset(0.1))), 1e-20)
        square = vfma(vload(squares + i), vset(0.999), vmul(vmul(slope, slope), vset(0.001)))
        square = vmax(vset(1e-30), square)
        vstore(means + i, mean)
        vstore(squares + i, square)
        vstore(gradient + i, vset(0))
        mean = vdiv(mean, vadd(vsqrt(square), vset(1e-8)))
        vstore(parameters + i, vfma(mean, vset(-rate), value))
        i += LANES


cdef void adam_step(const TrainingJob* job, Adam* adam, real* gradient,
                    Py_ssize_t rows) noexcept nogil:
    cdef const Step* layer
    cdef double rate, scale = 1.0 / rows
    cdef Py_ssize_t i, weights_at, bias_at
    adam.steps += 1
    rate = adam.rate * sqrt(1 - pow(0.999, adam.steps)) / (1 - pow(0.9, adam.steps))
    for i in range(job.depth):
        layer = job.layers + i
        weights_at = <const real*>layer.weights - <const real*>job.parameters
        bias_at = <const real*>layer.bias - <const real*>job.parameters
        adam_update(job, adam, gradient, weights_at, bias_at, scale, adam.decay,
                    rate)
        adam_update(job, adam, gradient, bias_at, bias_at + layer.outputs, scale, 0,
                    rate if job.has_bias else 0)


cdef inline void prefetch_example(const TrainingJob* job, Py_ssize_t row) noexcept nogil:
    cdef const Source* source = job.source
    prefetch(<const real*>job.targets + row * job.target_width)
    if source.form == MATRIX and 0 < source.row_stride <= LOOKAHEAD:
        prefetch_span(source.data + row * source.row_stride, source.row_stride + LINE)


cdef void descend(const TrainingJob* job, Adam* adam, const int64_t* order, Py_ssize_t count,
                  void* scratch, double* tally) noexcept nogil:
    cdef Py_ssize_t i, rows, done = 0, batch, batch_end
    cdef Workspace space
    cdef Tile z
    lay_out(job, <real*>scratch, &space)
    memset(space.gradient, 0, job.size * sizeof(real))
    while done < count:
        batch = min(count - done, adam.batch_rows)
        batch_end = done + batch
        pack_weights(job, &space)
        while done < batch_end:
            rows = next_count(batch_end - done, job.tile_rows)
            begin_tile(job, &space, rows)
            for i in range(rows):
                prefetch_example(job, order[min(done + i + rows, count - 1)])
                load_examples(job, &space, order[done + i], 1, i)
            done += rows
            z = forward(job, &space)
            differentiate_loss(job, &space, &z, tally)
            if adam.rate:
                backward(job, &space, z, space.gradient)
        if adam.rate:
            adam_step(job, adam, space.gradient, batch)


cdef struct Example:
    const real* values
    const int64_t* columns  # or NULL for a dense row
    Py_ssize_t count


cdef inline real score_example(const Step* step, Py_ssize_t output,
                               const Example* x) noexcept nogil:
    cdef const real* weights = <const real*>step.weights + output * step.weight_stride
    cdef real z = (<const real*>step.bias)[output]
    cdef Py_ssize_t k
    cdef vec sums
    if x.columns:
        for k in range(x.count):
            z = scalar_fma(x.values[k], weights[x.columns[k]], z)
        return z
    dot_block(1, 1, 1, real_kind(), step, weights, NULL, <const char*>x.values, 0, NULL, 0, &sums)
    return z + vfirst(fold_row(sums))


cdef inline void add_example(const TrainingJob* job, const Step* step, Py_ssize_t output,
                             const Example* x, real amount) noexcept nogil:
    cdef real* weights = <real*>step.weights + output * step.weight_stride
    cdef Py_ssize_t k
    if job.has_bias:
        (<real*>step.bias)[output] += amount
    if x.columns:
        for k in range(x.count):
            weights[x.columns[k]] += amount * x.values[k]
    else:
        for k in range(pieces(x.count, LANES)):
            vstore(weights + k * LANES,
                   vfma(vload(x.values + k * LANES), vset(amount), vload(weights + k * LANES)))


cdef inline bint correct_example(const TrainingJob* job, const Step* step, const Example* x,
                                 Py_ssize_t right, real weight) noexcept nogil:
    # The perceptron rule, with alpha as the margin by which a row must be right.
    cdef Py_ssize_t j, rival = 0
    cdef real z, best = -INFINITY, sign = 2 * right - 1
    if step.outputs == 1:
        if score_example(step, 0, x) * sign > job.alpha:
            return False
        add_example(job, step, 0, x, sign * weight)
        return True
    for j in range(step.outputs):
        z = score_example(step, j, x) if j != right else -INFINITY
        if z > best:
            rival, best = j, z
    if score_example(step, right, x) - best > job.alpha:
        return False
    add_example(job, step, right, x, weight)
    add_example(job, step, rival, x, -weight)
    return True


cdef void correct(const TrainingJob* job, const int64_t* first_rows, Py_ssize_t count,
                  void* scratch, double* tally) noexcept nogil:
    # Takes a tile from each first row. Sparse rows come already scaled, with 64-bit indices.
    cdef const Source* source = job.source
    cdef const int64_t* starts = <const int64_t*>source.row_starts
    cdef Step step = job.layers[0]
    cdef Py_ssize_t block, i, first, rows
    cdef Workspace space
    cdef Example x
    cdef real weight
    lay_out(job, <real*>scratch, &space)
    for block in range(count):
        first = first_rows[block]
        rows = min(source.rows - first, job.tile_rows)
        if source.form != SPARSE:
            begin_tile(job, &space, rows)
            load_examples(job, &space, first, rows, 0)
        for i in range(rows):
            prefetch_example(job, first_rows[min(block + 1, count - 1)] + i)
            x = Example(space.inputs[0].data + i * space.inputs[0].stride, NULL, step.inputs)
            if source.form == SPARSE:
                x = Example(<const real*>source.data + starts[first + i],
                            <const int64_t*>source.indices + starts[first + i],
                            starts[first + i + 1] - starts[first + i])
            weight = (<const real*>job.row_weights)[first + i] if job.row_weights else 1
            if weight and correct_example(job, &step, &x, <Py_ssize_t>(
                    <const real*>job.targets)[first + i], weight):
                tally[0] += weight
                tally[1] += 1
