/* The chain as a program of n operations, replayed for `steps` items. What matters
 * here is the time to the first result. */
#include "batch/replay.h"
#include "scale/family.h"

static bool compile(ad_tape *tape, const bench_problem *problem, ad_program **program)
{
    ad_real x[CHAIN_WIDTH];
    if (!bench_ok(ad_tape_begin(tape)))
        return false;
    ad_inputs(x, problem->inputs[1].data, CHAIN_WIDTH);
    const ad_real y = chain_record(x, problem->size.n);
    return bench_ok(ad_tape_end(tape)) &&
           bench_ok(ad_compile(tape, AD_SPANS({x, CHAIN_WIDTH}), AD_SPANS({&y, 1}), NULL, program));
}

static bool prepare(bench_job *job)
{
    replay_state *state = job->state;
    ad_tape *tape = ad_tape_new();
    const bool compiled = compile(tape, job->problem, &state->program);
    ad_tape_free(tape);
    return compiled;
}

static void shape(bench_problem *problem)
{
    const int64_t items = problem->size.steps;
    problem->inputs[1] = problem->outputs[2] = (bench_array){items, CHAIN_WIDTH, NULL};
    problem->outputs[0] = (bench_array){items, 1, NULL};
}

static void fill(const bench_problem *problem)
{
    bench_fill_uniform(&problem->inputs[1], 0, -1, 1);
}

static void solve(const bench_problem *problem)
{
#pragma omp parallel for
    for (int64_t i = 0; i < problem->size.steps; i++)
        problem->expected[0][i] =
            chain_reference(problem->inputs[1].data + i * CHAIN_WIDTH, problem->size.n,
                            problem->expected[2] + i * CHAIN_WIDTH);
}

static const bench_case cases[] = {
    {"scale/program-25k", .cpu = {25000, 64}, .cuda = {25000, 4096}, .check = {250, 65}},
    {"scale/program-50k", .cpu = {50000, 64}, .cuda = {50000, 4096}, .check = {500, 65}},
    {"scale/program-100k", .cpu = {100000, 64}, .cuda = {100000, 4096}, .check = {1000, 65}},
    {"scale/program-200k", .cpu = {200000, 64}, .cuda = {200000, 4096}, .check = {2000, 65}},
    {"scale/program-1e6", .cpu = {1000000, 64}, .cuda = {1000000, 4096}, .check = {10000, 65}},
};

static const bench_tool *const tools[] = {
    REPLAY_TOOL(prepare, .layout = "right", .first_result = true), NULL};

const bench_family unrolled_family = {cases, BENCH_COUNT(cases), {tools, tools}, shape, fill,
                                      solve};
