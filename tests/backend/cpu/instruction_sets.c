/* The choice of instruction set. Meson runs the tests of replays under each cap. */
#include "backend/executor.h"
#include "support/check.h"

#include <stdlib.h>

static uint64_t target_under(const char *cap)
{
    cr_assert_eq(cap ? setenv("ADTAPE_ISA", cap, 1) : unsetenv("ADTAPE_ISA"), 0);
    uint64_t target = 0;
    OK(ad_cpu_executor.target(&target));
    return target;
}

TEST(cpu_instruction_sets, the_widest_is_chosen_and_a_cap_only_narrows_it)
{
    bool avx2 = false, avx512 = false;
#ifdef __x86_64__
    avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#endif
    cr_expect_eq(target_under("avx2") != target_under("portable"), avx2);
    cr_expect_eq(target_under("avx512") != target_under("avx2"), avx512);
    cr_expect_eq(target_under(NULL), target_under("avx512"));
}
