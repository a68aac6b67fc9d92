/* Operations on passive aliases, repeated values and mirrors. */
#include "support/check.h"

EXECUTOR_SUITE(array_aliases)

#define PAIR(...) VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE(2), .space = space, .adjoint = true)

static ad_view *passive_alias(ad_view *view)
{
    ad_view *alias;
    OK(ad_view_passive(view, &alias));
    return keep_view(alias);
}

static void sweep_sum(ad_tape *tape, ad_view *view)
{
    ad_real y;
    OK(ad_view_sum(view, &y));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
}

static ad_real product(const ad_real *x, void *user)
{
    (void)user;
    return ad_mul(x[0], x[1]);
}

EXECUTOR_TEST(array_aliases, a_map_may_read_its_destination_through_a_passive_view)
{
    for (int both = 0; both < 2; both++) {
        ad_view *x = PAIR(2, 3), *other = both ? x : PAIR(2, 3);
        ad_tape *tape = begun_tape();
        OK(ad_view_map(x, AD_VIEWS(passive_alias(x), other), product, NULL, NULL));
        sweep_sum(tape, x);
        ALL_SAME(values_of(x), 4, 9);
        ALL_SAME(adjoints_of(other), 2, 3);
    }
}

EXECUTOR_TEST(array_aliases, the_norm_of_a_passive_alias_is_a_constant)
{
    ad_view *x = PAIR(3, 4), *log = VIEW(NULL, AD_SHAPE(1), .space = space);
    ad_tape *tape = begun_tape();
    ad_real norm;
    OK(ad_view_norm(passive_alias(x), &norm));
    OK(ad_view_fill(log, norm));
    sweep_sum(tape, x);
    ALL_SAME(values_of(log), 5);
    ALL_SAME(adjoints_of(x), 1, 1);
}

TEST(array_aliases, a_promise_of_stability_does_not_pass_to_new_views)
{
    ad_view *stable = VIEW(NULL, AD_SHAPE(2), .adjoint = true, .stable = true), *x;
    for (int resizes = 0; resizes < 2; resizes++) {
        OK(resizes ? ad_view_resize(stable, AD_EXTENTS(2), &x)
                   : ad_view_mirror(stable, AD_HOST, &x));
        double *data = ad_view_data(keep_view(x));
        data[0] = 2, data[1] = 3;
        ad_tape *tape = begun_tape();
        ad_real y;
        OK(ad_view_dot(x, x, &y));
        OK(ad_tape_end(tape));
        data[0] = data[1] = -1;
        OK(ad_grad(tape, y, NULL, 0, NULL));
        ALL_SAME(adjoints_of(x), 4, 6);
    }
}

/* y = x[0] times element (0, 1) of the view. */
static int scale_one(const ad_user_call *call)
{
    const ad_user_array *in = &call->arrays[0];
    call->y[0] = call->x[0] * ((const double *)in->values)[in->spec->strides[1]];
    return 0;
}

static int scale_one_pullback(const ad_user_call *call)
{
    const ad_user_array *in = &call->arrays[0];
    call->x_adjoint[0] = call->y_adjoint[0] * ((const double *)in->before)[in->spec->strides[1]];
    return 0;
}

static const ad_user_kernel_spec scaling = {
    .name = "scale", .forward = scale_one, .pullback = scale_one_pullback};

TEST(array_aliases, repeated_values_are_saved_for_a_kernel)
{
    double row[] = {5, 7};
    ad_view *rows = WRAP(row, NULL, AD_SHAPE(2, 2), .strides = {0, 1}, .layout = AD_LAYOUT_STRIDED);
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(2), y;
    OK(ad_user_kernel(&scaling, AD_USER_VIEWS({rows, AD_READS | AD_SAVES_BEFORE}), &x, 1, &y, 1));
    OK(ad_tape_end(tape));
    row[1] = -1;
    SAME(slope(tape, y, x), 7);
}

static int fail(const ad_user_call *call)
{
    (void)call;
    return 1;
}

TEST(array_aliases, what_is_written_to_an_adjoint_after_a_failed_sweep_stays)
{
    const ad_space space = AD_HOST;
    ad_view *x = PAIR(2, 3), *seeds = adjoint_view(x);
    const ad_user_kernel_spec failing = {.name = "bad", .forward = scale_one, .pullback = fail};
    ad_tape *tape = begun_tape();
    ad_real s = ad_input(2), y;
    OK(ad_input_view(x));
    OK(ad_user_kernel(&failing, AD_USER_VIEWS({VIEW(NULL, AD_SHAPE(2, 2)), AD_READS}), &s, 1, &y,
                      1));
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_CALLBACK, "bad");
    OK(ad_view_fill(seeds, 4));
    ALL_SAME(adjoints_of(x), 4, 4);
}
