/* ad_closure_reduce, which accepts a body only if one trace can stand for all its calls. */
#include "support/check.h"

/* A closure over x. Its accumulators are, in order, a maximum, a sum and another sum. */
#define CLOSURE(name, ...)                                                                         \
    static void name(const ad_real *index, ad_real *terms, void *user)                             \
    {                                                                                              \
        const ad_real x = ad_load(user, index[0]);                                                 \
        terms[0] = ad_select(ad_gt(x, terms[0]), x, terms[0]);                                     \
        terms[1] = ad_add(terms[1], x);                                                            \
        terms[2] = ad_fma(x, x, terms[2]);                                                         \
        __VA_ARGS__;                                                                               \
    }

static int calls;

CLOSURE(accumulates, (void)0)
CLOSURE(compares_a_multiple,
        terms[0] = ad_select(ad_gt(ad_mul(2, x), ad_mul(2, terms[0])), x, terms[0]))
CLOSURE(assigns_the_maximum, terms[0] = x)
CLOSURE(lowers_the_maximum, terms[0] = ad_fmin(terms[0], ad_add(x, 1)))
CLOSURE(assigns_a_sum, terms[1] = x)
CLOSURE(multiplies_a_sum, terms[2] = ad_mul(terms[2], x))
CLOSURE(adds_one_sum_to_another, terms[2] = ad_add(terms[2], terms[1]))
CLOSURE(counts_its_calls, terms[1] = ad_add(terms[1], ++calls))

/* The bodies have different traces, so each is checked though they share one type. */
static ad_status reduce(ad_reduce_function body, ad_real *results)
{
    return ad_closure_reduce(&calls, AD_BOX({0, 4}), body, VIEW(DOUBLES(1, -2, 5, 3), AD_SHAPE(4)),
                             AD_REDUCTIONS(AD_MAXIMUM, AD_SUM, AD_SUM), NULL, results);
}

static void check_accepted(ad_reduce_function body)
{
    ad_real results[3];
    OK(reduce(body, results));
    SAME(ad_value(results[0]), 5);
    SAME(ad_value(results[1]), 7);
    SAME(ad_value(results[2]), 39);
}

static void check_refused(ad_reduce_function body, const char *words)
{
    ad_real results[3];
    FAILS(reduce(body, results), AD_ERROR_UNSUPPORTED, words);
}

TEST(loop_closures, accumulators_that_follow_their_reductions_are_accepted)
{
    check_accepted(accumulates);
    check_accepted(compares_a_multiple);
}

TEST(loop_closures, a_misused_extreme_is_refused)
{
    check_refused(assigns_the_maximum, "accumulator 0");
    check_refused(lowers_the_maximum, "accumulator 0");
}

TEST(loop_closures, a_misused_sum_is_refused_by_its_own_number)
{
    check_refused(assigns_a_sum, "accumulator 1");
    check_refused(multiplies_a_sum, "accumulator 2");
    check_refused(adds_one_sum_to_another, "accumulator 2");
}

TEST(loop_closures, a_body_with_state_is_refused)
{
    check_refused(counts_its_calls, "did something else the second time");
}
