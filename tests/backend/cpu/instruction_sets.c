/* The choice of instruction set. Meson runs the tests of replays under each cap. */
#include "support/instruction_sets.h"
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
    cr_expect_eq(target_under("avx2") != target_under("portable"), has_avx2());
    cr_expect_eq(target_under("avx512") != target_under("avx2"), has_avx512());
    cr_expect_eq(target_under(NULL), target_under("avx512"));
}
