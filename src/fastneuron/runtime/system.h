/* What the compiler and the operating system provide under different names. */
#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define yield_core() SwitchToThread()
static inline uint64_t nanoseconds(void) { LARGE_INTEGER t, f; QueryPerformanceCounter(&t), QueryPerformanceFrequency(&f); return (uint64_t)(t.QuadPart * (1e9 / f.QuadPart)); }
#else
#include <sched.h>
#include <time.h>
#include <unistd.h>
#define yield_core() sched_yield()
static inline uint64_t nanoseconds(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * UINT64_C(1000000000) + t.tv_nsec; }
#endif

#ifdef _MSC_VER
/* The writes are full barriers, so an acquiring read completes the order. */
#define shared_read(p) ReadAcquire64(p)
#define shared_add(p, n) InterlockedExchangeAdd64(p, n)
#define shared_swap(p, n) InterlockedExchange64(p, n)
#define shared_replace(p, old, n) (InterlockedCompareExchange64(p, n, old) == (old))
#else
#define shared_read(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define shared_add(p, n) __atomic_fetch_add(p, n, __ATOMIC_SEQ_CST)
#define shared_swap(p, n) __atomic_exchange_n(p, n, __ATOMIC_SEQ_CST)
#define shared_replace(p, old, n) __sync_bool_compare_and_swap(p, old, n)
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define spin_pause() _mm_pause()
#define float_mode() (_mm_getcsr() & ~0x3Fu) /* without the flags of past exceptions */
#define set_float_mode(mode) _mm_setcsr((unsigned)(mode))
#elif defined(_MSC_VER)
#include <float.h>
#define spin_pause() YieldProcessor()
#define float_mode() _controlfp(0, 0)
#define set_float_mode(mode) _controlfp((unsigned)(mode), _MCW_DN | _MCW_RC)
#elif defined(__aarch64__)
#define spin_pause() __asm__ volatile("isb") /* "yield" does nothing on most cores */
static inline uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
#define set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode))
#else
#include <fenv.h>
#define spin_pause() ((void)0)
#define float_mode() fegetround()
#define set_float_mode(mode) fesetround((int)(mode))
#endif

#if defined(_MSC_VER) && defined(_M_X64)
#define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
#define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#elif defined(__x86_64__)
/* These also check that the operating system saves the wide registers. */
#define HAS(feature) __builtin_cpu_supports(feature)
#define has_avx2() (HAS("avx2") && HAS("fma"))
#define has_avx512() (HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
#else
#define has_avx2() 0
#define has_avx512() 0
#endif

#ifdef __APPLE__
#include <sys/sysctl.h>
static inline int64_t named_size(const char *name) { int64_t size = 0; size_t room = sizeof(size); return sysctlbyname(name, &size, &room, NULL, 0) ? 0 : size; }
#define cache_bytes(level) named_size((level) == 1 ? "hw.l1dcachesize" : (level) == 2 ? "hw.l2cachesize" : "hw.l3cachesize")
#elif defined(_SC_LEVEL1_DCACHE_SIZE)
#define cache_bytes(level) sysconf((level) == 1 ? _SC_LEVEL1_DCACHE_SIZE : (level) == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE)
#else
#define cache_bytes(level) 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define has_neon() 1
#else
#define has_neon() 0
#endif
