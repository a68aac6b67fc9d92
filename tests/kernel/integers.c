/* Views of integers give the exact answer, or the loop fails. */
#include "shorthand.h"

#include <string.h>

EXECUTOR_SUITE(loop_integers)

#define LONGS(...)                                                                                 \
    VIEW(((int64_t[]){__VA_ARGS__}), AD_SHAPE((int64_t)COUNT(((int64_t[]){__VA_ARGS__}))),         \
         .space = space, .type = AD_INT64)
#define HOLDS(view, ...)                                                                           \
    cr_expect(!memcmp(values_of(view), (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__})))

/* The least integer that no double holds, and one with the bits of a signalling NaN. */
#define ODD ((INT64_C(1) << 53) + 1)
#define LIKE_NAN INT64_C(0x7ff0000000000001)

static ad_real identity(const ad_real *x, void *user)
{
    (void)user;
    return x[0];
}

EXECUTOR_TEST(loop_integers, gathers_scatters_and_maps_move_every_bit)
{
    ad_view *in = LONGS(ODD, INT64_MAX, INT64_MIN, LIKE_NAN, -3), *out = LONGS(0, 0, 0, 0, 0);
    ad_view *order = LONGS(4, 0, 1, 2, 3);
    OK(ad_view_gather(out, in, order, 0, NULL));
    HOLDS(out, -3, ODD, INT64_MAX, INT64_MIN, LIKE_NAN);
    OK(ad_view_scatter(out, in, order, 0, NULL));
    HOLDS(out, INT64_MAX, INT64_MIN, LIKE_NAN, -3, ODD);
    OK(ad_view_map(out, &in, 1, identity, NULL, NULL));
    HOLDS(out, ODD, INT64_MAX, INT64_MIN, LIKE_NAN, -3);
    FAILS(ad_view_scatter(out, in, LONGS(0, 1, 2, 3, 3), 0, NULL), AD_ERROR_ARGUMENT, "2 times");
}

BODY(double_the_negative)
{
    const ad_real x = ad_load(o->in, i[0]);
    ad_store(o->out, i[0], ad_select(ad_gt(x, 0), x, ad_mul(2, x)));
}

BODY(keep_the_positive_or_take)
{
    const ad_real at = ad_load(o->other, i[0]), old = ad_load(o->out, at);
    ad_store(o->out, at, ad_select(ad_gt(old, 0), old, ad_load(o->in, i[0])));
}

EXECUTOR_TEST(loop_integers, a_select_may_choose_between_a_moved_integer_and_a_computed_one)
{
    ad_view *out = LONGS(0, 0, 0);
    OK(FOR(3, double_the_negative, out, LONGS(ODD, -4, LIKE_NAN)));
    HOLDS(out, ODD, -8, LIKE_NAN);
    OK(FOR(3, keep_the_positive_or_take, out, LONGS(1, -ODD, 3), INDICES(2, 1, 0)));
    HOLDS(out, ODD, -ODD, LIKE_NAN);
    FAILS(FOR(3, double_the_negative, out, LONGS(1, -ODD, 1)), AD_ERROR_ARGUMENT, "2^53");
}

BODY(subtract)
{
    ad_store(o->out, i[0], ad_sub(ad_load(o->in, i[0]), ad_load(o->other, i[0])));
}

BODY(compare)
{
    ad_store(o->out, i[0], ad_eq(ad_load(o->in, i[0]), ad_load(o->other, i[0])));
}

BODY(count_by_parity)
{
    ad_store_add(o->out, ad_fmod(ad_load(o->in, i[0]), 2), 1);
}

EXECUTOR_TEST(loop_integers, arithmetic_that_a_double_would_round_is_refused)
{
    ad_view *odd = LONGS(ODD), *even = LONGS(ODD - 1), *out = LONGS(0), *real = BLANK(2);
    ad_real sum;
    FAILS(FOR(1, subtract, real, odd, even), AD_ERROR_ARGUMENT, "2^53");
    FAILS(FOR(1, subtract, out, LONGS(ODD - 2), LONGS(-2)), AD_ERROR_ARGUMENT, "2^53");
    FAILS(FOR(1, compare, real, odd, even), AD_ERROR_ARGUMENT, "2^53");
    FAILS(FOR(1, count_by_parity, real, odd), AD_ERROR_ARGUMENT, "2^53");
    FAILS(ad_view_sum(odd, &sum), AD_ERROR_ARGUMENT, "2^53");
    FAILS(ad_view_map(BLANK(1), &odd, 1, identity, NULL, NULL), AD_ERROR_ARGUMENT, "2^53");
    cr_expect(isnan(ad_peek(ad_load(odd, 0))));
    OK(FOR(1, subtract, out, LONGS(ODD - 3), LONGS(-1)));
    HOLDS(out, ODD - 2);
    OK(FOR(1, compare, out, odd, LONGS(2 * ODD)));
    HOLDS(out, 0);
    OK(ad_view_fill(out, 0x1p62));
    HOLDS(out, INT64_C(1) << 62);
}

EXECUTOR_TEST(loop_integers, a_total_that_does_not_fit_is_refused_however_it_is_formed)
{
    const int32_t billion = 1000000000;
    ad_view *terms = INDICES(billion, billion, billion), *at = INDICES(0, 0, 0);
    FAILS(ad_view_scatter_add(INDICES(0), terms, at, 0, NULL), AD_ERROR_ARGUMENT, "total");
    FAILS(for_each(accumulate, (operands){INDICES(0, 2 * billion, 0), terms}), AD_ERROR_ARGUMENT,
          "total");
    FAILS(ad_view_sum_along(PART(INDICES(0), AD_AT(0)), terms, 0), AD_ERROR_ARGUMENT, "total");
    FAILS(ad_view_prefix_sum(INDICES(0, 0, 0), terms, 0, NULL), AD_ERROR_ARGUMENT, "too large");
    FAILS(ad_store_add(INDICES(INT32_MIN), 0, -1), AD_ERROR_ARGUMENT, "total");
    FAILS(ad_view_scatter_add(LONGS(ODD - 3), LONGS(1, 1, 1), at, 0, NULL), AD_ERROR_ARGUMENT,
          "2^53");
    FAILS(ad_store_add(LONGS(ODD), 0, -5), AD_ERROR_ARGUMENT, "2^53");

    ad_view *narrow = INDICES(-2 * billion), *wide = LONGS(1, ODD);
    OK(ad_view_scatter_add(narrow, terms, at, 0, NULL));
    cr_expect_eq(*(int32_t *)values_of(narrow), billion);
    OK(ad_view_scatter_add(wide, terms, at, 0, NULL));
    HOLDS(wide, 3000000001, ODD);
}

EXECUTOR_TEST(loop_integers, a_sum_that_is_long_only_on_the_way_is_exact)
{
    const int64_t most = ODD - 2;
    ad_view *terms = LONGS(most, most, 3, -most, -most, 4), *out = LONGS(0, 10);
    OK(ad_view_scatter_add(out, terms, INDICES(1, 1, 1, 1, 1, 1), 0, NULL));
    OK(ad_view_sum_along(PART(out, AD_AT(0)), terms, 0));
    HOLDS(out, 7, 17);
}

EXECUTOR_TEST(loop_integers, a_total_over_a_view_is_exact_or_refused)
{
    const int64_t most = ODD - 2;
    ad_view *terms = LONGS(most, most, 3, -most, -most, 4), *narrow = INDICES(0);
    ad_real sum;
    OK(ad_view_sum(terms, &sum));
    cr_expect_eq(ad_peek(sum), 7);
    OK(ad_view_sum_along(PART(narrow, AD_AT(0)), terms, 0));
    cr_expect_eq(*(int32_t *)values_of(narrow), 7);
    FAILS(ad_view_sum(LONGS(most, 2), &sum), AD_ERROR_ARGUMENT, "2^53");
    /* n n - (n - 1)(n + 1) = 1 */
    const int32_t n = 2000000001;
    OK(ad_view_dot(INDICES(n, 1 - n), INDICES(n, n + 1), &sum));
    cr_expect_eq(ad_peek(sum), 1);
}

EXECUTOR_TEST(loop_integers, a_prefix_sum_is_refused_if_the_total_of_a_block_would_round)
{
    const int64_t most = ODD - 2;
    ad_view *x = LONGS(-most, 0, 0, 0, 0, 0, 0, 0, most, 2, 0, 0, 0, 0, 0, 0, 0);
    ad_view *out = VIEW(NULL, AD_SHAPE(17), .space = space, .type = AD_INT64);
    FAILS(ad_view_prefix_sum(out, x, 0, NULL), AD_ERROR_ARGUMENT, "2^53");
    OK(ad_store(x, 9, -2));
    OK(ad_view_prefix_sum(out, x, 0, NULL));
    cr_expect_eq(((int64_t *)values_of(out))[16], -2);
}

static ad_real product(const ad_real *i, const operands *o)
{
    return ad_mul(ad_load(o->in, i[0]), ad_load(o->other, i[0]));
}

BODY(last_digits_of_product)
{
    ad_store(o->out, i[0], ad_fmod(product(i, o), 1000));
}

BODY(product_less_a_constant)
{
    ad_store(o->out, i[0], ad_sub(product(i, o), 4000000004e9));
}

BODY(limited_product)
{
    ad_store(o->out, i[0], ad_fmin(product(i, o), 1000));
}

BODY(product_is_a_constant)
{
    ad_store(o->out, i[0], ad_select(ad_eq(product(i, o), 4000000004e9), 5, 6));
}

EXECUTOR_TEST(loop_integers, a_long_product_is_refused_only_where_its_last_unit_matters)
{
    ad_view *n = INDICES(2000000001), *out = INDICES(0), *real = BLANK(1);
    FAILS(FOR(1, last_digits_of_product, real, n, n), AD_ERROR_ARGUMENT, "2^53");
    FAILS(FOR(1, product_less_a_constant, out, n, n), AD_ERROR_ARGUMENT, "2^53");
    FAILS(FOR(1, product_is_a_constant, out, n, n), AD_ERROR_ARGUMENT, "2^53");
    OK(FOR(1, product_is_a_constant, out, n, INDICES(1000000000)));
    cr_expect_eq(*(int32_t *)values_of(out), 6);
    OK(FOR(1, last_digits_of_product, out, n, INDICES(7)));
    cr_expect_eq(*(int32_t *)values_of(out), 7);
    OK(FOR(1, limited_product, out, n, n));
    cr_expect_eq(*(int32_t *)values_of(out), 1000);
    OK(FOR(1, product_less_a_constant, real, n, INDICES(1000000000)));
    cr_expect_float_eq(*(double *)values_of(real), -2000000003e9, 1e3);
}

EXECUTOR_TEST(loop_integers, a_long_integer_times_a_fraction_is_a_real_number_as_in_c)
{
    const int64_t nanoseconds = 1700000000123456789;
    ad_view *seconds = BLANK(1);
    OK(for_each(scale, (operands){seconds, LONGS(nanoseconds), .s = ad_const(1e-9)}));
    cr_expect_eq(*(double *)values_of(seconds), (double)nanoseconds * 1e-9);
    FAILS(for_each(scale, (operands){seconds, LONGS(nanoseconds), .s = ad_const(3)}),
          AD_ERROR_ARGUMENT, "2^53");
}

EXECUTOR_TEST(loop_integers, a_few_terms_in_a_large_view_follow_the_same_rules)
{
    const int32_t billion = 1000000000;
    const int64_t most = ODD - 2;
    ad_view *narrow = VIEW(NULL, AD_SHAPE(1000), .space = space, .type = AD_INT32);
    ad_view *wide = VIEW(NULL, AD_SHAPE(1000), .space = space, .type = AD_INT64);
    ad_view *at = INDICES(9, 9, 9, 9, 9);
    OK(ad_view_scatter_add(narrow, INDICES(billion, billion, billion, -billion, 1), at, 0, NULL));
    cr_expect_eq(((int32_t *)values_of(narrow))[9], 2 * billion + 1);
    FAILS(ad_view_scatter_add(narrow, INDICES(billion), INDICES(9), 0, NULL), AD_ERROR_ARGUMENT,
          "total");
    OK(ad_view_scatter_add(wide, LONGS(most, most, 3, -most, -most), at, 0, NULL));
    cr_expect_eq(((int64_t *)values_of(wide))[9], 3);
    FAILS(ad_view_scatter_add(wide, LONGS(most), INDICES(9), 0, NULL), AD_ERROR_ARGUMENT, "2^53");
}
