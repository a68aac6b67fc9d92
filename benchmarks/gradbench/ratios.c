#include "gradbench/ratios.h"

#include "gradbench/eval.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    LEAST_ROUNDS = 5,
    MOST_ROUNDS = 101,
    SAMPLE_NANOSECONDS = 2000000,
    EVAL_NANOSECONDS = 1000000000
};

typedef struct request {
    const char *name;
    char *const *sizes;
    int size_count;
} request;

/* The mean of runs in a row, as GradBench scores them. */
static double sample(gb_job *job, const gb_function *function, void *state, int64_t *spent)
{
    int64_t total = 0, runs = 0;
    for (; total < SAMPLE_NANOSECONDS; runs++)
        total += gb_run(job, function, state);
    *spent += total;
    return (double)total / (double)runs;
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

static void choose_sizes(gb_job *job, const request *asked, const gb_eval *eval, int64_t *sizes,
                         char *label, size_t room)
{
    int count = 0;
    for (size_t used = 0; count < GB_SIZES && eval->size_names[count]; count++) {
        char *end = "";
        sizes[count] = count < asked->size_count ? strtoll(asked->sizes[count], &end, 10)
                                                 : eval->middle[count];
        if (*end || sizes[count] < 1 || sizes[count] > INT_MAX / 2)
            gb_fail(job, "%s must be a positive integer below 2^30", eval->size_names[count]);
        used += snprintf(label + used, room - used, "%s=%" PRId64 " ", eval->size_names[count],
                         sizes[count]);
    }
    if (!count)
        gb_fail(job, "it is not timed");
    if (asked->size_count > count)
        gb_fail(job, "it has only %d sizes", count);
}

static void print_row(gb_job *job, void *user)
{
    const request *asked = user;
    const gb_eval *eval = gb_eval_named(job, asked->name);
    int64_t sizes[GB_SIZES];
    char label[64];
    choose_sizes(job, asked, eval, sizes, label, sizeof label);
    const json_t *input = eval->sample(job, sizes);
    void *plain = eval->read(job, input), *derivative = eval->read(job, input);
    gb_prepare(job, &eval->plain, plain);
    const int64_t preparation = gb_prepare(job, &eval->derivative, derivative);

    double plain_times[MOST_ROUNDS], derivative_times[MOST_ROUNDS];
    size_t rounds = 0;
    for (int64_t spent = 0;
         rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && spent < EVAL_NANOSECONDS); rounds++) {
        plain_times[rounds] = sample(job, &eval->plain, plain, &spent);
        derivative_times[rounds] = sample(job, &eval->derivative, derivative, &spent);
    }
    const double below = median(plain_times, rounds), above = median(derivative_times, rounds);
    printf("%-7s%-28s%12.4f%15.4f%12.1f%8.2f\n", eval->name, label, 1e-6 * below, 1e-6 * above,
           1e-6 * (double)preparation, above / below);
    fflush(stdout);
}

static bool report(request asked)
{
    const char *failure = gb_attempt(print_row, &asked);
    if (failure)
        fprintf(stderr, "gradbench: %s: %s\n", asked.name, failure);
    return !failure;
}

bool gb_print_ratios(char *const *words, int count)
{
    printf("%-7s%-28s%12s%15s%12s%8s\n", "eval", "sizes", "plain ms", "derivative ms", "prepare ms",
           "ratio");
    if (count)
        return report((request){words[0], words + 1, count - 1});
    bool succeeded = true;
    for (const gb_eval *const *eval = gb_evals; *eval; eval++)
        if ((*eval)->sample)
            succeeded &= report((request){.name = (*eval)->name});
    return succeeded;
}
