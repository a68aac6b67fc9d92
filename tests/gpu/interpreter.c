/* The interpreter kernel against compiled kernels. Meson also runs the tests of replays on it. */
#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/support.h"
#include "ir/builder.h"
#include "ir/integers.h"

#include <stdlib.h>

TEST(gpu_interpreter, compiles_with_nvrtc)
{
    require_nvrtc();
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = 2;
    const uint32_t port = ad_builder_add_port(&builder, (ad_port){.width = 1});
    const ad_ref index = ad_emit_to_real(&builder, ad_emit(&builder, (ad_instr){.kind = AD_INDEX}));
    ad_emit(&builder, (ad_instr){.kind = AD_REDUCE, .args = {index}, .port = port});
    ad_partition partition;
    ad_cuda_sources sources = {0};
    OK(ad_partition_encode(&builder.ir, &partition));
    OK(ad_partition_print(&builder.ir, &partition, &sources));
    cr_assert_eq(sources.count, 2);
    CONTAINS(sources.items[0], "interpreter.cuh");
    OK(ad_cuda_kernels_compile((const char *const *)sources.items, sources.count, 75));
    ad_cuda_sources_free(&sources);
    ad_partition_free(&partition);
}

static ad_real wander(const ad_real *x)
{
    ad_real y = x[0], z = x[1];
    for (int k = 0; k < 60; k++) {
        y = ad_add(ad_sin(ad_mul(y, z)), ad_div(ad_exp(ad_neg(ad_fabs(z))), k + 1.5));
        z = ad_select(ad_gt(y, 0.3), ad_sqrt(y), ad_fma(y, ad_erf(z), ad_lgamma(ad_add(y, 3))));
    }
    return ad_mul(y, z);
}

static const ad_program *wandering(bool keep_unrolled)
{
    ad_tape *tape = begun_tape();
    const ad_real x[] = {ad_input(1), ad_input(2)}, y = wander(x);
    OK(ad_tape_end(tape));
    ad_program *program = NULL;
    OK(ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}),
                  &(ad_compile_options){.keep_unrolled = keep_unrolled}, &program));
    return keep_program(program);
}

static void compare_tiers(bool keep_unrolled)
{
    const size_t items = 1001;
    replay runs[2];
    for (int k = 0; k < 2; k++) {
        cr_assert_eq(setenv("ADTAPE_COMPILE", k ? "always" : "never", 1), 0);
        runs[k] = replay_rows(wandering(keep_unrolled), AD_CUDA, uniform(2 * items, -2, 2),
                              (int64_t)items, 2, 1);
    }
    cr_expect_neq(runs[0].y[items - 1], 0);
    cr_expect(same_bits(runs[0].y, runs[1].y, items));
    cr_expect(same_bits(runs[0].gradient, runs[1].gradient, 2 * items));
}

TEST(gpu_interpreter, gives_the_bits_of_compiled_code_on_cuda)
{
    require_gpu();
    compare_tiers(true);
    compare_tiers(false);
}
