#include "base/library.h"

#include "base/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static bool bind_file(const char *file, const ad_symbol *symbols)
{
    void *const handle = dlopen(file, RTLD_NOW);
    if (!handle)
        return false;
    for (; symbols->name; symbols++) {
        void *const address = dlsym(handle, symbols->name);
        if (!address)
            return false;
        memcpy(symbols->pointer, &address, sizeof address);
    }
    return true;
}

static ad_status bind_first(const ad_library *library, const char *const *files)
{
    char reason[200] = "this build of adtape names none";
    for (size_t i = 0; files[i]; i++) {
        if (bind_file(files[i], library->symbols))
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
    pthread_mutex_lock(&lock);
    const ad_status status = library->loaded ? AD_OK : bind_first(library, files);
    library->loaded = status == AD_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
