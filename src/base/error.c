/* Each thread's error message, and the library's version. */
#include "base/error.h"

#include <adtape/detail/extension.h>
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[AD_MESSAGE_SIZE];

/* Keeps dlclose from unloading this module, which is either the shared library or a plug-in that
 * holds the static one. Unloading would be unsafe: idle OpenMP workers run code that the module
 * brought in, threads call into it as they exit, and the loader cannot always reuse its
 * thread-local storage. The constructor is in this file because every static link includes it. */
__attribute__((constructor)) static void stay_loaded(void)
{
    Dl_info symbol;
    struct link_map *module;
    if (dladdr1((void *)stay_loaded, &symbol, (void **)&module, RTLD_DL_LINKMAP) && *module->l_name)
        dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void ad_error_set(const char *format, ...)
{
    /* An argument may point to `message`, so the text is formatted elsewhere first. */
    char text[AD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

void ad_error_set_(const char *text)
{
    ad_error_set("%s", text);
}

const char *ad_last_error(void)
{
    return message;
}

const char *ad_version(void)
{
    return AD_VERSION;
}
