/* Forward mode on its own, at hard points, and where it must refuse. */
#include "scenario.h"

EXECUTOR_SUITE(tangent_forward)

static ad_view *with_direction(ad_space space, const double *values, const double *direction,
                               bool adjoint)
{
    ad_view *view = VIEW(values, AD_SHAPE(3), .space = space, .tangents = 1, .adjoint = adjoint);
    OK(write_view(plane_of(view, 1), direction));
    return view;
}

static ad_real moving(double value, double direction)
{
    return ad_tangents_attach(ad_const(value), &(ad_real){direction, 0}, 1);
}

static double tangent_of(ad_real y)
{
    ad_real tangent;
    OK(ad_tangents_read(y, &tangent, 1));
    return ad_peek(tangent);
}

static ad_real root(const ad_real *x, void *user)
{
    (void)user;
    return ad_sqrt(x[0]);
}

EXECUTOR_TEST(tangent_forward, views_need_no_recording_and_a_still_element_stays_still)
{
    ad_view *x = with_direction(space, DOUBLES(4, 0, 0), DOUBLES(2, 0, 1), false);
    OK(ad_view_map(x, AD_VIEWS(x), root, NULL, NULL));
    ALL_SAME(values_of(x), 2, 0, 0);
    ALL_SAME(values_of(plane_of(x, 1)), 0.5, 0, INFINITY);
    ad_real sum;
    FAILS(ad_view_sum(x, &sum), AD_ERROR_STATE, "only in a recording");
    FAILS(ad_view_norm(x, &sum), AD_ERROR_STATE, "only in a recording");
}

EXECUTOR_TEST(tangent_forward, views_need_no_adjoint_until_the_tape_is_swept)
{
    ad_view *x = with_direction(space, DOUBLES(1, 2, 3), DOUBLES(1, 0, 0), false);
    ad_tape *tape = begun_tape();
    const ad_real input = ad_input(5);
    ad_real square;
    OK(ad_store(x, 2, ad_mul(input, moving(2, 3))));
    OK(ad_view_dot(x, x, &square));
    SAME(tangent_of(square), 2 * 1 * 1 + 2 * 10 * 15);
    OK(ad_tape_end(tape));
    FAILS(ad_grad(tape, square, &input, 1, &(double){0}), AD_ERROR_STATE, "forward mode alone");
}

static void element(const ad_real *index, ad_real *terms, void *view)
{
    terms[0] = ad_load(view, index[0]);
}

EXECUTOR_TEST(tangent_forward, ties_and_infinities_follow_the_sweep)
{
    ad_view *tied = with_direction(space, DOUBLES(7, 1, 7), DOUBLES(1, 100, 4), false);
    ad_view *zeros = with_direction(space, DOUBLES(0, 0, 0), DOUBLES(1, 2, 3), false);
    ad_view *far = with_direction(space, DOUBLES(-INFINITY, 1e3, 1e3), DOUBLES(9, 2, 4), false);
    ad_tape *tape = begun_tape();
    ad_real y;
    OK(ad_parallel_reduce(AD_BOX({0, 3}), element, tied, AD_REDUCTIONS(AD_MAXIMUM), NULL, &y));
    SAME(tangent_of(y), 2.5);
    OK(ad_view_norm(zeros, &y));
    SAME(tangent_of(y), 0);
    OK(ad_view_logsumexp(far, &y));
    NEAR(tangent_of(y), 3, 1e-15);
    OK(ad_view_sum(PART(far, AD_SLICE(1, 1)), &y));
    SAME(tangent_of(y), 0);
    OK(ad_tape_end(tape));
}

/* y = (x0 x1, x1 + x2^2) has the rows (3, 2, 0) and (0, 1, 10) at (2, 3, 5). */
static void two_outputs(const ad_real *index, ad_real *terms, void *x)
{
    (void)index;
    terms[0] = ad_mul(ad_load(x, 0), ad_load(x, 1));
    terms[1] = ad_add(ad_load(x, 1), ad_powi(ad_load(x, 2), 2));
}

EXECUTOR_TEST(tangent_forward, one_sweep_of_the_tangents_gives_adjoints_for_many_seeds)
{
    enum {
        SEEDS = 40
    };
    ad_view *x =
        VIEW(DOUBLES(2, 3, 5), AD_SHAPE(3), .space = space, .tangents = SEEDS, .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real y[2], tangents[2 * SEEDS];
    OK(ad_parallel_reduce(AD_BOX({0, 1}), two_outputs, x, AD_REDUCTIONS(AD_SUM, AD_SUM), NULL, y));
    OK(ad_tangents_read(y[0], tangents, SEEDS));
    OK(ad_tangents_read(y[1], tangents + SEEDS, SEEDS));
    OK(ad_tape_end(tape));
    OK(ad_vjp(tape, tangents, counting(COUNT(tangents)), COUNT(tangents), NULL, 0, 1, NULL));
    for (int d = 0; d < SEEDS; d++)
        ALL_SAME(adjoints_of(plane_of(x, d + 1)), 3 * d, 2 * d + (SEEDS + d), 10 * (SEEDS + d));
}

TEST(tangent_forward, scalars_have_second_derivatives_and_stay_replayable)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), along = ad_tangents_attach(x, &(ad_real){1, 0}, 1);
    ad_real first;
    OK(ad_tangents_read(ad_mul(ad_sin(along), ad_sin(along)), &first, 1));
    OK(ad_tape_end(tape));
    SAME(ad_peek(first), 0);
    SAME(slope(tape, first, x), 2);
    const replay again = replay_rows(compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&first, 1})),
                                     AD_HOST, DOUBLES(0.3), 1, 1, 1);
    NEAR(again.y[0], sin(0.6), 1e-15);
    NEAR(again.gradient[0], 2 * cos(0.6), 1e-15);
}

static ad_real times_own_tangent(const ad_real *x, void *user)
{
    (void)user;
    ad_real tangent;
    ad_tangents_read(ad_exp(ad_tangents_attach(x[0], &(ad_real){1, 0}, 1)), &tangent, 1);
    return ad_mul(tangent, x[0]);
}

/* The tangent of exp(x) along 1 is the node exp(x) itself. */
EXECUTOR_TEST(tangent_forward, a_tangent_keeps_its_slope_but_a_loop_cannot_store_its_tangents)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), y = ad_exp(ad_tangents_attach(x, &(ad_real){1, 0}, 1));
    ad_real first;
    OK(ad_tangents_read(y, &first, 1));
    SAME(tangent_of(y), 1);
    OK(ad_tape_end(tape));
    SAME(slope(tape, first, x), 1);

    ad_view *v = with_direction(space, DOUBLES(0, 1, 0), DOUBLES(1, 2, 3), false);
    FAILS(ad_view_map(v, AD_VIEWS(v), times_own_tangent, NULL, NULL), AD_ERROR_UNSUPPORTED,
          "does not nest");
}

static void five_sums(const ad_real *index, ad_real *terms, void *x)
{
    for (int r = 0; r < 5; r++)
        terms[r] = ad_mul(r + 1, ad_load(x, index[0]));
}

TEST(tangent_forward, a_loops_results_and_their_tangents_come_to_at_most_1024)
{
    const ad_reduction sums[5] = {AD_SUM, AD_SUM, AD_SUM, AD_SUM, AD_SUM};
    ad_view *most = VIEW(NULL, AD_SHAPE(2), .tangents = 203);
    ad_view *more = VIEW(NULL, AD_SHAPE(2), .tangents = 204);
    OK(ad_view_fill(plane_of(most, 203), 3));
    ad_real y[5], tangents[203];
    ad_tape *tape = begun_tape();
    OK(ad_parallel_reduce(AD_BOX({0, 2}), five_sums, most, sums, 5, NULL, y));
    OK(ad_tangents_read(y[4], tangents, 203));
    SAME(ad_peek(tangents[202]), 30);
    FAILS(ad_parallel_reduce(AD_BOX({0, 2}), five_sums, more, sums, 5, NULL, y), AD_ERROR_LIMIT,
          "more than 1024");
    cr_assert_neq(ad_tape_end(tape), AD_OK);
}

static int copy_over(ad_view *result, ad_view *x, void *user)
{
    (void)user;
    return ad_deep_copy(result, x);
}

TEST(tangent_forward, a_users_solver_and_fixed_point_refuse_derivatives_by_name)
{
    const ad_operator_spec identity = {"identity", copy_over, copy_over, copy_over, .user = NULL};
    ad_view *x = VIEW(NULL, AD_SHAPE(3), .tangents = 1), *plain = VIEW(NULL, AD_SHAPE(3));
    FAILS(ad_solve_operator(&identity, plain, x), AD_ERROR_UNSUPPORTED, "ad_solve_operator has no");
    FAILS(ad_solve_operator(&identity, x, plain), AD_ERROR_UNSUPPORTED, "ad_solve_operator has no");
    FAILS(ad_fixed_point(&(ad_fixed_point_spec){.name = "still", .step = copy_over}, x),
          AD_ERROR_UNSUPPORTED, "ad_fixed_point has no");
}

static int do_nothing(const ad_user_call *call)
{
    (void)call;
    return 0;
}

static ad_real tied_to_scalar(const ad_real *x, void *scalar)
{
    return ad_mul(x[0], *(ad_real *)scalar);
}

TEST(tangent_forward, tangents_are_never_dropped_in_silence)
{
    const ad_user_kernel_spec kernel = {"mine", do_nothing, do_nothing, .user = NULL};
    ad_view *x = with_direction(AD_HOST, DOUBLES(1, 2, 3), DOUBLES(1, 1, 1), true);
    ad_view *plain = VIEW(NULL, AD_SHAPE(3), .adjoint = true);
    ad_view *wider = VIEW(NULL, AD_SHAPE(3), .tangents = 2, .adjoint = true);
    ad_real y;
    FAILS(ad_view_map(plain, AD_VIEWS(x), root, NULL, NULL), AD_ERROR_SHAPE,
          "1 tangents into a view");
    FAILS(ad_view_map(wider, AD_VIEWS(x), root, NULL, NULL), AD_ERROR_SHAPE, "with 2 tangents");
    FAILS(ad_view_dot(x, wider, &y), AD_ERROR_SHAPE, "the same number");
    FAILS(ad_view_prefix_sum(plain, x, 0, NULL), AD_ERROR_SHAPE, "as many tangents");
    FAILS(ad_user_kernel(&kernel, AD_USER_VIEWS({x, AD_READS}), NULL, 0, NULL, 0),
          AD_ERROR_UNSUPPORTED, "mine has no rule");

    ad_tape *tape = begun_tape();
    y = ad_exp(moving(1, 1));
    FAILS(ad_view_map(plain, AD_VIEWS(plain), tied_to_scalar, &y, NULL), AD_ERROR_SHAPE,
          "1 tangents");
    cr_assert_neq(ad_tape_end(tape), AD_OK);
    OK(ad_tape_begin(tape));
    y = ad_exp(moving(1, 1));
    FAILS(ad_user_kernel(&kernel, AD_USER_VIEWS({plain, AD_UPDATES}), &y, 1, NULL, 0),
          AD_ERROR_UNSUPPORTED, "\"mine\" has no rule for tangents");
    cr_assert_neq(ad_tape_end(tape), AD_OK);
    OK(ad_tape_begin(tape));
    OK(ad_view_fill(plain, ad_stop_gradient(moving(1, 1))));
    OK(ad_tape_end(tape));
}

static ad_real first_of(const ad_real *x)
{
    return x[0];
}

TEST(tangent_forward, a_batch_refuses_a_view_with_derivatives)
{
    ad_view *x = with_direction(AD_HOST, DOUBLES(1, 2, 3), DOUBLES(1, 1, 1), false);
    FAILS(ad_batch_eval(compiled_at(first_of, DOUBLES(1, 2, 3), 3), AD_VIEWS(x),
                        AD_VIEWS(VIEW(NULL, AD_SHAPE(1))), NULL),
          AD_ERROR_UNSUPPORTED, "a batch has no rule");
}

TEST(tangent_forward, a_preaccumulation_is_not_taken_for_linear)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_tangents_attach(ad_input(3), &(ad_real){1, 0}, 1);
    OK(ad_preaccumulate_begin("square"));
    ad_real y = ad_mul(x, x);
    OK(ad_preaccumulate_end(&y, 1));
    FAILS(ad_tangents_read(y, &y, 1), AD_ERROR_UNSUPPORTED, "\"square\"");
    cr_assert(isnan(ad_peek(y)));
    cr_assert_neq(ad_tape_end(tape), AD_OK);
}

TEST(tangent_forward, bad_arguments_are_refused)
{
    ad_real tangents[2] = {0};
    FAILS(ad_tangents_read(ad_const(1), tangents, 1), AD_ERROR_STATE, "no tape");
    ad_tape *tape = begun_tape();
    const ad_real stale = moving(1, 1);
    FAILS(ad_tangents_read(stale, tangents, 2), AD_ERROR_SHAPE, "2 tangents meet 1");
    OK(ad_tape_end(tape) == AD_ERROR_SHAPE ? ad_tape_begin(tape) : AD_ERROR_STATE);
    FAILS(ad_tangents_read(stale, tangents, 1), AD_ERROR_STALE, "stale");
    OK(ad_tape_end(tape) == AD_ERROR_STALE ? ad_tape_begin(tape) : AD_ERROR_STATE);
    SAME(ad_peek(ad_tangents_attach(ad_const(1), NULL, 1)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "NULL");
    OK(ad_tape_begin(tape));
    SAME(ad_peek(ad_tangents_attach(ad_const(1), tangents, AD_MAX_TANGENTS + 1)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_LIMIT, "256 tangents");
}
