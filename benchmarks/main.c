/* The benchmark program: which cases and tools to run, and how it went. */
#include "batch/family.h"
#include "control/family.h"
#include "harness/cache.h"
#include "harness/contest.h"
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
    &scalar_family,    BATCH_FAMILIES,   VIEW_FAMILIES, &control_family,
    &long_tape_family, &unrolled_family, NULL};

static const char usage[] =
    "usage: bench [--json] [--check] [--device cpu|cuda] [--tool NAME] [--skip NAME] [PREFIX]\n"
    "\n"
    "Runs the cases whose name starts with PREFIX: scalar/, batch/, view/, control/ or scale/.\n"
    "  --json     one line of JSON per case and tool, in place of the table\n"
    "  --check    small sizes; results are checked and nothing is timed\n"
    "  --device   only this device\n"
    "  --tool     only this tool: plain, simd, adtape, adtape-natural, or a peer such as jax\n"
    "  --skip     every tool but this one\n";

typedef struct run_options {
    bool as_json, check_only, serve;
    bool spaces[BENCH_SPACES];
    const char *tool, *skipped, *prefix;
} run_options;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool choose_device(run_options *options, const char *name)
{
    for (int space = 0; space < BENCH_SPACES; space++)
        options->spaces[space] = strcmp(name, bench_device_names[space]) == 0;
    return options->spaces[AD_HOST] || options->spaces[AD_CUDA];
}

static bool parse(int count, char **words, run_options *options)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},         {"check", no_argument, NULL, 'c'},
        {"device", required_argument, NULL, 'd'}, {"tool", required_argument, NULL, 't'},
        {"skip", required_argument, NULL, 'k'},   {"serve", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},         {0}};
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
        options->skipped = option == 'k' ? optarg : options->skipped;
    }
    options->prefix = optind < count ? words[optind] : "";
    return count - optind <= 1;
}

static bool is_tool(const char *name)
{
    for (const bench_family *const *family = families; *family; family++) {
        for (int space = 0; space < BENCH_SPACES; space++) {
            for (const bench_tool *const *tool = (*family)->tools[space]; tool && *tool; tool++) {
                if (strcmp((*tool)->name, name) == 0)
                    return true;
            }
        }
    }
    return false;
}

static size_t choose_tools(const run_options *options, ad_space space,
                           const bench_tool *const *offered, const bench_tool **chosen)
{
    size_t count = 0;
    for (; *offered && count < CONTEST_MAX_TOOLS; offered++) {
        const bool duplicate = (*offered)->all_threads && omp_get_max_threads() == 1;
        const bool usual = !(*offered)->gpu_rival || (space == AD_CUDA && !options->check_only);
        const bool wanted = options->tool ? strcmp(options->tool, (*offered)->name) == 0 : usual;
        const bool skipped = options->skipped && strcmp(options->skipped, (*offered)->name) == 0;
        if (wanted && !skipped && !duplicate)
            chosen[count++] = *offered;
    }
    return count;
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

/* Batches and views are timed as in a long run, which has come to compile its code. The others,
 * which also time their set-up, keep the library's default. A setting of the user's holds for all.
 */
static void choose_tier(const char *name)
{
    static bool is_ours;
    if (is_ours)
        unsetenv("ADTAPE_COMPILE");
    const bool hot = starts_with(name, "batch/") || starts_with(name, "view/");
    is_ours = hot && !getenv("ADTAPE_COMPILE") && setenv("ADTAPE_COMPILE", "always", 1) == 0;
}

static void run_case(const run_options *options, const bench_family *family,
                     const bench_case *entry, ad_space space, bench_report *report)
{
    if (!options->spaces[space] || (space == AD_HOST ? entry->cpu : entry->cuda).n == 0 ||
        !starts_with(entry->name, options->prefix))
        return;
    const bench_tool *tools[CONTEST_MAX_TOOLS];
    const size_t count = choose_tools(options, space, family->tools[space], tools);
    if (count == 0)
        return;

    const bench_problem problem = problem_describe(family, entry, space, options->check_only);
    choose_tier(entry->name);
    if (space_usable(space))
        contest(family, &problem, tools, count, report);
    else
        contest_skip(&problem, tools, count, "missing", "no GPU", report);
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
        return BENCH_EXIT_USAGE;
    }
    /* A child that dies is reported in its row. */
    signal(SIGPIPE, SIG_IGN);
    if (options.serve)
        return serve(families) ? EXIT_SUCCESS : complain(EXIT_FAILURE);
    if (options.skipped && !is_tool(options.skipped)) {
        bench_fail("no tool is called %s; see --help", options.skipped);
        return complain(BENCH_EXIT_USAGE);
    }
    if (!cache_create())
        return complain(EXIT_FAILURE);

    bench_report report = {.as_json = options.as_json};
    for (int space = 0; space < BENCH_SPACES; space++) {
        for (const bench_family *const *family = families; *family; family++) {
            for (size_t i = 0; i < (*family)->case_count && !ferror(stdout); i++)
                run_case(&options, *family, &(*family)->cases[i], space, &report);
        }
    }
    if (report.rows == 0) {
        bench_fail("no case has that prefix, device and tool; see --help");
        return complain(BENCH_EXIT_USAGE);
    }
    if (report.failed > 0 || ferror(stdout))
        return EXIT_FAILURE;
    return report.not_run == report.rows ? BENCH_EXIT_NOTHING_RAN : EXIT_SUCCESS;
}
