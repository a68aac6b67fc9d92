#include "harness/cache.h"

#include "harness/bench.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

/* Running processes may count on the folders that they made. */
static int remove_file(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    return kind == FTW_F ? remove_entry(path, info, kind, walk) : 0;
}

void cache_empty(void)
{
    char kernels[sizeof folder + sizeof "/adtape"];
    snprintf(kernels, sizeof kernels, "%s/adtape", folder);
    nftw(kernels, remove_file, 16, FTW_PHYS);
}

static void remove_cache(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

bool cache_create(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/adtape-bench-XXXXXX", parent ? parent : "/tmp");
    /* NVRTC also keeps what it compiles in the driver's cache, unless that is off. */
    if (!mkdtemp(folder) || atexit(remove_cache) != 0 || setenv("XDG_CACHE_HOME", folder, 1) != 0 ||
        setenv("CUDA_CACHE_DISABLE", "1", 1) != 0)
        return bench_fail("cannot make %s: %s; set TMPDIR", folder, strerror(errno));
    return true;
}

bool cache_create_private(void)
{
    const char *parent = getenv("XDG_CACHE_HOME");
    if (!parent)
        return bench_fail("this mode is for the benchmark program's own use");
    snprintf(folder, sizeof folder, "%s/private-XXXXXX", parent);
    if (!mkdtemp(folder) || setenv("XDG_CACHE_HOME", folder, 1) != 0)
        return bench_fail("cannot make %s: %s", folder, strerror(errno));
    return true;
}
