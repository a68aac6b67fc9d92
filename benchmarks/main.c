/* The benchmark program: which cases and tools to run, and how it went. */
#include "batch/family.h"
#include "control/family.h"
#include "harness/cache.h"
#include "harness/contest.h"
#include "harness/entrant.h"
#include "harness/problem.h"
#include "harness/report.h"
#include "harness/serve.h"
#include "scalar/family.h"
#include "scale/family.h"
#include "view/family.h"

#include <getopt.h>
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const bench_family *const families[] = {
    &scalar_family,  &batch_family,     &curvature_family, &view_family, &long_view_family,
    &control_family, &long_tape_family, &unrolled_family,  NULL};

static const char usage[] =
    "usage: bench [--json] [--check] [--device cpu|cuda] [--tool NAME] [PREFIX]\n"
    "\n"
    "Runs the cases whose name starts with PREFIX: scalar/, batch/, view/, control/ or scale/.\n"
    "  --json     one line of JSON per case and tool, in place of the table\n"
    "  --check    small sizes; results are checked and nothing is timed\n"
    "  --device   only this device\n"
    "  --tool     only this tool: plain, adtape, or a peer such as adept or jax\n";

enum {
    EXIT_USAGE = 2,
    EXIT_ALL_MISSING = 77 /* which test runners report as skipped */
};

typedef struct run_options {
    bool as_json, check_only, serve;
    bool spaces[BENCH_SPACES];
    const char *tool, *prefix;
} run_options;

typedef struct run_tally {
    int rows, missing, failed;
} run_tally;

static bool choose_device(run_options *options, const char *name)
{
    for (int space = 0; space < BENCH_SPACES; space++)
        options->spaces[space] = strcmp(name, bench_device_names[space]) == 0;
    return options->spaces[AD_HOST] || options->spaces[AD_CUDA];
}

static bool parse(int count, char **words, run_options *options)
{
    static const struct option known[] = {{"json", no_argument, NULL, 'j'},
                                          {"check", no_argument, NULL, 'c'},
                                          {"device", required_argument, NULL, 'd'},
                                          {"tool", required_argument, NULL, 't'},
                                          {"serve", no_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    *options = (run_options){.spaces = {true, true}};
    for (int option; (option = getopt_long(count, words, "", known, NULL)) != -1;) {
        if (option == '?' || (option == 'd' && !choose_device(options, optarg)))
            return false;
        if (option == 'h')
            exit(fputs(usage, stdout) == EOF);
        options->as_json |= option == 'j';
        options->check_only |= option == 'c';
        options->serve |= option == 's';
        options->tool = option == 't' ? optarg : options->tool;
    }
    options->prefix = optind < count ? words[optind] : "";
    return count - optind <= 1;
}

static size_t choose_tools(const run_options *options, ad_space space,
                           const bench_tool *const *offered, const bench_tool **chosen)
{
    size_t count = 0;
    for (; *offered && count < CONTEST_MAX_TOOLS; offered++) {
        const bool duplicate = (*offered)->all_threads && omp_get_max_threads() == 1;
        const bool usual = !(*offered)->gpu_rival || (space == AD_CUDA && !options->check_only);
        if (!duplicate && (options->tool ? strcmp(options->tool, (*offered)->name) == 0 : usual))
            chosen[count++] = *offered;
    }
    return count;
}

static json_t *rows_without_device(const bench_problem *problem, const bench_tool *const *tools,
                                   size_t count)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *row = entrant_row(problem, tools[i]);
        json_object_set_new(row, "missing", json_string("no GPU"));
        json_array_append_new(rows, row);
    }
    return rows;
}

/* Says once, on standard error, what serves the space or why nothing does. */
static bool space_usable(ad_space space)
{
    static bool asked[BENCH_SPACES], usable[BENCH_SPACES];
    if (!asked[space]) {
        char name[256];
        asked[space] = true;
        usable[space] =
            ad_space_check(space) == AD_OK && ad_space_name(space, name, sizeof name) == AD_OK;
        fprintf(stderr, "bench: %s: %s\n", bench_device_names[space],
                usable[space] ? name : ad_last_error());
    }
    return usable[space];
}

/* These are timed as in a long run, which has come to compile its code. The others, which also
 * time their set-up, keep the library's default. A setting of the user's holds for all. */
static void choose_tier(const bench_family *family)
{
    static const bench_family *const hot[] = {&batch_family, &curvature_family, &view_family,
                                              &long_view_family};
    static bool is_ours;
    if (is_ours)
        unsetenv("ADTAPE_COMPILE");
    is_ours = false;
    for (size_t h = 0; h < BENCH_COUNT(hot) && !getenv("ADTAPE_COMPILE"); h++)
        is_ours = family == hot[h] && setenv("ADTAPE_COMPILE", "always", 1) == 0;
}

static void run_case(const run_options *options, const bench_family *family,
                     const bench_case *entry, ad_space space, run_tally *tally)
{
    if (!options->spaces[space] || (space == AD_HOST ? entry->cpu : entry->cuda).n == 0 ||
        strncmp(entry->name, options->prefix, strlen(options->prefix)) != 0)
        return;
    const bench_tool *tools[CONTEST_MAX_TOOLS];
    const size_t count = choose_tools(options, space, family->tools[space], tools);
    if (count == 0)
        return;

    const bench_problem problem = problem_describe(family, entry, space, options->check_only);
    json_t *rows = space_usable(space) ? contest(family, &problem, tools, count)
                                       : rows_without_device(&problem, tools, count);
    report(rows, options->as_json);
    for (size_t i = 0; i < count; i++) {
        tally->rows++;
        tally->missing += json_object_get(json_array_get(rows, i), "missing") != NULL;
        tally->failed += json_object_get(json_array_get(rows, i), "error") != NULL;
    }
    json_decref(rows);
}

static int complain(int status)
{
    fprintf(stderr, "bench: %s\n", bench_failure());
    return status;
}

int main(int count, char **words)
{
    run_options options;
    if (!parse(count, words, &options)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    /* A child that dies is reported in its row. */
    signal(SIGPIPE, SIG_IGN);
    if (options.serve)
        return serve(families) ? EXIT_SUCCESS : complain(EXIT_FAILURE);
    if (!cache_create())
        return complain(EXIT_FAILURE);

    run_tally tally = {0};
    for (int space = 0; space < BENCH_SPACES; space++) {
        for (const bench_family *const *family = families; *family; family++) {
            choose_tier(*family);
            for (size_t i = 0; i < (*family)->case_count && !ferror(stdout); i++)
                run_case(&options, *family, &(*family)->cases[i], space, &tally);
        }
    }
    if (tally.rows == 0) {
        bench_fail("no case has that prefix, device and tool; see --help");
        return complain(EXIT_USAGE);
    }
    if (tally.failed > 0 || ferror(stdout))
        return EXIT_FAILURE;
    return tally.missing == tally.rows ? EXIT_ALL_MISSING : EXIT_SUCCESS;
}
