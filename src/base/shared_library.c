/* Opening optional libraries at run time: see shared_library.h. */
#include "base/shared_library.h"

#include "base/error.h"
#include "base/fpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

bool ad_library_bind(void *handle, const ad_library_symbol *symbols)
{
    for (const ad_library_symbol *symbol = symbols; symbol->name; symbol++)
        if (!dlsym(handle, symbol->name))
            return false;
    for (const ad_library_symbol *symbol = symbols; symbol->name; symbol++) {
        void *const address = dlsym(handle, symbol->name);
        memcpy(symbol->pointer, &address, sizeof address);
    }
    return true;
}

/* A failure gives the reason for the first file, which is the preferred one. */
static ad_status bind_first(ad_library *library, const char *const *files)
{
    char reason[200] = "this build of adtape names none";
    for (size_t i = 0; files[i]; i++) {
        library->handle = dlopen(files[i], RTLD_NOW);
        if (library->handle && ad_library_bind(library->handle, library->symbols))
            return library->start ? library->start() : AD_OK;
        if (i == 0)
            snprintf(reason, sizeof reason, "%s", dlerror());
    }
    return ad_fail(library->absent, "%s needs %s (%s); %s", library->purpose, library->name, reason,
                   library->remedy);
}

ad_status ad_library_load(ad_library *library, const char *const *files)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (library->loaded)
        return AD_OK;
    /* A library that was built with fast math changes the floating-point mode as it loads, and the
     * threads that it starts inherit the mode. So it loads in the default mode, and the caller's is
     * restored afterwards. */
    AD_USE_FPU_MODE(FE_DFL_MODE);
    pthread_mutex_lock(&lock);
    const ad_status status = library->loaded ? AD_OK : bind_first(library, files);
    library->loaded = status == AD_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
