/* For tests that write bound code by hand, and run it in each tier and instruction set. */
#ifndef TESTS_BACKEND_CPU_TIERS_H
#define TESTS_BACKEND_CPU_TIERS_H

#include "backend/jit.h"
#include "ir/integers.h"
#include "ir/regions.h"
#include "support/check.h"

#include <stdlib.h>

/* The values of ADTAPE_ISA and of ADTAPE_COMPILE. */
typedef struct tier {
    const char *set, *when;
} tier;

/* Runs the statement that follows for each tier, at which it points `t`. */
#define EACH_TIER                                                                                  \
    for (const tier *t = (const tier[]){{"portable", "never"},                                     \
                                        {"avx512", "never"},                                       \
                                        {"avx2", "always"},                                        \
                                        {"avx512", "always"},                                      \
                                        {NULL, NULL}};                                             \
         t->set; t++)

static inline ad_status run_in_tier(const ad_ir *bound, tier t, const ad_launch *launch)
{
    setenv("ADTAPE_ISA", t.set, 1);
    setenv("ADTAPE_COMPILE", t.when, 1);
    AD_SCOPED_IR ir = {0};
    ad_jit jit;
    AD_TRY(ad_ir_copy(bound, &ir));
    AD_TRY(ad_jit_start(&jit, &ad_cpu_executor, &ir));
    const ad_status status = ad_jit_run(&jit, launch);
    ad_jit_free(&jit);
    return status;
}

/* Starts bound code with these ports. */
static inline ad_builder begin_bound(const ad_port *ports, size_t count)
{
    ad_builder builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    for (size_t p = 0; p < count; p++)
        ad_builder_add_port(&builder, ports[p]);
    return builder;
}

/* Opens a loop upwards that carries one real number. */
static inline ad_ref begin_sum(ad_builder *builder, ad_ref lower, ad_ref upper, ad_ref *sum)
{
    return ad_begin_loop(builder,
                         (ad_loop_bounds){.lower = lower, .upper = upper, .most_turns = 1 << 20},
                         (ad_carried){.values = sum, .count = 1});
}

#endif
