/* The cases and tools for the workloads of workloads/stepped.h. */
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
        workload->fill_shared(problem->inputs[0].data, workload->shared_width);
    for (int64_t i = 0; workload->fill_item && i < items->rows; i++)
        workload->fill_item(i, items->data + i * items->columns);
}

static bool record(ad_tape *tape, const bench_problem *problem, stepped_form *form,
                   ad_program **program)
{
    const stepped_workload *workload = stepped_workload_of(problem->workload);
    ad_real shared[STEPPED_MAX_SHARED], item[STEPPED_MAX_ITEM];
    if (!bench_ok(ad_tape_begin(tape)))
        return false;
    ad_inputs(shared, problem->inputs[0].data, workload->shared_width);
    ad_inputs(item, problem->inputs[1].data, workload->item_width);
    const ad_real value = form(&(stepped_path){.shared = shared,
                                               .item = item,
                                               .shared_width = workload->shared_width,
                                               .steps = problem->size.steps});
    const ad_span arguments[] = {{shared, workload->shared_width}, {item, workload->item_width}};
    const size_t first = workload->shared_width ? 0 : 1, end = workload->item_width ? 2 : 1;
    return bench_ok(ad_tape_end(tape)) &&
           bench_ok(ad_compile(tape, arguments + first, end - first, AD_SPANS({&value, 1}), NULL,
                               program));
}

static bool prepare(bench_job *job, stepped_form *form)
{
    ad_tape *tape = ad_tape_new();
    const bool recorded = record(tape, job->problem, form, &((replay_state *)job->state)->program);
    ad_tape_free(tape);
    return recorded;
}

static bool prepare_c_loops(bench_job *job)
{
    return prepare(job, stepped_workload_of(job->problem->workload)->with_c_loops);
}

static bool prepare_loop_calls(bench_job *job)
{
    return prepare(job, stepped_workload_of(job->problem->workload)->with_loop_calls);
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

/* Each has a process of its own, so that it can be stopped at the limit on time. */
#define ALONE(name, prepare_function, ...)                                                         \
    NAMED_REPLAY_TOOL(name, prepare_function, .layout = "left", .alone = true, __VA_ARGS__)
#define CALLS(...) ALONE("adtape", prepare_loop_calls, .form = "loop calls", __VA_ARGS__)
#define C_LOOPS(...) ALONE("adtape-natural", prepare_c_loops, .form = "C loops", __VA_ARGS__)
#define MODEL ALONE("adtape-natural", prepare_model, .form = "model")

/* Ours stand between the baselines and the peers. */
#define TOOLS(...) ((const bench_tool *const[]){__VA_ARGS__, NULL})
#define PEERS &bench_jax, &bench_drjit, BENCH_UNWRITTEN("pytorch")
#define ON_CPU(natural)                                                                            \
    TOOLS(&batch_plain, &batch_simd, CALLS(.first_result = true), CALLS(.all_threads = true),      \
          natural, PEERS)
#define ON_GPU(natural) TOOLS(&batch_plain_cuda, CALLS(.first_result = true), natural, PEERS)
#define FAMILY(list, cpu_tools, cuda_tools)                                                        \
    {                                                                                              \
        .cases = (list), .case_count = BENCH_COUNT(list), .tools = {cpu_tools, cuda_tools},        \
        .shape = shape, .fill = fill, .solve = stepped_solve                                       \
    }

#define AUTOCALL(name, workload)                                                                   \
    {                                                                                              \
        name, workload, .cpu = {1 << 12, 156}, .cuda = {1 << 18, 156}, .check = { 67, 12 }         \
    }

static const bench_case fixed_steps[] = {AUTOCALL("batch/autocall", BATCH_AUTOCALL),
                                         {"batch/heston-long", BATCH_HESTON_LONG,
                                          .cpu = {1 << 11, 4096}, .cuda = {1 << 18, 4096},
                                          .check = {67, 16}},
                                         {"batch/rollout", BATCH_ROLLOUT, .cpu = {1 << 11, 500},
                                          .cuda = {1 << 17, 500}, .check = {67, 4}}};
const bench_family stepped_family = FAMILY(fixed_steps, ON_CPU(C_LOOPS(.all_threads = false)),
                                           ON_GPU(C_LOOPS(.first_result = true)));

static const bench_case adaptive[] = {{"batch/adaptive", BATCH_ADAPTIVE, .cpu = {1 << 14, 0},
                                       .cuda = {1 << 20, 0}, .check = {67, 0}}};
const bench_family adaptive_family = FAMILY(adaptive, ON_CPU(MODEL), ON_GPU(MODEL));

/* These show how our time grows with the table, so they have no peers. */
static const bench_case other_strikes[] = {AUTOCALL("batch/autocall-8", BATCH_AUTOCALL_8),
                                           AUTOCALL("batch/autocall-100", BATCH_AUTOCALL_100)};
const bench_family strikes_family = FAMILY(
    other_strikes,
    TOOLS(&batch_plain, &batch_simd, CALLS(.all_threads = false), C_LOOPS(.all_threads = false)),
    TOOLS(&batch_plain_cuda, CALLS(.all_threads = false), C_LOOPS(.all_threads = false)));
