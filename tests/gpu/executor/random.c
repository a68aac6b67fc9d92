/* Both tiers of the CUDA executor against the CPU, on random code with regions. */
#include "backend/cpu/random_code.h"
#include "gpu/executor/runs.h"
#include "ir/print.h"

#include <math.h>

enum {
    ITEMS = 301
};

/* The GPU does not round every function as libm does, so those become exact ones. In every other
 * code the arrays whose size is computed may grow. */
static void write_code(uint64_t seed, ad_ir *bound)
{
    AD_SCOPED_IR function = {0};
    random_function(seed, true, &function);
    for (size_t i = 0; i < function.code.count; i++) {
        ad_instr *instr = &function.code.items[i];
        if (instr->kind == AD_APPLY && ad_op_has(instr->op, AD_APPROXIMATE))
            instr->op = ad_ops[instr->op].arity == 1 ? AD_OP_SQRT : AD_OP_FMIN;
        if (instr->kind == AD_ARRAY && instr->args[0] != AD_REF_UNUSED && seed % 2)
            instr->size = 100000;
    }
    bind_random_function(&function, bound);
}

/* A failed item's results mean nothing. */
static void clear_failed_items(const contents *c)
{
    for (int k = 0; k < ITEMS * RANDOM_WIDTH; k++)
        for (int p = RANDOM_OUTPUTS; p <= RANDOM_TOTALS; p++)
            if (p != RANDOM_SUMS && c->ports[RANDOM_STATUS][k / RANDOM_WIDTH] != 0)
                c->ports[p][k] = 0;
}

static bool agrees(const ad_ir *ir)
{
    const contents runs[] = {run_once(ir, AD_HOST, "never", ITEMS),
                             run_once(ir, AD_CUDA, "never", ITEMS),
                             run_once(ir, AD_CUDA, "always", ITEMS)};
    for (size_t r = 0; r < COUNT(runs); r++)
        clear_failed_items(&runs[r]);
    for (uint32_t p = 0; p < RANDOM_PORTS; p++)
        if (!same_port(ir, &runs[1], &runs[2], p) ||
            (p != RANDOM_SUMS && !same_port(ir, &runs[0], &runs[2], p)))
            return false;
    return true;
}

/* ADTAPE_TEST_CODES raises the number of codes, for a longer search. */
TEST(gpu_random_code, gives_the_bits_of_the_cpu_on_cuda)
{
    require_gpu();
    const char *setting = getenv("ADTAPE_TEST_CODES");
    for (uint64_t seed = setting ? strtoull(setting, NULL, 10) : 40; seed > 0; seed--) {
        AD_SCOPED_IR ir = {0};
        write_code(seed, &ir);
        if (!agrees(&ir)) {
            ad_ir_print(&ir, stderr);
            cr_assert_fail("code %d differs", (int)seed);
        }
    }
}

TEST(gpu_random_code, compiles_with_nvrtc)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        AD_SCOPED_IR ir = {0};
        write_code(seed, &ir);
        CONTAINS(compile_both_tiers(&ir, seed <= 2), "!item.status");
    }
}
