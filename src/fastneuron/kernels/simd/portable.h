/* A vector of one lane, in plain C. */
#define LANES 1
#define QUAD 1
#define REGISTERS 16

typedef real vec;
typedef int mask;
typedef union { real value; BY_PRECISION(uint32_t, uint64_t) bits; } pun;

OP vec power_of_two(vec n) { pun u = {n + (WHOLE + EXPONENT_BIAS)}; return u.bits <<= MANTISSA_BITS, u.value; }
OP vec half_magnitude(int exponent, int fraction) { return exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? (1024 + fraction) * power_of_two(exponent - 25) : fraction * power_of_two(-24); }

OP vec vset(real a) { return a; }
OP vec vload(const real *p) { return *p; }
OP vec vload_part(const real *p, ptrdiff_t n) { return n ? *p : 0; }
OP vec vload_quads(const real *p, ptrdiff_t stride) { return (void)stride, *p; }
OP vec vspread(const real *p, int quads) { return (void)quads, vload(p); }
OP vec vspread_part(const real *p, int quads, ptrdiff_t n) { return (void)quads, vload_part(p, n); }
OP vec vgather(const real *p, const int32_t *places, ptrdiff_t n) { return n ? p[*places] : 0; }
OP vec vload_half(const uint16_t *p) { return (*p >> 15 ? -1 : 1) * half_magnitude(*p >> 10 & 31, *p & 1023); }
OP vec vload_bytes(const void *p, int is_signed) { return is_signed ? *(const int8_t *)p : *(const uint8_t *)p; }
OP vec vload_other(const void *p) { return (real)*(const BY_PRECISION(double, float) *)p; }
OP void vstore(real *p, vec a) { *p = a; }
OP void vstore_part(real *p, vec a, ptrdiff_t n) { if (n) *p = a; }
OP void vstore_quads(real *p, ptrdiff_t stride, vec a) { (void)stride, *p = a; }
OP real vfirst(vec a) { return a; }

OP vec vadd(vec a, vec b) { return a + b; }
OP vec vsub(vec a, vec b) { return a - b; }
OP vec vmul(vec a, vec b) { return a * b; }
OP vec vsqrt(vec a) { return BY_PRECISION(sqrtf, sqrt)(a); }
OP vec vdiv(vec a, vec b) { return a / b; }
/* Rounded twice: a processor that needs this back end would run fma() in software. */
OP vec vfma(vec a, vec b, vec c) { return a * b + c; }
OP vec vfms_exact(vec a, vec b, vec c) { return real_fma(a, b, -c); }
OP real scalar_fma(real a, real b, real c) { return vfma(a, b, c); }
OP vec vmin(vec a, vec b) { return a < b ? a : b; }
OP vec vmax(vec a, vec b) { return a > b ? a : b; }
OP vec vabs(vec a) { return BY_PRECISION(fabsf, fabs)(a); }
OP vec vwith_sign(vec a, vec b) { return BY_PRECISION(copysignf, copysign)(a, b); }
OP vec vscale(vec a, vec n, vec last) { return a * power_of_two(n - last) * power_of_two(last); }
OP vec vexponent(vec a) { pun u = {a}; return (real)(u.bits >> MANTISSA_BITS) - EXPONENT_BIAS; }

OP mask vless(vec a, vec b) { return a < b; }
OP mask vequal(vec a, vec b) { return a == b; }
OP mask vbits(uint32_t bits) { return bits & 1; }
OP vec vselect(mask m, vec a, vec b) { return m ? a : b; }

OP vec vevens(vec a, vec b, int span) { return (void)b, (void)span, a; }
OP vec vodds(vec a, vec b, int span) { return (void)a, (void)span, b; }
