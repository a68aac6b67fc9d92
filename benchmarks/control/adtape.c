/* Two ways to the callbacks: all intervals recorded as one program and replayed at one
 * point, or one recorded step as a batch. */
#include "control/family.h"

#include <stdlib.h>
#include <string.h>

typedef struct control_state {
    ad_program *program;
    ad_pattern *pattern;
    ad_workspace *workspace;
    ad_view *views[4]; /* the unknowns, the objective's factor, the multipliers, the values */
    double factor, *values;
    int64_t items;
} control_state;

static void rates(const ad_real *x, ad_real force, ad_real *rate)
{
    const ad_real s = ad_sin(x[1]), c = ad_cos(x[1]);
    const ad_real pull =
        ad_add(ad_mul(CONTROL_LENGTH, ad_mul(x[3], x[3])), ad_mul(CONTROL_GRAVITY, c));
    rate[0] = x[2];
    rate[1] = x[3];
    rate[2] = ad_div(ad_add(force, ad_mul(ad_mul(CONTROL_POLE, s), pull)),
                     ad_add(CONTROL_CART, ad_mul(CONTROL_POLE, ad_mul(s, s))));
    rate[3] = ad_div(ad_add(ad_mul(c, rate[2]), ad_mul(CONTROL_GRAVITY, s)), -CONTROL_LENGTH);
}

/* Returns the interval's cost. */
static ad_real step(const ad_real *start, ad_real *end)
{
    const ad_real force = start[CONTROL_STATES];
    ad_real stage[CONTROL_STATES], rate[CONTROL_STATES];
    for (int e = 0; e < CONTROL_STATES; e++)
        stage[e] = end[e] = start[e];
    for (int k = 0; k < 4; k++) {
        rates(stage, force, rate);
        for (int e = 0; e < CONTROL_STATES; e++) {
            stage[e] = ad_add(start[e], ad_mul(control_reach[k] * CONTROL_STEP, rate[e]));
            end[e] = ad_add(end[e], ad_mul(control_weight[k] * CONTROL_STEP, rate[e]));
        }
    }
    return ad_mul(CONTROL_STEP, ad_mul(force, force));
}

static bool is_hessian(const bench_job *job)
{
    return job->problem->workload == CONTROL_HESSIAN;
}

static bool derive(bench_job *job, size_t intervals)
{
    control_state *state = job->state;
    const size_t n = intervals * CONTROL_WIDTH, m = intervals * CONTROL_STATES;
    ad_real *w = bench_allocate(n + m, sizeof *w), *ends = w + n, cost = ad_const(0);
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_inputs(w, job->problem->inputs[0].data, n);
    for (size_t k = 0; k < intervals; k++)
        cost = ad_add(cost, step(w + k * CONTROL_WIDTH, ends + k * CONTROL_STATES));
    const ad_derive_options options = {
        .passive_results = !is_hessian(job), .weighted = is_hessian(job), .highest_only = true};
    ad_program *function = NULL;
    const bool done =
        bench_ok(ad_tape_end(tape)) &&
        bench_ok(
            ad_compile(tape, AD_SPANS({w, n}), AD_SPANS({&cost, 1}, {ends, m}), NULL, &function)) &&
        bench_ok((is_hessian(job) ? ad_program_sparse_hessian : ad_program_sparse_jacobian)(
            function, &options, &state->program, &state->pattern));
    ad_program_free(function);
    ad_tape_free(tape);
    free(w);
    state->factor = 1;
    state->items = intervals == 1 ? job->problem->size.n : 1;
    if (done)
        state->values = bench_allocate(state->items * state->pattern->entry_count, sizeof(double));
    return done;
}

static bool prepare_point(bench_job *job)
{
    control_state *state = job->state;
    return derive(job, (size_t)job->problem->size.n) &&
           bench_ok(ad_workspace_new(state->program, &state->workspace));
}

static bool run_point(bench_job *job)
{
    control_state *state = job->state;
    const bench_array *inputs = job->problem->inputs;
    const double *const arguments[] = {inputs[0].data, &state->factor, inputs[1].data};
    return bench_ok(ad_workspace_eval(state->workspace, arguments, is_hessian(job) ? 3 : 1,
                                      AD_RESULTS(state->values)));
}

static bool run_batch(bench_job *job)
{
    const control_state *state = job->state;
    return bench_ok(ad_batch_eval(state->program, state->views, is_hessian(job) ? 3 : 1,
                                  state->views + 3, 1, &(ad_batch_options){.threads = 1}));
}

static bool prepare_batch(bench_job *job)
{
    control_state *state = job->state;
    if (!derive(job, 1))
        return false;
    const ad_view_spec specs[] = {{AD_SHAPE(state->items, CONTROL_WIDTH)},
                                  {AD_SHAPE(1)},
                                  {AD_SHAPE(state->items, CONTROL_STATES)},
                                  {AD_SHAPE(state->items, (int64_t)state->pattern->entry_count)}};
    double *const data[] = {job->problem->inputs[0].data, &state->factor,
                            job->problem->inputs[1].data, state->values};
    for (size_t v = 0; v < BENCH_COUNT(specs); v++)
        if (!bench_ok(ad_view_wrap(&specs[v], data[v], NULL, &state->views[v])))
            return false;
    return run_batch(job);
}

static bool spread(bench_job *job)
{
    const control_state *state = job->state;
    const ad_pattern *pattern = state->pattern;
    const bench_array *blocks = &job->problem->outputs[0];
    memset(blocks->data, 0, bench_length(blocks) * sizeof(double));
    const double *value = state->values;
    for (int64_t item = 0; item < state->items; item++)
        for (size_t e = 0; e < pattern->entry_count; e++)
            blocks->data[(item * pattern->row_count + pattern->rows[e]) * CONTROL_WIDTH +
                         pattern->columns[e] % CONTROL_WIDTH] = *value++;
    return true;
}

static void release(bench_job *job)
{
    const control_state *state = job->state;
    for (size_t v = 0; v < 4; v++)
        ad_view_free(state->views[v]);
    ad_workspace_free(state->workspace);
    ad_pattern_free(state->pattern);
    ad_program_free(state->program);
    free(state->values);
}

#ifdef BENCH_HAS_COLPACK
#define MISSING NULL
#else
#define MISSING "this build has no ColPack"
#endif

#define TOOL(form)                                                                                 \
    {                                                                                              \
        .name = "adtape", .layout = #form, .missing = MISSING,                                     \
        .state_size = sizeof(control_state), .prepare = prepare_##form, .run = run_##form,         \
        .read = spread, .close = release                                                           \
    }

const bench_tool control_point = TOOL(point), control_batch = TOOL(batch);
