/* Runs the snippets of docs/control-flow.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/control-flow-draws.h"
#include "snippets/control-flow-for.h"
#include "snippets/control-flow-sparse.h"
#include "snippets/control-flow-table.h"
#include "snippets/control-flow-while.h"

/* This one calls the functions of the while loop. */
#include "snippets/control-flow-if.h"

TEST(control_flow, each_plan_has_its_own_years_or_is_flagged)
{
    ad_tape *tape = new_tape();
    ad_view *plans =
        VIEW(DOUBLES(0.5, 8, 3, 0.1, 50, 0, 0, 7, 40), AD_SHAPE(3, 3), .adjoint = true);
    ad_view *balances = VIEW(NULL, AD_SHAPE(3, 1)), *statuses = status_view(AD_HOST, 3);
#include "snippets/control-flow-for.inc"
    keep_program(savings);
    ALL_SAME(values_of(balances), 38, 0, 280);
    ALL_SAME(adjoints_of(plans), 32, 4.75, 0, 0, 0, 0, 7 * 780, 40, 0);

    plans = VIEW(DOUBLES(0.5, 8, 3, 0.1, 50, -1, 0, 7, 40), AD_SHAPE(3, 3));
#include "snippets/control-flow-flagged.inc"
    ALL_SAME(values_of(balances), 38, NAN, 280);
    cr_assert_eq(((int32_t *)values_of(statuses))[1], AD_ITEM_BAD_COUNT);
}

static ad_real solved(const ad_real *x)
{
    ad_real orbit[] = {x[0], x[1]};
#include "snippets/control-flow-while.inc"
    return anomaly;
}

static ad_real solved_if_closed(const ad_real *x)
{
    ad_real orbit[] = {x[0], x[1]};
#include "snippets/control-flow-if.inc"
    return anomaly;
}

TEST(control_flow, newtons_method_has_the_derivatives_of_the_root)
{
    const double rows[] = {0.5, 1 - 0.5 * sin(1), 2, 1}, steepness = 1 - 0.5 * cos(1);
    const scalar_function functions[] = {solved, solved_if_closed};
    for (int f = 0; f < 2; f++) {
        const ad_program *program = compiled_at(functions[f], DOUBLES(0.1, 2), 2);
        const replay got = replay_rows(program, AD_HOST, rows, 1 + f, 2, 1);
        OK(got.status);
        ALL_NEAR(got.y, DOUBLES(1, NAN), 1 + (size_t)f, 1e-13);
        ALL_NEAR(got.gradient, DOUBLES(sin(1) / steepness, 1 / steepness), 2, 1e-12);
    }
}

TEST(control_flow, a_table_brings_out_a_value_for_each_turn)
{
    const size_t n = 3;
    ad_tape *tape = begun_tape();
    ad_real x[3], y[3];
    OK(ad_inputs(x, DOUBLES(0, 0, 0), n));
#include "snippets/control-flow-table.inc"
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, n}), AD_SPANS({y, n}));
    const replay got = replay_rows(program, AD_HOST, DOUBLES(4, 8, 2), 1, 3, 3);
    ALL_SAME(got.y, 4, 6, 4);
    ALL_SAME(got.gradient, 1.75, 0.75, 0.5);
}

TEST(control_flow, points_on_a_line_and_a_plane_are_interpolated_exactly)
{
    ad_real dates[4], rates[4], strikes[3], volatilities[12];
    OK(ad_consts(dates, counting(4), 4));
    OK(ad_consts(rates, DOUBLES(1, 3, 5, 7), 4));
    OK(ad_consts(strikes, DOUBLES(90, 100, 110), 3));
    OK(ad_consts(volatilities, counting(12), 12));
    const double t = 1.5, spot = 105;
#include "snippets/control-flow-interpolate.inc"
    SAME(ad_value(r), 4);
    SAME(ad_value(sigma), 6);
}

TEST(control_flow, points_in_a_disc_have_a_mean_square_of_a_half)
{
    ad_tape *tape = begun_tape();
#include "snippets/control-flow-draws.inc"
    const ad_real square = ad_squared_norm(point, 2);
    OK(ad_tape_end(tape));
    ad_view *sum = VIEW(NULL, AD_SHAPE(1));
    OK(ad_batch_eval(compiled(tape, NULL, 0, AD_SPANS({&square, 1})), NULL, 0, AD_VIEWS(sum),
                     &(ad_batch_options){.items = 10000}));
    ALL_NEAR(values_of(sum), DOUBLES(5000), 1, 0.03);
}

TEST(control_flow, a_sparse_product_has_the_transpose_for_its_adjoint)
{
    const int64_t rows = 3;
    product p = {.starts = VIEW(((int32_t[]){0, 2, 2, 5}), AD_SHAPE(4), .type = AD_INT32),
                 .columns = VIEW(((int32_t[]){0, 2, 0, 1, 2}), AD_SHAPE(5), .type = AD_INT32),
                 .entries = VIEW(DOUBLES(1, 2, -3, 4, -5), AD_SHAPE(5)),
                 .x = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3), .adjoint = true),
                 .y = VIEW(NULL, AD_SHAPE(3), .adjoint = true)};
    ad_tape *tape = begun_tape();
#include "snippets/control-flow-sparse.inc"
    ad_real sum;
    OK(ad_view_sum(p.y, &sum));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    ALL_SAME(values_of(p.y), 7, 0, -10);
    ALL_SAME(adjoints_of(p.x), -2, 4, -3);
}
