#include "gradbench/job.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

/* One of the members is set. */
typedef struct holding {
    struct holding *earlier;
    void *array;
    json_t *json;
    ad_tape *tape;
    ad_view *view;
    ad_program *program;
    ad_workspace *workspace;
} holding;

struct gb_job {
    jmp_buf failure;
    holding *latest;
    ad_tape *natural; /* see gb_begin_natural */
};

static char reason[1024];

static bool succeeds(gb_job *job, void (*work)(gb_job *, void *), void *user)
{
    if (setjmp(job->failure))
        return false;
    work(job, user);
    return true;
}

const char *gb_attempt(void (*work)(gb_job *job, void *user), void *user)
{
    gb_job job = {0};
    const bool succeeded = succeeds(&job, work, user);
    /* Tapes go first, or they would save the values of each view that is freed. */
    for (holding *held = job.latest; held; held = held->earlier)
        ad_tape_free(held->tape);
    for (holding *held; (held = job.latest); free(held)) {
        job.latest = held->earlier;
        free(held->array);
        json_decref(held->json);
        ad_view_free(held->view);
        ad_program_free(held->program);
        ad_workspace_free(held->workspace);
    }
    return succeeded ? NULL : reason;
}

void gb_fail(gb_job *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    longjmp(job->failure, 1);
}

void gb_check(gb_job *job, ad_status status)
{
    if (status != AD_OK)
        gb_fail(job, "%s", ad_last_error());
}

static holding *hold(gb_job *job)
{
    holding *held = calloc(1, sizeof *held);
    if (!held)
        gb_fail(job, "out of memory");
    held->earlier = job->latest;
    return job->latest = held;
}

void *gb_array(gb_job *job, int64_t count, size_t size)
{
    holding *held = hold(job);
    if (!(held->array = calloc(count ? count : 1, size)))
        gb_fail(job, "no memory for %" PRId64 " elements of %zu bytes", count, size);
    return held->array;
}

double *gb_doubles(gb_job *job, int64_t count)
{
    return gb_array(job, count, sizeof(double));
}

ad_real *gb_reals(gb_job *job, int64_t count)
{
    return gb_array(job, count, sizeof(ad_real));
}

json_t *gb_hold_json(gb_job *job, json_t *json)
{
    if (!json)
        gb_fail(job, "out of memory");
    return hold(job)->json = json;
}

ad_tape *gb_tape(gb_job *job)
{
    holding *held = hold(job);
    if (!(held->tape = ad_tape_new()))
        gb_fail(job, "no memory for a tape");
    return held->tape;
}

ad_view *gb_view(gb_job *job, ad_view_spec spec)
{
    holding *held = hold(job);
    gb_check(job, ad_view_new(&spec, &held->view));
    return held->view;
}

ad_view *gb_wrap(gb_job *job, ad_view_spec spec, void *values, double *adjoint)
{
    holding *held = hold(job);
    spec.adjoint = adjoint != NULL;
    gb_check(job, ad_view_wrap(&spec, values, adjoint, &held->view));
    return held->view;
}

ad_view *gb_subview(gb_job *job, ad_view *view, const ad_slice *slices, size_t count)
{
    holding *held = hold(job);
    gb_check(job, ad_subview(view, slices, count, &held->view));
    return held->view;
}

ad_workspace *gb_workspace(gb_job *job, const ad_program *program)
{
    holding *held = hold(job);
    gb_check(job, ad_workspace_new(program, &held->workspace));
    return held->workspace;
}

ad_tape *gb_begin_natural(gb_job *job)
{
    if (!job->natural)
        job->natural = gb_tape(job);
    gb_check(job, ad_tape_begin(job->natural));
    return job->natural;
}

void gb_gradient(gb_job *job, ad_real y, const ad_real *x, int64_t n, double *gradient)
{
    gb_check(job, ad_tape_end(job->natural));
    gb_check(job, ad_grad(job->natural, y, x, n, gradient));
}

ad_tape *gb_record(gb_job *job)
{
    ad_tape *tape = gb_tape(job);
    gb_check(job, ad_tape_begin(tape));
    return tape;
}

ad_real *gb_inputs(gb_job *job, int64_t count)
{
    ad_real *inputs = gb_reals(job, count);
    for (int64_t i = 0; i < count; i++)
        inputs[i] = ad_input(1);
    return inputs;
}

ad_program *gb_compile(gb_job *job, ad_tape *tape, const ad_span *arguments, size_t argument_count,
                       const ad_span *results, size_t result_count,
                       const ad_compile_options *options)
{
    holding *held = hold(job);
    gb_check(job, ad_tape_end(tape));
    gb_check(job, ad_compile(tape, arguments, argument_count, results, result_count, options,
                             &held->program));
    return held->program;
}

ad_program *gb_derive(gb_job *job,
                      ad_status (*derive)(const ad_program *, const ad_derive_options *,
                                          ad_program **),
                      const ad_program *program, ad_derive_options options)
{
    holding *held = hold(job);
    gb_check(job, derive(program, &options, &held->program));
    return held->program;
}
