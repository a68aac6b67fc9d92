#include "harness/problem.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Relative to an output's largest entry. */
static const double tolerance = 1e-10;

const char *const bench_device_names[BENCH_SPACES] = {[AD_HOST] = "cpu", [AD_CUDA] = "cuda"};

bench_problem problem_describe(const bench_family *family, const bench_case *entry, ad_space space,
                               bool check_only)
{
    const bench_size full = space == AD_HOST ? entry->cpu : entry->cuda;
    bench_problem problem = {.name = entry->name,
                             .workload = entry->workload,
                             .space = space,
                             .size = check_only ? entry->check : full,
                             .check_only = check_only,
                             .file = -1};
    family->shape(&problem);
    return problem;
}

enum {
    ARRAYS = BENCH_INPUTS + BENCH_OUTPUTS + BENCH_TABLES
};

/* The arrays, in their order in the shared memory. */
static bench_array *array_at(bench_problem *problem, int k)
{
    if (k >= BENCH_INPUTS + BENCH_OUTPUTS)
        return &problem->tables[k - BENCH_INPUTS - BENCH_OUTPUTS];
    return k < BENCH_INPUTS ? &problem->inputs[k] : &problem->outputs[k - BENCH_INPUTS];
}

/* Each array starts on a cache line. */
static size_t padded_length(const bench_array *array)
{
    return ((size_t)bench_length(array) + 7) / 8 * 8;
}

bool problem_attach(bench_problem *problem, int file)
{
    problem->file = file;
    for (int k = 0; k < ARRAYS; k++)
        problem->bytes += padded_length(array_at(problem, k)) * sizeof(double);
    double *next = MAP_FAILED;
    if (ftruncate(file, (off_t)problem->bytes) == 0)
        next = mmap(NULL, problem->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (next == MAP_FAILED)
        return bench_fail("cannot map %zu bytes: %s", problem->bytes, strerror(errno));
    for (int k = 0; k < ARRAYS; k++) {
        array_at(problem, k)->data = next;
        next += padded_length(array_at(problem, k));
    }
    return true;
}

bool problem_create(bench_problem *problem, const bench_family *family)
{
    /* Without MFD_CLOEXEC, so that children inherit it. */
    const int file = memfd_create("bench", 0);
    if (file < 0)
        return bench_fail("cannot make shared memory: %s", strerror(errno));
    if (!problem_attach(problem, file))
        return false;
    family->fill(problem);
    return true;
}

void problem_solve(bench_problem *problem, void (*solve)(const bench_problem *))
{
    for (int k = 0; k < BENCH_OUTPUTS; k++)
        problem->expected[k] = bench_allocate(bench_length(&problem->outputs[k]), sizeof(double));
    solve(problem);
}

static int output_count(const bench_tool *tool)
{
    return tool->value_only ? 1 : tool->first_order ? 2 : BENCH_OUTPUTS;
}

void problem_poison(const bench_problem *problem, const bench_tool *tool)
{
    for (int k = 0; k < output_count(tool); k++) {
        const int64_t length = bench_length(&problem->outputs[k]);
#pragma omp parallel for
        for (int64_t i = 0; i < length; i++)
            problem->outputs[k].data[i] = NAN;
    }
}

static double largest_entry(const double *x, int64_t length)
{
    double largest = 0;
#pragma omp parallel for reduction(max : largest)
    for (int64_t i = 0; i < length; i++)
        largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
}

/* The first entry that is off, or `length`. NaN on either side is off. */
static int64_t first_mismatch(const double *actual, const double *expected, int64_t length,
                              double allowed)
{
    int64_t first = length;
#pragma omp parallel for reduction(min : first)
    for (int64_t i = 0; i < length; i++) {
        if (!(fabs(actual[i] - expected[i]) <= allowed) && i < first)
            first = i;
    }
    return first;
}

bool problem_check(const bench_problem *problem, const bench_tool *tool)
{
    static const char *const names[BENCH_OUTPUTS] = {"the values", "the gradient for input 0",
                                                     "the gradient for input 1"};
    for (int k = 0; k < output_count(tool); k++) {
        const double *actual = problem->outputs[k].data, *expected = problem->expected[k];
        const int64_t length = bench_length(&problem->outputs[k]);
        const double largest = largest_entry(expected, length);
        if (length > 0 && !isnormal(largest))
            return bench_fail("the inputs make %s %g, which checks nothing", names[k], largest);
        const int64_t i = first_mismatch(actual, expected, length, tolerance * largest);
        if (i < length)
            return bench_fail("entry %" PRId64 " of %s is %.17g, not %.17g", i, names[k], actual[i],
                              expected[i]);
    }
    return true;
}

void problem_free(bench_problem *problem)
{
    for (int k = 0; k < BENCH_OUTPUTS; k++)
        free(problem->expected[k]);
    if (problem->inputs[0].data)
        munmap(problem->inputs[0].data, problem->bytes);
    if (problem->file >= 0)
        close(problem->file);
}
