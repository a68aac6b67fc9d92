/* Runs the snippets of docs/branches.md. */
#include "marks.h"
#include "support/check.h"

#include "snippets/branches-model.h"
#include "snippets/branches-select.h"

static ad_real huber_of_first(const ad_real *x)
{
    return huber(x[0]);
}

TEST(branches, a_select_serves_both_sides)
{
    const ad_program *program = compiled_at(huber_of_first, DOUBLES(0), 1);
    const replay got = replay_rows(program, AD_HOST, DOUBLES(0.5, -3), 2, 1, 1);
    OK(got.status);
    ALL_SAME(got.y, 0.125, 2.5);
    ALL_SAME(got.gradient, 0.5, -1);
}

TEST(branches, a_guard_flags_the_other_side)
{
    ad_tape *tape = new_tape();
    ad_view *xs = VIEW(DOUBLES(9, -1, 16), AD_SHAPE(3, 1)), *ys = VIEW(NULL, AD_SHAPE(3, 1));
#include "snippets/branches-guard.inc"
    keep_program(root);
    ALL_SAME(values_of(ys), 3, NAN, 4);
}

TEST(branches, a_model_follows_each_path_or_gives_up)
{
    ad_view *xs = VIEW(DOUBLES(0.5, 3, 10), AD_SHAPE(3, 1), .adjoint = true);
    ad_view *ys = VIEW(NULL, AD_SHAPE(3, 1));
#include "snippets/branches-model.inc"
    ALL_SAME(values_of(ys), 0.5, 0.75, 0.625);
    ALL_SAME(adjoints_of(xs), 1, 0.25, 0.0625);

    xs = VIEW(DOUBLES(0.5, INFINITY, 10), AD_SHAPE(3, 1));
    FAILS(ad_model_eval(model, AD_VIEWS(xs), AD_VIEWS(ys), NULL), AD_ERROR_CALLBACK, "halved");
    ad_model_free(model);
}

TEST(branches, only_the_smooth_step_has_a_slope)
{
    ad_tape *tape = begun_tape();
    const ad_real price = ad_input(100);
    const double strike = 100;
#include "snippets/branches-smooth.inc"
    OK(ad_tape_end(tape));
    SAME(slope(tape, sharp, price), 0);
    SAME(slope(tape, smooth, price), 0.5);
}
