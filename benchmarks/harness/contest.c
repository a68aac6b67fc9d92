#include "harness/contest.h"

#include "harness/cache.h"
#include "harness/entrant.h"
#include "harness/problem.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_ROUNDS = 5,
    MAX_ROUNDS = 101
};

/* A sample repeats the work until it is long enough for the clock. */
static const double sample_seconds = 1e-3;

/* Work shorter than this would feel the caches, and the GPU context, that the
 * previous tool left, so its turn begins with a run that is not timed. */
static const double brief_seconds = 0.02;

/* Rounds go on for this long per tool. A GPU's times vary far less. */
static const double budget_seconds[BENCH_SPACES] = {[AD_HOST] = 0.6, [AD_CUDA] = 0.15};

/* The two processes that time the first result. The first finds the kernel cache
 * empty, and fills it for the second and for us. */
enum {
    STARTS = 2
};
static const char *const start_keys[STARTS] = {"cold_seconds", "cached_seconds"};

typedef struct contestant {
    bench_entrant entrant, starts[STARTS];
    double estimate; /* of one run */
    double samples[MAX_ROUNDS];
} contestant;

static int start_count(const contestant *self)
{
    return self->entrant.job.tool->first_result ? STARTS : 0;
}

static bool read_and_check(bench_entrant *entrant)
{
    return entrant_read(entrant) &&
           (problem_check(entrant->job.problem, entrant->job.tool) || entrant_fail(entrant));
}

static void time_first_results(contestant *self)
{
    for (int k = 0; k < start_count(self); k++) {
        if (k == 0)
            cache_empty();
        bench_entrant *start = &self->starts[k];
        problem_poison(start->job.problem, start->job.tool);
        double seconds;
        if (entrant_prepare(start) && entrant_run(start, 1, &seconds) && read_and_check(start)) {
            seconds += json_number_value(json_object_get(start->row, "prepare_seconds"));
            json_object_set_new(self->entrant.row, start_keys[k], json_real(seconds));
        } else {
            json_object_update(self->entrant.row, start->row);
        }
        entrant_close(start);
    }
}

/* It is the second run that is checked, since the timed ones also follow another. */
static void qualify(contestant *self)
{
    bench_entrant *entrant = &self->entrant;
    if (!entrant_prepare(entrant))
        return;
    for (int run = 0; run < 2; run++) {
        if (run == 1)
            problem_poison(entrant->job.problem, entrant->job.tool);
        entrant_run(entrant, 1, &self->estimate);
    }
    read_and_check(entrant);
}

static void take_turn(contestant *self, int round)
{
    const int repeats = (int)ceil(sample_seconds / fmax(self->estimate, 1e-8));
    double seconds = 0;
    if (self->estimate < brief_seconds)
        entrant_run(&self->entrant, 1, &seconds);
    entrant_run(&self->entrant, repeats, &seconds);
    self->estimate = self->samples[round] = seconds / repeats;
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void summarise(contestant *self, int rounds)
{
    const bench_job *job = &self->entrant.job;
    json_t *row = self->entrant.row;
    qsort(self->samples, rounds, sizeof *self->samples, ascending);
    const double median = self->samples[rounds / 2];
    json_object_set_new(row, "seconds", json_real(median));
    json_object_set_new(row, "size", json_integer(job->problem->size.n));
    if (job->tool->describe && !job->tool->alone)
        job->tool->describe(job, median, row);
}

static void race(contestant *field, size_t count, ad_space space)
{
    double deadline = bench_now();
    for (size_t i = 0; i < count; i++)
        deadline += entrant_active(&field[i].entrant) ? budget_seconds[space] : 0;
    int rounds = 0;
    /* An odd number of rounds has a middle one. */
    while (rounds < MIN_ROUNDS || rounds % 2 == 0 ||
           (rounds < MAX_ROUNDS && bench_now() < deadline)) {
        for (size_t i = 0; i < count; i++)
            take_turn(&field[i], rounds);
        rounds++;
    }
    for (size_t i = 0; i < count; i++) {
        if (entrant_active(&field[i].entrant))
            summarise(&field[i], rounds);
    }
}

/* Children start while we solve the problem, and all are idle before any timing. */
static void gather(contestant *field, const bench_tool *const *tools, size_t count,
                   const bench_family *family, bench_problem *problem)
{
    for (size_t i = 0; i < count; i++) {
        for (int k = 0; k < STARTS && tools[i]->first_result; k++)
            entrant_open(&field[i].starts[k], problem, tools[i], true);
        if (tools[i]->peer || tools[i]->alone)
            entrant_open(&field[i].entrant, problem, tools[i], true);
    }
    problem_solve(problem, family);
    for (size_t i = 0; i < count; i++) {
        if (!tools[i]->peer && !tools[i]->alone)
            entrant_open(&field[i].entrant, problem, tools[i], false);
    }
    for (size_t i = 0; i < count; i++) {
        entrant_wait(&field[i].entrant);
        for (int k = 0; k < start_count(&field[i]); k++)
            entrant_wait(&field[i].starts[k]);
    }
}

static void compete(contestant *field, size_t count, const bench_problem *problem, json_t *rows)
{
    for (size_t i = 0; i < count; i++)
        time_first_results(&field[i]);
    for (size_t i = 0; i < count; i++)
        qualify(&field[i]);
    if (!problem->check_only)
        race(field, count, problem->space);
    for (size_t i = 0; i < count; i++) {
        json_t *row = field[i].entrant.row;
        /* A GPU's kernels are compiled by the first run, which only the cold start sees. */
        if (problem->check_only || problem->space == AD_CUDA)
            json_object_del(row, "prepare_seconds");
        for (int k = 0; k < STARTS && problem->check_only; k++)
            json_object_del(row, start_keys[k]);
        json_array_append(rows, row);
        entrant_close(&field[i].entrant);
    }
}

json_t *contest(const bench_family *family, const bench_problem *description,
                const bench_tool *const *tools, size_t count)
{
    json_t *rows = json_array();
    bench_problem problem = *description;
    if (problem_create(&problem, family)) {
        contestant *field = bench_allocate(count, sizeof *field);
        gather(field, tools, count, family, &problem);
        compete(field, count, &problem, rows);
        free(field);
    } else {
        for (size_t i = 0; i < count; i++) {
            json_t *row = entrant_row(&problem, tools[i]);
            json_object_set_new(row, "error", json_string(bench_failure()));
            json_array_append_new(rows, row);
        }
    }
    problem_free(&problem);
    return rows;
}
