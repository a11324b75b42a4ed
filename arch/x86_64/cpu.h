/* What portable code may ask of the processor. Freestanding: the stub includes it. */
#pragma once

#include <stdint.h>

#define MACHINE_TYPE    "x86_64" /* for uname and AT_PLATFORM */
#define MACHINE_ELF     EM_X86_64
#define MACHINE_SECCOMP SCMP_ARCH_X86_64
#define MACHINE_OCI     "SCMP_ARCH_X86_64"
#define GLIBC_LOADER    "ld-linux-x86-64.so.2"

/* musl has no name of its own, but every copy holds this: arch_prctl(ARCH_SET_FS, rdi). */
#define MUSL_SIGNATURE "\x48\x89\xfe\xbf\x02\x10\x00\x00\xb8\x9e\x00\x00\x00\x0f\x05\xc3"

/* A few to the nanosecond, and the same in every process. */
static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* For the body of a loop that polls. */
static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

/* Names the host's processor, never as 0. Linux keeps its number in this segment's limit. */
static inline uint32_t current_core(void)
{
    uint32_t limit = 0;
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(0x7b) : "cc");
    return limit + 1;
}

/* AT_HWCAP as the host gives it; glibc's getauxval has bits of its own instead. It may be slow. */
static inline uint64_t cpu_hwcap(void)
{
    uint32_t leaf = 1, features;
    __asm__("cpuid" : "+a"(leaf), "=d"(features) : : "ebx", "ecx");
    return features;
}
