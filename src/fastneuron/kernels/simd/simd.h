/* The vector operations that the kernels are written in.
 *
 * The build defines REAL_BITS (32 or 64) and SIMD_HEADER. Each instruction set's header gives the
 * same operations, which simd.pxd describes, and all but portable.h round them identically.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if REAL_BITS == 32
typedef float real;
#define BY_PRECISION(single, twice) single
#else
typedef double real;
#define BY_PRECISION(single, twice) twice
#endif

#define OP static CYTHON_INLINE
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
/* A small whole number added to this one lands in the low bits of the mantissa. */
#define WHOLE BY_PRECISION(0x1p23f, 0x1p52)
#define real_fma BY_PRECISION(fmaf, fma)

#ifdef __GNUC__
#define prefetch(p) __builtin_prefetch(p, 0, 3)
#define prefetch_far(p) __builtin_prefetch(p, 0, 2)
#else
#define prefetch(p) ((void)(p))
#define prefetch_far(p) ((void)(p))
#endif

#if defined(__GNUC__) && defined(__AVX2__)
#define pin(a) __extension__({ vec pinned = a; __asm__("" : "+v"(pinned)); pinned; })
#else
#define pin(a) (a)
#endif

#ifdef __GNUC__
#define opaque(p) __extension__({ const real *hidden = p; __asm__("" : "+r"(hidden)); hidden; })
#else
#define opaque(p) (p)
#endif

#if defined(__GNUC__) && !defined(__clang__)
#define interleaved_void __attribute__((optimize("schedule-insns", "sched-pressure", "fp-contract=off"))) void
#else
#define interleaved_void void
#endif

static _Thread_local int flipped;
#define flip() (flipped = !flipped)

#define CASE(n, most, f, ...) case n: if (n <= (most)) f(n, __VA_ARGS__); else abort(); break;
#define CASES(n, ...) CASE(n, __VA_ARGS__) CASE(n + 1, __VA_ARGS__) CASE(n + 2, __VA_ARGS__) CASE(n + 3, __VA_ARGS__)
#define with_constant(n, ...) switch ((int)(n)) { CASES(1, __VA_ARGS__) CASES(5, __VA_ARGS__) CASES(9, __VA_ARGS__) CASES(13, __VA_ARGS__) default: abort(); }

#include SIMD_HEADER

#ifndef HAS_WHOLE_LINES
#define vload_halves(p, stride) vload(p)
#endif

#if LANES == QUAD
#define vpermute(a, b, order) (a)
#define vpick(a, b, first, stride) (a)
#endif

#define STRIP ((int)(64 / sizeof(real)))
#define PARTS (STRIP / LANES)
