/* Optional dependencies, such as CUDA and LAPACK. Each is a shared library that is opened with
 * dlopen when it is first needed, and never closed. */
#ifndef AD_BASE_SHARED_LIBRARY_H
#define AD_BASE_SHARED_LIBRARY_H

#include <adtape/status.h>
#include <stdatomic.h>

/* A function to look up in a library. */
typedef struct ad_library_symbol {
    const char *name;
    void *pointer; /* the address of the function pointer that receives it */
} ad_library_symbol;

/* The description and the state of one library. Its user defines it statically, with `handle` and
 * `loaded` as zeros. */
typedef struct ad_library {
    const char *purpose, *name, *remedy; /* for "PURPOSE needs NAME (why); REMEDY" */
    ad_status absent;                    /* the status if it cannot be loaded */
    const ad_library_symbol *symbols;    /* ends with one whose name is NULL */
    /* If set, runs once the symbols are bound. It holds the loading lock, so it must not load
     * another library. */
    ad_status (*start)(void);
    void *handle; /* from dlopen, once they are bound */
    atomic_bool loaded;
} ad_library;

/* Sets the symbols' pointers from a handle of dlopen. If any symbol is missing, it sets none and
 * returns false. */
bool ad_library_bind(void *handle, const ad_library_symbol *symbols);

/* Opens the first of the files that has all the library's symbols, and binds them. The list ends
 * with NULL. After a success, further calls are cheap. After a failure, they try again. */
ad_status ad_library_load(ad_library *library, const char *const *files);

#endif
