#include <immintrin.h>

#define LANES BY_PRECISION(16, 8)
#define QUAD BY_PRECISION(4, 2)
#define REGISTERS 32
#define V(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)

typedef BY_PRECISION(__m512, __m512d) vec;
typedef BY_PRECISION(__mmask16, __mmask8) mask;
#define WIDEN(kind, p) BY_PRECISION(_mm512_cvtepi32_ps(_mm512_cvt##kind##_epi32(_mm_loadu_si128(p))), _mm512_cvtepi64_pd(_mm512_cvt##kind##_epi64(_mm_loadl_epi64(p))))
#include "x86.h"

OP mask first_lanes(ptrdiff_t n) { return (mask)((1u << n) - 1); }
OP __m512 as_floats(vec a) { return BY_PRECISION(a, _mm512_castpd_ps(a)); }
OP vec from_floats(__m512 a) { return BY_PRECISION(a, _mm512_castps_pd(a)); }
#define QUAD_AT(p) _mm_loadu_ps((const float *)(p))
#define HALF_AT(p) _mm256_loadu_ps((const float *)(p))
#define PUT_QUAD(p, a, i) _mm_storeu_ps((float *)(p), _mm512_extractf32x4_ps(as_floats(a), i))
#define PICK_QUADS(a, b, i) from_floats(_mm512_shuffle_f32x4(as_floats(a), as_floats(b), i))
#define PICK_FLOATS(a, b, i) from_floats(_mm512_shuffle_ps(as_floats(a), as_floats(b), i))

OP vec vload_part(const real *p, ptrdiff_t n) { return V(maskz_loadu)(first_lanes(n), p); }
OP vec vload_quads(const real *p, ptrdiff_t stride) { return from_floats(_mm512_insertf32x4(_mm512_insertf32x4(_mm512_insertf32x4(_mm512_castps128_ps512(QUAD_AT(p)), QUAD_AT(p + stride), 1), QUAD_AT(p + 2 * stride), 2), QUAD_AT(p + 3 * stride), 3)); }
OP vec vgather(const real *p, const int32_t *places, ptrdiff_t n) { return V(mask_i32gather)(vset(0), first_lanes(n), BY_PRECISION(_mm512_loadu_si512, _mm256_loadu_si256)((const void *)places), p, sizeof(real)); }
OP vec vload_halves(const real *p, ptrdiff_t stride) { return from_floats(_mm512_insertf32x8(_mm512_castps256_ps512(HALF_AT(p)), HALF_AT(p + stride), 1)); }
OP vec vspread(const real *p, int quads) { return from_floats(quads == 1 ? _mm512_broadcast_f32x4(QUAD_AT(p)) : _mm512_broadcast_f32x8(HALF_AT(p))); }
OP vec vspread_part(const real *p, int quads, ptrdiff_t n) { return from_floats(quads == 1 ? _mm512_broadcast_f32x4(_mm_maskz_loadu_ps(first_lanes(n * (4 / QUAD)), p)) : _mm512_broadcast_f32x8(_mm256_maskz_loadu_ps(first_lanes(n * (4 / QUAD)), p))); }
OP vec vload_half(const uint16_t *p) { return BY_PRECISION(_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p)), _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p)))); }
OP vec vload_other(const void *p) { return BY_PRECISION(_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(_mm512_loadu_pd(p))), _mm512_cvtpd_ps(_mm512_loadu_pd((const double *)p + 8)), 1), _mm512_cvtps_pd(_mm256_loadu_ps(p))); }
OP void vstore_part(real *p, vec a, ptrdiff_t n) { V(mask_storeu)(p, first_lanes(n), a); }
OP void vstore_quads(real *p, ptrdiff_t stride, vec a) { PUT_QUAD(p, a, 0), PUT_QUAD(p + stride, a, 1), PUT_QUAD(p + 2 * stride, a, 2), PUT_QUAD(p + 3 * stride, a, 3); }
OP real vfirst(vec a) { return BY_PRECISION(_mm512_cvtss_f32, _mm512_cvtsd_f64)(a); }

OP vec vabs(vec a) { return V(abs)(a); }
OP vec vscale(vec a, vec n, vec last) { return (void)last, V(scalef)(a, n); }
OP vec vexponent(vec a) { return V(getexp)(a); }

OP mask vless(vec a, vec b) { return BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_LT_OQ); }
OP mask vequal(vec a, vec b) { return BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_EQ_OQ); }
OP mask vbits(uint32_t bits) { return (mask)bits; }
OP vec vselect(mask m, vec a, vec b) { return V(mask_blend)(m, b, a); }

#define FOUR(i, stride) (i) * stride, (i + 1) * stride, (i + 2) * stride, (i + 3) * stride
OP __m512i places(int stride) { const BY_PRECISION(int32_t, int64_t) each[16] = {FOUR(0, stride), FOUR(4, stride), FOUR(8, stride), FOUR(12, stride)}; return _mm512_loadu_si512(each); }
OP vec vpick(vec a, vec b, int first, int stride) { return V(permutex2var)(a, BY_PRECISION(_mm512_add_epi32(places(stride), _mm512_set1_epi32(first)), _mm512_add_epi64(places(stride), _mm512_set1_epi64(first))), b); }
OP vec vpermute(vec a, vec b, vec order) { return from_floats(_mm512_permutex2var_ps(as_floats(a), _mm512_castps_si512(as_floats(order)), as_floats(b))); }
#define HAS_WHOLE_LINES

OP vec vevens(vec a, vec b, int span) { return span == 2 * QUAD ? PICK_QUADS(a, b, 0x44) : span == QUAD ? PICK_QUADS(a, b, 0x88) : 2 * span == QUAD ? PICK_FLOATS(a, b, 0x44) : PICK_FLOATS(a, b, 0x88); }
OP vec vodds(vec a, vec b, int span) { return span == 2 * QUAD ? PICK_QUADS(a, b, 0xEE) : span == QUAD ? PICK_QUADS(a, b, 0xDD) : 2 * span == QUAD ? PICK_FLOATS(a, b, 0xEE) : PICK_FLOATS(a, b, 0xDD); }
