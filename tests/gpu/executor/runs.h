/* Runs bound code of rank 1 on either executor, for the tests that compare the two. */
#ifndef TESTS_GPU_EXECUTOR_RUNS_H
#define TESTS_GPU_EXECUTOR_RUNS_H

#include "backend/jit.h"
#include "ir/integers.h"
#include "ir/regions.h"
#include "support/check.h"

enum {
    MOST_PORTS = 8,
    LEAST_WIDTH = 5 /* each port has room for at least this many elements for each item */
};

/* The contents of the code's ports, in host memory that lasts until the test ends. */
typedef struct contents {
    int64_t items;
    double *ports[MOST_PORTS];
} contents;

/* Starts bound code with these ports. */
ad_builder begin_bound(const ad_port *ports, size_t count);

/* Shorthand for writing it. */
ad_ref whole(ad_builder *builder, int64_t value);
ad_ref affine(ad_builder *builder, ad_ref integer, int64_t factor, int64_t offset);
ad_ref item_modulo(ad_builder *builder, int64_t modulus);
ad_ref load(ad_builder *builder, uint32_t port, uint32_t column);
void store(ad_builder *builder, uint32_t port, uint32_t column, ad_ref value);

/* Numbers between -9 and 9, or small whole ones in a port of int32. They are the same each time. */
contents first_contents(const ad_ir *ir, int64_t items);

/* Runs a launch of code that has been started for this space, on the contents. */
ad_status run_started(ad_jit *jit, const ad_ir *ir, ad_space space, contents *c);

/* Starts the code. `when` is a value of ADTAPE_COMPILE. */
void start(ad_jit *jit, const ad_ir *ir, ad_space space, const char *when);

/* Starts the code, runs it on the first contents, and frees it. */
contents run_once(const ad_ir *ir, ad_space space, const char *when, int64_t items);

/* Whether two runs left the same bits in a port. All NaNs are alike. */
bool same_port(const ad_ir *ir, const contents *a, const contents *b, uint32_t port);

/* Expects the GPU's tiers to give the same bits, which are the CPU's but for the rounding of sums.
 * Returns the contents after a run on the GPU. */
contents expect_as_on_the_cpu(const ad_ir *ir, int64_t items);

/* Compiles both tiers' kernels, which needs no GPU. Returns the compiled tier's sources, joined. */
const char *compile_both_tiers(const ad_ir *ir, bool with_interpreter);

#endif
