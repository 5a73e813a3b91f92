/* What the compiler and the operating system provide under different names. */
#include <stdint.h>
#include <time.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define yield_core() SwitchToThread()
#else
#include <sched.h>
#define yield_core() sched_yield()
#endif

#ifdef _MSC_VER
#define shared_read(p) (*(volatile int64_t *)(p))
#define shared_add(p, n) InterlockedExchangeAdd64(p, n)
#define shared_swap(p, n) InterlockedExchange64(p, n)
#define shared_replace(p, old, n) (InterlockedCompareExchange64(p, n, old) == (old))
#define spin_pause() YieldProcessor()
#define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
#define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#else
#define shared_read(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define shared_add(p, n) __atomic_fetch_add(p, n, __ATOMIC_SEQ_CST)
#define shared_swap(p, n) __atomic_exchange_n(p, n, __ATOMIC_SEQ_CST)
#define shared_replace(p, old, n) __sync_bool_compare_and_swap(p, old, n)
#ifdef __x86_64__
#define spin_pause() __builtin_ia32_pause()
/* These also check that the operating system saves the wide registers. */
#define HAS(feature) __builtin_cpu_supports(feature)
#define has_avx2() (HAS("avx2") && HAS("fma"))
#define has_avx512() (HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
#else
#define spin_pause() ((void)0)
#define has_avx2() 0
#define has_avx512() 0
#endif
#endif

static inline uint64_t nanoseconds(void) { struct timespec t; timespec_get(&t, TIME_UTC); return t.tv_sec * UINT64_C(1000000000) + t.tv_nsec; }
