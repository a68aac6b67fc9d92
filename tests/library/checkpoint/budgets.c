/* What a loop costs in steps and memory, and the callback that counts the steps. */
#include "system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST = 130,
    MOST = 7
};

/* The fewest advances that reverse l steps with s snapshots, by trying every first split. */
static int64_t fewest[LONGEST + 1][MOST + 1];

static void search_schedules(void)
{
    for (int64_t l = 2; l <= LONGEST; l++) {
        fewest[l][1] = l * (l - 1) / 2;
        for (int s = 2; s <= MOST; s++) {
            fewest[l][s] = INT64_MAX;
            for (int64_t m = 1; m < l; m++)
                if (m + fewest[m][s] + fewest[l - m][s - 1] < fewest[l][s])
                    fewest[l][s] = m + fewest[m][s] + fewest[l - m][s - 1];
        }
    }
}

TEST(checkpoint_budgets, the_repeated_steps_are_the_fewest_possible)
{
    search_schedules();
    trial t = trial_new(AD_HOST, PENDULUM);
    for (int64_t l = 1; l <= LONGEST; l++)
        for (int s = 1; s <= MOST; s++) {
            outcome found = checkpointed_outcome(
                &t, (ad_checkpoint_spec){
                        .steps = l, .budget.snapshots = s - s / 3, .spill.snapshots = s / 3});
            cr_assert(t.system.calls == l + fewest[l][s] && t.system.repeats == fewest[l][s] &&
                          t.result.repeats == fewest[l][s],
                      "%" PRId64 " steps, %d snapshots: %" PRId64 " calls", l, s, t.system.calls);
            OK(trial_sweep(&t, &found));
            cr_assert_eq(t.system.calls, 2 * (l + fewest[l][s]));
        }
}

/* 3 * 10000 - (53 choose 2), since (52 choose 2) < 10000 <= (53 choose 3). */
TEST(checkpoint_budgets, ten_thousand_steps_with_fifty_snapshots_meet_the_binomial_formula)
{
    trial t = trial_new(AD_HOST, PENDULUM);
    checkpointed_outcome(&t, (ad_checkpoint_spec){.steps = 10000, .budget.snapshots = 50});
    cr_expect_eq(t.system.repeats, 28622);
}

TEST(checkpoint_budgets, stopping_early_costs_at_most_one_more_pass)
{
    search_schedules();
    trial t = trial_new(AD_HOST, PENDULUM);
    int saving = 0;
    for (int64_t l = 1; l <= LONGEST; l += 3)
        for (int64_t limit = l + 1; limit < 1000000; limit *= 7) {
            t.system.stop_at = l;
            checkpointed_outcome(&t, (ad_checkpoint_spec){.steps = limit, .budget.snapshots = 4});
            cr_assert(t.system.repeats == t.result.repeats && t.system.repeats <= fewest[l][4] + l);
            saving += t.system.repeats < fewest[l][4] + l;
        }
    cr_expect_gt(saving, 40);
}

static ad_status plan(trial *t, ad_budget budget, ad_budget spill)
{
    OK(trial_begin(t));
    trial_loop(t, (ad_checkpoint_spec){.steps = 20, .budget = budget, .spill = spill});
    return ad_tape_end(t->tape);
}

static size_t number_after(const char *words)
{
    const char *found = strstr(ad_last_error(), words);
    cr_assert(found, "%s", ad_last_error());
    return strtoull(found + strlen(words), NULL, 10);
}

TEST(checkpoint_budgets, a_small_budget_is_refused_at_once_with_the_least_that_would_do)
{
    trial t = trial_new(AD_HOST, COUPLED);
    const ad_budget none = {0};
    FAILS(plan(&t, none, none), AD_ERROR_LIMIT, "at least 1 snapshot");
    FAILS(plan(&t, (ad_budget){5, 100}, none), AD_ERROR_LIMIT, "100 bytes, is too small");
    const size_t least = number_after("at least "), each = number_after(", and ");
    cr_expect_eq(t.system.calls, 0);
    cr_expect_geq(each, CELLS * sizeof(double));
    FAILS(plan(&t, (ad_budget){0, least - 1}, none), AD_ERROR_LIMIT, "too small");
    OK(plan(&t, (ad_budget){0, least}, none));
    cr_expect_eq(t.result.snapshots, 1);
    OK(plan(&t, (ad_budget){0, least + 5 * each - 1}, none));
    cr_expect_eq(t.result.snapshots, 5);
    OK(plan(&t, (ad_budget){3, SIZE_MAX}, (ad_budget){0, 2 * each}));
    cr_expect_eq(t.result.snapshots, 5);
    OK(plan(&t, (ad_budget){0, least - each}, (ad_budget){INT64_MAX, 0}));
    cr_expect_eq(t.result.snapshots, 19);
    FAILS(plan(&t, (ad_budget){0, least - each - 1}, (ad_budget){9, 0}), AD_ERROR_LIMIT, "small");
    FAILS(plan(&t, (ad_budget){3, 0}, (ad_budget){0, each - 1}), AD_ERROR_LIMIT, "no snapshot");
}

/* Each step makes and frees a view as large as the state, which must not pile up. */
static int decay(ad_checkpoint_step *step, void *user)
{
    (void)user;
    ad_view *copy;
    OK(ad_view_mirror(step->views[0], AD_HOST, &copy));
    OK(ad_deep_copy(copy, step->views[0]));
    OK(add_multiple(step->next[0], ad_const(-0.5), copy));
    ad_view_free(copy);
    return 0;
}

static int note_peak(int64_t done, int64_t total, void *peak)
{
    (void)done, (void)total;
    const int64_t now = process_bytes("VmRSS");
    *(int64_t *)peak = now > *(int64_t *)peak ? now : *(int64_t *)peak;
    return 0;
}

/* Views of this size are mapped and unmapped, so the process's memory follows them. */
TEST(checkpoint_budgets, the_process_grows_by_no_more_than_the_budget_and_one_step)
{
    const int64_t size = 4 << 20, budget = 12 * size, one_step = 4 * size;
    ad_view *x = dirtied(VIEW(NULL, AD_SHAPE(size / 8), .adjoint = true));
    int64_t peak = 0;
    const int64_t before = process_bytes("VmRSS");
    ad_tape *tape = begun_tape();
    const ad_checkpoint_spec spec = {
        "decay", decay, &peak, .steps = 24, .budget.bytes = budget, .progress = note_peak};
    OK(ad_checkpoint_loop(&spec, NULL, 0, &x, 1, NULL));
    const ad_real y = ad_load(x, 5);
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, NULL, 0, NULL));
    cr_expect_gt(peak - before, budget / 2);
#ifndef TESTS_SANITIZED
    cr_expect_leq(peak - before, budget + one_step);
#else
    (void)one_step;
#endif
    SAME(((double *)adjoints_of(x))[5], ldexp(1, -24));
}

typedef struct progress_log {
    physics system;
    int64_t reports, done, total, cancel_at;
} progress_log;

static int log_progress(int64_t done, int64_t total, void *user)
{
    progress_log *w = user;
    cr_expect(done == 1 || (done == w->done + 1 && total == w->total));
    w->done = done;
    w->total = total;
    return ++w->reports == w->cancel_at;
}

static ad_status logged_loop(trial *t, progress_log *w, int64_t cancel_at)
{
    OK(trial_begin(t));
    *w = (progress_log){t->system, .cancel_at = cancel_at};
    return trial_loop(t,
                      (ad_checkpoint_spec){
                          .user = w, .steps = 10, .budget.snapshots = 3, .progress = log_progress});
}

TEST(checkpoint_budgets, progress_counts_the_loop_and_then_each_sweep_to_its_end)
{
    trial t = trial_new(AD_HOST, COUPLED);
    progress_log w;
    outcome found;
    OK(logged_loop(&t, &w, 0));
    cr_expect(w.done == 10 && w.total == 10);
    OK(trial_end(&t));
    OK(trial_sweep(&t, &found));
    cr_expect(w.done == 15 && w.total == 15);
    OK(trial_sweep(&t, &found));
    cr_expect(w.done == 25 && w.total == 25 && w.reports == w.system.calls);
}

TEST(checkpoint_budgets, cancelling_stops_at_once_and_spoils_nothing)
{
    trial t = trial_new(AD_HOST, COUPLED);
    t.system.spare = rod_view(AD_HOST, 0, 1);
    const outcome want = stored_outcome(&t, 10);
    progress_log w;
    outcome got;
    for (int64_t at = 1; at <= 10; at++) {
        FAILS(logged_loop(&t, &w, at), AD_ERROR_CANCELLED, "of 10 steps");
        FAILS(ad_tape_end(t.tape), AD_ERROR_CANCELLED, "\"physics\" was cancelled");
        cr_expect(w.system.calls == at && isnan(ad_peek(t.result.cost)));
        SAME(((double *)values_of(t.field))[2], sin(4));
    }
    for (int64_t at = 11; at <= 25; at++) {
        OK(logged_loop(&t, &w, at));
        OK(trial_end(&t));
        FAILS(trial_sweep(&t, &got), AD_ERROR_CANCELLED, "the sweep of");
        cr_expect_eq(w.system.calls, at);
        OK(trial_sweep(&t, &got));
        cr_expect(same_outcomes(&got, &want));
    }
}
