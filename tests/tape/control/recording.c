/* Loops and branches on the plain tape, and with no recording. */
#include "cases.h"

#include <fenv.h>
#include <string.h>

TEST(control, calls_give_the_values_and_gradients_of_plain_c)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        for (int p = 0; p < CASE_POINTS; p++) {
            double got[CASE_INPUTS], want[CASE_INPUTS];
            const double y = value_and_gradient(c->with_calls, case_points[p], p, got);
            const double expected = value_and_gradient(c->in_plain_c, case_points[p], p, want);
            cr_assert(isfinite(y) && same_bits(&y, &expected, 1), "%s at point %d", c->name, p);
            ALL_NEAR(got, want, CASE_INPUTS, 1e-13);
        }
}

TEST(control, calls_compute_with_no_recording)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        for (int p = 0; p < CASE_POINTS && !c->draws; p++) {
            ad_real x[CASE_INPUTS];
            OK(ad_consts(x, case_points[p], CASE_INPUTS));
            SAME(ad_value(c->with_calls(x)), ad_value(c->in_plain_c(x)));
        }
}

TEST(control, tangents_and_second_derivatives_pass_through_the_calls)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        for (int p = 0; p < CASE_POINTS; p++) {
            double got[CASE_INPUTS], want[CASE_INPUTS];
            NEAR(tangent_and_gradient(c->with_calls, case_points[p], DOUBLES(1, 2, 3, 0), got),
                 tangent_and_gradient(c->in_plain_c, case_points[p], DOUBLES(1, 2, 3, 0), want),
                 1e-13);
            ALL_NEAR(got, want, CASE_INPUTS, 1e-12);
        }
}

TEST(control, calls_work_inside_a_preaccumulation)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++) {
        double got[CASE_INPUTS], want[CASE_INPUTS];
        const double expected = value_and_gradient(c->in_plain_c, case_points[0], 0, want);
        ad_tape *tape = begun_tape();
        ad_real x[CASE_INPUTS];
        OK(ad_inputs(x, case_points[0], CASE_INPUTS));
        OK(ad_preaccumulate_begin(c->name));
        ad_real y = c->with_calls(x);
        OK(ad_preaccumulate_end(&y, 1));
        OK(ad_tape_end(tape));
        OK(ad_grad(tape, y, x, CASE_INPUTS, got));
        SAME(ad_value(y), expected);
        ALL_NEAR(got, want, CASE_INPUTS, 1e-13);
    }
}

static void cube_as_one_node(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    ad_preaccumulate_begin("cube");
    state[0] = ad_powi(state[0], 3);
    ad_preaccumulate_end(state, 1);
}

TEST(control, a_body_may_hold_a_preaccumulation)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    ad_real y = x;
    OK(ad_for(0, 2, &y, 1, cube_as_one_node, NULL));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 9 * 256);
}

static void note_sign(ad_real turn, ad_real *state, void *user)
{
    (void)user;
    state[1] = ad_copysign(1, turn);
}

TEST(control, a_negative_zero_survives_as_state_but_is_no_turn)
{
    ad_tape *tape = begun_tape();
    ad_real state[] = {ad_const(-0.0), ad_const(0)};
    OK(ad_for(0, ad_input(0), state, 1, add_turn, NULL));
    OK(ad_for(ad_input(-0.0), 1, state, 2, note_sign, NULL));
    OK(ad_tape_end(tape));
    cr_assert(signbit(ad_value(state[0])));
    SAME(ad_value(state[1]), 1);
}

TEST(control, a_loop_on_constants_gives_constants)
{
    ad_tape *tape = begun_tape();
    ad_real sum = ad_const(0);
    OK(ad_for(0, 100, &sum, 1, add_turn, NULL));
    OK(ad_tape_end(tape));
    cr_assert_eq(tape_stats(tape, NULL).nodes, 0);
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(1), y = ad_mul(x, sum);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 4950);
}

static void count_call(ad_real *state, void *calls)
{
    (void)state;
    ++*(int *)calls;
}

static void count_turn(ad_real turn, ad_real *state, void *calls)
{
    (void)turn;
    count_call(state, calls);
}

TEST(control, a_body_that_constants_rule_out_is_not_called)
{
    ad_tape *tape = begun_tape();
    ad_real state = ad_const(-1);
    int calls = 0;
    OK(ad_if(0, NULL, 0, count_call, NULL, &calls));
    OK(ad_if(1, NULL, 0, NULL, count_call, &calls));
    OK(ad_for(3, 3, NULL, 0, count_turn, &calls));
    OK(ad_while(is_positive, &state, 1, count_turn, &calls));
    cr_assert_eq(calls, 0);
    OK(ad_tape_end(tape));
}

TEST(control, a_body_is_traced_twice_once_it_has_been_checked_for_as_many_turns)
{
    ad_tape *tape = begun_tape();
    const int turns[] = {10, 10, 5, 1000, 2000}, traces[] = {10, 2, 2, 400, 2};
    for (size_t i = 0; i < COUNT(turns); i++) {
        int calls = 0;
        OK(ad_for(0, turns[i], NULL, 0, count_turn, &calls));
        cr_assert_eq(calls, traces[i]);
    }
    OK(ad_tape_end(tape));
}

static void shift(ad_real turn, ad_real *state, void *count)
{
    (void)turn;
    for (size_t c = *(size_t *)count; c-- > 1;)
        state[c] = ad_add(state[c], state[c - 1]);
}

TEST(control, the_state_may_be_large)
{
    size_t count = 5000;
    ad_tape *tape = begun_tape();
    ad_real *state = zeroed(count, sizeof *state);
    const ad_real x = state[count - 4] = ad_input(1);
    OK(ad_for(0, 10, state, count, shift, &count));
    OK(ad_tape_end(tape));
    SAME(slope(tape, state[count - 1], x), 120);
}

static void labelled(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    ad_region_begin("inner");
    state[0] = ad_sin(ad_sin(state[0]));
    ad_region_end();
    state[0] = ad_cos(state[0]);
}

TEST(control, each_turn_keeps_the_labels_of_the_body)
{
    ad_tape *tape = begun_tape();
    ad_real y = ad_input(1);
    ad_region_begin("outer");
    OK(ad_for(0, 5, &y, 1, labelled, NULL));
    ad_region_end();
    OK(ad_for(0, 2, &y, 1, labelled, NULL));
    OK(ad_tape_end(tape));
    cr_assert_eq(tape_stats(tape, "inner").nodes, 14);
    /* The five cosines, and the node of the result. */
    cr_assert_eq(tape_stats(tape, "outer").nodes, 6);
}

static void smooth_in_place(ad_real i, ad_real *state, void *view)
{
    const ad_real product = ad_mul(ad_load(view, ad_sub(i, 1)), ad_load(view, i));
    ad_store(view, i, product);
    state[0] = ad_add(state[0], product);
}

TEST(control, a_body_loads_and_stores_elements_turn_by_turn)
{
    ad_view *view = VIEW(DOUBLES(2, 3, 5), AD_SHAPE(3), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real sum = ad_const(0);
    OK(ad_for(1, 3, &sum, 1, smooth_in_place, view));
    OK(ad_tape_end(tape));
    ALL_SAME(values_of(view), 2, 6, 30);
    SAME(ad_value(sum), 36);
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    ALL_SAME(adjoints_of(view), 18, 12, 6);
}

static int twice_forward(const double *x, size_t n, double *y, size_t m, void *calls)
{
    (void)n, (void)m;
    ++*(int *)calls;
    y[0] = 2 * x[0];
    return isnan(x[0]);
}

static int twice_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                          const double *y_adjoint, size_t m, void *calls)
{
    (void)x, (void)n, (void)y, (void)m, (void)calls;
    x_adjoint[0] = 2 * y_adjoint[0];
    return 0;
}

static void call_external(ad_real turn, ad_real *state, void *calls)
{
    (void)turn;
    const ad_external_spec spec = {
        .name = "twice", .forward = twice_forward, .pullback = twice_pullback, .user = calls};
    ad_external(&spec, state, 1, state, 1);
}

TEST(control, an_external_function_is_called_once_in_each_turn)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    ad_real y = x;
    int calls = 0;
    OK(ad_for(0, 4, &y, 1, call_external, &calls));
    OK(ad_tape_end(tape));
    cr_assert_eq(calls, 4);
    SAME(ad_value(y), 48);
    SAME(slope(tape, y, x), 16);
}

static void tally_and_count_down(ad_real turn, ad_real *state, void *table)
{
    ad_table_add(table, ad_fmod(turn, 2), state[1]);
    state[0] = ad_sub(state[0], 1);
}

TEST(control, a_long_while_loop_is_not_changed_by_the_check_that_it_ends)
{
    ad_tape *tape = begun_tape();
    ad_table *table;
    OK(ad_table_new(NULL, 2, &table));
    const ad_real x = ad_input(0.5);
    OK(ad_while(is_positive, (ad_real[]){ad_input(1000001), x}, 2, tally_and_count_down, table));
    const ad_real even = ad_table_get(table, 0);
    ad_table_free(table);
    OK(ad_tape_end(tape));
    SAME(ad_value(even), 250000.5);
    SAME(slope(tape, even, x), 500001);
}

static int checkpointed_case(ad_checkpoint_step *step, void *function)
{
    step->scalars[0] = ad_sin((*(scalar_function *)function)(step->scalars));
    return 0;
}

static double gradient_of_steps(scalar_function function, double *gradient)
{
    ad_tape *tape = begun_tape();
    ad_real x[CASE_INPUTS], state[CASE_INPUTS];
    OK(ad_inputs(x, case_points[0], CASE_INPUTS));
    memcpy(state, x, sizeof x);
    const ad_checkpoint_spec spec = {.name = "steps",
                                     .step = checkpointed_case,
                                     .user = (void *)&function,
                                     .steps = 6,
                                     .budget.snapshots = 2};
    OK(ad_checkpoint_loop(&spec, state, CASE_INPUTS, NULL, 0, NULL));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, state[0], x, CASE_INPUTS, gradient));
    return ad_value(state[0]);
}

TEST(control, calls_work_in_the_steps_of_a_checkpointed_loop)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++) {
        double got[CASE_INPUTS], want[CASE_INPUTS];
        SAME(gradient_of_steps(c->with_calls, got), gradient_of_steps(c->in_plain_c, want));
        ALL_NEAR(got, want, CASE_INPUTS, 1e-12);
    }
}

static void add_element(ad_real turn, ad_real *state, void *view)
{
    (void)turn;
    for (int repeat = 0; repeat < 1000; repeat++)
        state[1] = ad_neg(state[1]);
    state[1] = ad_add(state[1], ad_load(view, 0));
    state[0] = ad_sub(state[0], 1);
}

TEST(control, a_long_while_loop_may_load_elements)
{
    ad_view *view = VIEW(DOUBLES(2), AD_SHAPE(1), .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real state[] = {ad_input(1200), ad_input(0)};
    OK(ad_while(is_positive, state, 2, add_element, view));
    OK(ad_tape_end(tape));
    SAME(ad_value(state[1]), 2400);
    OK(ad_grad(tape, state[1], NULL, 0, NULL));
    ALL_SAME(adjoints_of(view), 1200);
}

TEST(control, tracing_on_placeholders_does_not_trap)
{
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++) {
        double gradient[CASE_INPUTS];
        cr_assert(isfinite(value_and_gradient(c->with_calls, case_points[0], 0, gradient)));
    }
    cr_assert(fegetexcept() & FE_INVALID);
    fedisableexcept(FE_ALL_EXCEPT);
}
