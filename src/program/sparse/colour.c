/* Loads the ColPack module at the first colouring, and calls it under a lock. */
#include "program/sparse/colour.h"

#include "base/error.h"
#include "base/lock.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const char module_name[] = "libadtape-colpack-" AD_VERSION ".so";

static __typeof__(ad_colpack_colour) *module_colour;
static char reason[160]; /* why the module could not be loaded */

/* The module is installed beside the shared library. A program that has the static
 * library finds it as it finds any other. */
static void load(void)
{
    Dl_info self;
    const char *slash = dladdr(module_name, &self) ? strrchr(self.dli_fname, '/') : NULL;
    char path[PATH_MAX];
    void *module = NULL;
    if (slash) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
                 module_name);
        module = dlopen(path, RTLD_NOW);
    }
    if (!module)
        module = dlopen(module_name, RTLD_NOW);
    if (!module)
        snprintf(reason, sizeof reason, "%s", dlerror());
    else
        *(void **)&module_colour = dlsym(module, "ad_colpack_colour");
}

/* ColPack promises nothing about threads. */
AD_GLOBAL_LOCK(lock);

ad_status ad_colour(const ad_pattern *pattern, bool star, uint32_t *colours)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!module_colour)
        return ad_fail(AD_ERROR_UNAVAILABLE,
                       "colouring needs ColPack (%s); install it (libcolpack-dev) and a C++ "
                       "compiler and build adtape again, or ask for the dense matrix",
                       reason);
    pthread_mutex_lock(&lock);
    const bool done = module_colour(pattern, star, colours);
    pthread_mutex_unlock(&lock);
    return done ? AD_OK : ad_fail_memory();
}
