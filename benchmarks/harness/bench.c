#include "harness/bench.h"

#include "workloads/random.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const bench_tool bench_jax = {.name = "jax", .peer = "jax_peer.py"};
const bench_tool bench_pytorch = {.name = "pytorch", .peer = "torch_peer.py", .gpu_rival = true};
const bench_tool bench_drjit = {.name = "drjit", .peer = "drjit_peer.py"};
const bench_tool bench_casadi = {.name = "casadi", .layout = "vm", .peer = "casadi_peer.py"};
const bench_tool bench_casadi_c = {.name = "casadi", .layout = "c", .peer = "casadi_peer.py"};

static char failure[1024];
static bench_failure_kind failure_kind;

bool bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
    failure_kind = BENCH_ERROR;
    return false;
}

bool bench_cannot_run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
    failure_kind = BENCH_CANNOT_RUN;
    return false;
}

bool bench_ok(ad_status status)
{
    if (status == AD_OK)
        return true;
    bench_fail("%s", ad_last_error());
    if (status == AD_ERROR_MEMORY || status == AD_ERROR_LIMIT || status == AD_ERROR_UNSUPPORTED)
        failure_kind = BENCH_REFUSED;
    return false;
}

const char *bench_failure(void)
{
    return failure;
}

bench_failure_kind bench_last_failure_kind(void)
{
    return failure_kind;
}

double bench_setting(const char *name, double fallback)
{
    const char *text = getenv(name);
    if (!text)
        return fallback;
    char *end;
    const double number = strtod(text, &end);
    if (*end || !(number > 0)) {
        fprintf(stderr, "bench: %s is \"%s\"; set it to a positive number\n", name, text);
        exit(BENCH_EXIT_USAGE);
    }
    return number;
}

void *bench_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) {
        fprintf(stderr, "bench: no memory for %zu elements of %zu bytes\n", count, size);
        exit(EXIT_FAILURE);
    }
    return memory;
}

double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void bench_fill_uniform(const bench_array *array, uint64_t stream, double low, double high)
{
    const int64_t length = bench_length(array);
#pragma omp parallel for
    for (int64_t i = 0; i < length; i++)
        array->data[i] = low + (high - low) * random_uniform(stream, i);
}

int64_t bench_process_bytes(const char *field)
{
    return bench_bytes_of_process(getpid(), field);
}

int64_t bench_bytes_of_process(int id, const char *field)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", id);
    FILE *stream = fopen(path, "r");
    if (!stream)
        return 0;
    int64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, stream);) {
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoll(line + strlen(field) + 1, NULL, 10);
    }
    fclose(stream);
    return kibibytes * 1024;
}
