/* The cases and tools for the workloads of workloads/stepped.h, and their natural forms.
 *
 * Every tool of ours has a process of its own, since compiling some of these takes minutes. */
#include "batch/autocall_loops.h"
#include "batch/chain.h"
#include "batch/family.h"
#include "batch/replay.h"
#include "workloads/stepped.h"

#include <stdlib.h>

static void shape(bench_problem *problem)
{
    const stepped_workload *workload = stepped_workload_of(problem->workload);
    const int differentiated = workload->item_differentiated ? 1 : 0;
    problem->inputs[0] = (bench_array){1, (int64_t)workload->shared_width, NULL};
    problem->inputs[1] = (bench_array){problem->size.n, (int64_t)workload->item_width, NULL};
    problem->outputs[0] = (bench_array){problem->size.n, 1, NULL};
    problem->outputs[1 + differentiated] = problem->inputs[differentiated];
}

static void fill(const bench_problem *problem)
{
    const stepped_workload *workload = stepped_workload_of(problem->workload);
    const bench_array *items = &problem->inputs[1];
    if (workload->fill_shared)
        workload->fill_shared(problem->inputs[0].data);
    for (int64_t i = 0; workload->fill_item && i < items->rows; i++)
        workload->fill_item(i, items->data + i * items->columns);
}

static bool record_unrolled(ad_tape *tape, const bench_problem *problem, ad_program **program)
{
    const stepped_workload *workload = stepped_workload_of(problem->workload);
    ad_real shared[STEPPED_MAX_SHARED], item[STEPPED_MAX_ITEM], state[STEPPED_MAX_STATE];
    if (!bench_ok(ad_tape_begin(tape)))
        return false;
    ad_inputs(shared, problem->inputs[0].data, workload->shared_width);
    ad_inputs(item, problem->inputs[1].data, workload->item_width);
    workload->start(shared, item, state);
    for (int64_t k = 0; k < problem->size.steps; k++)
        workload->step(shared, k, problem->size.steps, state);
    const ad_real value = workload->finish(shared, state);
    const ad_span arguments[] = {{shared, workload->shared_width}, {item, workload->item_width}};
    return bench_ok(ad_tape_end(tape)) &&
           bench_ok(ad_compile(tape, arguments, workload->item_width ? 2 : 1, AD_SPANS({&value, 1}),
                               NULL, program));
}

/* The natural form of a fixed number of steps: C's own `for`, which the recording unrolls. */
static bool prepare_unrolled(bench_job *job)
{
    replay_state *state = job->state;
    ad_tape *tape = ad_tape_new();
    const bool recorded = record_unrolled(tape, job->problem, &state->program);
    ad_tape_free(tape);
    return recorded;
}

/* The library interprets a long program until it has run for about as long as compiling it would
 * take. This is the speed that a user sees meanwhile, and it may be the only one within the limit
 * on time. */
static bool prepare_interpreted(bench_job *job)
{
    setenv("ADTAPE_COMPILE", "never", 1);
    return prepare_unrolled(job);
}

/* The natural form of `adaptive`: C's own `while` and `if`, in a model. Nearly every item takes a
 * path of its own, so the library is left to judge whether one is worth compiling. */
static bool prepare_model(bench_job *job)
{
    replay_state *state = job->state;
    unsetenv("ADTAPE_COMPILE");
    return bench_ok(ad_model_new(adaptive_with_branches, NULL, AD_WIDTHS(2), AD_WIDTHS(1), NULL,
                                 &state->model));
}

static void solve_for_chain(const bench_problem *problem)
{
    stepped_solve_in_segments(problem, chain_segment_steps(problem));
}

#define ALONE(name, prepare_function, ...)                                                         \
    NAMED_REPLAY_TOOL(name, prepare_function, .layout = "left", .alone = true, __VA_ARGS__)
#define UNROLLED(name, ...) ALONE(name, prepare_unrolled, .form = "unrolled", __VA_ARGS__)
#define NATURAL UNROLLED("adtape-natural", .all_threads = false)
#define INTERPRETED ALONE("adtape-natural", prepare_interpreted, .form = "unrolled, interpreted")
#define MODEL ALONE("adtape-natural", prepare_model, .form = "model")

/* Ours stand between the baselines and the peers. */
#define PEERS &bench_jax, &bench_drjit, BENCH_UNWRITTEN("pytorch")
#define ON_CPU(...)                                                                                \
    ((const bench_tool *const[]){&batch_plain, &batch_simd, __VA_ARGS__, PEERS, NULL})
#define ON_GPU(...) ((const bench_tool *const[]){&batch_plain_cuda, __VA_ARGS__, PEERS, NULL})
#define FAMILY(entry, cpu_tools, cuda_tools)                                                       \
    {                                                                                              \
        .cases = &(entry), .case_count = 1, .tools = {cpu_tools, cuda_tools}, .shape = shape,      \
        .fill = fill, .solve = stepped_solve                                                       \
    }

static const bench_case autocall = {"batch/autocall", BATCH_AUTOCALL, .cpu = {1 << 12, 156},
                                    .cuda = {1 << 18, 156}, .check = {67, 12}};
static const bench_case heston_long = {"batch/heston-long", BATCH_HESTON_LONG,
                                       .cpu = {1 << 11, 4096}, .cuda = {1 << 18, 4096},
                                       .check = {67, 16}};
static const bench_case rollout = {"batch/rollout", BATCH_ROLLOUT, .cpu = {1 << 11, 500},
                                   .cuda = {1 << 17, 500}, .check = {67, 4}};
static const bench_case adaptive = {"batch/adaptive", BATCH_ADAPTIVE, .cpu = {1 << 14, 0},
                                    .cuda = {1 << 20, 0}, .check = {67, 0}};

const bench_family autocall_family =
    FAMILY(autocall,
           ON_CPU(AUTOCALL_LOOPS_TOOL(.all_threads = false),
                  AUTOCALL_LOOPS_TOOL(.all_threads = true), NATURAL),
           ON_GPU(AUTOCALL_LOOPS_TOOL(.all_threads = false), NATURAL, INTERPRETED));

/* On the CPU, the natural form of these two is also the fastest. */
const bench_family heston_long_family =
    FAMILY(heston_long,
           ON_CPU(UNROLLED("adtape", .all_threads = false), UNROLLED("adtape", .all_threads = true),
                  CHAIN_TOOL(.solve = solve_for_chain)),
           ON_GPU(CHAIN_TOOL(.solve = solve_for_chain), NATURAL, INTERPRETED));
const bench_family rollout_family =
    FAMILY(rollout,
           ON_CPU(UNROLLED("adtape", .all_threads = false), UNROLLED("adtape", .all_threads = true),
                  CHAIN_TOOL(.all_threads = false)),
           ON_GPU(CHAIN_TOOL(.all_threads = false), NATURAL, INTERPRETED));

const bench_family adaptive_family = FAMILY(
    adaptive, ON_CPU(CHAIN_TOOL(.all_threads = false), CHAIN_TOOL(.all_threads = true), MODEL),
    ON_GPU(CHAIN_TOOL(.all_threads = false), MODEL));
