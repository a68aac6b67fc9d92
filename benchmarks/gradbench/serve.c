/* GradBench's protocol. */
#include "gradbench/serve.h"

#include "gradbench/eval.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The members of an object, without its braces. */
#define MEMBERS (JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(17))

typedef struct exchange {
    bool natural; /* derivatives come from the natural form, and not from the tuned one */
    const char *line;
    size_t length;
    json_t *response;
    /* A short function runs a million times, so its timings are not kept as JSON. */
    int64_t *times;
    size_t runs, capacity;
    int64_t preparation;
} exchange;

static const char *text_of(gb_job *job, const json_t *message, const char *key)
{
    const char *text = json_string_value(json_object_get(message, key));
    if (!text)
        gb_fail(job, "\"%s\" must be a string", key);
    return text;
}

static const gb_function *function_named(gb_job *job, const gb_eval *eval, const char *name,
                                         bool natural)
{
    if (!strcmp(name, eval->plain.name))
        return &eval->plain;
    if (!strcmp(name, eval->tuned.name))
        return natural ? &eval->natural : &eval->tuned;
    gb_fail(job, "unknown function: %s has %s and %s", eval->name, eval->plain.name,
            eval->tuned.name);
}

static void add_time(gb_job *job, exchange *e, int64_t time)
{
    if (e->runs == e->capacity) {
        e->capacity = 2 * e->capacity + 64;
        int64_t *times = realloc(e->times, e->capacity * sizeof *times);
        if (!times)
            gb_fail(job, "no memory for the timings");
        e->times = times;
    }
    e->times[e->runs++] = time;
}

static void evaluate(gb_job *job, exchange *e, const json_t *message)
{
    const gb_eval *eval = gb_eval_named(job, text_of(job, message, "module"));
    const gb_function *function =
        function_named(job, eval, text_of(job, message, "function"), e->natural);
    const json_t *input = json_object_get(message, "input");
    size_t min_runs = 1;
    double min_seconds = json_is_object(input) ? 1 : 0;
    if (json_object_get(input, "min_runs"))
        min_runs = gb_read_integer(job, input, "min_runs", 0, INT_MAX);
    if (json_object_get(input, "min_seconds"))
        min_seconds = gb_read_number(job, input, "min_seconds");

    void *state = eval->read(job, input);
    e->preparation = gb_prepare(job, function, state);
    int64_t total = 0;
    do {
        const int64_t time = gb_run(job, function, state);
        add_time(job, e, time);
        total += time;
    } while (e->runs < min_runs || (double)total < 1e9 * min_seconds);
    json_object_update(e->response, gb_pack(job, "{sbsO}", "success", true, "output",
                                            function->output(job, state)));
}

static void answer(gb_job *job, void *user)
{
    exchange *e = user;
    json_error_t error;
    json_t *message = json_loadb(e->line, e->length, JSON_ALLOW_NUL, &error);
    if (!message)
        gb_fail(job, "the line is not valid JSON, at byte %d", error.position);
    json_t *id = json_object_get(gb_hold_json(job, message), "id");
    if (!json_is_integer(id))
        gb_fail(job, "\"id\" must be an integer");
    json_object_set(e->response, "id", id);
    const char *kind = text_of(job, message, "kind");
    if (!strcmp(kind, "start")) {
        json_object_set_new(e->response, "tool", json_string("adtape"));
    } else if (!strcmp(kind, "define")) {
        gb_eval_named(job, text_of(job, message, "module"));
        json_object_set_new(e->response, "success", json_true());
    } else if (!strcmp(kind, "evaluate")) {
        evaluate(job, e, message);
    }
}

static void print_timings(const exchange *e)
{
    fputs(",\"timings\":[", stdout);
    if (e->preparation)
        printf("{\"name\":\"prepare\",\"nanoseconds\":%" PRId64 "},", e->preparation);
    for (size_t i = 0; i < e->runs; i++)
        printf("{\"name\":\"evaluate\",\"nanoseconds\":%" PRId64 "}%c", e->times[i],
               i + 1 < e->runs ? ',' : ']');
}

static bool respond(const char *line, size_t length, bool natural)
{
    exchange e = {
        .natural = natural, .line = line, .length = length, .response = json_pack("{sn}", "id")};
    const char *failure = gb_attempt(answer, &e);
    if (failure) {
        json_object_set_new(e.response, "success", json_false());
        json_object_set_new(e.response, "error", json_string(failure));
    }
    putchar('{');
    const bool written = !json_dumpf(e.response, stdout, MEMBERS);
    if (!failure && e.runs)
        print_timings(&e);
    puts("}");
    json_decref(e.response);
    free(e.times);
    return written && !fflush(stdout) && !ferror(stdout);
}

bool gb_serve(bool natural)
{
    char *line = NULL;
    size_t capacity = 0;
    bool sound = true;
    for (ssize_t length; sound && (length = getline(&line, &capacity, stdin)) >= 0;)
        sound = respond(line, length, natural);
    free(line);
    return sound && feof(stdin);
}
