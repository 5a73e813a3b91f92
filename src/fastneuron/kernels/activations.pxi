# The steps that need no weighted sum, applied to a tile or to one row.

cdef enum:
    TOGETHER = 4


cdef inline void activate_each(Op op, const real* z, real* y, Py_ssize_t count,
                               real parameter) noexcept nogil:
    cdef vec alpha = vset(parameter)
    cdef Py_ssize_t i = 0
    cdef vec several[TOGETHER]
    cdef int v
    # A formula is one long chain of dependent operations, so several are interleaved.
    while i + TOGETHER * LANES <= count:
        for v in range(TOGETHER):
            several[v] = activation_of(op, vload(z + i + v * LANES), alpha)
        for v in range(TOGETHER):
            vstore(y + i + v * LANES, several[v])
        i += TOGETHER * LANES
    while i + LANES <= count:
        vstore(y + i, activation_of(op, vload(z + i), alpha))
        i += LANES
    if i < count:
        vstore_part(y + i, activation_of(op, vload_part(z + i, count - i), alpha), count - i)


cdef interleaved_void activate(Op op, const real* z, real* y, Py_ssize_t count,
                               real alpha) noexcept nogil:
    if op == IDENTITY:
        memcpy(y, z, count * sizeof(real))
    with_constant(op, SQUARE, activate_each, z, y, count, alpha)


cdef inline vec below_top(vec z, vec top) noexcept nogil:
    # An infinite top score must not turn into inf - inf.
    return vselect(vequal(z, top), vset(0), vsub(z, top))


cdef inline vec softmax_share(vec gap) noexcept nogil:
    return small_value(split_exp(vmax(underflow_edge(), gap)))


cdef inline void count_share(vec share, vec* tops, vec* rest) noexcept nogil:
    # The top scores are counted apart, so that a log-probability near 0 keeps its digits.
    cdef mask is_top = vequal(share, vset(1))
    tops[0] = vadd(tops[0], vselect(is_top, share, vset(0)))
    rest[0] = vadd(rest[0], vselect(is_top, vset(0), share))


cdef inline vec softmax_norm(bint log, vec tops, vec rest) noexcept nogil:
    if log:
        return log1p_of_positive(vadd(vsub(tops, vset(1)), rest))
    return vdiv(vset(1), rest)


cdef inline void softmax_lanes(int vectors, bint log, real* z, Py_ssize_t width,
                               Py_ssize_t step) noexcept nogil:
    cdef vec top[TOGETHER]
    cdef vec tops[TOGETHER]
    cdef vec rest[TOGETHER]
    cdef vec values[TOGETHER]
    cdef vec share
    cdef Py_ssize_t j
    cdef int v
    for v in range(vectors):
        top[v], tops[v], rest[v] = vload(z + v * LANES), vset(0), vset(0)
    for j in range(1, width):
        for v in range(vectors):
            top[v] = vmax(top[v], vload(z + j * step + v * LANES))
    for j in range(width):
        for v in range(vectors):
            values[v] = below_top(vload(z + j * step + v * LANES), top[v])
            share = softmax_share(values[v])
            if log:
                count_share(share, tops + v, rest + v)
            else:
                values[v], rest[v] = share, vadd(rest[v], share)
        for v in range(vectors):
            vstore(z + j * step + v * LANES, values[v])
    for v in range(vectors):
        values[v] = softmax_norm(log, tops[v], rest[v])
    for j in range(width):
        for v in range(vectors):
            share = vload(z + j * step + v * LANES)
            vstore(z + j * step + v * LANES,
                   vsub(share, values[v]) if log else vmul(share, values[v]))


cdef inline void softmax_columns(bint log, const Tile* tile) noexcept nogil:
    cdef Py_ssize_t done = 0, vectors = pieces(tile.rows, LANES)
    while done + TOGETHER <= vectors:
        softmax_lanes(TOGETHER, log, tile.data + done * LANES, tile.width, tile.step)
        done += TOGETHER
    while done < vectors:
        softmax_lanes(1, log, tile.data + done * LANES, tile.width, tile.step)
        done += 1


cdef inline void softmax_row(bint log, real* z, Py_ssize_t width) noexcept nogil:
    # The same sums as softmax_lanes, in the same order. z has room for whole vectors.
    cdef real top = z[0], tops = 0, rest = 0
    cdef real shares[LANES]
    cdef vec gap, share, norm
    cdef Py_ssize_t j, lane
    for j in range(1, width):
        top = top if top > z[j] else z[j]
    for j in range(pieces(width, LANES)):
        gap = below_top(vload(z + j * LANES), vset(top))
        share = softmax_share(gap)
        vstore(z + j * LANES, gap if log else share)
        vstore(shares, share)
        for lane in range(min(LANES, width - j * LANES)):
            if log and shares[lane] == 1:
                tops += 1
            else:
                rest += shares[lane]
    norm = softmax_norm(log, vset(tops), vset(rest))
    for j in range(pieces(width, LANES)):
        share = vload(z + j * LANES)
        vstore(z + j * LANES, vsub(share, norm) if log else vmul(share, norm))


cdef inline vec argmax_lanes(const real* z, Py_ssize_t width, Py_ssize_t step) noexcept nogil:
    cdef vec top = vset(-INFINITY), best = vset(0), undecided = vset(0), value
    cdef Py_ssize_t j
    for j in range(width):
        value = vload(z + j * step)
        best = vselect(vless(top, value), vset(j), best)
        top = vmax(top, value)
        undecided = vselect(vequal(value, value), undecided, value)
    return vadd(best, undecided)


cdef inline real argmax_row(const real* z, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j, best = 0
    cdef real top = z[0]
    for j in range(width):
        if z[j] != z[j]:
            return NAN
        best = j if z[j] > top else best
        top = z[j] if z[j] > top else top
    return best


cdef void combine_row(Op op, real* z, Py_ssize_t width) noexcept nogil:
    if op == SOFTMAX:
        softmax_row(False, z, width)
    elif op == LOG_SOFTMAX:
        softmax_row(True, z, width)
    elif op == ARGMAX:
        z[0] = argmax_row(z, width)
    else:
        z[1] = z[0]
        z[0] = -z[0]


cdef interleaved_void combine_columns(Op op, const Tile* tile) noexcept nogil:
    cdef Py_ssize_t i
    cdef real* z
    if op == SOFTMAX:
        softmax_columns(False, tile)
        return
    if op == LOG_SOFTMAX:
        softmax_columns(True, tile)
        return
    for i in range(pieces(tile.rows, LANES)):
        z = tile.data + i * LANES
        if op == ARGMAX:
            vstore(z, argmax_lanes(z, tile.width, tile.step))
        else:
            vstore(z + tile.step, vload(z))
            vstore(z, vneg(vload(z)))


cdef inline vec prepared(vec x, vec fill, vec low, vec high, vec mean) noexcept nogil:
    return vsub(vmin(high, vmax(low, vselect(vequal(x, x), x, fill))), mean)


cdef inline void prepare_row(const Step* step, const real* x, real* y) noexcept nogil:
    cdef const real* p = <const real*>step.weights
    cdef Py_ssize_t k = 0, gap = step.weight_step, width = step.inputs
    cdef vec value
    while k < width:
        value = vload(x + k) if k + LANES <= width else vload_part(x + k, width - k)
        vstore(y + k, prepared(value, vload(p + k), vload(p + gap + k), vload(p + 2 * gap + k),
                               vload(p + 3 * gap + k)))
        k += LANES


cdef void prepare(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    cdef const real* p = <const real*>step.weights
    cdef Py_ssize_t i, k, gap = step.weight_step, vectors = y.step // LANES
    cdef const real* values
    cdef real* into
    cdef vec fill, low, high, mean
    if not x.by_columns:
        for i in range(x.rows):
            if x.cold:
                prefetch_span(<char*>(x.data + i * x.step) + x.cold, x.width * sizeof(real))
            prepare_row(step, x.data + i * x.step, y.data + i * y.step)
        return
    for k in range(x.width):
        fill, low = vset(p[k]), vset(p[gap + k])
        high, mean = vset(p[2 * gap + k]), vset(p[3 * gap + k])
        values, into = x.data + k * x.step, y.data + k * y.step
        for i in range(vectors):
            vstore(into + i * LANES, prepared(vload(values + i * LANES), fill, low, high, mean))


cdef void write_shares(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    # Both tiles are by rows.
    cdef Py_ssize_t i, j, k, width = step.inputs, whole = width - width % LANES
    cdef Py_ssize_t neurons = step.outputs // width
    cdef const real* row
    cdef const real* w
    cdef real* into
    for i in range(x.rows):
        row = x.data + i * x.step
        for j in range(neurons):
            w, into = <const real*>step.weights + j * step.weight_step, y.data + i * y.step
            into += j * width
            for k in range(whole // LANES):
                vstore(into + k * LANES, vmul(vload(row + k * LANES), vload(w + k * LANES)))
            if whole < width:
                vstore_part(into + whole, vmul(vload_part(row + whole, width - whole),
                                               vload(w + whole)), width - whole)
