/* The operations that AVX2 and AVX-512 spell alike, given V and WIDEN. */
OP vec vset(real a) { return V(set1)(a); }
OP vec vload(const real *p) { return V(loadu)(p); }
OP vec vload_bytes(const void *p, int is_signed) { return is_signed ? WIDEN(epi8, p) : WIDEN(epu8, p); }
OP void vstore(real *p, vec a) { V(storeu)(p, a); }
OP vec vadd(vec a, vec b) { return V(add)(a, b); }
OP vec vsub(vec a, vec b) { return V(sub)(a, b); }
OP vec vmul(vec a, vec b) { return V(mul)(a, b); }
OP vec vsqrt(vec a) { return V(sqrt)(a); }
OP vec vdiv(vec a, vec b) { return V(div)(a, b); }
OP vec vfma(vec a, vec b, vec c) { return V(fmadd)(a, b, c); }
OP vec vfms_exact(vec a, vec b, vec c) { return V(fmsub)(a, b, c); }
OP real scalar_fma(real a, real b, real c) { return real_fma(a, b, c); }
OP vec vmin(vec a, vec b) { return V(min)(a, b); }
OP vec vmax(vec a, vec b) { return V(max)(a, b); }
OP vec vwith_sign(vec a, vec b) { return V(or)(a, V(and)(b, vset(-0.0))); }
