#include <arm_neon.h>

#define LANES BY_PRECISION(4, 2)
#define QUAD LANES
#define REGISTERS 32
#define V(name) BY_PRECISION(name##_f32, name##_f64)
#define U(name) BY_PRECISION(name##_u32, name##_u64)

typedef BY_PRECISION(float32x4_t, float64x2_t) vec;
typedef BY_PRECISION(uint32x4_t, uint64x2_t) mask;

OP mask as_bits(vec a) { return BY_PRECISION(vreinterpretq_u32_f32, vreinterpretq_u64_f64)(a); }
OP vec from_bits(mask a) { return BY_PRECISION(vreinterpretq_f32_u32, vreinterpretq_f64_u64)(a); }
OP vec power_of_two(vec n) { return from_bits(U(vshlq_n)(as_bits(V(vaddq)(n, V(vdupq_n)(WHOLE + EXPONENT_BIAS))), MANTISSA_BITS)); }
OP float32x4_t widen_halves(uint16x4_t a) { return vcvt_f32_f16(vreinterpret_f16_u16(a)); }
#define LANE_OR_ZERO(i) (i < n ? p[i] : 0)
#define PUT_LANE(i) (i < n ? V(vst1q_lane)(p + i, a, i % LANES) : (void)0)

OP vec vset(real a) { return V(vdupq_n)(a); }
OP vec vload(const real *p) { return V(vld1q)(p); }
OP vec vload_part(const real *p, ptrdiff_t n) { const real lanes[4] = {LANE_OR_ZERO(0), LANE_OR_ZERO(1), LANE_OR_ZERO(2), LANE_OR_ZERO(3)}; return vload(lanes); }
OP vec vload_quads(const real *p, ptrdiff_t stride) { return (void)stride, vload(p); }
OP vec vspread(const real *p, int quads) { return (void)quads, vload(p); }
OP vec vspread_part(const real *p, int quads, ptrdiff_t n) { return (void)quads, vload_part(p, n); }
OP vec vgather(const real *p, const int32_t *places, ptrdiff_t n) { const real lanes[4] = {n > 0 ? p[places[0]] : 0, n > 1 ? p[places[1]] : 0, n > 2 ? p[places[2]] : 0, n > 3 ? p[places[3]] : 0}; return vload(lanes); }
OP vec vload_half(const uint16_t *p) { return BY_PRECISION(widen_halves(vld1_u16(p)), vcvt_f64_f32(vget_low_f32(widen_halves(vld1_lane_u16(p + 1, vld1_dup_u16(p), 1))))); }
OP int32x4_t widen_bytes(const void *p, int is_signed) { uint64_t word = 0; memcpy(&word, p, LANES); return vmovl_s16(vget_low_s16(is_signed ? vmovl_s8(vcreate_s8(word)) : vreinterpretq_s16_u16(vmovl_u8(vcreate_u8(word))))); }
OP vec vload_bytes(const void *p, int is_signed) { return BY_PRECISION(vcvtq_f32_s32(widen_bytes(p, is_signed)), vcvtq_f64_s64(vmovl_s32(vget_low_s32(widen_bytes(p, is_signed))))); }
OP vec vload_other(const void *p) { return BY_PRECISION(vcvt_high_f32_f64(vcvt_f32_f64(vld1q_f64(p)), vld1q_f64((const double *)p + 2)), vcvt_f64_f32(vld1_f32(p))); }
OP void vstore(real *p, vec a) { V(vst1q)(p, a); }
OP void vstore_part(real *p, vec a, ptrdiff_t n) { PUT_LANE(0), PUT_LANE(1), PUT_LANE(2), PUT_LANE(3); }
OP void vstore_quads(real *p, ptrdiff_t stride, vec a) { (void)stride, vstore(p, a); }
OP real vfirst(vec a) { return V(vgetq_lane)(a, 0); }

OP mask vless(vec a, vec b) { return V(vcltq)(a, b); }
OP mask vequal(vec a, vec b) { return V(vceqq)(a, b); }
OP mask vbits(uint32_t bits) { const BY_PRECISION(uint32_t, uint64_t) each[4] = {1, 2, 4, 8}; return U(vtstq)(U(vdupq_n)(bits), U(vld1q)(each)); }
OP vec vselect(mask m, vec a, vec b) { return V(vbslq)(m, a, b); }

OP vec vadd(vec a, vec b) { return V(vaddq)(a, b); }
OP vec vsub(vec a, vec b) { return V(vsubq)(a, b); }
OP vec vmul(vec a, vec b) { return V(vmulq)(a, b); }
OP vec vsqrt(vec a) { return V(vsqrtq)(a); }
OP vec vdiv(vec a, vec b) { return V(vdivq)(a, b); }
OP vec vfma(vec a, vec b, vec c) { return V(vfmaq)(c, a, b); }
OP vec vfms_exact(vec a, vec b, vec c) { return vfma(a, b, V(vnegq)(c)); }
OP real scalar_fma(real a, real b, real c) { return real_fma(a, b, c); }
/* FMIN and FMAX treat NaN and signed zeros differently from x86. */
OP vec vmin(vec a, vec b) { return vselect(vless(a, b), a, b); }
OP vec vmax(vec a, vec b) { return vselect(vless(b, a), a, b); }
OP vec vabs(vec a) { return V(vabsq)(a); }
OP vec vwith_sign(vec a, vec b) { return vselect(as_bits(vset(-0.0)), b, a); }
OP vec vscale(vec a, vec n, vec last) { return vmul(vmul(a, power_of_two(vsub(n, last))), power_of_two(last)); }
OP vec vexponent(vec a) { return vsub(from_bits(U(vorrq)(U(vshrq_n)(as_bits(a), MANTISSA_BITS), as_bits(vset(WHOLE)))), vset(WHOLE + EXPONENT_BIAS)); }

OP vec vevens(vec a, vec b, int span) { return span == 1 ? V(vuzp1q)(a, b) : V(vcombine)(V(vget_low)(a), V(vget_low)(b)); }
OP vec vodds(vec a, vec b, int span) { return span == 1 ? V(vuzp2q)(a, b) : V(vcombine)(V(vget_high)(a), V(vget_high)(b)); }
