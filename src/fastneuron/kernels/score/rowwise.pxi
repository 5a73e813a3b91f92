# The steps without a weighted sum that take a row's values together.

cdef inline vec below_top(vec z, vec top) noexcept nogil:
    # An infinite top score must not turn into inf - inf.
    return vselect(vequal(z, top), vset(0), vsub(z, top))


cdef inline vec softmax_term(vec gap) noexcept nogil:
    return small_value(split_exp(vmax(underflow_edge(), gap)))


cdef inline void count_term(vec term, vec* tops, vec* rest) noexcept nogil:
    # The top scores are counted apart, so that a log-probability near 0 keeps its digits.
    cdef mask is_top = vequal(term, vset(1))
    tops[0] = vadd(tops[0], vselect(is_top, term, vset(0)))
    rest[0] = vadd(rest[0], vselect(is_top, vset(0), term))


cdef inline vec softmax_norm(bint log, vec tops, vec rest) noexcept nogil:
    if log:
        return log1p_of_positive(vadd(vsub(tops, vset(1)), rest))
    return vdiv(vset(1), rest)


cdef inline void softmax_lanes(int vectors, bint log, real* z, Py_ssize_t width,
                               Py_ssize_t stride) noexcept nogil:
    cdef vec top[TOGETHER]
    cdef vec tops[TOGETHER]
    cdef vec rest[TOGETHER]
    cdef vec values[TOGETHER]
    cdef vec term
    cdef Py_ssize_t j
    cdef int v
    for v in range(vectors):
        top[v], tops[v], rest[v] = vload(z + v * LANES), vset(0), vset(0)
    for j in range(1, width):
        for v in range(vectors):
            top[v] = vmax(top[v], vload(z + j * stride + v * LANES))
    for v in range(vectors):
        # A row in which every class is ruled out has no probabilities.
        top[v] = vselect(vequal(top[v], vset(-INFINITY)), vset(NAN), top[v])
    for j in range(width):
        for v in range(vectors):
            values[v] = below_top(vload(z + j * stride + v * LANES), top[v])
            term = softmax_term(values[v])
            if log:
                count_term(term, tops + v, rest + v)
            else:
                values[v], rest[v] = term, vadd(rest[v], term)
        for v in range(vectors):
            vstore(z + j * stride + v * LANES, values[v])
    for v in range(vectors):
        values[v] = softmax_norm(log, tops[v], rest[v])
    for j in range(width):
        for v in range(vectors):
            term = vload(z + j * stride + v * LANES)
            vstore(z + j * stride + v * LANES,
                   vsub(term, values[v]) if log else vmul(term, values[v]))


cdef inline void softmax_columns(bint log, const Tile* tile) noexcept nogil:
    cdef Py_ssize_t done = 0, vectors = pieces(tile.rows, LANES)
    while done + TOGETHER <= vectors:
        softmax_lanes(TOGETHER, log, tile.data + done * LANES, tile.width, tile.stride)
        done += TOGETHER
    while done < vectors:
        softmax_lanes(1, log, tile.data + done * LANES, tile.width, tile.stride)
        done += 1


cdef inline void softmax_row(bint log, real* z, Py_ssize_t width) noexcept nogil:
    # The same sums as softmax_lanes, in the same order. z has room for whole vectors.
    cdef real top = z[0], tops = 0, rest = 0
    cdef real terms[LANES]
    cdef vec gap, term, norm
    cdef Py_ssize_t j, lane
    for j in range(1, width):
        top = top if top > z[j] else z[j]
    if top == -INFINITY:
        z[0] = top = NAN
    for j in range(pieces(width, LANES)):
        gap = below_top(vload(z + j * LANES), vset(top))
        term = softmax_term(gap)
        vstore(z + j * LANES, gap if log else term)
        vstore(terms, term)
        for lane in range(min(LANES, width - j * LANES)):
            if log and terms[lane] == 1:
                tops += 1
            else:
                rest += terms[lane]
    norm = softmax_norm(log, vset(tops), vset(rest))
    for j in range(pieces(width, LANES)):
        term = vload(z + j * LANES)
        vstore(z + j * LANES, vsub(term, norm) if log else vmul(term, norm))


cdef inline vec argmax_lanes(bint last, const real* z, Py_ssize_t width,
                             Py_ssize_t stride) noexcept nogil:
    cdef vec top = vset(-INFINITY), best = vset(0), undecided = vset(0), value
    cdef Py_ssize_t j
    for j in range(width):
        value = vload(z + j * stride)
        best = (vselect(vless(value, top), best, vset(j)) if last
                else vselect(vless(top, value), vset(j), best))
        top = vmax(top, value)
        undecided = vselect(vequal(value, value), undecided, value)
    return vadd(best, undecided)


cdef inline real argmax_row(bint last, const real* z, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j, best = 0
    cdef real top = z[0]
    for j in range(width):
        if z[j] != z[j]:
            return NAN
        best = j if (z[j] >= top if last else z[j] > top) else best
        top = z[j] if z[j] > top else top
    return best


cdef void combine_row(Routine routine, real* z, Py_ssize_t width) noexcept nogil:
    if routine == SOFTMAX:
        softmax_row(False, z, width)
    elif routine == LOG_SOFTMAX:
        softmax_row(True, z, width)
    elif routine == ARGMAX:
        z[0] = argmax_row(False, z, width)
    elif routine == LAST_ARGMAX:
        z[0] = argmax_row(True, z, width)
    else:
        z[1] = z[0]
        z[0] = -z[0]


cdef interleaved_void combine_columns(Routine routine, const Tile* tile) noexcept nogil:
    cdef Py_ssize_t i
    cdef real* z
    if routine == SOFTMAX:
        softmax_columns(False, tile)
        return
    if routine == LOG_SOFTMAX:
        softmax_columns(True, tile)
        return
    for i in range(pieces(tile.rows, LANES)):
        z = tile.data + i * LANES
        if routine == MIRROR:
            vstore(z + tile.stride, vload(z))
            vstore(z, vneg(vload(z)))
        else:
            vstore(z, argmax_lanes(routine == LAST_ARGMAX, z, tile.width, tile.stride))


cdef void rearrange(const Step* step, const Tile* operands, const Tile* y) noexcept nogil:
    # SELECT, CONCAT and SUM, with every tile by columns of the same length.
    cdef const real* x = operands[0].data
    cdef const real* column
    cdef real* into = y.data
    cdef Py_ssize_t i, j, length = y.stride, size = length * sizeof(real)
    if step.routine == CONCAT:
        memcpy(into, x, step.inputs * size)
        memcpy(into + step.inputs * length, operands[1].data, operands[1].width * size)
    elif step.routine == SELECT:
        for j in range(step.outputs):
            column = x + step.places[j] * length
            for i in range(length):
                into[j * length + i] = column[i]
    else:
        memcpy(into, x, size)
        for j in range(1, step.inputs):
            for i in range(length):
                into[i] += x[j * length + i]


cdef void broadcast(const Step* step, const Tile* operands, const Tile* y) noexcept nogil:
    # Every operand that is wider than one value lies as y does.
    cdef Broadcast b
    cdef const Operand* operand
    cdef const Tile* x
    cdef bint wide
    cdef int k
    b.results, b.stride, b.lookahead = y.data, y.stride, 0
    b.lines, b.length = y.width if y.by_columns else y.rows, y.stride if y.by_columns else y.width
    for k in range(step.operand_count):
        operand = step.operands + k
        x, wide = operands + k, operand.width > 1
        if operand.constant and y.by_columns:
            b.operands[k] = Lines(operand.constant, wide, True)
        elif operand.constant:
            b.operands[k] = Lines(operand.constant, 0, not wide)
        elif y.by_columns:
            b.operands[k] = Lines(x.data, x.stride if wide else 0, False)
        else:
            b.operands[k] = Lines(x.data, between_rows(x), not wide)
            b.lookahead = b.lookahead if k else x.cold
    (<BroadcastLoop>step.loop)(&b)


cdef void write_products(const Step* step, const Tile* x, const Tile* y) noexcept nogil:
    # Both tiles are by rows, unless they are one value wide.
    cdef Py_ssize_t _i, j, k, width = step.inputs, whole = width - width % LANES
    cdef Py_ssize_t rows = x.rows, neurons = step.outputs // width
    cdef Py_ssize_t x_stride = between_rows(x), y_stride = between_rows(y)
    cdef const real* row
    cdef const real* w
    cdef real* into
    for j in range(neurons):
        row, w = x.data, <const real*>step.weights + j * step.weight_stride
        into = y.data + j * width
        for _i in range(rows):
            for k in range(whole // LANES):
                vstore(into + k * LANES, vmul(vload(row + k * LANES), vload(w + k * LANES)))
            if whole < width:
                vstore_part(into + whole,
                            vmul(vload_part(row + whole, width - whole), vload(w + whole)),
                            width - whole)
            row, into = row + x_stride, into + y_stride
