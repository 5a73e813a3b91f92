"""Once imported, this process sees a processor without AVX-512. Needs Linux on x86-64.

Some libraries have no setting for that, and others ignore theirs. So the kernel is asked to trap
the CPUID instruction, and the trap answers in its place.
"""
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, siginfo_t

from libc.signal cimport SIG_DFL, SIGSEGV, signal


cdef extern from * nogil:
    """
    #include <asm/prctl.h>
    #include <cpuid.h>
    #include <sys/syscall.h>
    #include <ucontext.h>
    #define allow_cpuid(allowed) syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed)
    #define saved_registers(context) ((ucontext_t *)(context))->uc_mcontext.gregs
    """
    long allow_cpuid(long allowed)
    long long* saved_registers(void* context)
    void cpuid "__cpuid_count"(unsigned leaf, unsigned subleaf, unsigned a, unsigned b, unsigned c,
                               unsigned d)
    enum:
        REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RIP


cdef void answer(int _signal, siginfo_t* _info, void* context) noexcept nogil:
    cdef long long* saved = saved_registers(context)
    cdef unsigned leaf = saved[REG_RAX], subleaf = saved[REG_RCX], a = 0, b = 0, c = 0, d = 0
    if (<const unsigned short*>saved[REG_RIP])[0] != 0xA20F:  # not CPUID, but a real crash
        signal(SIGSEGV, SIG_DFL)
        return
    allow_cpuid(1)
    cpuid(leaf, subleaf, a, b, c, d)
    allow_cpuid(0)
    # The feature bits of AVX-512's parts, AVX10 and AMX.
    if leaf == 7 and subleaf == 0:
        b, c, d = b & ~0xDC230000U, c & ~0x5842U, d & ~0x3C0010CU
    elif leaf == 7 and subleaf == 1:
        a, d = a & ~0x200020U, d & ~0x80000U
    saved[REG_RAX], saved[REG_RBX], saved[REG_RCX], saved[REG_RDX] = a, b, c, d
    saved[REG_RIP] += 2


cdef sigaction_t action
action.sa_sigaction, action.sa_flags = answer, SA_SIGINFO
if sigaction(SIGSEGV, &action, NULL) or allow_cpuid(0):
    raise OSError("--avx2 needs CPUID faulting, which this processor or kernel lacks")
