#include "harness/report.h"

#include "harness/child.h"

#include <string.h>

#define COLUMNS "%-27s %-7s %-6s %7s %-6s %-8s %10s %7s"

static const char *text_of(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

static const char *format_time(char *text, size_t size, double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; unit + 1 < BENCH_COUNT(units) && seconds < 1; unit++)
        seconds *= 1000;
    snprintf(text, size, "%.4g %s", seconds, units[unit]);
    return text;
}

static bool has_column(const char *key)
{
    static const char *const keys[] = {"case",   "tool",     "device",  "threads",
                                       "layout", "gradient", "seconds", "size"};
    for (size_t k = 0; k < BENCH_COUNT(keys); k++) {
        if (strcmp(key, keys[k]) == 0)
            return true;
    }
    return false;
}

static void print_note(const char *key, const json_t *value)
{
    char text[32];
    const char *suffix = strstr(key, "_seconds");
    if (json_is_string(value))
        printf("  %s: %s", key, json_string_value(value));
    else if (suffix)
        printf("  %.*s: %s", (int)(suffix - key), key,
               format_time(text, sizeof text, json_number_value(value)));
    else
        printf("  %s: %.4g", key, json_number_value(value));
}

/* `baseline` is the first time among the problem's rows, or 0 before there is one. */
static void print_row(json_t *row, double *baseline)
{
    char threads[24], time[32] = "correct", ratio[32] = "";
    const json_t *seconds = json_object_get(row, "seconds");
    snprintf(threads, sizeof threads, "%d",
             (int)json_integer_value(json_object_get(row, "threads")));
    if (json_object_get(row, "error") || json_object_get(row, "missing")) {
        snprintf(time, sizeof time, "-");
    } else if (seconds) {
        *baseline = *baseline > 0 ? *baseline : json_number_value(seconds);
        format_time(time, sizeof time, json_number_value(seconds));
        snprintf(ratio, sizeof ratio, "%.2f", json_number_value(seconds) / *baseline);
    }
    printf(COLUMNS, text_of(row, "case"), text_of(row, "tool"), text_of(row, "device"), threads,
           text_of(row, "layout"),
           json_is_true(json_object_get(row, "gradient")) ? "gradient" : "value", time, ratio);
    for (void *entry = json_object_iter(row); entry; entry = json_object_iter_next(row, entry)) {
        if (!has_column(json_object_iter_key(entry)))
            print_note(json_object_iter_key(entry), json_object_iter_value(entry));
    }
    putchar('\n');
}

void report(json_t *rows, bool as_json)
{
    static bool begun;
    if (!as_json && !begun)
        printf(COLUMNS "\n", "case", "tool", "device", "threads", "layout", "work", "time",
               "ratio");
    begun = true;
    double baseline = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (as_json)
            message_send(stdout, json_incref(json_array_get(rows, i)));
        else
            print_row(json_array_get(rows, i), &baseline);
    }
    fflush(stdout);
}
