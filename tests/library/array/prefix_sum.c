/* Prefix sums. Blocks hold 8 elements, so the lengths lie around powers of 8. */
#include "twin.h"

EXECUTOR_SUITE(array_prefix)

static void sum_scalars(twin *out, const twin *x, int axis, ad_prefix_options options)
{
    const lines all = lines_of(x->view, axis);
    for (size_t line = 0; line < all.count; line++) {
        ad_real sum = ad_const(0);
        for (size_t i = 0; i < all.length; i++) {
            const size_t at = line_element(all, line, options.reverse ? all.length - 1 - i : i);
            const ad_real next = ad_add(sum, x->at[at]);
            out->at[at] = options.exclusive ? sum : next;
            sum = next;
        }
    }
}

static void check_prefix(int out_layout, int in_layout, ad_view_spec spec, int axis,
                         ad_prefix_options options)
{
    twin out = new_twin(NULL, out_layout, spec), x = new_twin(NULL, in_layout, spec);
    ad_tape *tape = begin_twins(TWINS(&out, &x));
    OK(ad_view_prefix_sum(out.view, x.view, axis, &options));
    sum_scalars(&out, &x, axis, options);
    check_twins(tape, TWINS(&out, &x));
    release_fixtures();
}

static ad_prefix_options variant(int number)
{
    return (ad_prefix_options){.exclusive = number & 1, .reverse = number & 2};
}

EXECUTOR_TEST(array_prefix, a_prefix_sum_agrees_with_the_scalar_tape)
{
    check_prefix(AD_LAYOUT_RIGHT, AD_LAYOUT_RIGHT,
                 (ad_view_spec){AD_SHAPE(3, 4099), .space = space}, 1, variant(0));
}

TEST(array_prefix, every_variant_is_right_at_the_edges_of_blocks)
{
    const int64_t lengths[] = {0, 1, 7, 8, 9, 63, 64, 65, 511, 512, 513, 4097};
    for (size_t i = 0; i < COUNT(lengths); i++)
        for (int number = 0; number < 4; number++)
            check_prefix(AD_LAYOUT_STRIDED, AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(lengths[i])},
                         0, variant(number));
}

TEST(array_prefix, a_prefix_sum_takes_any_axis_layout_and_type)
{
    ad_view_spec shapes[] = {
        {AD_SHAPE(3, 0, 9)}, {AD_SHAPE(9, 1, 67, 4)}, {AD_SHAPE(2, 9, 2, 1, 2, 2, 3, 2)}};
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (int axis = 0; axis < shapes[s].rank; axis++)
            for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
                shapes[s].type = pair % 2 ? AD_FLOAT32 : AD_FLOAT64;
                check_prefix(pair % LAYOUTS, pair / LAYOUTS, shapes[s], axis, variant(pair + axis));
            }
}

TEST(array_prefix, a_prefix_sum_may_be_made_in_place_and_again)
{
    twin x = new_twin(NULL, AD_LAYOUT_RIGHT, (ad_view_spec){AD_SHAPE(11, 70)});
    ad_tape *tape = begin_twins(TWINS(&x));
    for (int axis = 0; axis < 2; axis++) {
        OK(ad_view_prefix_sum(x.view, x.view, axis, NULL));
        sum_scalars(&x, &x, axis, variant(0));
    }
    check_twins(tape, TWINS(&x));
}

TEST(array_prefix, an_infinity_spoils_nothing_before_it)
{
    double *values = filled(100, 1);
    values[70] = INFINITY;
    ad_view *x = VIEW(values, AD_SHAPE(100));
    OK(ad_view_prefix_sum(x, x, 0, &(ad_prefix_options){.exclusive = true}));
    const double *sums = values_of(x);
    ALL_NEAR(sums, counting(71), 71, 0);
    ALL_NEAR(sums + 71, filled(29, INFINITY), 29, 0);
}

TEST(array_prefix, counts_become_offsets)
{
    enum {
        N = 1000003
    };
    ad_view *counts = VIEW(NULL, AD_SHAPE(N), .type = AD_INT32);
    ad_view *offsets = VIEW(NULL, AD_SHAPE(N), .type = AD_INT64);
    OK(ad_view_fill(counts, 5000));
    OK(ad_view_prefix_sum(offsets, counts, 0, &(ad_prefix_options){.exclusive = true}));
    const int64_t *got = values_of(offsets);
    int64_t wrong = 0;
    for (int64_t i = 0; i < N; i++)
        wrong += got[i] != 5000 * i;
    cr_expect_eq(wrong, 0);
}
