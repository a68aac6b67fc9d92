/* A shared library that is opened when first needed, and never closed. */
#ifndef AD_BASE_SHARED_LIBRARY_H
#define AD_BASE_SHARED_LIBRARY_H

#include <adtape/status.h>
#include <stdatomic.h>

typedef struct ad_library_symbol {
    const char *name;
    void *pointer; /* to the function pointer */
} ad_library_symbol;

typedef struct ad_library {
    const char *purpose, *name, *remedy; /* for the message: "PURPOSE needs NAME (why); REMEDY" */
    ad_status absent;                    /* the status that goes with it */
    const ad_library_symbol *symbols;    /* up to one without a name */
    ad_status (*start)(void); /* may be NULL; runs once they are bound, and loads no other */
    void *handle;             /* from dlopen, once they are bound */
    atomic_bool loaded;
} ad_library;

/* Takes all the symbols from a handle of dlopen, or if it lacks one, none. */
bool ad_library_bind(void *handle, const ad_library_symbol *symbols);

/* Takes the symbols from the first of the files, listed up to a NULL, that has them all.
 * Cheap after a success. After a failure it tries again. */
ad_status ad_library_load(ad_library *library, const char *const *files);

#endif
