/* Exports functions, compiles them as strict C99 with the build's compiler, and loads them. */
#ifndef TESTS_SUPPORT_EXPORTED_H
#define TESTS_SUPPORT_EXPORTED_H

#include <adtape.h>

/* A handle for dlsym and dlclose, or NULL on any failure or warning, which is printed. */
void *load_exported(const ad_export_spec *functions, size_t count);

/* The same, with all of fast math that the file does not refuse. */
void *load_exported_loosely(const ad_export_spec *functions, size_t count);

#endif
