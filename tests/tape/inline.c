/* The part of recording that the user's compiler builds. */
#include "product_plus.h"
#include "reordered.h"
#include "support/worked.h"

#define A (1 + 0x1p-30)
#define B (1 - 0x1p-30)

TEST(tape_inline, the_callers_flags_do_not_fuse_a_product_with_a_sum)
{
    const worked_case cases[] = {
        {"-ffp-contract=fast", product_plus_contracted, {A, B, -1}, 0, {B, A, 1}},
        {"-ffast-math", product_plus_fast_math, {A, B, -1}, 0, {B, A, 1}},
    };
    check_worked_on_tape(cases, COUNT(cases));
    ad_real constants[3];
    OK(ad_consts(constants, cases[0].at, 3));
    SAME(ad_value(product_plus_contracted(constants)), 0);
    SAME(ad_value(product_plus_fast_math(constants)), 0);
}

TEST(tape_inline, the_callers_flags_do_not_reorder_or_simplify_arithmetic)
{
    ad_real results[4];
    begun_tape();
    record_reordered(ad_input(1), ad_input(5), ad_input(-0.0), results);
    const double want[] = {0, 0x1.aaaaaaaaaaaabp0, 0, -0.0};
    for (size_t k = 0; k < COUNT(want); k++)
        cr_expect(same_bits(DOUBLES(ad_peek(results[k])), &want[k], 1), "result %zu is %a", k,
                  ad_peek(results[k]));
}

/* A macro that named an operand twice would make 2^30 copies here, and the build
 * would not finish. Temporaries that hid each other would stop it too. */
#pragma GCC diagnostic error "-Wshadow"
#define THREE_CALLS(x) ad_add(1, ad_fabs(ad_mul(x, 2)))
#define NINE_CALLS(x) THREE_CALLS(THREE_CALLS(THREE_CALLS(x)))
#define THIRTY_CALLS(x) THREE_CALLS(NINE_CALLS(NINE_CALLS(NINE_CALLS(x))))

TEST(tape_inline, thirty_nested_calls_compile_and_record_thirty_nodes)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), y = THIRTY_CALLS(x);
    OK(ad_tape_end(tape));
    SAME(ad_value(y), 2047);
    SAME(slope(tape, y, x), 1024);
    cr_expect_eq(tape_stats(tape, NULL).nodes, 31);
}

TEST(tape_inline, a_quotient_has_the_slopes_of_the_exported_function)
{
    const double points[] = {0, -0.0, 3, -1e-310, 1e308, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < COUNT(points) * COUNT(points); i++) {
        ad_tape *tape = begun_tape();
        const ad_real a = ad_input(points[i / COUNT(points)]);
        const ad_real b = ad_input(points[i % COUNT(points)]);
        const ad_real inlined = ad_div(a, b), exported = (ad_div)(a, b);
        OK(ad_tape_end(tape));
        SAME(slope(tape, inlined, a), slope(tape, exported, a));
        SAME(slope(tape, inlined, b), slope(tape, exported, b));
    }
}
