# The derivative of each activation that a hidden layer may have, from its z and its y.

cdef inline void pass_back(Formula3 slope, const Backward* given) noexcept nogil:
    cdef Backward b = given[0]
    cdef real* deltas = <real*>b.deltas
    cdef real* bias_gradient = <real*>b.bias_gradient
    cdef Py_ssize_t i, j, at
    cdef vec total, value
    for j in range(pieces(b.width, LANES)):
        total = vload(bias_gradient + j * LANES)
        for i in range(b.rows):
            at = i * b.stride + j * LANES
            value = slope(vload(<const real*>b.z + at), vload(<const real*>b.y + at), vset(b.alpha))
            value = vmul(value, vload(deltas + at))
            vstore(deltas + at, value)
            total = vadd(total, value)
        vstore(bias_gradient + j * LANES, total)


cdef inline vec gate_of(vec z, vec y) noexcept nogil:
    # Of an activation that is z times a gate.
    return vselect(vequal(z, vset(0)), vset(0.5), vdiv(y, z))


cdef inline vec identity_slope(vec _z, vec _y, vec _alpha) noexcept nogil:
    return vset(1)


cdef inline vec relu_slope(vec _z, vec y, vec _alpha) noexcept nogil:
    return flag(vless(vset(0), y))


cdef inline vec leaky_relu_slope(vec z, vec _y, vec alpha) noexcept nogil:
    return vselect(vless(vset(0), z), vset(1), alpha)


cdef inline vec elu_slope(vec z, vec y, vec alpha) noexcept nogil:
    return vselect(vless(vset(0), z), vset(1), vadd(y, alpha))


cdef inline vec sigmoid_slope(vec _z, vec y, vec _alpha) noexcept nogil:
    return vmul(y, vsub(vset(1), y))


cdef inline vec tanh_slope(vec _z, vec y, vec _alpha) noexcept nogil:
    return vsub(vset(1), vmul(y, y))


cdef inline vec softplus_slope(vec z, vec _y, vec _alpha) noexcept nogil:
    return sigmoid_of(z)


cdef inline vec silu_slope(vec z, vec y, vec _alpha) noexcept nogil:
    return vfma(y, vsub(vset(1), gate_of(z, y)), gate_of(z, y))


cdef inline vec gelu_slope(vec z, vec y, vec _alpha) noexcept nogil:
    cdef vec bell = exp_of(vmul(vmul(z, z), vset(-0.5)))
    return vfma(vmul(z, vset(0.3989422804014327)), bell, gate_of(z, y))


cdef inline vec gelu_tanh_slope(vec z, vec y, vec _alpha) noexcept nogil:
    cdef vec inner = vfma(vmul(z, z), vset(0.21406444881780073), vset(1.5957691216057308))
    return vfma(vmul(y, inner), vsub(vset(1), gate_of(z, y)), gate_of(z, y))
