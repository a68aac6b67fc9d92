/* Caps on a recording, and the absence of any on a process. */
#include "support/check.h"

/* Records one input and `nodes` - 1 additions of it, and returns how it ended. */
static ad_status record_chain(ad_tape *tape, int nodes)
{
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(1);
    ad_real y = x;
    for (int i = 1; i < nodes; i++)
        y = ad_add(y, x);
    const ad_status status = ad_tape_end(tape);
    double gradient = 0;
    cr_assert_eq(ad_grad(tape, y, &x, 1, &gradient), status);
    SAME(gradient, status == AD_OK ? (double)nodes : NAN);
    SAME(ad_value(y), nodes);
    return status;
}

TEST(tape_limits, the_node_cap_is_exact_and_the_tape_works_again)
{
    ad_tape *tape = new_tape();
    const int caps[] = {100000, 1, 1000};
    for (size_t i = 0; i < COUNT(caps); i++) {
        OK(ad_tape_set_limits(tape, (uint64_t)caps[i], 0));
        FAILS(record_chain(tape, caps[i] + 1), AD_ERROR_LIMIT, "nodes");
        OK(record_chain(tape, caps[i]));
    }
    OK(ad_tape_set_limits(tape, 0, 0));
    OK(record_chain(tape, 200000));
}

TEST(tape_limits, the_memory_cap_holds_and_the_tape_works_again)
{
    const size_t cap = 1 << 20;
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 0, cap));
    FAILS(record_chain(tape, 1000000), AD_ERROR_LIMIT, "bytes");
    OK(record_chain(tape, 10000));
    cr_expect_leq(tape_stats(tape, NULL).bytes, cap);
}

TEST(tape_limits, a_lower_cap_returns_memory_at_the_next_begin)
{
    const size_t cap = 4 << 20;
    ad_tape *tape = new_tape();
    OK(record_chain(tape, 2000000));
    cr_assert_gt(tape_stats(tape, NULL).bytes_held, 8 * cap);
    OK(ad_tape_set_limits(tape, 0, cap));
    OK(record_chain(tape, 10));
    /* The cap covers nodes and adjoints, but not the tape's own header. */
    cr_expect_leq(tape_stats(tape, NULL).bytes_held, cap + 65536);
}

TEST(tape_limits, the_operands_of_a_fused_node_count_against_the_memory_cap)
{
    const size_t n = 1000000;
    ad_real *copies = zeroed(n, sizeof *copies);
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 0, 1 << 20));
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(1);
    for (size_t i = 0; i < n; i++)
        copies[i] = x;
    ad_sum(copies, n);
    FAILS(ad_tape_end(tape), AD_ERROR_LIMIT, "");
}

TEST(tape_limits, inputs_past_the_cap_are_refused_and_are_not_taken_for_constants)
{
    ad_real x[8];
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 4, 0));
    OK(ad_tape_begin(tape));
    FAILS(ad_inputs(x, filled(8, 1), 8), AD_ERROR_LIMIT, "nodes");
    FAILS(ad_tape_end(tape), AD_ERROR_LIMIT, "nodes");
    OK(ad_tape_begin(tape));
    ad_neg(x[7]);
    cr_expect_neq(ad_tape_end(tape), AD_OK);
}

TEST(tape_limits, a_million_recordings_on_one_tape_hold_no_more_memory_than_one)
{
    ad_tape *tape = new_tape();
    OK(record_chain(tape, 3));
    const uint64_t held = tape_stats(tape, NULL).bytes_held;
    double total = 0;
    for (int i = 0; i < 1000000; i++) {
        ad_tape_begin(tape);
        const ad_real x = ad_input(3), y = ad_mul(x, x);
        ad_tape_end(tape);
        double gradient = 0;
        ad_grad(tape, y, &x, 1, &gradient);
        total += gradient;
    }
    SAME(total, 6e6);
    cr_expect_eq(tape_stats(tape, NULL).bytes_held, held);
}

TEST(tape_limits, a_process_may_record_more_than_2_to_the_32_nodes)
{
#if defined(TESTS_SANITIZED) || !defined(__OPTIMIZE__)
    cr_skip_test("it takes minutes with sanitizers or without optimisation");
#endif
    ad_tape *tape = begun_tape();
    const ad_real first = ad_input(1);
    OK(ad_tape_end(tape));
    int failures = 0;
    ad_real x[1 << 8];
    const double *values = filled(COUNT(x), 1);
    for (int recording = 0; recording <= 1 << 24; recording++) {
        ad_tape_begin(tape);
        ad_inputs(x, values, COUNT(x));
        failures += ad_tape_end(tape) != AD_OK;
    }
    cr_expect_eq(failures, 0);
    cr_expect_eq(tape_stats(tape, NULL).nodes, COUNT(x));
    OK(record_chain(tape, 100));
    OK(ad_tape_begin(tape));
    ad_add(ad_input(1), first);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "recording");
}
