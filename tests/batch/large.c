/* Long programs and many items. */
#include "support/check.h"

#include <limits.h>
#include <unistd.h>

EXECUTOR_SUITE(batch_large)

/* One row, repeated for every item, so that the inputs take no memory. */
static ad_view *repeated(ad_space space, double value, int64_t items)
{
    ad_view *one = VIEW(&value, AD_SHAPE(1), .space = space);
    return WRAP(ad_view_data(one), NULL, AD_SHAPE(items, 1), .space = space,
                .layout = AD_LAYOUT_STRIDED, .strides = {0, 1});
}

/* With t[0] = p z, t[k] = t[k - 1] + z and u = t[n - 1] - t[n - 2] + t[n - 3] ..., the result is
 * u + p z. All of t is live at once, since it is used in the reverse of its order. */
static const ad_program *there_and_back(size_t n, bool keep_unrolled)
{
    ad_real *t = zeroed(n, sizeof *t);
    ad_tape *tape = begun_tape();
    const ad_real p = ad_input(1), z = ad_input(1);
    t[0] = ad_mul(p, z);
    for (size_t k = 1; k < n; k++)
        t[k] = ad_add(t[k - 1], z);
    ad_real y = t[0];
    for (size_t k = n; k-- > 0;)
        y = (n - k) % 2 ? ad_add(y, t[k]) : ad_sub(y, t[k]);
    OK(ad_tape_end(tape));
    ad_program *program = NULL;
    OK(ad_compile(tape, AD_SPANS({&p, 1}, {&z, 1}), AD_SPANS({&y, 1}),
                  &(ad_compile_options){.keep_unrolled = keep_unrolled}, &program));
    return keep_program(program);
}

/* For an even n, u is n z / 2. */
static void check_there_and_back(ad_space space, const ad_program *program, size_t n, int64_t items)
{
    ad_view *p = VIEW(DOUBLES(3), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *z = repeated(space, 2, items), *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    OK(ad_batch_grad(program, AD_VIEWS(p, z), AD_VIEWS(sum), NULL));
    ALL_SAME(values_of(sum), (double)items * (double)(n + 6));
    ALL_SAME(adjoints_of(p), (double)items * 2);
}

/* On the GPU, the live values of all items together would take 268 GB. */
EXECUTOR_TEST(batch_large, a_batch_whose_live_values_exceed_memory_is_done_in_pieces)
{
    const size_t n = 4000;
    const int64_t items = space == AD_CUDA ? 1 << 23 : 1 << 12;
    check_there_and_back(space, there_and_back(n, true), n, items);
    check_there_and_back(space, there_and_back(n, false), n, items);
}

/* A pass that took quadratic time or recursed would not get through this. */
static void check_200000_operations(ad_space space)
{
    const size_t n = 100000;
    const ad_program *program = there_and_back(n, true);
    cr_expect_geq(program_stats(program, NULL).nodes, 2 * n);
    check_there_and_back(space, program, n, 130);
    const ad_program *rolled = there_and_back(n, false);
    cr_expect_leq(program_stats(rolled, NULL).nodes, 100);
    check_there_and_back(space, rolled, n, 130);
}

TEST(batch_large, a_program_of_200000_operations_runs_on_host)
{
    check_200000_operations(AD_HOST);
}

/* Apart from the suite's other bodies, since it compiles hundreds of kernels. */
TEST(batch_large, a_program_of_200000_operations_runs_on_cuda)
{
    require_gpu();
    check_200000_operations(AD_CUDA);
}

TEST(batch_large, memory_does_not_grow_with_the_number_of_items)
{
    const ad_program *program = there_and_back(2, false);
    check_there_and_back(AD_HOST, program, 2, 1 << 20);
    const int64_t before = process_bytes("VmHWM");
    check_there_and_back(AD_HOST, program, 2, 1 << 26);
    /* One bit per item would be 8 MB. */
    cr_expect_lt(process_bytes("VmHWM") - before, 4 << 20);
}

TEST(batch_large, more_items_than_the_limit_are_refused_at_once)
{
    ad_view *p = VIEW(NULL, AD_SHAPE(1)), *z = repeated(AD_HOST, 2, AD_MAX_ITEMS + 1);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_batch_eval(there_and_back(2, false), AD_VIEWS(p, z), AD_VIEWS(sum), NULL),
          AD_ERROR_LIMIT, "items");
}

TEST(batch_large, asking_for_more_threads_than_a_machine_can_start_does_no_harm)
{
    const int64_t items = 1 << 24;
    ad_view *p = VIEW(DOUBLES(0), AD_SHAPE(1)), *z = repeated(AD_HOST, 2, items);
    ad_view *usual = VIEW(NULL, AD_SHAPE(1)), *sum = VIEW(NULL, AD_SHAPE(1));
    const ad_program *program = there_and_back(2, false);
    OK(ad_batch_eval(program, AD_VIEWS(p, z), AD_VIEWS(usual), NULL));
    const int64_t before = process_bytes("Threads") / 1024;
    OK(ad_batch_eval(program, AD_VIEWS(p, z), AD_VIEWS(sum),
                     &(ad_batch_options){.threads = INT_MAX}));
    ALL_SAME(values_of(sum), 2.0 * (double)items);
    cr_expect_leq(process_bytes("Threads") / 1024, before + 8 * sysconf(_SC_NPROCESSORS_CONF));
}
