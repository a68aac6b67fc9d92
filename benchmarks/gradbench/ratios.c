/* Times each eval's tuned and natural derivatives against its plain function. */
#include "gradbench/ratios.h"

#include "gradbench/eval.h"
#include "harness/bench.h"
#include "harness/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
    FORMS = 3, /* plain, tuned and natural */
    LEAST_ROUNDS = 5,
    MOST_ROUNDS = 101,
    SAMPLE_NANOSECONDS = 2000000,
    EVAL_NANOSECONDS = 2000000000
};

/* A natural form whose first run takes longer is timed by that run alone. It compiles nothing. */
#define SLOW_NANOSECONDS INT64_C(10000000000)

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
    const gb_function *const functions[FORMS] = {&eval->plain, &eval->tuned, &eval->natural};
    void *states[FORMS];
    int64_t first_results[FORMS];
    for (int f = 0; f < FORMS; f++) {
        states[f] = eval->read(job, input);
        first_results[f] = gb_prepare(job, functions[f], states[f]);
    }

    double times[FORMS][MOST_ROUNDS];
    size_t rounds = 0;
    for (int64_t spent = 0;
         rounds < LEAST_ROUNDS || (rounds < MOST_ROUNDS && spent < EVAL_NANOSECONDS); rounds++)
        for (int f = 0; f < FORMS; f++)
            times[f][rounds] = first_results[f] > SLOW_NANOSECONDS && functions[f] == &eval->natural
                                   ? (double)first_results[f]
                                   : sample(job, functions[f], states[f], &spent);
    const double plain = median(times[0], rounds);
    printf("%-7s%-24s%10.4f", eval->name, label, 1e-6 * plain);
    for (int f = 1; f < FORMS; f++) {
        const double time = median(times[f], rounds);
        const double preparation = fmax((double)first_results[f] - time, 0);
        printf("%12.4f%8.2f%12.1f", 1e-6 * time, time / plain, 1e-6 * preparation);
    }
    putchar('\n');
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
    /* With an empty kernel cache, preparing counts the compiler's time. */
    if (!cache_create()) {
        fprintf(stderr, "gradbench: %s\n", bench_failure());
        return false;
    }
    printf("%-7s%-24s%10s%12s%8s%12s%12s%8s%12s\n", "eval", "sizes", "plain ms", "tuned ms",
           "ratio", "prepare ms", "natural ms", "ratio", "prepare ms");
    if (count)
        return report((request){words[0], words + 1, count - 1});
    bool succeeded = true;
    for (const gb_eval *const *eval = gb_evals; *eval; eval++)
        if ((*eval)->sample)
            succeeded &= report((request){.name = (*eval)->name});
    return succeeded;
}
