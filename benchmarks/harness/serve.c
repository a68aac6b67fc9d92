#include "harness/serve.h"

#include "harness/entrant.h"
#include "harness/problem.h"

#include <string.h>

/* The tool that would have this row on the problem. */
static const bench_tool *find_tool(const bench_family *family, const bench_problem *problem,
                                   const json_t *wanted)
{
    for (const bench_tool *const *tool = family->tools[problem->space]; tool && *tool; tool++) {
        json_t *row = entrant_row(problem, *tool);
        const bool found = json_equal(row, wanted);
        json_decref(row);
        if (found)
            return *tool;
    }
    return NULL;
}

static const bench_tool *find_problem(const bench_family *const *families, const json_t *opening,
                                      bench_problem *problem)
{
    const bool check_only = json_is_true(json_object_get(opening, "check"));
    for (const bench_family *const *family = families; *family; family++) {
        for (size_t i = 0; i < (*family)->case_count; i++) {
            for (int space = 0; space < BENCH_SPACES; space++) {
                *problem = problem_describe(*family, &(*family)->cases[i], space, check_only);
                const bench_tool *tool =
                    find_tool(*family, problem, json_object_get(opening, "row"));
                if (tool)
                    return tool;
            }
        }
    }
    return NULL;
}

/* Every reply is the row so far, which holds any error. */
static void answer(bench_entrant *entrant, json_t *request)
{
    const char *action = "";
    int repeats = 0;
    double seconds = 0;
    json_unpack(request, "{ss s?i}", "do", &action, "repeats", &repeats);
    if (strcmp(action, "prepare") == 0)
        entrant_prepare(entrant);
    else if (strcmp(action, "run") == 0)
        entrant_run(entrant, repeats, &seconds);
    else if (entrant_read(entrant) && entrant->job.tool->alone && entrant->job.tool->describe)
        entrant->job.tool->describe(&entrant->job, 0, entrant->row);
    json_object_set_new(entrant->row, "seconds", json_real(seconds));
    message_send(stdout, json_incref(entrant->row));
}

bool serve(const bench_family *const *families)
{
    bench_problem problem;
    json_t *request = message_receive(stdin);
    const bench_tool *tool = find_problem(families, request, &problem);
    const int file = (int)json_integer_value(json_object_get(request, "file"));
    json_decref(request);
    if (!tool)
        return bench_fail("--serve is for this program's own use");
    if (!problem_attach(&problem, file))
        return false;

    bench_entrant entrant;
    entrant_open(&entrant, &problem, tool, false);
    message_send(stdout, json_incref(entrant.row));
    while ((request = message_receive(stdin))) {
        answer(&entrant, request);
        json_decref(request);
    }
    entrant_close(&entrant);
    problem_free(&problem);
    return true;
}
