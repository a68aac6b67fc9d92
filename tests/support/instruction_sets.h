/* Whether this processor has the extensions that the library needs for each instruction set. */
#ifndef TESTS_SUPPORT_INSTRUCTION_SETS_H
#define TESTS_SUPPORT_INSTRUCTION_SETS_H

#include <stdbool.h>

#ifdef __x86_64__
#define CPU_SUPPORTS(extension) __builtin_cpu_supports(extension)
#else
#define CPU_SUPPORTS(extension) false
#endif

static inline bool has_avx2(void)
{
    return CPU_SUPPORTS("avx2") && CPU_SUPPORTS("fma");
}

static inline bool has_avx512(void)
{
    return has_avx2() && CPU_SUPPORTS("avx512f") && CPU_SUPPORTS("avx512dq");
}

#endif
