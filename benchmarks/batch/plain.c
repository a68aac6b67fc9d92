/* The tool `plain` on the CPU: the batch functions alone, one item after another. */
#include "batch/family.h"
#include "batch/functions.h"

double plain_libor(const double *p, const double *z)
{
    return libor((plain_item){.p = p, .x = z, .stride = 1});
}

static plain_item item_of(const bench_problem *problem, int64_t i)
{
    return (plain_item){.p = problem->inputs[0].data,
                        .x = problem->inputs[1].data + i * problem->inputs[1].columns,
                        .stride = 1,
                        .index = (uint32_t)i,
                        .steps = (int)problem->size.steps};
}

/* Each function has a loop of its own, so that the compiler sees the two together. */
#define RUN_ITEMS(number, function)                                                                \
    if (problem->workload == (number)) {                                                           \
        for (int64_t i = 0; i < problem->size.n; i++)                                              \
            values[i] = function(item_of(problem, i));                                             \
    }

static bool run(bench_job *job)
{
    const bench_problem *problem = job->problem;
    double *restrict values = problem->outputs[0].data;
    EACH_BATCH_FUNCTION(RUN_ITEMS)
    return true;
}

const bench_tool batch_plain = {.name = "plain", .layout = "right", .value_only = true, .run = run};
