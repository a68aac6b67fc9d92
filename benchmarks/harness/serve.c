#include "harness/serve.h"

#include "harness/cache.h"
#include "harness/entrant.h"
#include "harness/problem.h"

#include <string.h>

static void read_arrays(const json_t *list, bench_array *arrays)
{
    for (size_t k = 0; k < json_array_size(list); k++) {
        const json_t *place = json_array_get(list, k);
        arrays[k].rows = json_integer_value(json_object_get(place, "rows"));
        arrays[k].columns = json_integer_value(json_object_get(place, "columns"));
    }
}

/* The problem's name lies in the request. */
static bool read_problem(json_t *opening, bench_problem *problem)
{
    json_t *inputs, *outputs, *tables;
    json_int_t n, steps;
    const char *name, *device;
    int workload, check_only, file;
    if (json_unpack(opening, "{s{ss ss} si sb sI sI si so so so}", "row", "case", &name, "device",
                    &device, "workload", &workload, "check", &check_only, "n", &n, "steps", &steps,
                    "file", &file, "inputs", &inputs, "outputs", &outputs, "tables",
                    &tables) != 0 ||
        json_array_size(inputs) != BENCH_INPUTS || json_array_size(outputs) != BENCH_OUTPUTS ||
        json_array_size(tables) != BENCH_TABLES)
        return bench_fail("this mode is for the benchmark program's own use");
    const bool on_host = strcmp(device, bench_device_names[AD_HOST]) == 0;
    *problem = (bench_problem){.name = name,
                               .workload = workload,
                               .space = on_host ? AD_HOST : AD_CUDA,
                               .size = {n, steps},
                               .check_only = check_only};
    read_arrays(inputs, problem->inputs);
    read_arrays(outputs, problem->outputs);
    read_arrays(tables, problem->tables);
    return problem_attach(problem, file);
}

/* The tool that would have this row on the problem. */
static const bench_tool *find_tool(const bench_family *const *families,
                                   const bench_problem *problem, const json_t *wanted)
{
    for (const bench_family *const *family = families; *family; family++) {
        bool has_case = false;
        for (size_t i = 0; i < (*family)->case_count; i++)
            has_case |= strcmp((*family)->cases[i].name, problem->name) == 0;
        const bench_tool *const *tool = has_case ? (*family)->tools[problem->space] : NULL;
        for (; tool && *tool; tool++) {
            json_t *row = entrant_row(problem, *tool);
            const bool found = json_equal(row, wanted);
            json_decref(row);
            if (found)
                return *tool;
        }
    }
    bench_fail("%s has no such tool", problem->name);
    return NULL;
}

/* Every reply is the row so far, which holds any error. */
static void answer(bench_entrant *entrant, json_t *request)
{
    const char *action = "";
    int repeats = 0;
    double seconds = 0;
    json_unpack(request, "{ss s?i}", "do", &action, "repeats", &repeats);
    const bench_tool *tool = entrant->job.tool;
    if (strcmp(action, "compile") == 0) {
        if (entrant_prepare(entrant))
            entrant_run(entrant, 1, &seconds);
    } else if (strcmp(action, "run") == 0) {
        entrant_run(entrant, repeats, &seconds);
    } else if (entrant_read(entrant) && tool->alone && tool->describe) {
        tool->describe(&entrant->job, 0, entrant->row);
    }
    json_object_set_new(entrant->row, "seconds", json_real(seconds));
    message_send(stdout, json_incref(entrant->row));
}

/* With no tool, it is looked for in the families. */
static bool serve_tool(const bench_tool *tool, const bench_family *const *families)
{
    bench_problem problem = {.file = -1};
    json_t *opening = message_receive(stdin);
    const bool known =
        read_problem(opening, &problem) &&
        (tool || (tool = find_tool(families, &problem, json_object_get(opening, "row")))) &&
        (!tool->alone || tool->first_result || cache_create_private());
    if (known) {
        bench_entrant entrant;
        entrant_open(&entrant, &problem, tool, false);
        message_send(stdout, json_incref(entrant.row));
        for (json_t *request; (request = message_receive(stdin)); json_decref(request))
            answer(&entrant, request);
        entrant_close(&entrant);
    }
    problem_free(&problem);
    json_decref(opening);
    return known;
}

bool serve(const bench_family *const *families)
{
    return serve_tool(NULL, families);
}

bool serve_peer(const bench_tool *tool)
{
    return serve_tool(tool, (const bench_family *[]){NULL});
}
