/* A checkpointed loop and its sweep when each allocation in turn fails. */
#include "base/faulty_memory.h"
#include "system.h"

static ad_status run(trial *t, outcome *found)
{
    const ad_checkpoint_spec spec = {
        .steps = 5, .user_bytes = sizeof t->system, .budget.snapshots = 2, .spill.snapshots = 1};
    const ad_status begun = trial_begin(t);
    if (begun == AD_OK)
        trial_loop(t, spec);
    const ad_status status = trial_end(t);
    return begun != AD_OK ? begun : status != AD_OK ? status : trial_sweep(t, found);
}

/* Wrapped memory is never exchanged for newer, which would look like a leak. */
static ad_view *wrapped_rod(void)
{
    return WRAP(uniform(CELLS, 0.5, 1), NULL, AD_SHAPE(CELLS), .adjoint = true);
}

TEST(checkpoint_out_of_memory, every_failed_allocation_is_reported_and_nothing_leaks)
{
    trial t = {.system = {COUPLED, .kappa = wrapped_rod(), .spare = wrapped_rod()},
               .field = wrapped_rod(),
               .tape = new_tape()};
    outcome want, got;
    OK(run(&t, &want)); /* what is kept for the whole process is no leak */
    OK(trial_sweep(&t, &want));
    long first = 0, recovered = 0;
    for (bool failed = true; failed; first++) {
        t.tape = ad_tape_new();
        t.result.steps = 0;
        memory_fail_at(first, false);
        const ad_status status = run(&t, &got);
        failed = memory_recover();
        if (status != AD_OK)
            cr_assert(failed && occurrences(ad_last_error(), "memory"), "%s", ad_last_error());
        /* A sweep that ran out of memory can be tried again. */
        if (status == AD_OK || (t.result.steps && trial_sweep(&t, &got) == AD_OK)) {
            cr_assert(same_outcomes(&got, &want), "after allocation %ld failed", first);
            recovered += status != AD_OK;
        }
        ad_tape_free(t.tape);
        cr_assert_eq(memory_leaks(), 0, "blocks leaked after allocation %ld failed", first);
    }
    cr_expect_gt(recovered, 100);
}
