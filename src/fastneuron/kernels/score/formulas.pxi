# Each activation on one vector. docs/numerics.md has their measured errors.
# Clamps put the constant first, which lets a NaN through.

cdef struct Split:
    # exp(x) = (1 + fraction) * 2**exponent
    vec fraction
    vec exponent


cdef inline vec vneg(vec a) noexcept nogil:
    return vmul(a, vset(-1))


cdef inline vec horner(vec x, const double* coefficients, int count) noexcept nogil:
    # In two loops, since GCC unrolls none of more than 16 turns.
    cdef vec total = vset(coefficients[0])
    cdef int i
    for i in range(1, count // 2):
        total = vfma(total, x, vset(coefficients[i]))
    for i in range(count // 2, count):
        total = vfma(total, x, vset(coefficients[i]))
    return total


cdef inline vec underflow_edge() noexcept nogil:
    # Below this, even x * exp(x) rounds to 0.
    return vset(BY_PRECISION(-112, -760))


cdef inline vec reduce_by_ln2(vec x, vec* exponent) noexcept nogil:
    cdef vec rounder = vset(BY_PRECISION(1.5 * 2.0**23, 1.5 * 2.0**52))
    cdef vec n = vsub(vfma(x, vset(1.4426950408889634), rounder), rounder)
    exponent[0] = n
    # ln 2 in two parts, the first short enough that its product with n is exact.
    x = vfma(n, vset(BY_PRECISION(-0.693145751953125, -0.6931471805601177)), x)
    return vfma(n, vset(BY_PRECISION(-1.4286068203094173e-06, 1.7239444525614835e-13)), x)


cdef inline vec small_expm1(vec r) noexcept nogil:
    return vfma(vmul(r, r), expm1_tail(r), r)


cdef inline Split split_exp(vec x) noexcept nogil:
    cdef Split e
    e.fraction = small_expm1(reduce_by_ln2(x, &e.exponent))
    return e


cdef inline Split split_exp_of_sum(vec x, vec tiny) noexcept nogil:
    cdef Split e
    e.fraction = small_expm1(vadd(reduce_by_ln2(x, &e.exponent), tiny))
    return e


cdef inline vec scale_down(vec a, Split e) noexcept nogil:
    return vscale(a, e.exponent, vset(-96))


cdef inline vec small_value(Split e) noexcept nogil:
    # exp(x) for x <= 0.
    return scale_down(vadd(e.fraction, vset(1)), e)


cdef inline vec times_small_value(vec a, Split e) noexcept nogil:
    # Scaled last, so that a subnormal exp(x) costs the product no digits.
    return scale_down(vfma(a, e.fraction, a), e)


cdef inline Split split_decay(vec z) noexcept nogil:
    # exp(-|z|)
    return split_exp(vmax(underflow_edge(), vwith_sign(vabs(z), vset(-1))))


cdef inline vec expm1_within_40(vec x) noexcept nogil:
    cdef Split e = split_exp(x)
    cdef vec power = vscale(vset(1), e.exponent, vset(0))
    return vfma(power, e.fraction, vsub(power, vset(1)))


cdef inline vec log1p_within_1(vec x) noexcept nogil:
    # log(1 + x) = 2 atanh(u / 2)
    cdef vec u = vdiv(x, vfma(x, vset(0.5), vset(1)))
    cdef vec square = vmul(u, u)
    return vfma(vmul(u, square), log1p_tail(square), u)


cdef inline vec log1p_of_positive(vec x) noexcept nogil:
    cdef vec total = vadd(x, vset(1))
    cdef vec n = vexponent(total)
    cdef vec fraction = vsub(vscale(total, vneg(n), vset(0)), vset(1))
    fraction = vselect(vless(x, vset(1)), x, fraction)
    n = vselect(vless(x, vset(1)), vset(0), n)
    return vfma(n, vset(0.6931471805599453), log1p_within_1(fraction))


cdef inline vec gated(vec z, vec bounded_z, Split decay) noexcept nogil:
    # z * sigmoid(u), given exp(-|u|) for a u with the sign of z.
    cdef vec top = vselect(vless(z, vset(0)), times_small_value(bounded_z, decay), z)
    return vdiv(top, vadd(small_value(decay), vset(1)))


cdef inline vec step_of(vec z) noexcept nogil:
    return vselect(vless(vset(0), z), vset(1), vadd(relu_of(z), vset(0)))  # -0 becomes 0


cdef inline vec unit_step_of(vec z) noexcept nogil:
    return vselect(vless(z, vset(0)), vset(0), vmin(vset(1), vadd(z, vset(1))))


cdef inline vec relu_of(vec z) noexcept nogil:
    return vmax(vset(0), z)


cdef inline vec exp_of(vec z) noexcept nogil:
    cdef Split e = split_exp(vmin(vset(BY_PRECISION(89, 710)), vmax(underflow_edge(), z)))
    cdef vec last = vselect(vless(z, vset(0)), vset(-96), vset(2))
    return vscale(vadd(e.fraction, vset(1)), e.exponent, pin(last))  # or GCC selects many times


cdef inline vec sigmoid_of(vec z) noexcept nogil:
    cdef vec decay = small_value(split_decay(z))
    return vdiv(vselect(vless(z, vset(0)), decay, vset(1)), vadd(decay, vset(1)))


cdef inline vec tanh_of(vec z) noexcept nogil:
    cdef vec grown = expm1_within_40(vmin(vset(40), vabs(vadd(z, z))))
    return vwith_sign(vdiv(grown, vadd(grown, vset(2))), z)


cdef inline vec elu_of(vec z, vec alpha) noexcept nogil:
    cdef vec shrunk = expm1_within_40(vmin(vset(0), vmax(vset(-40), z)))
    return vselect(vless(z, vset(0)), vmul(alpha, shrunk), z)


cdef inline vec softplus_of(vec z) noexcept nogil:
    return vadd(relu_of(z), log1p_within_1(small_value(split_decay(z))))


cdef inline vec silu_of(vec z) noexcept nogil:
    return gated(z, vmax(underflow_edge(), z), split_decay(z))


cdef inline vec gelu_of(vec z) noexcept nogil:
    # relu(z) - a * Phi(-a), where a = |z|. The rounding error of a**2 is carried into exp.
    cdef vec a = vmin(vset(BY_PRECISION(15, 39)), vabs(z))
    cdef vec minus_half = vmul(a, vset(-0.5))
    cdef vec power = vmul(a, minus_half)
    cdef vec ratio = vdiv(a, vadd(a, vset(4)))
    cdef vec factor = vmul(ratio, normal_tail(vsub(ratio, vset(0.5))))
    cdef Split bell = split_exp_of_sum(power, vfms_exact(a, minus_half, power))
    return vsub(relu_of(z), times_small_value(factor, bell))


cdef inline vec gelu_tanh_of(vec z) noexcept nogil:
    # z * sigmoid(u), where -|u| = a * (linear + cubic * a**2) and a = |z|. exp magnifies an
    # error in u by |u|, so each rounding error is carried along. The constants are in two parts.
    cdef vec linear = vset(BY_PRECISION(-1.5957679748535156, -1.595769121605727))
    cdef vec cubic = vset(BY_PRECISION(-0.07135481387376785, -0.07135481627260025))
    cdef vec linear_rest = vset(BY_PRECISION(-1.1467522150867598e-06, -3.675065195634423e-15))
    cdef vec cubic_rest = vset(BY_PRECISION(-2.3988323959931355e-09, 6.175149918155315e-19))
    cdef vec a = vmin(vset(BY_PRECISION(11, 21.7)), vabs(z))
    cdef vec square = vmul(a, a)
    cdef vec slope = vfma(cubic, square, linear)
    cdef vec power = vmul(a, slope)
    cdef vec lost = vadd(vfms_exact(cubic, square, vsub(slope, linear)), linear_rest)
    lost = vfma(cubic, vfms_exact(a, a, square), vfma(cubic_rest, square, lost))
    lost = vfma(a, lost, vfms_exact(a, slope, power))
    return gated(z, vneg(a), split_exp_of_sum(power, lost))


cdef inline vec leaky_relu_of(vec z, vec alpha) noexcept nogil:
    return vselect(vless(z, vset(0)), vmul(alpha, z), z)


cdef inline vec modified_huber_of(vec z) noexcept nogil:
    return vmin(vset(1), relu_of(vfma(z, vset(0.5), vset(0.5))))


cdef inline vec log_sigmoid_of(vec z) noexcept nogil:
    return vneg(softplus_of(vneg(z)))


cdef inline vec square_of(vec z) noexcept nogil:
    return vmul(z, z)
