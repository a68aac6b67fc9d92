#include "harness/report.h"

#include "harness/child.h"

#include <string.h>

#define COLUMNS "%-27s %-15s %-6s %7s %-6s %-8s %10s %8s %10s"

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
    static const char *const keys[] = {"case",    "tool",           "device",  "threads",
                                       "layout",  "gradient",       "seconds", "size",
                                       "samples", "prepare_seconds"};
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
    if (strcmp(key, "cannot_run") == 0)
        printf("  %s", json_string_value(value));
    else if (json_is_string(value))
        printf("  %s: %s", key, json_string_value(value));
    else if (suffix)
        printf("  %.*s: %s", (int)(suffix - key), key,
               format_time(text, sizeof text, json_number_value(value)));
    else
        printf("  %s: %.4g", key, json_number_value(value));
}

static void print_row(json_t *row, double *baseline)
{
    char threads[24], time[32] = "correct", ratio[32] = "", prepare[32] = "";
    const json_t *prepare_seconds = json_object_get(row, "prepare_seconds");
    const json_t *seconds = json_object_get(row, "seconds");
    snprintf(threads, sizeof threads, "%d",
             (int)json_integer_value(json_object_get(row, "threads")));
    if (json_object_get(row, "error") || json_object_get(row, "missing")) {
        snprintf(time, sizeof time, "-");
    } else if (json_object_get(row, "cannot_run")) {
        snprintf(time, sizeof time, "cannot run");
    } else if (seconds) {
        *baseline = *baseline > 0 ? *baseline : json_number_value(seconds);
        format_time(time, sizeof time, json_number_value(seconds));
        snprintf(ratio, sizeof ratio, "%.2f", json_number_value(seconds) / *baseline);
        if (prepare_seconds)
            format_time(prepare, sizeof prepare, json_number_value(prepare_seconds));
    }
    printf(COLUMNS, text_of(row, "case"), text_of(row, "tool"), text_of(row, "device"), threads,
           text_of(row, "layout"),
           json_is_true(json_object_get(row, "gradient")) ? "gradient" : "value", time, ratio,
           prepare);
    for (void *entry = json_object_iter(row); entry; entry = json_object_iter_next(row, entry)) {
        if (!has_column(json_object_iter_key(entry)))
            print_note(json_object_iter_key(entry), json_object_iter_value(entry));
    }
    putchar('\n');
}

void report_row(bench_report *report, json_t *row)
{
    if (!report->as_json && report->rows == 0)
        printf(COLUMNS "\n", "case", "tool", "device", "threads", "layout", "work", "time", "ratio",
               "prepare");
    if (report->as_json)
        message_send(stdout, json_incref(row));
    else
        print_row(row, &report->baseline);
    fflush(stdout);
    report->rows++;
    report->failed += json_object_get(row, "error") != NULL;
    report->not_run += json_object_get(row, "missing") || json_object_get(row, "cannot_run");
}
