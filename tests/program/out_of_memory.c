/* Fails every allocation of each set-up in turn, and allows a replay at one point none. */
#include "base/faulty_memory.h"
#include "derived.h"

static const ad_derive_options lagrangian = {
    .passive_arguments = 2, .weighted = true, .highest_only = true};

/* The last entry of the Hessian of problem 71 is twice the second multiplier. */
static ad_status set_up_and_run(const ad_program *function, FILE *stream, double *last)
{
    ad_program *product = NULL, *hessian = NULL;
    ad_pattern *pattern = NULL;
    ad_workspace *workspace = NULL;
    double values[16] = {0};
    ad_status status = ad_program_hvp(function, NULL, &product);
    status = status ? status : ad_program_hessian_pattern(function, &lagrangian, &pattern);
    status = status ? status : ad_program_hessian(function, &lagrangian, &hessian);
    status =
        status ? status : ad_export(&(ad_export_spec){.name = "f", .program = product}, 1, stream);
    status = status ? status : ad_workspace_new(hessian, &workspace);
    if (status == AD_OK) {
        cr_assert_not(memory_recover(), "a failed allocation went unreported");
        status = ad_workspace_eval(
            workspace, AD_ARGUMENTS(DOUBLES(1, 2, 3, 4), DOUBLES(1), DOUBLES(1), DOUBLES(1, 10)),
            AD_RESULTS(values));
    }
    *last = values[15];
    ad_workspace_free(workspace);
    ad_pattern_free(pattern);
    ad_program_free(hessian);
    ad_program_free(product);
    return status;
}

TEST(derive_memory, each_failed_allocation_is_reported_and_leaks_nothing)
{
    const ad_program *function = problem_71();
    FILE *stream = fopen("/dev/null", "w");
    double last;
    long first = 0;
    for (ad_status status = AD_ERROR_MEMORY; status != AD_OK; first++) {
        memory_fail_at(first, false);
        status = set_up_and_run(function, stream, &last);
        memory_recover();
        const size_t leaks = memory_leaks();
        cr_assert(status == AD_OK || status == AD_ERROR_MEMORY, "%s", ad_last_error());
        cr_assert_eq(leaks, 0, "%zu blocks leaked after allocation %ld failed", leaks, first);
    }
    fclose(stream);
    cr_expect_gt(first, 100);
    SAME(last, 20);
}

TEST(derive_memory, a_replay_at_one_point_allocates_nothing)
{
    ad_workspace *workspace;
    OK(ad_workspace_new(DERIVED(ad_program_jacobian, polar_program(), 0), &workspace));
    double slopes[4];
    memory_fail_at(0, true);
    const ad_status status =
        ad_workspace_eval(workspace, AD_ARGUMENTS(DOUBLES(2, 0)), AD_RESULTS(NULL, slopes));
    const bool allocated = memory_recover();
    memory_leaks();
    cr_expect(status == AD_OK && !allocated);
    ALL_SAME(slopes, 1, 0, 0, 2);
    ad_workspace_free(workspace);
}
