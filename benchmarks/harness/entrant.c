#include "harness/entrant.h"

#include "harness/problem.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

static int thread_count(const bench_tool *tool)
{
    return tool->all_threads ? omp_get_max_threads() : 1;
}

json_t *entrant_row(const bench_problem *problem, const bench_tool *tool)
{
    return json_pack("{ss ss ss si ss* ss* sb}", "case", problem->name, "tool", tool->name,
                     "device", bench_device_names[problem->space], "threads", thread_count(tool),
                     "layout", tool->layout, "form", tool->form, "gradient", !tool->value_only);
}

bool entrant_active(const bench_entrant *entrant)
{
    return !json_object_get(entrant->row, "error") &&
           !json_object_get(entrant->row, "cannot_run") &&
           !json_object_get(entrant->row, "missing");
}

bool entrant_fail(bench_entrant *entrant)
{
    json_t *text = json_string(bench_failure());
    const bench_failure_kind kind = bench_last_failure_kind();
    const bool excused =
        kind == BENCH_CANNOT_RUN || (kind == BENCH_REFUSED && !entrant->job.problem->check_only);
    json_object_set_new(entrant->row, excused ? "cannot_run" : "error",
                        text ? text : json_string("not valid UTF-8"));
    return false;
}

static json_t *describe_arrays(const bench_problem *problem, const bench_array *arrays, int count)
{
    json_t *list = json_array();
    for (const bench_array *array = arrays; array < arrays + count; array++) {
        const json_int_t start = array->data - problem->inputs[0].data;
        json_array_append_new(list, json_pack("{sI sI sI}", "start", start, "rows",
                                              (json_int_t)array->rows, "columns",
                                              (json_int_t)array->columns));
    }
    return list;
}

/* The row says which case and tool; the rest says where the data is. */
static json_t *opening_request(const bench_entrant *entrant)
{
    const bench_problem *problem = entrant->job.problem;
    return json_pack("{sO si sb sI sI si so so so}", "row", entrant->row, "workload",
                     problem->workload, "check", problem->check_only, "n",
                     (json_int_t)problem->size.n, "steps", (json_int_t)problem->size.steps, "file",
                     problem->file, "inputs",
                     describe_arrays(problem, problem->inputs, BENCH_INPUTS), "outputs",
                     describe_arrays(problem, problem->outputs, BENCH_OUTPUTS), "tables",
                     describe_arrays(problem, problem->tables, BENCH_TABLES));
}

static bool is_script(const char *peer)
{
    return peer && strstr(peer, ".py");
}

bool entrant_is_script(const bench_entrant *entrant)
{
    return is_script(entrant->job.tool->peer);
}

/* The build puts the peers in peers/, beside this program. */
static int start_process(bench_child *child, const char *peer)
{
    char self[PATH_MAX], path[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return errno;
    if (!peer)
        return child_start(child, (char *[]){self, "--serve", NULL});
    snprintf(path, sizeof path, "%s/peers/%s", dirname(self), peer);
    char *const command[] = {"python3", path, NULL};
    return child_start(child, is_script(peer) ? command : command + 1);
}

static void open_child(bench_entrant *entrant)
{
    const char *peer = entrant->job.tool->peer;
    const int error = start_process(&entrant->child, peer);
    if (error == ENOENT && peer) {
        const char *reason =
            is_script(peer) ? "python3 is not in PATH" : "the build did not find its library";
        json_object_set_new(entrant->row, "missing", json_string(reason));
    } else if (error) {
        bench_fail("cannot start a process: %s", strerror(error));
        entrant_fail(entrant);
    } else {
        child_send(&entrant->child, opening_request(entrant));
    }
}

/* Calls one of a local tool's functions, if it has it. */
static bool call(bench_entrant *entrant, bool (*function)(bench_job *))
{
    return !function || function(&entrant->job) || entrant_fail(entrant);
}

void entrant_open(bench_entrant *entrant, const bench_problem *problem, const bench_tool *tool,
                  bool apart)
{
    *entrant = (bench_entrant){.job = {tool, problem, thread_count(tool), NULL},
                               .row = entrant_row(problem, tool)};
    if (tool->missing) {
        json_object_set_new(entrant->row, "missing", json_string(tool->missing));
    } else if (tool->peer || apart) {
        open_child(entrant);
    } else {
        entrant->job.state = bench_allocate(1, tool->state_size);
        call(entrant, tool->open);
    }
}

/* How long a child may take over one request. A peer has three times as long, since it compiles
 * and tries several forms. Under --check there is no limit by default: it would excuse a hang. */
static double time_limit(const bench_job *job)
{
    const double limit =
        bench_setting("ADTAPE_BENCH_LIMIT", job->problem->check_only ? INFINITY : 60);
    return job->tool->peer ? 3 * limit : limit;
}

/* The reply's "seconds" are returned, and its other keys join the row. */
static bool receive(bench_entrant *entrant, double *seconds)
{
    json_t *reply = child_receive(&entrant->child, time_limit(&entrant->job));
    if (!reply)
        return entrant_fail(entrant);
    if (seconds)
        *seconds = json_number_value(json_object_get(reply, "seconds"));
    json_object_del(reply, "seconds");
    json_object_update_new(entrant->row, reply);
    return entrant_active(entrant);
}

static bool ask(bench_entrant *entrant, json_t *request, double *seconds)
{
    child_send(&entrant->child, request);
    return receive(entrant, seconds);
}

void entrant_ask_to_compile(bench_entrant *entrant)
{
    if (entrant_active(entrant))
        child_send(&entrant->child, json_pack("{ss}", "do", "compile"));
}

bool entrant_wait(bench_entrant *entrant, double *seconds)
{
    return entrant_active(entrant) && (!entrant->child.id || receive(entrant, seconds));
}

bool entrant_prepare(bench_entrant *entrant)
{
    if (!entrant_active(entrant))
        return false;
    if (entrant->child.id)
        return ask(entrant, json_pack("{ss}", "do", "prepare"), NULL);
    const double start = bench_now();
    if (!call(entrant, entrant->job.tool->prepare))
        return false;
    if (entrant->job.tool->prepare)
        json_object_set_new(entrant->row, "prepare_seconds", json_real(bench_now() - start));
    return true;
}

bool entrant_run(bench_entrant *entrant, int repeats, double *seconds)
{
    if (!entrant_active(entrant))
        return false;
    if (entrant->child.id)
        return ask(entrant, json_pack("{ss si}", "do", "run", "repeats", repeats), seconds);
    const double start = bench_now();
    for (int i = 0; i < repeats; i++) {
        if (!entrant->job.tool->run(&entrant->job))
            return entrant_fail(entrant);
    }
    *seconds = bench_now() - start;
    return true;
}

bool entrant_read(bench_entrant *entrant)
{
    if (!entrant_active(entrant))
        return false;
    if (entrant->child.id)
        return ask(entrant, json_pack("{ss}", "do", "read"), NULL);
    return call(entrant, entrant->job.tool->read);
}

void entrant_stop(bench_entrant *entrant)
{
    if (!child_stop(&entrant->child) && !entrant->job.tool->peer &&
        !json_object_get(entrant->row, "error"))
        entrant_fail(entrant);
}

void entrant_close(bench_entrant *entrant)
{
    child_stop(&entrant->child);
    if (entrant->job.state && entrant->job.tool->close)
        entrant->job.tool->close(&entrant->job);
    free(entrant->job.state);
    json_decref(entrant->row);
    *entrant = (bench_entrant){0};
}
