#include "batch/chain.h"

#include "workloads/stepped.h"

#include <omp.h>
#include <string.h>

typedef enum chain_link {
    START,   /* from the item to its first state */
    SEGMENT, /* from a state to a later one */
    FINISH   /* from the last state to the value */
} chain_link;

/* Each is a few thousand operations or less, which compile in about a second. The sizes of --check
 * still make a chain of two segments or more. */
int64_t chain_segment_steps(const bench_problem *problem)
{
    if (problem->check_only)
        return 2;
    return problem->workload == BATCH_HESTON_LONG ? 128 : 20;
}

/* The program's arguments are the shared row, if there is one, and then the item or the state, if
 * that has any columns. */
static bool record_link(ad_tape *tape, const bench_problem *problem, chain_link link,
                        ad_program **program)
{
    const stepped_workload *workload = stepped_workload_of(problem->workload);
    const size_t width = link == START ? workload->item_width : workload->state_width;
    ad_real shared[STEPPED_MAX_SHARED], row[STEPPED_MAX_STATE], state[STEPPED_MAX_STATE];
    if (!bench_ok(ad_tape_begin(tape)))
        return false;
    ad_inputs(shared, problem->inputs[0].data, workload->shared_width);
    /* With no guards, the recorded values do not matter. */
    ad_inputs(row, (double[STEPPED_MAX_STATE]){0}, width);

    ad_real unfinished = ad_const(0);
    if (link == START) {
        workload->start(shared, row, state);
    } else if (link == FINISH) {
        state[0] = workload->finish(shared, row);
    } else {
        memcpy(state, row, width * sizeof *state);
        for (int64_t k = 0; k < chain_segment_steps(problem); k++)
            workload->step(shared, k, problem->size.steps, state);
        if (workload->unfinished)
            unfinished = workload->unfinished(state);
    }

    const ad_span arguments[] = {{shared, workload->shared_width}, {row, width}};
    const ad_span results[] = {{state, link == FINISH ? 1 : workload->state_width},
                               {&unfinished, 1}};
    const size_t first = workload->shared_width ? 0 : 1, end = width ? 2 : 1;
    const size_t result_count = link == SEGMENT && workload->unfinished ? 2 : 1;
    return bench_ok(ad_tape_end(tape)) &&
           bench_ok(ad_compile(tape, arguments + first, end - first, results, result_count, NULL,
                               program));
}

bool chain_prepare(bench_job *job)
{
    chain_state *chain = job->state;
    const bench_problem *problem = job->problem;
    const ad_view_spec count = {AD_SHAPE(1), .space = problem->space, .adjoint = true};
    /* The tool has its process to itself, and this also holds for the sweep. */
    omp_set_num_threads(job->threads);
    if (stepped_workload_of(problem->workload)->unfinished &&
        !bench_ok(ad_view_new(&count, &chain->unfinished)))
        return false;
    chain->tape = ad_tape_new();
    return record_link(chain->tape, problem, START, &chain->start) &&
           record_link(chain->tape, problem, SEGMENT, &chain->segment) &&
           record_link(chain->tape, problem, FINISH, &chain->finish);
}

/* Makes the view of the states after `segments` segments, unless an earlier run did. */
static bool provide_states(const bench_job *job, int64_t segments)
{
    chain_state *chain = job->state;
    const bench_problem *problem = job->problem;
    if (segments > CHAIN_MAX_SEGMENTS)
        return bench_fail("the items need more than %d segments", CHAIN_MAX_SEGMENTS);
    const int64_t width = (int64_t)stepped_workload_of(problem->workload)->state_width;
    const ad_view_spec spec = {AD_SHAPE(problem->size.n, width), .layout = AD_LAYOUT_LEFT,
                               .space = problem->space, .adjoint = true};
    return chain->states[segments] || bench_ok(ad_view_new(&spec, &chain->states[segments]));
}

/* Runs one link as a node of the open recording. `from` is NULL if the items have no columns. */
static bool run_link(const chain_state *chain, const ad_program *program, ad_view *from,
                     ad_view *to, int64_t seed)
{
    ad_view *const arguments[] = {chain->batch.inputs[0], from}, *const results[] = {
                                                                     to, chain->unfinished};
    const size_t first = arguments[0] ? 0 : 1, end = from ? 2 : 1;
    const size_t result_count = program == chain->segment && chain->unfinished ? 2 : 1;
    return bench_ok(ad_batch_eval(program, arguments + first, end - first, results, result_count,
                                  &(ad_batch_options){.seed = (uint64_t)seed}));
}

static bool run_links(const bench_job *job)
{
    const chain_state *chain = job->state;
    if (!provide_states(job, 0) ||
        !run_link(chain, chain->start, chain->batch.inputs[1], chain->states[0], 0))
        return false;
    int64_t done = 0;
    for (bool more = true; more;) {
        if (!provide_states(job, done + 1) ||
            !run_link(chain, chain->segment, chain->states[done], chain->states[done + 1],
                      STEPPED_SEED + done))
            return false;
        done++;
        double unfinished = 0;
        if (chain->unfinished &&
            !bench_ok(ad_view_read(chain->unfinished, &unfinished, sizeof unfinished)))
            return false;
        more =
            unfinished > 0 || done * chain_segment_steps(job->problem) < job->problem->size.steps;
    }
    return run_link(chain, chain->finish, chain->states[done], chain->batch.values, 0);
}

bool chain_run(bench_job *job)
{
    const chain_state *chain = job->state;
    ad_real total;
    return bench_ok(ad_tape_begin(chain->tape)) && run_links(job) &&
           bench_ok(ad_view_sum(chain->batch.values, &total)) &&
           bench_ok(ad_tape_end(chain->tape)) &&
           bench_ok(ad_grad(chain->tape, total, NULL, 0, NULL));
}

void chain_close(bench_job *job)
{
    const chain_state *chain = job->state;
    ad_tape_free(chain->tape);
    ad_program_free(chain->start);
    ad_program_free(chain->segment);
    ad_program_free(chain->finish);
    for (int k = 0; k <= CHAIN_MAX_SEGMENTS; k++)
        ad_view_free(chain->states[k]);
    ad_view_free(chain->unfinished);
    replay_close(job);
}
