#include "support/exported.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool compile(char *source, char *library, bool is_loose)
{
    char *const command[] = {
        TESTS_COMPILER, "-std=c99", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow",
        "-Wmissing-prototypes", "-Werror", "-fPIC", "-shared", "-Wl,--no-undefined", source, "-lm",
        "-o", library, is_loose ? "-ffast-math" : NULL, "-fno-finite-math-only", "-march=native",
        /* This leaves out the code that would flush subnormal numbers. */
        "-nostartfiles", NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static void *load(const ad_export_spec *functions, size_t count, bool is_loose)
{
    char folder[] = "/tmp/adtape-export-XXXXXX", source[64], library[64];
    if (!mkdtemp(folder))
        return NULL;
    snprintf(source, sizeof source, "%s/model.c", folder);
    snprintf(library, sizeof library, "%s/model.so", folder);
    FILE *file = fopen(source, "w");
    const bool written = file && ad_export(functions, count, file) == AD_OK;
    if (file)
        fclose(file);
    if (!written)
        fprintf(stderr, "cannot export: %s\n", ad_last_error());
    void *handle = written && compile(source, library, is_loose) ? dlopen(library, RTLD_NOW) : NULL;
    unlink(source);
    unlink(library);
    rmdir(folder);
    return handle;
}

void *load_exported(const ad_export_spec *functions, size_t count)
{
    return load(functions, count, false);
}

void *load_exported_loosely(const ad_export_spec *functions, size_t count)
{
    return load(functions, count, true);
}
