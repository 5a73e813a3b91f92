#include <immintrin.h>

#define LANES BY_PRECISION(8, 4)
#define QUAD BY_PRECISION(4, 2)
#define REGISTERS 16
#define V(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#define I(name) BY_PRECISION(_mm256_##name##_epi32, _mm256_##name##_epi64)

typedef BY_PRECISION(__m256, __m256d) vec;
typedef vec mask;
#define WIDEN(kind, p) BY_PRECISION(_mm256_cvtepi32_ps(_mm256_cvt##kind##_epi32(_mm_loadl_epi64(p))), _mm256_cvtepi32_pd(_mm_cvt##kind##_epi32(_mm_cvtsi32_si128(four_bytes(p)))))
OP int four_bytes(const void *p) { int word; return memcpy(&word, p, 4), word; }
#include "x86.h"

static const BY_PRECISION(int32_t, int64_t) LANE_FLAGS[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
OP __m256i first_lanes(ptrdiff_t n) { return _mm256_loadu_si256((const __m256i *)(LANE_FLAGS + 8 - n)); }
OP __m256 as_floats(vec a) { return BY_PRECISION(a, _mm256_castpd_ps(a)); }
OP vec from_floats(__m256 a) { return BY_PRECISION(a, _mm256_castps_pd(a)); }
OP __m256i as_bits(vec a) { return _mm256_castps_si256(as_floats(a)); }
OP vec power_of_two(vec n, vec less) { return V(castsi256)(I(slli)(as_bits(V(add)(n, V(sub)(V(set1)(WHOLE + EXPONENT_BIAS), less))), MANTISSA_BITS)); }
#define PICK_FLOATS(a, b, i) from_floats(_mm256_shuffle_ps(as_floats(a), as_floats(b), i))

OP vec vload_part(const real *p, ptrdiff_t n) { return V(maskload)(p, first_lanes(n)); }
OP vec vload_quads(const real *p, ptrdiff_t stride) { return from_floats(_mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps((const float *)p)), _mm_loadu_ps((const float *)(p + stride)), 1)); }
OP vec vspread(const real *p, int quads) { return quads == 1 ? from_floats(_mm256_broadcast_ps((const __m128 *)p)) : vload(p); }
OP vec vspread_part(const real *p, int quads, ptrdiff_t n) { vec a = vload_part(p, n); return quads == 1 ? V(permute2f128)(a, a, 0) : a; }
OP vec vgather(const real *p, const int32_t *places, ptrdiff_t n) { return V(mask_i32gather)(vset(0), p, BY_PRECISION(_mm256_loadu_si256, _mm_loadu_si128)((const void *)places), V(castsi256)(first_lanes(n)), sizeof(real)); }
OP vec vload_half(const uint16_t *p) { return BY_PRECISION(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p)), _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)p)))); }
OP vec vload_other(const void *p) { return BY_PRECISION(_mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)p + 4)), _mm256_cvtpd_ps(_mm256_loadu_pd(p))), _mm256_cvtps_pd(_mm_loadu_ps(p))); }
OP void vstore_part(real *p, vec a, ptrdiff_t n) { V(maskstore)(p, first_lanes(n), a); }
OP void vstore_quads(real *p, ptrdiff_t stride, vec a) { _mm_storeu_ps((float *)p, _mm256_castps256_ps128(as_floats(a))), _mm_storeu_ps((float *)(p + stride), _mm256_extractf128_ps(as_floats(a), 1)); }
OP real vfirst(vec a) { return BY_PRECISION(_mm256_cvtss_f32, _mm256_cvtsd_f64)(a); }

OP vec vabs(vec a) { return V(andnot)(vset(-0.0), a); }
OP vec vscale(vec a, vec n, vec last) { return vmul(vmul(a, power_of_two(n, last)), power_of_two(last, vset(0))); }
OP vec vexponent(vec a) { return vsub(V(or)(V(castsi256)(I(srli)(as_bits(a), MANTISSA_BITS)), vset(WHOLE)), vset(WHOLE + EXPONENT_BIAS)); }

OP mask vless(vec a, vec b) { return V(cmp)(a, b, _CMP_LT_OQ); }
OP mask vequal(vec a, vec b) { return V(cmp)(a, b, _CMP_EQ_OQ); }
OP mask vbits(uint32_t bits) { return V(castsi256)(I(sllv)(_mm256_set1_epi32((int)bits), BY_PRECISION(_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24), _mm256_setr_epi64x(63, 62, 61, 60)))); }
OP vec vselect(mask m, vec a, vec b) { return V(blendv)(b, a, m); }

OP vec vpermute(vec a, vec b, vec order) { return (void)b, from_floats(_mm256_permutevar8x32_ps(as_floats(a), as_bits(order))); }
#define WORD(i) BY_PRECISION(first + i * stride, 2 * (first + i / 2 * stride) + i % 2)
OP vec vpick(vec a, vec b, int first, int stride) { return vpermute(a, b, V(castsi256)(_mm256_setr_epi32(WORD(0), WORD(1), WORD(2), WORD(3), WORD(4), WORD(5), WORD(6), WORD(7)))); }
OP vec vevens(vec a, vec b, int span) { return span == QUAD ? V(permute2f128)(a, b, 0x20) : 2 * span == QUAD ? PICK_FLOATS(a, b, 0x44) : PICK_FLOATS(a, b, 0x88); }
OP vec vodds(vec a, vec b, int span) { return span == QUAD ? V(permute2f128)(a, b, 0x31) : 2 * span == QUAD ? PICK_FLOATS(a, b, 0xEE) : PICK_FLOATS(a, b, 0xDD); }
