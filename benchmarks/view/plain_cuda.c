/* The tools that run kernels.cu, where the build found nvcc. */
#include "view/family.h"
#include "view/kernels.h"

#include <stdlib.h>

#ifdef BENCH_HAS_KERNELS
static bool succeeded(const char *message)
{
    return !message || bench_fail("%s", message);
}

static bool upload_reals(const bench_array *array, double **device)
{
    return succeeded(kernels_allocate((void **)device, array->data, bench_bytes(array)));
}

static bool upload_integers(const bench_array *array, int32_t **device)
{
    int32_t *integers = view_integers(array);
    const char *failure =
        kernels_allocate((void **)device, integers, bench_length(array) * sizeof *integers);
    free(integers);
    return succeeded(failure);
}

static bool open_inputs(bench_job *job)
{
    const bench_problem *problem = job->problem;
    kernel_memory *memory = job->state;
    view_arrays *arrays = &memory->arrays;
    arrays->n = (int)problem->size.n;
    arrays->steps = (int)problem->size.steps;
    bool opened = succeeded(kernels_open(memory));
    for (int k = 0; k < BENCH_INPUTS && opened; k++)
        opened = upload_reals(&problem->inputs[k], &arrays->inputs[k]);
    for (int k = 0; k < VIEW_INTEGER_TABLES && opened; k++)
        opened = upload_integers(&problem->tables[k], &arrays->integers[k]);
    for (int k = VIEW_INTEGER_TABLES; k < VIEW_TABLES && opened; k++)
        opened = upload_reals(&problem->tables[k], &arrays->reals[k]);
    return opened;
}

static bool open_with_scratch(bench_job *job)
{
    kernel_memory *memory = job->state;
    const view_scratch scratch = view_plain_scratch(job->problem);
    bool opened = open_inputs(job);
    for (int k = 0; k < scratch.count && opened; k++)
        opened = upload_reals(&(bench_array){1, scratch.length, NULL}, &memory->arrays.scratch[k]);
    return opened;
}

static bool run(bench_job *job)
{
    const bench_problem *problem = job->problem;
    return succeeded(
        kernels_run(job->state, (view_workload)problem->workload, problem->outputs[0].data));
}

static bool run_fused(bench_job *job)
{
    return succeeded(kernels_run_fused(job->state, job->problem->outputs[0].data));
}

static void close_memory(bench_job *job)
{
    kernels_close(job->state);
}

const bench_tool view_plain_cuda = {.name = "plain",
                                    .value_only = true,
                                    .state_size = sizeof(kernel_memory),
                                    .open = open_with_scratch,
                                    .run = run,
                                    .close = close_memory};

const bench_tool view_fused_cuda = {.name = "plain-fused",
                                    .value_only = true,
                                    .state_size = sizeof(kernel_memory),
                                    .open = open_inputs,
                                    .run = run_fused,
                                    .close = close_memory};
#else
const bench_tool view_plain_cuda = {
    .name = "plain", .value_only = true, .missing = "the build found no nvcc"};
const bench_tool view_fused_cuda = {
    .name = "plain-fused", .value_only = true, .missing = "the build found no nvcc"};
#endif
