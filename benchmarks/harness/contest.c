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

/* Work longer than this feels nothing of the kind, so the run that was checked is a sample. */
static const double long_seconds = 0.5;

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
    double first;    /* the time of the first run */
    double estimate; /* of one run */
    double samples[MAX_ROUNDS];
    int sample_count;
    double spent; /* the time of all the runs that were sampled */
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

/* The child that has the tool's compiling to do, or NULL if the tool compiles in this process. */
static bench_entrant *compiler_of(contestant *self)
{
    if (start_count(self) > 0)
        return &self->starts[0];
    return self->entrant.child.id ? &self->entrant : NULL;
}

static void ask_to_compile(contestant *self)
{
    if (start_count(self) > 0)
        cache_empty();
    if (compiler_of(self))
        entrant_ask_to_compile(compiler_of(self));
}

static void wait_for_compiler(contestant *self)
{
    if (compiler_of(self))
        entrant_wait(compiler_of(self), &self->first);
}

/* The first of the two processes has compiled and run. Other children may have
 * written the outputs meanwhile, so each process runs again to be checked. */
static void time_first_results(contestant *self)
{
    for (int k = 0; k < start_count(self); k++) {
        bench_entrant *start = &self->starts[k];
        double seconds = self->first, again;
        if (k > 0) {
            entrant_ask_to_compile(start);
            entrant_wait(start, &seconds);
        }
        problem_poison(start->job.problem, start->job.tool);
        if (entrant_run(start, 1, &again) && read_and_check(start)) {
            seconds += json_number_value(json_object_get(start->row, "prepare_seconds"));
            json_object_set_new(self->entrant.row, start_keys[k], json_real(seconds));
        } else {
            json_object_update(self->entrant.row, start->row);
        }
        entrant_close(start);
    }
}

static void compile_together(contestant *field, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ask_to_compile(&field[i]);
    for (size_t i = 0; i < count; i++)
        wait_for_compiler(&field[i]);
    for (size_t i = 0; i < count; i++)
        time_first_results(&field[i]);
}

/* It is the second run that is checked, since the timed ones also follow another. */
static void qualify(contestant *self)
{
    bench_entrant *entrant = &self->entrant;
    const bench_tool *tool = entrant->job.tool;
    /* The time to prepare must not profit from another tool's kernels. */
    if (tool->compiles && !compiler_of(self) && !entrant->job.problem->check_only)
        cache_empty();
    if (!entrant->child.id || entrant_is_script(entrant)) {
        if (entrant_prepare(entrant))
            entrant_run(entrant, 1, &self->first);
    } else if (compiler_of(self) != entrant) {
        entrant_ask_to_compile(entrant);
        entrant_wait(entrant, &self->first);
    }
    if (!entrant_active(entrant))
        return;
    problem_poison(entrant->job.problem, tool);
    entrant_run(entrant, 1, &self->estimate);
    read_and_check(entrant);
}

/* A slow tool leaves the race once it has had its time, and an odd number of turns. */
static bool has_had_enough(const contestant *self)
{
    return self->sample_count % 2 == 1 && self->spent > bench_setting("ADTAPE_BENCH_SAMPLING", 3);
}

static void add_sample(contestant *self, double seconds, int repeats)
{
    self->estimate = seconds / repeats;
    self->samples[self->sample_count++] = self->estimate;
    self->spent += seconds;
}

static void take_turn(contestant *self)
{
    if (self->sample_count == 0 && self->estimate > long_seconds) {
        add_sample(self, self->estimate, 1);
        return;
    }
    const int repeats = (int)ceil(sample_seconds / fmax(self->estimate, 1e-8));
    double seconds = 0;
    if (self->estimate < brief_seconds)
        entrant_run(&self->entrant, 1, &seconds);
    entrant_run(&self->entrant, repeats, &seconds);
    add_sample(self, seconds, repeats);
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Recording and compiling: all the time to the first result from an empty kernel cache, less one
 * run. */
static double preparation(const contestant *self, double median)
{
    const json_t *cold = json_object_get(self->entrant.row, start_keys[0]);
    const double prepare = json_number_value(json_object_get(self->entrant.row, "prepare_seconds"));
    return cold ? fmax(json_number_value(cold) - median, 0)
                : prepare + fmax(self->first - median, 0);
}

static void summarise(contestant *self)
{
    const bench_job *job = &self->entrant.job;
    json_t *row = self->entrant.row;
    qsort(self->samples, self->sample_count, sizeof *self->samples, ascending);
    const double median = self->samples[self->sample_count / 2];
    json_object_set_new(row, "seconds", json_real(median));
    json_object_set_new(row, "size", json_integer(job->problem->size.n));
    json_object_set_new(row, "samples", json_integer(self->sample_count));
    if (job->tool->compiles)
        json_object_set_new(row, "prepare_seconds", json_real(preparation(self, median)));
    if (job->tool->describe && !job->tool->alone)
        job->tool->describe(job, median, row);
}

/* Whether the tool is still open, and has neither failed nor given up. */
static bool is_racing(const contestant *self)
{
    return self->entrant.row && entrant_active(&self->entrant);
}

/* Reports the row, and frees the tool's memory for the others. */
static void retire(contestant *self, bench_report *report)
{
    json_t *row = self->entrant.row;
    if (!row)
        return;
    if (self->entrant.job.problem->check_only) {
        json_object_del(row, "prepare_seconds");
        for (int k = 0; k < STARTS; k++)
            json_object_del(row, start_keys[k]);
    } else if (is_racing(self)) {
        summarise(self);
    }
    entrant_stop(&self->entrant);
    report_row(report, row);
    entrant_close(&self->entrant);
}

static void race(contestant *field, size_t count, ad_space space)
{
    double deadline = bench_now();
    for (size_t i = 0; i < count; i++)
        deadline += is_racing(&field[i]) ? budget_seconds[space] : 0;
    int rounds = 0;
    /* An odd number of rounds has a middle one. */
    while (rounds < MIN_ROUNDS || rounds % 2 == 0 ||
           (rounds < MAX_ROUNDS && bench_now() < deadline)) {
        for (size_t i = 0; i < count; i++) {
            if (is_racing(&field[i]) && !has_had_enough(&field[i]))
                take_turn(&field[i]);
        }
        rounds++;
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
    problem_solve(problem, family->solve);
    for (size_t i = 0; i < count; i++) {
        if (!tools[i]->peer && !tools[i]->alone)
            entrant_open(&field[i].entrant, problem, tools[i], false);
    }
    for (size_t i = 0; i < count; i++) {
        entrant_wait(&field[i].entrant, NULL);
        for (int k = 0; k < start_count(&field[i]); k++)
            entrant_wait(&field[i].starts[k], NULL);
    }
}

/* A GPU's host has cores to spare, so there the children compile side by side. On the CPU they take
 * turns, or each would add to the others' time to prepare. */
static bool may_compile_side_by_side(const contestant *field, size_t count, ad_space space)
{
    for (size_t i = 0; i < count; i++) {
        if (field[i].entrant.job.tool->counts_device_memory)
            return false;
    }
    return space != AD_HOST;
}

static void compete(contestant *field, size_t count, const bench_problem *problem,
                    bench_report *report)
{
    const bool side_by_side = may_compile_side_by_side(field, count, problem->space);
    if (side_by_side)
        compile_together(field, count);
    for (size_t i = 0; i < count; i++) {
        if (!side_by_side)
            compile_together(&field[i], 1);
        qualify(&field[i]);
        if (!is_racing(&field[i]))
            retire(&field[i], report);
    }
    if (!problem->check_only)
        race(field, count, problem->space);
    for (size_t i = 0; i < count; i++)
        retire(&field[i], report);
}

void contest(const bench_family *family, const bench_problem *description,
             const bench_tool *const *tools, size_t count, bench_report *report)
{
    bench_problem problem = *description;
    report->baseline = 0;
    if (problem_create(&problem, family)) {
        contestant *field = bench_allocate(count, sizeof *field);
        gather(field, tools, count, family, &problem);
        compete(field, count, &problem, report);
        free(field);
    } else {
        contest_skip(&problem, tools, count, "error", bench_failure(), report);
    }
    problem_free(&problem);
}

void contest_skip(const bench_problem *problem, const bench_tool *const *tools, size_t count,
                  const char *key, const char *reason, bench_report *report)
{
    for (size_t i = 0; i < count; i++) {
        json_t *row = entrant_row(problem, tools[i]);
        json_object_set_new(row, key, json_string(reason));
        report_row(report, row);
        json_decref(row);
    }
}
