/* The values and gradients of checkpointed loops, against the same steps on a plain recording. */
#include "system.h"

#include <inttypes.h>

EXECUTOR_SUITE(checkpoint_gradients)

static void check_same_bits(trial *t, ad_checkpoint_spec spec)
{
    static const int64_t lengths[] = {0, 1, 2, 3, 4, 5, 7, 10, 11, 21, 36};
    static const int64_t snapshots[] = {1, 2, 3, 5, 9, 40};
    for (size_t l = 0; l < COUNT(lengths); l++) {
        const outcome want = stored_outcome(t, spec.steps = lengths[l]);
        for (size_t s = 0; s < COUNT(snapshots); s++) {
            spec.budget.snapshots = snapshots[s];
            const outcome got = checkpointed_outcome(t, spec);
            cr_assert(same_outcomes(&got, &want), "%" PRId64 " steps, %" PRId64 " snapshots",
                      lengths[l], snapshots[s]);
        }
    }
}

TEST(checkpoint_gradients, scalars_get_the_bits_of_the_stored_loop)
{
    trial t = trial_new(AD_HOST, PENDULUM);
    check_same_bits(&t, (ad_checkpoint_spec){0});
    const outcome want = stored_outcome(&t, 3000);
    const outcome got =
        checkpointed_outcome(&t, (ad_checkpoint_spec){.steps = 3000, .budget.snapshots = 12});
    cr_expect(same_outcomes(&got, &want));
    cr_expect_lt(tape_stats(t.tape, NULL).nodes, 30);
}

EXECUTOR_TEST(checkpoint_gradients, views_get_the_bits_of_the_stored_loop)
{
    trial t = trial_new(space, ROD);
    check_same_bits(&t, (ad_checkpoint_spec){0});
    check_same_bits(&t, (ad_checkpoint_spec){.assigns_next = true});
}

EXECUTOR_TEST(checkpoint_gradients, scalars_and_views_together_get_the_bits_of_the_stored_loop)
{
    trial t = trial_new(space, COUPLED);
    check_same_bits(&t, (ad_checkpoint_spec){.assigns_next = true});
}

EXECUTOR_TEST(checkpoint_gradients, spilled_snapshots_change_no_bit)
{
    trial t = trial_new(space, COUPLED);
    const outcome want = stored_outcome(&t, 23);
    for (int64_t near = 0; near < 3; near++)
        for (int64_t far = 1; far < 30; far *= 3) {
            const outcome got = checkpointed_outcome(
                &t, (ad_checkpoint_spec){
                        .steps = 23, .budget.snapshots = near, .spill.snapshots = far});
            cr_expect(same_outcomes(&got, &want));
            cr_expect_eq(t.result.snapshots, near + far < 22 ? near + far : 22);
        }
}

EXECUTOR_TEST(checkpoint_gradients, a_state_with_gaps_keeps_them_and_gets_its_slopes)
{
    trial t = trial_new(space, COUPLED);
    ad_view *whole = VIEW(counting(2 * (size_t)CELLS), AD_SHAPE(2 * (int64_t)CELLS), .space = space,
                          .adjoint = true);
    t.field = PART(whole, AD_SLICE_EVERY(0, 2 * (int64_t)CELLS, 2));
    for (int64_t steps = 6; steps <= 7; steps++) {
        const outcome want = stored_outcome(&t, steps);
        const outcome got =
            checkpointed_outcome(&t, (ad_checkpoint_spec){.steps = steps, .budget.snapshots = 2});
        check_near_outcomes(&got, &want, 1e-13);
    }
    SAME(((double *)values_of(whole))[5], 5);
    SAME(((double *)adjoints_of(whole))[5], 0);
}

EXECUTOR_TEST(checkpoint_gradients, a_loop_may_stop_itself)
{
    static const int64_t limits[] = {17, 18, 40, 1000, AD_MAX_STEPS};
    trial t = trial_new(space, COUPLED);
    for (t.system.stop_at = 1; t.system.stop_at <= 17; t.system.stop_at += 8) {
        const outcome want = stored_outcome(&t, t.system.stop_at);
        for (size_t l = 0; l < COUNT(limits); l++) {
            const outcome got = checkpointed_outcome(
                &t, (ad_checkpoint_spec){.steps = limits[l], .budget.snapshots = 3});
            cr_expect(same_outcomes(&got, &want));
            cr_expect_eq(t.result.steps, t.system.stop_at);
        }
    }
}

static int double_until_large(ad_checkpoint_step *step, void *factor)
{
    step->scalars[0] = ad_mul(step->scalars[0], *(ad_real *)factor);
    step->last = ad_is_gt(step->scalars[0], 1000) && ad_value(*(ad_real *)factor) > 0;
    return 0;
}

TEST(checkpoint_gradients, the_condition_may_read_the_state_and_outer_values)
{
    ad_tape *tape = begun_tape();
    ad_real factor = ad_input(2), start = ad_input(3), x = start;
    const ad_checkpoint_spec spec = {"doubling", double_until_large, &factor, .steps = AD_MAX_STEPS,
                                     .budget.snapshots = 2};
    OK(ad_checkpoint_loop(&spec, &x, 1, NULL, 0, NULL));
    OK(ad_tape_end(tape));
    SAME(ad_value(x), 3 * 512);
    SAME(slope(tape, x, start), 512);
    SAME(slope(tape, x, factor), 9 * 3 * 256);
}

EXECUTOR_TEST(checkpoint_gradients, a_tape_can_be_swept_again_after_its_views_have_changed)
{
    trial t = trial_new(space, COUPLED);
    const outcome want = stored_outcome(&t, 12);
    outcome got = checkpointed_outcome(
        &t, (ad_checkpoint_spec){.steps = 12, .budget.snapshots = 2, .spill.snapshots = 1});
    for (int sweep = 0; sweep < 2; sweep++) {
        OK(trial_sweep(&t, &got));
        cr_expect(same_outcomes(&got, &want));
    }
    OK(ad_view_fill(t.field, 7));
    OK(ad_view_fill(t.system.kappa, 9));
    OK(trial_sweep(&t, &got));
    cr_expect(same_bits(got.field_slopes, want.field_slopes, CELLS));
    cr_expect(same_bits(got.kappa_slopes, want.kappa_slopes, CELLS));
    SAME(got.field[3], 7);
    SAME(((double *)values_of(t.system.kappa))[3], 9);
}

EXECUTOR_TEST(checkpoint_gradients, with_no_recording_it_takes_each_step_once)
{
    trial t = trial_new(space, COUPLED);
    const outcome want = stored_outcome(&t, 9);
    OK(trial_begin(&t));
    OK(ad_tape_end(t.tape));
    const ad_checkpoint_spec spec = {"physics", physics_step, &t.system, .steps = 9,
                                     .budget.snapshots = 1};
    OK(ad_checkpoint_loop(&spec, t.scalars, SCALARS, &t.field, 1, &t.result));
    cr_expect_eq(t.system.calls, 9);
    SAME(ad_value(t.scalars[1]), want.scalars[1]);
    cr_expect(same_bits(values_of(t.field), want.field, CELLS));
}

typedef struct nest {
    physics *system;
    int depth;
} nest;

/* Six steps of the next level, which repeats the physics' pattern of costs. */
static int nested_step(ad_checkpoint_step *step, void *user)
{
    const nest *outer = user;
    nest inner = {outer->system, outer->depth - 1};
    ad_checkpoint_spec spec = {"inner", physics_step, outer->system, .steps = 6,
                               .budget.snapshots = 2};
    if (inner.depth)
        spec = (ad_checkpoint_spec){"middle",     nested_step, &inner,
                                    sizeof inner, .steps = 2,  .budget.snapshots = 1};
    ad_checkpoint_result result;
    const ad_status status =
        ad_checkpoint_loop(&spec, step->scalars, SCALARS, step->next, 1, &result);
    step->cost = result.cost;
    return status;
}

EXECUTOR_TEST(checkpoint_gradients, loops_nest)
{
    trial t = trial_new(space, COUPLED);
    t.system.spare = rod_view(space, 0, 1);
    for (int depth = 1; depth <= 2; depth++) {
        const outcome want = stored_outcome(&t, 24 * (int64_t)depth);
        nest levels = {&t.system, depth};
        outcome got = checkpointed_outcome(
            &t, (ad_checkpoint_spec){
                    .step = nested_step, .user = &levels, .steps = 4, .budget.snapshots = 2});
        check_near_outcomes(&got, &want, 1e-11);
        OK(trial_sweep(&t, &got));
        check_near_outcomes(&got, &want, 1e-11);
    }
}

static int swap_and_count(ad_checkpoint_step *step, void *outer)
{
    const ad_real first = step->scalars[0];
    step->scalars[0] = ad_mul(step->scalars[1], first);
    step->scalars[1] = step->index == 1 ? *(ad_real *)outer : first;
    step->cost = *(ad_real *)outer;
    ad_store_add(step->next[0], 0, 1);
    return add_multiple(step->next[1], first, step->views[2]);
}

/* The first scalar goes a, ab, aab, aabc, and the last view gains a + ab + aab. */
EXECUTOR_TEST(checkpoint_gradients, the_state_may_hold_outer_values_integers_and_floats)
{
    ad_view *counts = VIEW(NULL, AD_SHAPE(1), .space = space, .type = AD_INT64);
    ad_view *sums = VIEW(NULL, AD_SHAPE(1), .space = space, .type = AD_FLOAT32, .adjoint = true);
    ad_view *ones = VIEW(DOUBLES(1), AD_SHAPE(1), .space = space);
    ad_view *empty = VIEW(NULL, AD_SHAPE(0), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real inputs[3];
    ad_inputs(inputs, DOUBLES(2, 3, 5), 3);
    ad_real x[] = {inputs[0], inputs[1]};
    ad_checkpoint_result result;
    const ad_checkpoint_spec spec = {"mixed", swap_and_count, &inputs[2], .steps = 3,
                                     .spill.snapshots = 2};
    OK(ad_checkpoint_loop(&spec, x, 2, AD_VIEWS(counts, sums, ones, empty), &result));
    const ad_real y[] = {x[0], result.cost, ad_load(sums, 0)};
    OK(ad_tape_end(tape));
    double jacobian[9];
    OK(ad_jacobian(tape, y, 3, inputs, 3, jacobian));
    ALL_SAME(jacobian, 60, 20, 12, 0, 0, 3, 16, 6, 0);
    cr_expect_eq(*(int64_t *)values_of(counts), 3);
}

static int settle(ad_view *next, ad_view *x, void *source)
{
    ad_deep_copy(next, source);
    return add_multiple(next, ad_const(0.5), x);
}

static int implicit_step(ad_checkpoint_step *step, void *user)
{
    (void)user;
    return ad_fixed_point(
        &(ad_fixed_point_spec){
            .name = "twice", .step = settle, .user = step->views[0], .tolerance = 1e-14},
        step->next[0]);
}

EXECUTOR_TEST(checkpoint_gradients, a_step_may_hold_a_fixed_point)
{
    ad_view *x = VIEW(DOUBLES(3), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_checkpoint_spec spec = {"implicit", implicit_step, .steps = 5, .budget.snapshots = 2};
    OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
    const ad_real y = ad_load(x, 0);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    NEAR(ad_value(y), 96, 1e-12);
    NEAR(*(double *)adjoints_of(x), 32, 1e-12);
}
