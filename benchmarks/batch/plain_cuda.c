/* The tool `plain` on the GPU. It runs kernels.cu, where the build found nvcc. */
#include "batch/family.h"
#include "batch/kernels.h"

#ifdef BENCH_HAS_KERNELS
static bool succeeded(const char *message)
{
    return !message || bench_fail("%s", message);
}

static bool open_batch(bench_job *job)
{
    const bench_array *shared = &job->problem->inputs[0], *items = &job->problem->inputs[1];
    return succeeded(device_batch_open(job->state, shared->data, shared->columns, items->data,
                                       items->rows, items->columns));
}

static bool run(bench_job *job)
{
    const bench_problem *problem = job->problem;
    return succeeded(device_batch_run(job->state, problem->workload, (int)problem->size.steps));
}

static bool read_values(bench_job *job)
{
    return succeeded(device_batch_read(job->state, job->problem->outputs[0].data));
}

static void close_batch(bench_job *job)
{
    device_batch_close(job->state);
}

const bench_tool batch_plain_cuda = {.name = "plain",
                                     .layout = "left",
                                     .value_only = true,
                                     .state_size = sizeof(device_batch),
                                     .open = open_batch,
                                     .run = run,
                                     .read = read_values,
                                     .close = close_batch};
#else
const bench_tool batch_plain_cuda = {
    .name = "plain", .value_only = true, .missing = "the build found no nvcc"};
#endif
