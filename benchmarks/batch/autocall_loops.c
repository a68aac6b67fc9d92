#include "batch/autocall_loops.h"

#include "workloads/autocall.h"

#include <omp.h>
#include <stdlib.h>

/* What the loops' bodies read. */
typedef struct step_context {
    const autocall_loops *loops;
    int64_t k, steps;
    ad_real p[AUTOCALL_VOLATILITIES]; /* the parameters that come before the volatilities */
    ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS];
    ad_view *before, *after;  /* the log prices */
    ad_view *normals, *table; /* this step's parts of the two */
} step_context;

static bool record_draws(ad_tape *tape, int64_t count, ad_program **program)
{
    ad_real *draws = bench_allocate(count, sizeof *draws);
    bool recorded = bench_ok(ad_tape_begin(tape));
    for (int64_t k = 0; recorded && k < count; k++)
        draws[k] = ad_random_normal(k);
    recorded = recorded && bench_ok(ad_tape_end(tape)) &&
               bench_ok(ad_compile(tape, NULL, 0, AD_SPANS({draws, count}), NULL, program));
    free(draws);
    return recorded;
}

bool autocall_loops_prepare(bench_job *job)
{
    autocall_loops *loops = job->state;
    const int64_t paths = job->problem->size.n, steps = job->problem->size.steps;
    const ad_space space = job->problem->space;
    const ad_view_spec normals = {AD_SHAPE(paths, AUTOCALL_ASSETS * steps),
                                  .layout = AD_LAYOUT_LEFT, .space = space};
    const ad_view_spec tables = {AD_SHAPE(steps, AUTOCALL_ASSETS, AUTOCALL_STRIKES), .space = space,
                                 .adjoint = true};
    const ad_view_spec prices = {AD_SHAPE(AUTOCALL_ASSETS, paths), .space = space, .adjoint = true};
    const ad_view_spec alive = {AD_SHAPE(paths), .space = space, .adjoint = true};
    /* The tool has its process to itself, and this also holds for the sweep. */
    omp_set_num_threads(job->threads);
    loops->tape = ad_tape_new();
    return bench_ok(ad_view_new(&normals, &loops->normals)) &&
           bench_ok(ad_view_new(&tables, &loops->tables)) &&
           bench_ok(ad_view_new(&prices, &loops->prices[0])) &&
           bench_ok(ad_view_new(&prices, &loops->prices[1])) &&
           bench_ok(ad_view_new(&alive, &loops->alive)) &&
           record_draws(loops->tape, AUTOCALL_ASSETS * steps, &loops->batch.program);
}

/* The index is a step, an asset and a strike. */
static void interpolate_in_time(const ad_real *index, void *user)
{
    const step_context *context = user;
    ad_view *parameters = context->loops->batch.inputs[0];
    const ad_real position = ad_mul(ad_div(index[0], context->steps), AUTOCALL_TIMES - 1);
    const ad_real time = ad_floor(position), row = ad_fma(index[1], AUTOCALL_TIMES, time);
    const ad_real node = ad_fma(row, AUTOCALL_STRIKES, ad_add(index[2], AUTOCALL_VOLATILITIES));
    const ad_real early = ad_load(parameters, node);
    const ad_real late = ad_load(parameters, ad_add(node, AUTOCALL_STRIKES));
    ad_store_at(context->loops->tables, index, 3,
                ad_fma(ad_sub(position, time), ad_sub(late, early), early));
}

static void start_path(const ad_real *path, void *user)
{
    const step_context *context = user;
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        ad_store(context->before, asset, path[0], ad_log(context->p[AUTOCALL_SPOTS + asset]));
    ad_store(context->loops->alive, path[0], 1);
    ad_store(context->loops->batch.values, path[0], 0, 0);
}

static void step_path(const ad_real *path, void *user)
{
    const step_context *context = user;
    const double cells = AUTOCALL_STRIKES - 1;
    ad_real z[AUTOCALL_ASSETS];
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++) {
        const ad_real x = ad_load(context->before, asset, path[0]);
        const ad_real scaled = ad_mul(ad_add(x, AUTOCALL_REACH), cells / (2 * AUTOCALL_REACH));
        const ad_real position = ad_fmin(ad_fmax(scaled, 0), cells);
        const ad_real cell = ad_fmin(ad_floor(position), cells - 1);
        const ad_real low = ad_load(context->table, asset, cell);
        const ad_real high = ad_load(context->table, asset, ad_add(cell, 1));
        const ad_real volatility = ad_fma(ad_sub(position, cell), ad_sub(high, low), low);
        z[asset] = ad_load(context->normals, path[0], asset);
        const ad_real shock = ad_dot(context->factor[asset], z, (size_t)asset + 1);
        ad_store(context->after, asset, path[0],
                 autocall_advance(context->p, context->steps, x, volatility, shock));
    }
}

static void observe_path(const ad_real *path, void *user)
{
    const step_context *context = user;
    const autocall_loops *loops = context->loops;
    ad_real state[AUTOCALL_STATE];
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        state[asset] = ad_load(context->after, asset, path[0]);
    state[AUTOCALL_ALIVE] = ad_load(loops->alive, path[0]);
    state[AUTOCALL_VALUE] = ad_load(loops->batch.values, path[0], 0);
    autocall_observe(context->p, context->k, context->steps, state);
    ad_store(loops->alive, path[0], state[AUTOCALL_ALIVE]);
    ad_store(loops->batch.values, path[0], 0, state[AUTOCALL_VALUE]);
}

static bool take_step(step_context *context, int64_t paths)
{
    const autocall_loops *loops = context->loops;
    const int64_t k = context->k, draw = AUTOCALL_ASSETS * k;
    context->before = loops->prices[k % 2];
    context->after = loops->prices[1 - k % 2];
    context->normals = NULL;
    context->table = NULL;
    const bool taken =
        bench_ok(ad_subview(loops->normals,
                            AD_SLICES(AD_ALL, AD_SLICE(draw, draw + AUTOCALL_ASSETS)),
                            &context->normals)) &&
        bench_ok(ad_subview(loops->tables, AD_SLICES(AD_AT(k), AD_ALL, AD_ALL), &context->table)) &&
        bench_ok(ad_parallel_for(AD_BOX({0, paths}), step_path, context, NULL)) &&
        (!autocall_is_observed(k, context->steps) ||
         bench_ok(ad_parallel_for(AD_BOX({0, paths}), observe_path, context, NULL)));
    ad_view_free(context->normals);
    ad_view_free(context->table);
    return taken;
}

static bool record_paths(const autocall_loops *loops, int64_t paths, int64_t steps)
{
    step_context context = {.loops = loops, .steps = steps, .before = loops->prices[0]};
    for (int j = 0; j < AUTOCALL_VOLATILITIES; j++)
        context.p[j] = ad_load(loops->batch.inputs[0], j);
    autocall_cholesky(context.p, context.factor);
    bool recorded =
        bench_ok(ad_parallel_for(AD_BOX({0, steps}, {0, AUTOCALL_ASSETS}, {0, AUTOCALL_STRIKES}),
                                 interpolate_in_time, &context, NULL)) &&
        bench_ok(ad_parallel_for(AD_BOX({0, paths}), start_path, &context, NULL));
    for (; recorded && context.k < steps; context.k++)
        recorded = take_step(&context, paths);
    return recorded;
}

bool autocall_loops_run(bench_job *job)
{
    const autocall_loops *loops = job->state;
    const bench_size size = job->problem->size;
    ad_real total;
    /* The tape begins first, or its last recording would save the normals that are overwritten. */
    return bench_ok(ad_tape_begin(loops->tape)) &&
           bench_ok(ad_batch_eval(loops->batch.program, NULL, 0, AD_VIEWS(loops->normals),
                                  &(ad_batch_options){.seed = STEPPED_SEED})) &&
           record_paths(loops, size.n, size.steps) &&
           bench_ok(ad_view_sum(loops->batch.values, &total)) &&
           bench_ok(ad_tape_end(loops->tape)) &&
           bench_ok(ad_grad(loops->tape, total, NULL, 0, NULL));
}

void autocall_loops_close(bench_job *job)
{
    const autocall_loops *loops = job->state;
    ad_tape_free(loops->tape);
    ad_view_free(loops->normals);
    ad_view_free(loops->tables);
    ad_view_free(loops->prices[0]);
    ad_view_free(loops->prices[1]);
    ad_view_free(loops->alive);
    replay_close(job);
}
