# Written by tools/coefficients.py.


cdef inline vec expm1_tail(vec x) noexcept nogil:
    # (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
    cdef vec p
    if sizeof(real) == 4:
        # Relative error 1.3e-08 before rounding.
        p = vset(0.0013882509756084746)
        p = vfma(p, x, vset(0.008366580311675823))
        p = vfma(p, x, vset(0.04166720178480025))
        p = vfma(p, x, vset(0.16666543178243043))
        p = vfma(p, x, vset(0.49999998144054825))
    else:
        # Relative error 1.8e-17 before rounding.
        p = vset(2.505377792580755e-08)
        p = vfma(p, x, vset(2.7626161398184103e-07))
        p = vfma(p, x, vset(2.7557407861074504e-06))
        p = vfma(p, x, vset(2.480150497894542e-05))
        p = vfma(p, x, vset(0.0001984126971834531))
        p = vfma(p, x, vset(0.001388888893179494))
        p = vfma(p, x, vset(0.008333333333389958))
        p = vfma(p, x, vset(0.04166666666657611))
        p = vfma(p, x, vset(0.16666666666666588))
        p = vfma(p, x, vset(0.5000000000000006))
    return p


cdef inline vec log1p_tail(vec x) noexcept nogil:
    # (2 atanh(u / 2) - u) / u**3 in s = u**2, for u <= 2 / 3
    cdef vec p
    if sizeof(real) == 4:
        # Relative error 4.5e-09 before rounding.
        p = vset(0.0005473527117123171)
        p = vfma(p, x, vset(0.0021874328949282387))
        p = vfma(p, x, vset(0.012506780956690647))
        p = vfma(p, x, vset(0.08333301641586083))
    else:
        # Relative error 1.3e-18 before rounding.
        p = vset(8.115090736096577e-08)
        p = vfma(p, x, vset(1.5907477587650646e-07))
        p = vfma(p, x, vset(9.23621115781061e-07))
        p = vfma(p, x, vset(4.059134989234017e-06))
        p = vfma(p, x, vset(1.878242178568411e-05))
        p = vfma(p, x, vset(8.87780465076917e-05))
        p = vfma(p, x, vset(0.0004340278119088716))
        p = vfma(p, x, vset(0.002232142855301083))
        p = vfma(p, x, vset(0.012500000000049138))
        p = vfma(p, x, vset(0.08333333333333288))
    return p


cdef inline vec normal_tail(vec x) noexcept nogil:
    # (a + 4) exp(a**2 / 2) Phi(-a) in t = a / (a + 4) - 1/2, until a Phi(-a) underflows
    cdef vec p
    if sizeof(real) == 4:
        # Relative error 9.1e-09 before rounding.
        p = vset(-0.06870852616260359)
        p = vfma(p, x, vset(0.04471277747633249))
        p = vfma(p, x, vset(0.20075626879195332))
        p = vfma(p, x, vset(-0.22465349831433454))
        p = vfma(p, x, vset(-0.24076813988279663))
        p = vfma(p, x, vset(0.9664558313395346))
        p = vfma(p, x, vset(-1.4921892504567467))
        p = vfma(p, x, vset(1.5485476660849165))
        p = vfma(p, x, vset(-1.2157931597525993))
        p = vfma(p, x, vset(0.7552851352530645))
    else:
        # Relative error 8.1e-17 before rounding.
        p = vset(0.0032709225949799736)
        p = vfma(p, x, vset(0.01119437669302942))
        p = vfma(p, x, vset(0.004776377646691105))
        p = vfma(p, x, vset(-0.018794994518283505))
        p = vfma(p, x, vset(-0.019082688333642864))
        p = vfma(p, x, vset(0.01703107163058427))
        p = vfma(p, x, vset(0.03316302194699791))
        p = vfma(p, x, vset(-0.010210284388837422))
        p = vfma(p, x, vset(-0.04845258155239889))
        p = vfma(p, x, vset(0.0029259479519870295))
        p = vfma(p, x, vset(0.07197222347485445))
        p = vfma(p, x, vset(-0.0019534951844955442))
        p = vfma(p, x, vset(-0.11832037869056825))
        p = vfma(p, x, vset(0.0341361224434424))
        p = vfma(p, x, vset(0.20874475499177778))
        p = vfma(p, x, vset(-0.2227003110054643))
        p = vfma(p, x, vset(-0.24128604679790153))
        p = vfma(p, x, vset(0.966345198248487))
        p = vfma(p, x, vset(-1.4921748636783878))
        p = vfma(p, x, vset(1.5485496029688923))
        p = vfma(p, x, vset(-1.2157932839437815))
        p = vfma(p, x, vset(0.7552851304157515))
    return p
