/* Diffusion as a checkpointed loop, and the memory that it takes. It runs in a process of its
 * own, where no earlier work has left freed memory for it to use unseen. */
#include "view/family.h"
#include "workloads/view.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <omp.h>

enum {
    SNAPSHOTS = 50,
    WORKING_COPIES = 6,
    BOOKKEEPING_BYTES = 2048 /* for each copy of the field */
};

typedef struct long_state {
    ad_tape *tape;
    ad_view *inputs[BENCH_INPUTS], *field;
    size_t budget;
    ad_checkpoint_result result;
    int64_t before, growth; /* of the memory in use: before the first run, and at its peak */
} long_state;

/* The driver's count is of the whole device. Our pool keeps what it has once reserved, so
 * the count after a run is its peak. */
static bool count_device_bytes(int64_t *bytes)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*count)(size_t * unused, size_t * total) = NULL;
    size_t unused = 0, total = 0;
    if (driver)
        *(void **)&count = dlsym(driver, "cuMemGetInfo_v2");
    const bool counted = count && count(&unused, &total) == 0;
    if (driver)
        dlclose(driver);
    *bytes = (int64_t)(total - unused);
    return counted || bench_fail("the driver does not count the GPU's memory");
}

static bool count_bytes(ad_space space, const char *field, int64_t *bytes)
{
    if (space == AD_CUDA)
        return count_device_bytes(bytes);
    return (*bytes = bench_process_bytes(field)) > 0 || bench_fail("/proc has no %s", field);
}

/* Writing the values and the adjoint makes their pages count before the loop. */
static bool open_view(const bench_problem *problem, const double *values, ad_view **view)
{
    const int64_t n = problem->size.n;
    const ad_view_spec spec = {AD_SHAPE(n, n), .space = problem->space, .adjoint = true};
    const size_t bytes = (size_t)(n * n) * sizeof *values;
    ad_view *adjoint = NULL;
    const bool opened = bench_ok(ad_view_new(&spec, view)) &&
                        bench_ok(ad_view_write(*view, values, bytes)) &&
                        bench_ok(ad_view_adjoint(*view, &adjoint)) &&
                        bench_ok(ad_view_write(adjoint, values, bytes));
    ad_view_free(adjoint);
    return opened;
}

static bool open_views(bench_job *job)
{
    long_state *state = job->state;
    const bench_problem *problem = job->problem;
    const size_t field_bytes = bench_length(&problem->inputs[0]) * sizeof(double);
    state->budget = (SNAPSHOTS + WORKING_COPIES) * (field_bytes + BOOKKEEPING_BYTES);
    omp_set_num_threads(job->threads);
    for (int k = 0; k < BENCH_INPUTS; k++)
        if (!open_view(problem, problem->inputs[k].data, &state->inputs[k]))
            return false;
    return open_view(problem, problem->inputs[0].data, &state->field) &&
           ((state->tape = ad_tape_new()) || bench_ok(AD_ERROR_MEMORY));
}

static bool run(bench_job *job)
{
    long_state *state = job->state;
    const ad_checkpoint_spec spec = {.steps = job->problem->size.steps,
                                     .budget = {SNAPSHOTS, state->budget}};
    /* The other tools are idle, and stay so until the growth has been checked. */
    if (!state->before && !count_bytes(job->problem->space, "VmRSS", &state->before))
        return false;
    ad_real value = {0};
    ad_tape_begin(state->tape);
    ad_deep_copy(state->field, state->inputs[0]);
    view_diffusion_checkpointed(state->field, state->inputs[1], spec, &state->result, &value);
    *job->problem->outputs[0].data = ad_peek(value);
    return bench_ok(ad_tape_end(state->tape)) &&
           bench_ok(ad_grad(state->tape, value, NULL, 0, NULL));
}

/* Beside the small field of a check, the program's own code would be most of the growth. */
static bool check_growth(long_state *state, const bench_problem *problem)
{
    int64_t peak;
    if (!count_bytes(problem->space, "VmHWM", &peak))
        return false;
    state->growth = peak - state->before;
    return problem->check_only || (double)state->growth <= 1.1 * (double)state->budget ||
           bench_fail("memory grew by %" PRId64 " bytes, over a tenth more than the budget of %zu",
                      state->growth, state->budget);
}

static bool read_adjoints(bench_job *job)
{
    long_state *state = job->state;
    if (!check_growth(state, job->problem))
        return false;
    for (int k = 0; k < BENCH_INPUTS; k++)
        if (!bench_ok(ad_view_read_adjoint(state->inputs[k], job->problem->outputs[1 + k].data,
                                           bench_bytes(&job->problem->outputs[1 + k]))))
            return false;
    return true;
}

static void describe(const bench_job *job, double seconds, json_t *row)
{
    const long_state *state = job->state;
    (void)seconds;
    if (!job->problem->check_only)
        json_object_update_new(
            row, json_pack("{sI sI sI sI}", "snapshots", (json_int_t)state->result.snapshots,
                           "repeats", (json_int_t)state->result.repeats, "budget_bytes",
                           (json_int_t)state->budget, "peak_bytes", (json_int_t)state->growth));
}

static void close_views(bench_job *job)
{
    const long_state *state = job->state;
    ad_tape_free(state->tape);
    ad_view_free(state->field);
    for (int k = 0; k < BENCH_INPUTS; k++)
        ad_view_free(state->inputs[k]);
}

const bench_tool view_checkpointed = {.name = "adtape",
                                      .compiles = true,
                                      .alone = true,
                                      .counts_device_memory = true,
                                      .state_size = sizeof(long_state),
                                      .open = open_views,
                                      .run = run,
                                      .read = read_adjoints,
                                      .describe = describe,
                                      .close = close_views};
