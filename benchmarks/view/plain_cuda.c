/* The tool that runs kernels.cu, where the build found nvcc. */
#include "view/family.h"
#include "view/kernels.h"

#ifdef BENCH_HAS_KERNELS
static bool succeeded(const char *message)
{
    return !message || bench_fail("%s", message);
}

static bool open_memory(bench_job *job)
{
    const bench_array *inputs = job->problem->inputs;
    return succeeded(
        kernels_open(job->state, inputs[0].data, inputs[1].data, bench_length(&inputs[0])));
}

static bool run(bench_job *job)
{
    const int n = (int)job->problem->size.n, steps = (int)job->problem->size.steps;
    double *value = job->problem->outputs[0].data;
    return succeeded(job->problem->workload == VIEW_RESIDUAL
                         ? kernels_residual(job->state, n, value)
                         : kernels_diffusion(job->state, n, steps, value));
}

static void close_memory(bench_job *job)
{
    kernels_close(job->state);
}

const bench_tool view_plain_cuda = {.name = "plain",
                                    .value_only = true,
                                    .state_size = sizeof(kernel_memory),
                                    .open = open_memory,
                                    .run = run,
                                    .close = close_memory};
#else
const bench_tool view_plain_cuda = {
    .name = "plain", .value_only = true, .missing = "the build found no nvcc"};
#endif
