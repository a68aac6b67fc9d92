/* The chain on one tape: a recording of n operations and its sweep. */
#include "scale/family.h"

#include <inttypes.h>

enum {
    ONE_RECORDING,
    MANY_RECORDINGS /* `steps` in each run, during which the tape must not grow */
};

typedef struct tape_state {
    ad_tape *tape;
    double first_seconds;    /* of the first recording, which gets its memory from the system */
    uint64_t first_held;     /* by the tape after the first recording */
    int64_t resident_growth; /* of the process, in the run where it grew most */
} tape_state;

static bool record_and_sweep(ad_tape *tape, const bench_problem *problem)
{
    ad_real x[CHAIN_WIDTH];
    if (!bench_ok(ad_tape_begin(tape)))
        return false;
    ad_inputs(x, problem->inputs[0].data, CHAIN_WIDTH);
    const ad_real y = chain_record(x, problem->size.n);
    *problem->outputs[0].data = ad_peek(y);
    return bench_ok(ad_tape_end(tape)) &&
           bench_ok(ad_grad(tape, y, x, CHAIN_WIDTH, problem->outputs[1].data));
}

static bool open_tape(bench_job *job)
{
    tape_state *state = job->state;
    state->tape = ad_tape_new();
    const double start = bench_now();
    if (!record_and_sweep(state->tape, job->problem))
        return false;
    state->first_seconds = bench_now() - start;
    ad_stats stats = {0};
    const bool counted = bench_ok(ad_tape_stats(state->tape, NULL, &stats));
    state->first_held = stats.bytes_held;
    return counted;
}

static bool run_many(tape_state *state, const bench_problem *problem)
{
    const int64_t before = bench_process_bytes("VmRSS");
    for (int64_t k = 0; k < problem->size.steps; k++) {
        if (!record_and_sweep(state->tape, problem))
            return false;
    }
    const int64_t growth = bench_process_bytes("VmRSS") - before;
    state->resident_growth = growth > state->resident_growth ? growth : state->resident_growth;
    ad_stats stats;
    if (!bench_ok(ad_tape_stats(state->tape, NULL, &stats)))
        return false;
    return stats.bytes_held <= state->first_held ||
           bench_fail("the tape grew from %" PRIu64 " to %" PRIu64 " bytes", state->first_held,
                      stats.bytes_held);
}

static bool run(bench_job *job)
{
    tape_state *state = job->state;
    return job->problem->workload == MANY_RECORDINGS ? run_many(state, job->problem)
                                                     : record_and_sweep(state->tape, job->problem);
}

static void describe(const bench_job *job, double seconds, json_t *row)
{
    const tape_state *state = job->state;
    const bench_size size = job->problem->size;
    const double nodes = (double)(size.n + CHAIN_WIDTH);
    if (job->problem->workload == MANY_RECORDINGS)
        json_object_update_new(
            row, json_pack("{sf sI sI}", "recording_seconds", seconds / (double)size.steps,
                           "bytes_held", (json_int_t)state->first_held, "resident_growth_bytes",
                           (json_int_t)state->resident_growth));
    else
        json_object_update_new(row, json_pack("{sf sf sf}", "node_seconds", seconds / nodes,
                                              "node_bytes", (double)state->first_held / nodes,
                                              "first_seconds", state->first_seconds));
}

static void close_tape(bench_job *job)
{
    ad_tape_free(((tape_state *)job->state)->tape);
}

static void shape(bench_problem *problem)
{
    problem->inputs[0] = problem->outputs[1] = (bench_array){1, CHAIN_WIDTH, NULL};
    problem->outputs[0] = (bench_array){1, 1, NULL};
}

static void fill(const bench_problem *problem)
{
    bench_fill_uniform(&problem->inputs[0], 0, -1, 1);
}

static void solve(const bench_problem *problem)
{
    *problem->expected[0] =
        chain_reference(problem->inputs[0].data, problem->size.n, problem->expected[1]);
}

static const bench_case cases[] = {
    {"scale/nodes-1e6", ONE_RECORDING, .cpu = {1000000, 0}, .check = {1000, 0}},
    {"scale/nodes-1e7", ONE_RECORDING, .cpu = {10000000, 0}, .check = {10000, 0}},
    {"scale/nodes-1e8", ONE_RECORDING, .cpu = {100000000, 0}, .check = {100000, 0}},
    {"scale/recordings-1e6", MANY_RECORDINGS, .cpu = {50, 1000000}, .check = {50, 10000}},
};

static const bench_tool adtape = {.name = "adtape",
                                  .state_size = sizeof(tape_state),
                                  .open = open_tape,
                                  .run = run,
                                  .describe = describe,
                                  .close = close_tape};

static const bench_tool *const tools[] = {&adtape, NULL};

const bench_family long_tape_family = {cases, BENCH_COUNT(cases), {[AD_HOST] = tools}, shape, fill,
                                       solve};
