/* Values and views that steps use, but that are not in their state. */
#include "system.h"

#include <string.h>

EXECUTOR_SUITE(checkpoint_captured_views)

static const ad_checkpoint_spec nine_steps = {.steps = 9, .budget.snapshots = 2};

EXECUTOR_TEST(checkpoint_captured_views, a_sweep_leaves_scratch_space_as_it_found_it)
{
    trial t = trial_new(space, COUPLED);
    t.system.spare = rod_view(space, 0, 1);
    const outcome want = stored_outcome(&t, 9);
    outcome got = checkpointed_outcome(&t, nine_steps);
    cr_expect(same_outcomes(&got, &want));
    cr_expect(same_bits(values_of(t.system.spare), want.field, CELLS));
    OK(ad_view_fill(t.system.spare, 4));
    OK(trial_sweep(&t, &got));
    cr_expect(same_outcomes(&got, &want));
    SAME(((double *)values_of(t.system.spare))[0], 4);
}

/* Two loops share a parameter, which changes between them, and the tape is swept while open. */
static outcome in_two_parts(trial *t, bool checkpointed)
{
    outcome found;
    OK(write_view(t->system.kappa, uniform(CELLS, 0.5, 1)));
    OK(trial_begin(t));
    for (int part = 0; part < 2; part++) {
        if (checkpointed)
            OK(trial_loop(t, nine_steps));
        else
            trial_store(t, nine_steps.steps);
        OK(add_multiple(t->system.kappa, ad_const(0.1), t->field));
        OK(trial_sweep(t, &found));
    }
    OK(trial_end(t));
    OK(trial_sweep(t, &found));
    return found;
}

EXECUTOR_TEST(checkpoint_captured_views, each_loop_meets_a_parameter_as_it_was_then)
{
    trial t = trial_new(space, COUPLED);
    t.system.spare = rod_view(space, 0, 1);
    const outcome want = in_two_parts(&t, false);
    const double *kappa = values_of(t.system.kappa);
    const outcome got = in_two_parts(&t, true);
    cr_expect(same_outcomes(&got, &want));
    cr_expect(same_bits(values_of(t.system.kappa), kappa, CELLS));
}

TEST(checkpoint_captured_views, wrapped_memory_may_change_before_the_sweep)
{
    trial t = trial_new(AD_HOST, COUPLED);
    double *kappa = uniform(CELLS, 0.5, 1), *field = zeroed(CELLS, sizeof(double));
    t.system.kappa = WRAP(kappa, filled(CELLS, 8), AD_SHAPE(CELLS));
    t.field = WRAP(field, filled(CELLS, 8), AD_SHAPE(CELLS));
    const outcome want = stored_outcome(&t, 9);
    outcome got = checkpointed_outcome(&t, nine_steps);
    cr_expect(same_outcomes(&got, &want));
    kappa[4] = field[4] = 77;
    OK(trial_sweep(&t, &got));
    cr_expect(kappa[4] == 77 && field[4] == 77);
    got.field[4] = want.field[4];
    cr_expect(same_outcomes(&got, &want));
}

TEST(checkpoint_captured_views, read_only_memory_is_never_written)
{
    static const double kappa[CELLS] = {0.5, 0.6, 0.7};
    trial t = trial_new(AD_HOST, ROD);
    t.system.kappa = WRAP((double *)kappa, NULL, AD_SHAPE(CELLS), .adjoint = true);
    const outcome want = stored_outcome(&t, 9), got = checkpointed_outcome(&t, nine_steps);
    cr_expect(same_outcomes(&got, &want));
}

/* Step 0 computes the coefficients of all steps, and each wraps memory of its own. */
static int prepare_and_step(ad_checkpoint_step *step, void *user)
{
    const physics *p = user;
    double source[CELLS] = {(double)step->index};
    ad_view *wrapped;
    if (step->index == 0) {
        OK(ad_deep_copy(p->spare, p->kappa));
        OK(add_multiple(p->spare, p->gain, p->kappa));
    }
    OK(rod_step(step->next[0], step->views[0], p->spare, p->gain));
    OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(CELLS)}, source, NULL, &wrapped));
    OK(add_multiple(step->next[0], p->gain, wrapped));
    ad_view_free(wrapped);
    return 0;
}

TEST(checkpoint_captured_views, steps_may_share_what_the_first_prepared_and_make_views_of_their_own)
{
    trial t = trial_new(AD_HOST, ROD);
    t.system.spare = rod_view(AD_HOST, 0, 1);
    ad_view *views[] = {t.field, rod_view(AD_HOST, 0, 1)};
    outcome want;
    OK(trial_begin(&t));
    for (int k = 0; k < 8; k++)
        prepare_and_step(
            &(ad_checkpoint_step){k, .views = &views[k % 2], .next = &views[1 - k % 2]}, &t.system);
    OK(trial_end(&t));
    OK(trial_sweep(&t, &want));
    const outcome got = checkpointed_outcome(
        &t, (ad_checkpoint_spec){.step = prepare_and_step, .steps = 8, .budget.snapshots = 2});
    cr_expect(same_outcomes(&got, &want));
}

/* The first call computes the coefficients of all steps, which no sweep would differentiate. */
static int prepare_once_and_step(ad_checkpoint_step *step, void *user)
{
    physics *p = user;
    if (p->calls++ == 0)
        OK(ad_view_fill(p->spare, p->gain));
    step->last = step->index + 1 == p->stop_at;
    return rod_step(step->next[0], step->views[0], p->spare, ad_const(0.1));
}

EXECUTOR_TEST(checkpoint_captured_views, scratch_space_that_only_the_first_call_fills_is_refused)
{
    for (int variant = 0; variant < 4; variant++) {
        trial t = trial_new(space, ROD);
        t.system.spare = VIEW(NULL, AD_SHAPE(CELLS), .space = space, .adjoint = variant % 2);
        t.system.stop_at = variant < 2 ? 0 : 5;
        ad_checkpoint_spec spec = nine_steps;
        spec.step = prepare_once_and_step;
        OK(trial_begin(&t));
        OK(trial_loop(&t, spec));
        OK(trial_end(&t));
        FAILS(trial_sweep(&t, &(outcome){0}), AD_ERROR_NUMERIC, "fill it before the loop");
    }
}

/* Only the loop itself writes `spare`, and no step reads it. */
static int step_and_log(ad_checkpoint_step *step, void *user)
{
    const physics *p = user;
    OK(rod_step(step->next[0], step->views[0], p->kappa, p->gain));
    return !step->repeated && ad_deep_copy(p->spare, step->next[0]) != AD_OK;
}

TEST(checkpoint_captured_views, a_step_may_log_to_a_view_when_it_is_not_repeated)
{
    trial t = trial_new(AD_HOST, ROD);
    t.system.spare = rod_view(AD_HOST, 0, 1);
    ad_checkpoint_spec spec = nine_steps;
    spec.step = step_and_log;
    const outcome got = checkpointed_outcome(&t, spec);
    cr_expect(same_bits(values_of(t.system.spare), got.field, CELLS));
}

EXECUTOR_TEST(checkpoint_captured_views, slopes_of_scratch_space_are_refused)
{
    trial t = trial_new(space, ROD);
    t.system.spare = rod_view(space, 0, 1);
    OK(trial_begin(&t));
    OK(trial_loop(&t, nine_steps));
    t.value = ad_load(t.system.spare, 3);
    OK(trial_end(&t));
    FAILS(trial_sweep(&t, &(outcome){0}), AD_ERROR_ARGUMENT, "make it part of the state");
}

TEST(checkpoint_captured_views, user_bytes_keep_what_the_steps_captured)
{
    trial t = trial_new(AD_HOST, COUPLED);
    const outcome want = stored_outcome(&t, 9);
    ad_checkpoint_spec spec = nine_steps;
    physics system;
    spec.user = &system;
    spec.user_bytes = sizeof system;
    OK(trial_begin(&t));
    system = t.system;
    OK(trial_loop(&t, spec));
    memset(&system, 0, sizeof system);
    OK(trial_end(&t));
    outcome got;
    OK(trial_sweep(&t, &got));
    cr_expect(same_outcomes(&got, &want));
}

TEST(checkpoint_captured_views, a_parameter_that_was_replaced_by_its_equal_is_refused)
{
    trial t = trial_new(AD_HOST, ROD);
    outcome got = checkpointed_outcome(&t, nine_steps);
    t.system.kappa = rod_view(AD_HOST, 0.5, 1);
    FAILS(trial_sweep(&t, &got), AD_ERROR_NUMERIC, "that the loop never used");

    OK(trial_begin(&t));
    OK(trial_loop(&t, nine_steps));
    t.system.gain = ad_mul(t.system.gain, 1);
    OK(trial_end(&t));
    FAILS(trial_sweep(&t, &got), AD_ERROR_STALE, "made after the loop");
}

TEST(checkpoint_captured_views, a_stale_value_is_refused_in_the_state_and_in_a_step)
{
    trial t = trial_new(AD_HOST, PENDULUM);
    OK(trial_begin(&t));
    const ad_real old = t.system.gain;
    OK(ad_tape_end(t.tape));
    OK(trial_begin(&t));
    t.scalars[1] = old;
    FAILS(trial_loop(&t, nine_steps), AD_ERROR_STALE, "scalars[1] is stale");
    cr_expect_eq(t.system.calls, 0);
    cr_expect_eq(ad_tape_end(t.tape), AD_ERROR_STALE);
    OK(trial_begin(&t));
    t.system.gain = old;
    FAILS(trial_loop(&t, nine_steps), AD_ERROR_STALE, "stale");
}
