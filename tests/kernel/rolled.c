/* Long C loops in a body, which are rolled up, against the oracle of by_items.h. costs.c checks
 * that they are. */
#include "by_items.h"

EXECUTOR_SUITE(loop_rolled)

enum {
    ROWS = 11,
    COLUMNS = 200
};

#define AGREES(body) agrees_with_items(body, space, ROWS, COLUMNS)

ITEM(dense_row)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < COLUMNS; k++)
        sum = ad_add(sum, ad_mul(ad_load(o->a, o->i, k), ad_load(o->x, k)));
    ad_store(o->y, o->i, sum);
    return ad_tanh(sum);
}

ITEM(weights_from_c)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < COLUMNS; k++)
        sum = ad_add(ad_mul(sum, o->s), ad_mul(cos(k), ad_load(o->a, o->i, COLUMNS - 1 - k)));
    return sum;
}

ITEM(padded_row)
{
    const ad_real begin = ad_load(o->starts, o->i), end = ad_load(o->starts, ad_add(o->i, 1));
    ad_real sum = ad_const(0);
    for (int k = 0; k < 60; k++) {
        const ad_real at = ad_add(begin, k);
        const ad_real term = ad_mul(load_if_needed(o, o->entries, at),
                                    ad_load(o->x, load_if_needed(o, o->indices, at)));
        sum = ad_add(sum, ad_select(ad_lt(at, end), term, 0));
    }
    return ad_sin(sum);
}

ITEM(convolution_with_borders)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < 100; k++) {
        const ad_real at = ad_add(o->i, k - 50);
        const ad_real term = ad_mul(load_if_needed(o, o->x, at), ad_load(o->b, 0, k));
        sum = ad_add(sum, ad_select(ad_ge(at, 0), term, 0));
    }
    return ad_sin(sum);
}

ITEM(shuffled)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < COLUMNS / 2; k++)
        sum = ad_fma(ad_load(o->x, k * k % COLUMNS), ad_load(o->a, o->i, k), sum);
    return ad_sin(sum);
}

ITEM(triangle)
{
    ad_real total = ad_const(0);
    for (int j = 1; j < 30; j++) {
        ad_real sum = ad_const(0);
        for (int k = 0; k < j; k++)
            sum = ad_fma(ad_load(o->x, j - k), ad_load(o->a, o->i, k), sum);
        ad_store(o->b, o->i, j, sum);
        total = ad_add(total, ad_sin(sum));
    }
    return total;
}

EXECUTOR_TEST(loop_rolled, sums_agree)
{
    AGREES(dense_row);
    AGREES(weights_from_c);
    AGREES(padded_row);
    AGREES(convolution_with_borders);
    AGREES(shuffled);
    AGREES(triangle);
}

ITEM(sum_through_memory)
{
    for (int k = 0; k < COLUMNS; k++)
        ad_store(o->y, o->i, ad_fma(ad_load(o->y, o->i), 0.9, ad_load(o->a, o->i, k)));
    return ad_load(o->y, o->i);
}

ITEM(store_each_turn)
{
    for (int k = 0; k < COLUMNS; k++)
        ad_store(o->b, o->i, k, ad_mul(ad_load(o->b, o->i, k), ad_load(o->x, k)));
    return o->s;
}

/* ad_for refuses the next three. */
ITEM(scan_in_place)
{
    for (int k = 1; k < COLUMNS; k++)
        ad_store(o->b, o->i, k, ad_fma(ad_load(o->b, o->i, k - 1), 0.5, ad_load(o->b, o->i, k)));
    return o->s;
}

ITEM(assign_twice)
{
    for (int k = 0; k < COLUMNS; k++)
        ad_store(o->b, o->i, k / 2, ad_load(o->a, o->i, k));
    return o->s;
}

ITEM(normalise_in_two_passes)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < COLUMNS; k++) {
        ad_store(o->b, o->i, k, ad_exp(ad_load(o->a, o->i, k)));
        sum = ad_add(sum, ad_load(o->b, o->i, k));
    }
    for (int k = COLUMNS; k-- > 0;)
        ad_store(o->b, o->i, k, ad_div(ad_load(o->b, o->i, k), sum));
    return sum;
}

ITEM(normalise_in_place)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < COLUMNS; k++)
        sum = ad_add(sum, ad_load(o->b, o->i, k));
    for (int k = 0; k < COLUMNS; k++)
        ad_store(o->b, o->i, k, ad_div(ad_load(o->b, o->i, k), sum));
    return sum;
}

EXECUTOR_TEST(loop_rolled, an_item_still_sees_all_its_own_stores)
{
    AGREES(sum_through_memory);
    AGREES(store_each_turn);
    AGREES(scan_in_place);
    AGREES(assign_twice);
    AGREES(normalise_in_two_passes);
    AGREES(normalise_in_place);
}

ITEM(one_too_far)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k <= COLUMNS; k++)
        sum = ad_add(sum, ad_load(o->x, k));
    return sum;
}

EXECUTOR_TEST(loop_rolled, an_index_out_of_range_fails_the_loop)
{
    scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    FAILS(run_items(one_too_far, &o, &(ad_real){0}), AD_ERROR_ARGUMENT, "out of range");
}

/* Every root is 0, and is squared in a second loop. */
ITEM(roots_squared_later)
{
    ad_real roots[COLUMNS], sum = ad_const(0);
    for (int k = 0; k < COLUMNS; k++) {
        const ad_real a = ad_load(o->a, o->i, k);
        roots[k] = ad_sqrt(ad_sub(a, ad_stop_gradient(a)));
    }
    for (int k = 0; k < COLUMNS; k++)
        sum = ad_add(ad_mul(sum, 0.99), ad_mul(roots[k], roots[k]));
    return sum;
}

EXECUTOR_TEST(loop_rolled, a_root_that_a_later_loop_squares_keeps_its_limit)
{
    AGREES(roots_squared_later);
}
